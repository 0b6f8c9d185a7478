"""Bounds what a tenant's test triggers and their runs store. The oldest finished ones make room for new ones."""

from collections.abc import Iterator

from django.db.models import Exists, OuterRef, QuerySet, Sum, Value

from jobs.sandbox import MAX_BYTES, MAX_JOBS
from notifykit.core.db.batches import batches_of_ids
from notifykit.core.errors import Forbidden
from tenants.deletion import erase
from tenants.models import Tenant
from workflows.models import Run, Trigger

RUN_BYTES = MAX_BYTES // MAX_JOBS  # So there are as many test runs as test jobs, at most.


def room_needed(trigger: Trigger, people: int) -> int:
    content = len(trigger.sealed_addressees) + len(trigger.sealed_data) + len(trigger.sealed_actor)
    return content + RUN_BYTES * max(1, people)


def make_room(tenant: Tenant, needed: int) -> None:
    """Delete finished test triggers until there is this much room, or raise `Forbidden`. It commits as it goes."""
    triggers = Trigger.objects.filter(tenant=tenant, test=Value(True))
    lacking = triggers.aggregate(used=Sum("room", default=0))["used"] + needed - MAX_BYTES
    if lacking > 0 and needed <= MAX_BYTES:
        dropped = []
        for trigger_id, room in oldest_finished(triggers):
            dropped.append(trigger_id)
            if (lacking := lacking - room) <= -MAX_BYTES // 500:  # A little more, so that the next ones find room.
                break
        for _ in erase(Trigger.objects.filter(id__in=dropped)):
            pass
    if lacking > 0:
        raise Forbidden(
            f"Test keys may store {MAX_JOBS:,} runs and {MAX_BYTES // 2**20} MB of triggers, and there is no room for "
            "this one. Name fewer people, or cancel test runs that are waiting or have failed.",
            code="test_storage_full",
        )


def oldest_finished(triggers: QuerySet[Trigger]) -> Iterator[tuple[object, int]]:
    is_in_use = Exists(Run.objects.filter(trigger=OuterRef("id"), finished_at=None))
    for ids in batches_of_ids(triggers):
        yield from Trigger.objects.filter(~is_in_use, id__in=ids, due_at=None).order_by("id").values_list("id", "room")
