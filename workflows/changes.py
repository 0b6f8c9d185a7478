"""Changes a tenant's runs under its lock, and stores all that follows from them in the same transaction.

One lock for each tenant is what keeps digests, throttles, cancellations and erasures from racing one another. It is
taken before any job's lock, and held for one short batch.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from operator import attrgetter
from typing import NamedTuple
from uuid import UUID

from django.db import transaction
from django.db.models import Count, F, QuerySet
from django.utils import timezone

from notifykit.core.db.batches import BATCH_SIZE
from notifykit.core.db.sql import execute, insert_plan, insert_values, update_each
from tenants.models import Tenant
from workflows.models import Rank, Result, Run, RunQueue, StepStatus, Trigger

BATCH_ITEMS = 450
CHANGING_COLUMNS = (
    *("workflow_id", "external_id", "status", "position", "results", "due_at", "digest_id", "watches_jobs"),
    *("error_code", "error_message", "finished_at", "cancel_was_late", "holds_data"),
)
WITHOUT_CONTENT = {"sealed_addressees": b"", "sealed_data": b"", "sealed_actor": b"", "actor_id": ""}
ADD_TO_COUNTS = """
    INSERT INTO workflows_stepcount (tenant_id, test, name, step, status, count) VALUES {rows}
    ON CONFLICT (tenant_id, test, name, step, status) DO UPDATE SET count = workflows_stepcount.count + excluded.count
"""
FIRST_DUE = (
    'SELECT MIN(due_at) AS due_at FROM workflows_run WHERE tenant_id = %s AND "rank" = {} AND due_at IS NOT NULL'
)
NOTE_FIRST_DUE = """
    UPDATE workflows_runqueue
    SET due_at = (SELECT MIN(due_at) FROM ({}) AS firsts) WHERE tenant_id = %s
""".format(" UNION ALL ".join(FIRST_DUE.format(rank) for rank in Rank.values))

changing_values = attrgetter(*CHANGING_COLUMNS)


class Before(NamedTuple):
    """A run as it is stored."""

    values: tuple[object, ...] = ()
    steps: Sequence[tuple[bool, str, str, str]] = ()
    holds_data: bool = False


class Changes:
    """The runs that one transaction has loaded or made. Each is in memory once, and is saved if it has changed."""

    def __init__(self, tenant: Tenant) -> None:
        self.tenant, self.now = tenant, timezone.now()
        self.runs: dict[UUID, Run] = {}
        self.before: dict[UUID, Before] = {}
        self.digests: dict[UUID, list[Run]] = {}
        self.triggers: dict[UUID, Trigger] = {}
        self.fanned_out: set[UUID] = set()

    def load(self, runs: Iterable[Run]) -> list[Run]:
        """Return these runs, and load the others of their digests."""
        loaded = list(map(self.track, runs))
        if digest_ids := {run.digest_id for run in loaded if run.digest_id} - self.digests.keys():
            self.digests |= {digest_id: [] for digest_id in digest_ids}
            for run in map(self.track, Run.objects.filter(digest_id__in=digest_ids)):
                self.digests.setdefault(run.digest_id or run.id, []).append(run)
        return loaded

    def track(self, run: Run) -> Run:
        if run.id not in self.runs:
            self.runs[run.id] = run
            self.before[run.id] = Before(changing_values(run), counted_steps(run), run.holds_data)
        return self.runs[run.id]

    def start(self, trigger: Trigger, subscriber_id: UUID, external_id: str) -> Run:
        """Make a trigger's run for one person."""
        run = Run(
            tenant_id=trigger.tenant_id,
            test=trigger.test,
            trigger_id=trigger.id,
            name=trigger.name,
            workflow_id=trigger.workflow_id,
            subscriber_id=subscriber_id,
            external_id=external_id,
            due_at=self.now,
            rank=(Rank.BULK if trigger.is_bulk else Rank.TEST if trigger.test else Rank.LIVE).value,
            watches_jobs=trigger.workflow.has_wait,
        )
        self.triggers.setdefault(trigger.id, trigger)
        self.runs[run.id], self.before[run.id] = run, Before()
        return run

    def trigger_of(self, run: Run) -> Trigger:
        if run.trigger_id not in self.triggers:  # The others are likely to be wanted too.
            wanted = {each.trigger_id for each in self.runs.values()} - self.triggers.keys()
            self.triggers |= Trigger.objects.in_bulk(wanted)
        return self.triggers[run.trigger_id]

    def digest_of(self, run: Run) -> list[Run]:
        """Return the runs of a loaded run's digest, in the order of their triggers. With no digest, it is alone."""
        if run.digest_id is None or run.digest_id not in self.digests:
            return [run]
        members = (each for each in self.digests[run.digest_id] if each.digest_id == run.digest_id)
        return sorted(members, key=attrgetter("trigger_id"))

    def finish(self, run: Run, status: Run.Status) -> None:
        """End a run, and with it the items that it carries."""
        run.status = status.value
        for each in self.digest_of(run):
            each.due_at, each.finished_at = None, self.now
            each.watches_jobs &= each.has_sent_digest  # The runs that were its items may still wait for that message.
            if each.workflow.is_sensitive or run.workflow.is_sensitive or self.tenant.content_days == 0:
                each.holds_data = False

    def fail(self, run: Run, code: str, message: str) -> None:
        """Stop a run at its step, until it is retried or cancelled."""
        run.set_result(Result(StepStatus.FAILED))
        run.status, run.due_at, run.error_code, run.error_message = Run.Status.FAILED.value, None, code, message

    def save(self) -> None:
        changed = [run for run in self.runs.values() if changing_values(run) != self.before[run.id].values]
        insert_values(Run, [row_of(run) for run in changed if not self.before[run.id].values])
        update_each(Run, {run.id: self.new_values(run) for run in changed if self.before[run.id].values})
        self.save_counts(changed)
        self.save_holders(changed)
        execute(NOTE_FIRST_DUE, *[self.tenant.id] * (len(Rank) + 1))

    def new_values(self, run: Run) -> dict[str, object]:
        columns = zip(CHANGING_COLUMNS, self.before[run.id].values, changing_values(run), strict=True)
        return {name: new for name, old, new in columns if new != old}

    def save_counts(self, changed: Sequence[Run]) -> None:
        counts = Counter(chain.from_iterable(map(counted_steps, changed)))
        counts.subtract(chain.from_iterable(self.before[run.id].steps for run in changed))
        if rows := [(self.tenant.id, *step, count) for step, count in counts.items() if count]:
            execute(ADD_TO_COUNTS.format(rows=", ".join(["(%s, %s, %s, %s, %s, %s)"] * len(rows))), *chain(*rows))

    def save_holders(self, changed: Sequence[Run]) -> None:
        """Count the runs that hold each trigger's data, and erase the data that none holds or ever will."""
        gains = Counter(dict.fromkeys(self.fanned_out, 0))
        for run in changed:
            if gain := run.holds_data - self.before[run.id].holds_data:
                gains[run.trigger_id] += gain
        groups = defaultdict(list)
        for trigger_id, gain in gains.items():
            groups[gain, trigger_id in self.fanned_out].append(trigger_id)
        for (gain, is_fanned_out), ids in groups.items():
            triggers = Trigger.objects.filter(id__in=ids)
            triggers.update(holders=F("holders") + gain, **{"due_at": None} if is_fanned_out else {})
            if gain <= 0:
                triggers.filter(holders=0, due_at=None).update(**WITHOUT_CONTENT)


def row_of(run: Run) -> list[object]:
    _, values_of, _ = insert_plan(Run)
    return [json.dumps(value) if value is run.results else value for value in values_of(run)]


def counted_steps(run: Run) -> list[tuple[bool, str, str, str]]:
    own = ((step_id, result) for step_id, result in run.results.items() if not result.get("shared"))
    return [(run.test, run.name, step_id, result["status"]) for step_id, result in own]


@contextmanager
def changing_runs(tenant_id: UUID, *, wait: bool = True) -> Iterator[Changes | None]:
    """Lock a tenant's runs in a transaction, and save what the block changes.

    It yields None if the tenant has never had a workflow or has been deleted, or is locked and it may not `wait`.
    """
    with transaction.atomic():
        queues = RunQueue.objects.filter(tenant=tenant_id, tenant__deleted_at=None).select_related("tenant")
        locked = list(queues.select_for_update(of=["self"], skip_locked=not wait))
        changes = Changes(locked[0].tenant) if locked else None
        yield changes
        if changes:
            changes.save()


def change_in_batches(
    tenant_id: UUID, runs: QuerySet[Run], change: Callable[[Changes, Collection[Run]], object]
) -> Iterator[int]:
    """Apply `change` to the matching runs, a transaction for each batch, and yield how many each batch had."""
    with changing_runs(tenant_id):  # Waits for a worker that is making runs at this moment.
        pass
    ids, done = sorted(runs.values_list("id", flat=True)), 0
    while next_ids := ids[done : done + BATCH_SIZE]:
        with changing_runs(tenant_id) as changes:
            if changes is None:
                return
            matching = sorted(runs.filter(id__in=next_ids), key=attrgetter("id"))
            batch = within_item_limit(matching)
            change(changes, changes.load(batch))
        done += len(next_ids) if len(batch) == len(matching) else next_ids.index(batch[-1].id) + 1
        yield len(batch)


def within_item_limit(runs: list[Run]) -> list[Run]:
    """Return the first run, and as many more as keep their digests' items few. Those are loaded with them."""
    if not (digest_ids := {run.digest_id for run in runs if run.digest_id}):
        return runs
    sizes = Counter(dict(Run.objects.filter(digest_id__in=digest_ids).values_list("digest_id").annotate(Count("id"))))
    total = 0
    for index, run in enumerate(runs):
        total += sizes.pop(run.digest_id, 0)
        if total > BATCH_ITEMS and index:
            return runs[:index]
    return runs
