"""Gathers runs into digests. The items of a digest are its runs, so each can be cancelled by itself."""

from collections.abc import Callable, Sequence
from datetime import datetime
from uuid import UUID

from django.db.models import F

from notifykit.core.db.sql import load
from workflows.changes import Changes
from workflows.models import OpenDigest, Result, Run, StepStatus
from workflows.steps import MAX_DIGEST_BYTES, MAX_DIGEST_ITEMS, WAIT

FIND_OPEN_DIGEST = 'SELECT * FROM workflows_opendigest WHERE "key" = %s'


class OpenDigests:
    """The digests that one batch of runs joins. It must be saved before the batch commits."""

    def __init__(self, changes: Changes) -> None:
        self.changes = changes
        self.by_key: dict[UUID, OpenDigest] = {}

    def join(self, run: Run, key: UUID, closing_time: Callable[[], datetime]) -> datetime | None:
        """Add a run to the open digest with this key, or open one. Return when it closes, or None for `firstAtOnce`."""
        digest = self.by_key.get(key) or next(iter(load(OpenDigest, FIND_OPEN_DIGEST, key)), None)
        is_first = digest is None or digest.closes_at <= self.changes.now
        if digest is None or is_first:
            digest = OpenDigest(key=key, tenant_id=run.tenant_id, closes_at=closing_time())
        self.by_key[key] = digest
        if is_first and run.step.get("firstAtOnce"):
            return None
        run.digest_id = digest.digest_id
        digest.count += 1
        digest.size += size_of(self.changes, run)
        if digest.count >= run.step.get("maxItems", MAX_DIGEST_ITEMS) or digest.size >= MAX_DIGEST_BYTES:
            digest.closes_at = self.changes.now
        return digest.closes_at

    def save(self) -> None:
        changing = ["digest_id", "closes_at", "count", "size"]
        rows = self.by_key.values()
        OpenDigest.objects.bulk_create(rows, update_conflicts=True, update_fields=changing, unique_fields=["key"])


def size_of(changes: Changes, run: Run) -> int:
    trigger = changes.trigger_of(run)
    return len(trigger.sealed_data) + len(trigger.sealed_actor)


def stop_taking_items(runs: Sequence[Run]) -> None:
    if digest_ids := {run.digest_id for run in runs}:
        OpenDigest.objects.filter(digest_id__in=digest_ids).delete()


def close(changes: Changes, run: Run) -> Run:
    """Close a run's digest, and return the run that carries it on: the oldest."""
    carrier, *others = changes.digest_of(run)
    for item in others:
        item.set_result(Result(StepStatus.DIGESTED, "It joined a digest that an earlier run carries"))
        item.status, item.due_at = Run.Status.DIGESTED.value, None
        item.watches_jobs |= carrier.workflow.has_wait
    count = len(others) + 1
    carrier.set_result(Result(StepStatus.COMPLETED, f"It closed with {count:,} item{'' if count == 1 else 's'}"))
    return carrier


def split(changes: Changes, carrier: Run) -> list[Run]:
    """Bring each item that a run carries to that run's step, by itself, and return them all."""
    runs = changes.digest_of(carrier)
    for run in runs:
        if run is not carrier:
            take_place_of(run, carrier)
        run.digest_id = None
    return runs


def leave(changes: Changes, run: Run) -> None:
    """Take a run out of its digest. If it carries the digest, the next oldest takes that over."""
    others = [each for each in changes.digest_of(run) if each is not run]
    if run.digest_id and run.is_gathering:
        smaller = {"count": F("count") - 1, "size": F("size") - size_of(changes, run)}
        OpenDigest.objects.filter(digest_id=run.digest_id).update(**smaller)
        # Perhaps only this run is due, because it filled the digest or was told to continue.
        if others and (wait := run.current_wait) and wait.until and wait.until <= changes.now:
            others[0].set_result(wait)
            others[0].due_at = wait.until
    elif others and run.status != Run.Status.DIGESTED:
        heir = others[0]
        heir.set_result(Result(StepStatus.COMPLETED, "It took the digest over from a run that was cancelled"))
        take_place_of(heir, run)
    if others and others[0].current_wait and others[0].step["type"] == WAIT:
        others[0].due_at = changes.now  # The digest may have been waiting for this item's message alone.
    run.digest_id = None


def take_place_of(item: Run, carrier: Run) -> None:
    """Put a digested run where its carrier is, on the carrier's version, with copies of the results that it lacks."""
    step_id = carrier.step["id"]
    shared = {name: result | {"shared": True} for name, result in carrier.results.items()}
    item.results = {name: result for name, result in (shared | item.results).items() if name != step_id}
    for column in "workflow_id", "position", "status", "due_at", "watches_jobs", "error_code", "error_message":
        setattr(item, column, getattr(carrier, column))
    if result := carrier.result_of(step_id):
        item.set_result(result)
