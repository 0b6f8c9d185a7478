"""A worker's round of workflows. Each tenant with work gets one batch of each kind, so none waits long for another."""

import logging
from collections.abc import Callable, Collection, Iterator
from datetime import datetime
from functools import partial
from uuid import UUID

from django.db.models import Min, Q, Value
from django.utils import timezone

from notifykit.core.db.outages import is_outage
from notifykit.core.db.sql import fetch
from notifykit.core.logging import bare_traceback
from workflows.advancing import Batch
from workflows.cancelling import cancel_runs
from workflows.changes import Changes, changing_runs, within_item_limit
from workflows.models import Nudge, Rank, Run, RunQueue, Trigger

BATCH_RUNS = 200
MAX_NUDGES = 1000
# It reads only what is due, so waiting runs cost an idle worker nothing. It hops along the index of pending triggers
# from one tenant to the next, so neither does a backlog of those.
PENDING = "SELECT tenant_id FROM workflows_trigger WHERE due_at IS NOT NULL"
FIRST = "ORDER BY tenant_id, is_bulk, test, due_at LIMIT 1"
FIND_WORK = f"""
    WITH RECURSIVE found(tenant) AS (
        SELECT ({PENDING} {FIRST})
        UNION ALL SELECT ({PENDING} AND tenant_id > tenant {FIRST}) FROM found WHERE tenant IS NOT NULL
    ), kinds(kind, bulk) AS (VALUES ('triggers', FALSE), ('bulk', TRUE))
    SELECT kind, tenant FROM found, kinds WHERE tenant = ({PENDING} AND tenant_id = tenant AND is_bulk = bulk {FIRST})
    UNION SELECT 'runs', tenant_id FROM workflows_runqueue WHERE due_at <= %s
    UNION SELECT 'runs', tenant_id FROM workflows_nudge
    ORDER BY 1 DESC
"""

logger = logging.getLogger(__name__)


def take_round() -> Iterator[bool]:
    """Take a batch of each tenant's work, and yield after each whether it has left some that is due."""
    kinds: dict[str, Callable[[Batch], bool]] = {
        "triggers": partial(start_runs, bulk=False),
        "runs": advance_due_runs,
        "bulk": partial(start_runs, bulk=True),
    }
    for kind, tenant_id in fetch(FIND_WORK, timezone.now()):
        try:
            yield take_batch(UUID(str(tenant_id)), kinds[kind])
        except Exception as error:
            if is_outage(error):
                raise
            extra = {"tenant_id": tenant_id, "trace": bare_traceback(error)}
            logger.error("A batch of runs failed with %s", type(error).__name__, extra=extra)


def longest_wait() -> float:
    """Return for how many seconds the oldest due trigger or run has waited for a batch, or 0."""
    now = timezone.now()
    due = (model.objects.filter(due_at__isnull=False, tenant__deleted_at=None) for model in (Trigger, RunQueue))
    first: datetime = min(now, *(rows.aggregate(first=Min("due_at", default=now))["first"] for rows in due))
    return (now - first).total_seconds()


def take_batch(tenant_id: UUID, work: Callable[[Batch], bool]) -> bool:
    with changing_runs(tenant_id, wait=False) as changes:
        if changes is None:
            return False
        batch = Batch(changes)
        has_more = work(batch)
        batch.finish()
        return has_more or any(run.due_at and run.due_at <= changes.now for run in changes.runs.values())


def advance_due_runs(batch: Batch) -> bool:
    changes = batch.changes
    has_more_nudges = make_nudged_runs_due(changes)
    due: list[Run] = []
    for rank in Rank.values:
        due += due_runs(changes, rank) if len(due) < BATCH_RUNS // 2 else []
    chosen = within_item_limit(due)
    for run in batch.prepare(changes.load(chosen)):
        if batch.has_time:
            batch.advance(run)
    return has_more_nudges or len(due) >= BATCH_RUNS // 2 or len(chosen) < len(due)


def due_runs(changes: Changes, rank: int) -> list[Run]:
    """Return the oldest and the newest in turn, so that a crowd which falls due together holds up no later timeout."""
    due = Run.objects.filter(tenant=changes.tenant, rank=rank, due_at__isnull=False, due_at__lte=changes.now)
    oldest = list(due.order_by("due_at", "id")[: BATCH_RUNS // 2])
    if len(oldest) < BATCH_RUNS // 2:
        return oldest
    newest = due.order_by("-due_at")[: BATCH_RUNS // 2]
    return list(dict.fromkeys(run for pair in zip(newest, oldest, strict=True) for run in pair))


def make_nudged_runs_due(changes: Changes) -> bool:
    """Make due the runs whose jobs have news, or whose items' jobs have. Return whether there may be more."""
    nudges = dict(Nudge.objects.filter(tenant_id=changes.tenant.id).values_list("id", "run_id")[:MAX_NUDGES])
    if nudges:
        runs = Run.objects.filter(id__in=nudges.values())
        digest_ids = {run.digest_id for run in runs if run.status == Run.Status.DIGESTED}
        # A digest's message passes to the run that takes it over, and to each item at a second digest.
        people = {run.subscriber_id for run in runs if run.has_sent_digest}
        nudged = Q(id__in=nudges.values()) | Q(digest_id__in=digest_ids)
        nudged |= Q(subscriber_id__in=people, watches_jobs=True)
        Run.objects.filter(nudged, due_at__gt=changes.now).update(due_at=changes.now)
        Nudge.objects.filter(id__in=nudges).delete()
    return len(nudges) == MAX_NUDGES


def start_runs(batch: Batch, *, bulk: bool) -> bool:
    """Make and advance the next runs of the oldest triggers, live ones first. Bulk ones take turns, a batch each."""
    pending = Trigger.objects.filter(tenant=batch.changes.tenant, is_bulk=Value(bulk), due_at__isnull=False)
    limit = 1 if bulk else BATCH_RUNS
    order = ["due_at"] if bulk else ["test", "due_at"]
    triggers = list(pending.order_by(*order)[:limit])
    people: dict[Trigger, list[UUID]] = {}
    room = BATCH_RUNS
    for trigger in triggers:
        if room > 0:
            people[trigger] = batch.variables.addressees_of(trigger).people_after(trigger.cursor, BATCH_RUNS)
            room -= len(people[trigger])
    everyone = {person for theirs in people.values() for person in theirs}
    batch.variables.load_subscribers(everyone)
    started = runs_made_early(people, everyone)
    for trigger, theirs in people.items():
        for person in theirs:
            if not batch.has_time:
                return save_cursor(batch, trigger)
            if (trigger.id, person) not in started:
                start_run(batch, trigger, person)
            trigger.cursor = person
        if len(theirs) == BATCH_RUNS:
            return save_cursor(batch, trigger)
        end_fan_out(batch, trigger)
    return len(people) < len(triggers) or len(triggers) == limit


def runs_made_early(triggers: Collection[Trigger], people: Collection[UUID]) -> set[tuple[UUID, UUID]]:
    """Return the trigger and person of each run that a cancellation has made, ahead of the fan-out."""
    if not people:
        return set()
    # A range, because with a list of people the index would be searched for every pair.
    runs = Run.objects.filter(trigger__in=triggers, subscriber_id__range=(min(people), max(people)))
    return set(runs.values_list("trigger", "subscriber_id"))


def start_run(batch: Batch, trigger: Trigger, person: UUID) -> None:
    if subscriber := batch.variables.person(trigger, person):
        run = batch.changes.start(trigger, person, subscriber.external_id)
        if trigger.cancelled:
            cancel_runs(batch.changes, [run])
        else:
            batch.advance(run)


def save_cursor(batch: Batch, trigger: Trigger) -> bool:
    place = batch.now if trigger.is_bulk else trigger.due_at
    Trigger.objects.filter(id=trigger.id).update(cursor=trigger.cursor, due_at=place)
    return True


def end_fan_out(batch: Batch, trigger: Trigger) -> None:
    batch.changes.fanned_out.add(trigger.id)
    addressees = batch.variables.addressees_of(trigger)
    if addressees.lists and not trigger.cancelled and (deleted := addressees.deleted_lists()):
        message = f"The list {', '.join(deleted)} was deleted before all its members had runs"
        Trigger.objects.filter(id=trigger.id).update(error_code="no_list", error_message=message)
