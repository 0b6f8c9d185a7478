"""What a tenant can do to runs that have stopped: continue or retry them."""

from collections.abc import Collection
from uuid import UUID

from django.db.models import QuerySet

from notifykit.core.errors import Conflict
from workflows import digests
from workflows.changes import Changes, change_in_batches, changing_runs
from workflows.models import Result, Run, StepStatus, Trigger, carriers_of


def continue_run(run: Run, *, step_id: str | None = None) -> None:
    """End a run's delay, digest or wait now. With `step_id`, raise `Conflict` unless it is still at that step."""
    with changing_runs(run.tenant_id) as changes:
        run = changes.load(Run.objects.filter(id=run.id))[0] if changes else run
        if changes is None or run.current_wait is None:
            state = "between two steps" if run.status == Run.Status.WAITING else run.status
            message = f"Only a run in a delay, digest or wait can continue, and this one is {state}"
            raise Conflict(message, code="not_waiting")
        if step_id not in (None, run.step["id"]):
            raise Conflict(f"This run has already gone on, and now waits at {run.step['id']}", code="not_waiting")
        if run.is_gathering:
            digests.stop_taking_items([run])
        run.set_result(Result(StepStatus.WAITING, until=changes.now))
        run.due_at = changes.now


def retry_runs(tenant_id: UUID, runs: QuerySet[Run]) -> int:
    """Have the failed ones of these runs take their step again, and return how many."""
    return sum(change_in_batches(tenant_id, runs.filter(status=Run.Status.FAILED), reopen))


def retry_trigger(trigger: Trigger) -> int:
    """Retry a trigger's failed runs, and the failed digests that its runs are items of."""
    return sum(retry_runs(trigger.tenant_id, runs) for runs in (trigger.runs.all(), carriers_for(trigger)))


def carriers_for(trigger: Trigger) -> QuerySet[Run]:
    """Return the unfinished runs that carry a trigger's digested ones."""
    items = trigger.runs.filter(status=Run.Status.DIGESTED, finished_at=None)
    return carriers_of(items.values("digest_id"))


def retry_run(run: Run) -> None:
    if not retry_runs(run.tenant_id, Run.objects.filter(id=run.id)):
        run.refresh_from_db()
        raise Conflict(f"Only a failed run can be retried, and this one is {run.status}", code="not_failed")


def reopen(changes: Changes, runs: Collection[Run]) -> None:
    for run in runs:
        run.results = {step_id: result for step_id, result in run.results.items() if step_id != run.step["id"]}
        run.status, run.due_at, run.error_code, run.error_message = Run.Status.WAITING.value, changes.now, "", ""
