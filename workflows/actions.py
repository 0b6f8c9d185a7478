"""What a tenant can do to runs: cancel, continue and retry."""

from collections.abc import Collection, Sequence
from operator import attrgetter
from uuid import UUID

from django.db.models import QuerySet

from jobs.actions import withdraw
from jobs.channels import Caller
from notifykit.core.db.batches import batches_of_ids
from notifykit.core.errors import Conflict
from recipients.subscribers.search import subscribers_called
from tenants.models import Tenant
from workflows import digests
from workflows.audience import Audience, stand_in_id
from workflows.changes import Changes, change_in_batches, changing_runs
from workflows.library import known_name
from workflows.models import Result, Run, StepStatus, Trigger
from workflows.triggers import cancellation_key

CANCELLED = "The run was cancelled"


def cancel_runs(
    changes: Changes, runs: Collection[Run], reason: str = CANCELLED, *, other_jobs: Collection[UUID] = ()
) -> None:
    """Cancel unfinished runs, and their messages that have not left, unless those speak for other runs too.

    `other_jobs` are withdrawn with those. Locking jobs in two calls could deadlock with a worker that records them.
    """
    # The newest first, so that none takes a digest over from another that is cancelled with it.
    for run in sorted(runs, key=attrgetter("trigger_id"), reverse=True):
        digests.leave(changes, run)
        run.set_result(Result(StepStatus.CANCELLED, reason))
        run.error_code = run.error_message = ""
        changes.finish(run, Run.Status.CANCELLED)
    own = (result for run in runs for result in run.all_results() if result.items == 1 and not result.shared)
    if job_ids := {job_id for result in own for job_id in result.job_ids}.union(other_jobs):
        withdraw(job_ids)


def cancel_by_key(caller: Caller, name: str, key: str, external_ids: Sequence[str] | None = None) -> int:
    """Cancel the runs of a workflow's triggers with this key, for everyone or for some people, and return how many."""
    triggers = Trigger.objects.filter(cancellation_key=cancellation_key(caller, known_name(caller.tenant, name), key))
    people = None if external_ids is None else people_called(caller, external_ids)
    return cancel_triggers(caller.tenant, triggers, Run.objects.filter(trigger__in=triggers), people)


def cancel_workflow(tenant: Tenant, name: str) -> int:
    """Cancel all of a workflow's runs, live and test."""
    runs = Run.objects.filter(tenant=tenant, test__in=(False, True), name=name)
    return cancel_triggers(tenant, Trigger.objects.filter(tenant=tenant, name=name), runs)


def people_called(caller: Caller, external_ids: Collection[str]) -> dict[UUID, str]:
    """Return the ids that the caller's runs can have for these people, each with the tenant's own id for them."""
    people = {each.id: each.external_id for each in subscribers_called(caller.tenant, external_ids)}
    return people | {stand_in_id(caller.tenant.id, name): name for name in external_ids if caller.test}


def cancel_triggers(
    tenant: Tenant, triggers: QuerySet[Trigger], runs: QuerySet[Run], people: dict[UUID, str] | None = None
) -> int:
    """Cancel the triggers' `runs`, also those that are still to be made, and return how many."""
    pending, count = triggers.filter(due_at__isnull=False, cancelled=False), 0
    for ids in batches_of_ids(pending):
        with changing_runs(tenant.id) as changes:
            if changes:
                count += sum(cancel_unmade_runs(changes, each, people) for each in pending.filter(id__in=ids))
    runs = runs.filter(finished_at=None)
    runs = runs if people is None else runs.filter(subscriber_id__in=people)
    return count + sum(change_in_batches(tenant.id, runs, cancel_runs))


def cancel_unmade_runs(changes: Changes, trigger: Trigger, people: dict[UUID, str] | None) -> int:
    audience = Audience.of(trigger)
    if people is None:
        Trigger.objects.filter(id=trigger.id).update(cancelled=True)
        return audience.count_without_runs(trigger)
    started = trigger.runs.filter(subscriber_id__in=people).values_list("subscriber_id", flat=True)
    runs = [changes.start(trigger, person, people[person]) for person in audience.among(people).difference(started)]
    cancel_runs(changes, runs)
    return len(runs)


def cancel_run(run: Run) -> None:
    if not sum(change_in_batches(run.tenant_id, Run.objects.filter(id=run.id, finished_at=None), cancel_runs)):
        run.refresh_from_db()
        raise Conflict(f"This run has ended, as {run.status}, so it cannot be cancelled", code="not_waiting")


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
        if digests.is_gathering(run):
            digests.stop_taking_items([run])
        run.set_result(Result(StepStatus.WAITING, until=changes.now))
        run.due_at = changes.now


def retry_runs(tenant_id: UUID, runs: QuerySet[Run]) -> int:
    """Have the failed ones of these runs take their step again, and return how many."""
    return sum(change_in_batches(tenant_id, runs.filter(status=Run.Status.FAILED), reopen))


def retry_run(run: Run) -> None:
    if not retry_runs(run.tenant_id, Run.objects.filter(id=run.id)):
        run.refresh_from_db()
        raise Conflict(f"Only a failed run can be retried, and this one is {run.status}", code="not_failed")


def reopen(changes: Changes, runs: Collection[Run]) -> None:
    for run in runs:
        run.results = {step_id: result for step_id, result in run.results.items() if step_id != run.step["id"]}
        run.status, run.due_at, run.error_code, run.error_message = Run.Status.WAITING.value, changes.now, "", ""
