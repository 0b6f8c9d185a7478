"""Erases a person from triggers and runs. Their runs stay, cancelled and without their id."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

from django.db.models import Q, QuerySet, Value

from jobs.channels import Caller
from jobs.models import Job
from jobs.redaction import erase_recipient
from notifykit.core.api.parsing import RawJson
from notifykit.core.db.batches import batches_of_ids, batches_of_rows
from notifykit.core.ids import first_id_at
from recipients.erasure import ERASED, Person, mentions_of
from recipients.subscribers.data import read_data, write_data
from tenants.models import Tenant
from workflows.addressees import Addressees, people_called
from workflows.cancelling import SUBSCRIBER_ERASED, cancel_runs
from workflows.changes import WITHOUT_CONTENT, Changes, change_in_batches, changing_runs
from workflows.models import HAS_ACTOR, Run, RunQueue, Trigger

CONTENT_COLUMNS = tuple(WITHOUT_CONTENT)
BLANKS = {str: ERASED, RawJson: 0, bool: False, list: []}  # A number is read as a `RawJson`.


def erase_subscribers(tenant: Tenant, external_ids: set[str]) -> Iterator[None]:
    """Cancel their runs, and take them out of the triggers in which they are the actor or a test key's object."""
    if not RunQueue.objects.filter(tenant=tenant).exists():
        return
    people = people_called(Caller(tenant, test=True), external_ids)

    def remove(trigger: Trigger) -> None:
        if trigger.actor_id in external_ids:
            forget_actor(trigger)
        drop_objects(trigger, lambda text: read_data(text)["id"] in external_ids)

    triggers = with_content(tenant)
    yield from rewrite(tenant, triggers.filter(HAS_ACTOR, actor_id__in=external_ids), remove)
    yield from rewrite(tenant, triggers.filter(test=Value(True)), remove)
    for _ in change_in_batches(tenant.id, Run.objects.filter(subscriber_id__in=people), forget_runs):
        yield


def erase_address(person: Person) -> Iterator[None]:
    """Take an address out of triggers' data and actors, and out of runs' ids and errors."""
    tenant = person.tenant
    if not RunQueue.objects.filter(tenant=tenant).exists():
        return

    def remove(trigger: Trigger) -> None:
        if person.is_in(trigger.data):
            trigger.data = write_data(person.removed_from_data(read_data(trigger.data)))
        if person.is_in(trigger.actor) or person.is_in_key(trigger.actor_id):
            forget_actor(trigger)
        drop_objects(trigger, person.is_in)

    def remove_from_runs(changes: Changes, runs: Collection[Run]) -> None:
        for run in runs:
            run.error_message = person.removed_from(run.error_message)
            if person.is_in_key(run.external_id):
                run.external_id = f"erased-{run.subscriber_id}"  # As the subscriber is renamed.

    for test in False, True:  # Each kind by itself, so that an index has them in order.
        yield from rewrite(tenant, with_content(tenant).filter(test=Value(test)), remove)
    has_fragment = Q(external_id__icontains=person.fragment) | Q(error_message__icontains=person.fragment)
    likely = Run.objects.filter(has_fragment, tenant=tenant, test__in=(False, True))
    for _ in change_in_batches(tenant.id, likely, remove_from_runs):
        yield
    # Runs went on making jobs from that data after the jobs had been searched.
    recent = Job.objects.filter(tenant=tenant, test__in=(False, True), id__gte=first_id_at(person.asked_at))
    for ids in batches_of_ids(recent.filter(run_id__isnull=False, redacted=False)):
        for mentioning in mentions_of(person, Job.objects.filter(id__in=ids)):
            if job_ids := set(mentioning) - person.erased_last:
                erase_recipient(job_ids, person.address)
        yield


def with_content(tenant: Tenant) -> QuerySet[Trigger]:
    return Trigger.objects.filter(tenant=tenant).exclude(sealed_addressees=b"")


def rewrite(tenant: Tenant, triggers: QuerySet[Trigger], change: Callable[[Trigger], None]) -> Iterator[None]:
    """Apply `change` to triggers. It is tried on a copy first, so that the lock is taken only for those it changes."""

    def is_changed(trigger: Trigger) -> bool:
        before = [getattr(trigger, column) for column in CONTENT_COLUMNS]
        change(trigger)
        return before != [getattr(trigger, column) for column in CONTENT_COLUMNS]

    for batch in batches_of_rows(triggers, "sealed_data"):
        if ids := [trigger.id for trigger in batch if is_changed(trigger)]:
            with changing_runs(tenant.id):
                for trigger in filter(is_changed, triggers.filter(id__in=ids)):
                    trigger.save(update_fields=CONTENT_COLUMNS)
        yield


def forget_actor(trigger: Trigger) -> None:
    """Blank every value of the actor, and keep its shape, so that other people's digests still render."""

    def blanked(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: blanked(item) for name, item in value.items()}
        return BLANKS.get(type(value))

    trigger.actor, trigger.actor_id = write_data(blanked(read_data(trigger.actor))), ""


def drop_objects(trigger: Trigger, is_theirs: Callable[[str], bool]) -> None:
    addressees = Addressees.of(trigger) if trigger.test else Addressees()
    if theirs := [person for person, text in addressees.objects.items() if is_theirs(text)]:
        addressees.objects = {person: text for person, text in addressees.objects.items() if person not in theirs}
        trigger.addressees = addressees.to_json()


def forget_runs(changes: Changes, runs: Collection[Run]) -> None:
    # An event has no recipient by which the rest of the erasure could find it.
    job_ids = {job_id for run in runs for job_id in run.job_ids}
    events = list(Job.objects.filter(id__in=job_ids, endpoint_id__isnull=False).values_list("id", flat=True))
    cancel_runs(changes, [run for run in runs if run.finished_at is None], SUBSCRIBER_ERASED, other_jobs=events)
    for run in runs:
        run.external_id, run.holds_data = "", False
    if events:
        erase_recipient(events, "")
