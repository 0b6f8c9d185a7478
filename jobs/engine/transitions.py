"""The changes of state that several parts of the engine make. The caller has locked the jobs, in a transaction."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from copy import copy

from django.db.models import Q
from django.utils import timezone

from jobs import content, listeners, recipients
from jobs.alerts import alert_failures
from jobs.engine import ordering
from jobs.models import Content, Job, State
from jobs.monitoring.counters import recount_ending
from jobs.outcomes import STOPPED, UNKNOWN_OUTCOME, Call, Failure, Rescheduled
from notifykit.core.api.fields import storable
from notifykit.core.db.sql import update
from tenants.lifecycle import cached_tenant

MAX_REASON_LENGTH = 1000
NO_FAILURE = Failure("", "")


def lock_and_reload(jobs: Collection[Job], condition: Q) -> list[Job]:
    """Lock the jobs that still match `condition`, and return fresh copies."""
    ordering.lock(jobs)  # Always ordering keys first, then rows by id, so that two callers cannot deadlock.
    return list(Job.objects.filter(condition, id__in=[job.id for job in jobs]).order_by("id").select_for_update())


def end(
    *,
    completed: Sequence[Job] = (),
    cancelled: Sequence[Job] = (),
    failed: Mapping[Job, Failure] | None = None,
    calls: Sequence[tuple[Job, Call]] = (),
) -> None:
    """Write each job's ending, with its `attempts` as they are in memory, and do all that follows from it.

    A failed job that reached some of its recipients is partly delivered, or complete if it owes the rest nothing.
    """
    groups: dict[tuple[State, int, Failure], list[Job]] = defaultdict(list)
    for state, jobs in (State.COMPLETED, completed), (State.CANCELLED, cancelled):
        for job in jobs:
            groups[state, job.attempts, NO_FAILURE].append(job)
    for job, failure in recipients.job_endings(failed or {}).items():
        groups[State.FAILED if failure else State.COMPLETED, job.attempts, failure or NO_FAILURE].append(job)

    ended = [job for group in groups.values() for job in group]
    reopen([job for job in ended if job.finished_at])
    if ended:
        write_endings(groups, ended)
    for listener in listeners.on_results:
        listener(ended, calls)


def reopen(jobs: Sequence[Job]) -> None:
    """Tell the listeners that the endings of these jobs no longer stand."""
    if jobs:
        for listener in listeners.on_reopened:
            listener(jobs)


def revise(failed: Mapping[Job, Failure]) -> None:
    """Change the error of jobs that have already failed."""
    for job, failure in recipients.job_endings(failed).items():
        if failure and job.error_code != UNKNOWN_OUTCOME:
            before, change = copy(job), {"erasable": failure.code == STOPPED, **error_fields(failure)}
            Job.objects.filter(id=job.id).update(**change)
            vars(job).update(change)
            if job.was_stopped != before.was_stopped:
                recount_ending(before, job)
            if job.erasable and is_erased_at_once(job):
                content.erase([job.id])


def release(job: Job, failure: Failure, **change: object) -> None:
    """End a job's lease and leave it pending, or cancel it if its only recipient has been erased."""
    if job.redacted and not Content.objects.filter(job=job).exists():
        end(cancelled=[job])
        return
    Job.objects.filter(id=job.id).update(
        attempts=job.attempts, lease=None, lease_until=None, **error_fields(failure), **change
    )


def reschedule(job: Job, outcome: Rescheduled) -> None:
    """End a job's lease and schedule it. `job` is as it was before its claim, so one that was untried stays so."""
    # The wait does not count towards its time limit. Starting that afresh each night would let a job fail for ever.
    since = job.failing_since and job.failing_since + (outcome.until - timezone.now())
    times = dict.fromkeys(["due_at", "send_at"], outcome.until)  # Delivery times are measured from `send_at`.
    release(job, outcome, state=State.SCHEDULED, failing_since=since, started_at=job.started_at, **times)


def error_fields(failure: Failure) -> dict[str, str]:
    return {"error_code": storable(failure.code, 50), "error_message": storable(failure.reason, MAX_REASON_LENGTH)}


def unknown_outcome(failure: Failure) -> Failure:
    reason = f"{failure.reason.rstrip('.')}. It may have been delivered, and atMostOnce forbids sending it again."
    return Failure(UNKNOWN_OUTCOME, reason)


def write_endings(groups: Mapping[tuple[State, int, Failure], Sequence[Job]], ended: Sequence[Job]) -> None:
    now = timezone.now()
    heads = [job for job in ended if job.ordering_key and job.position is None and job.finished_at is None]
    for (state, attempts, failure), group in groups.items():
        erasable = state != State.FAILED or failure.code == STOPPED  # A failure keeps its content for a retry.
        change = {"state": state.value, "finished_at": now, "erasable": erasable, **error_fields(failure)}
        update(Job, [job.id for job in group], attempts=attempts, lease=None, lease_until=None, position=None, **change)
        for job in group:
            vars(job).update(change)
    ordering.advance([job.id for job in heads])
    if to_erase := [job.id for job in ended if is_erased_at_once(job)]:
        content.erase(to_erase)
    if redacted := [job.id for job in ended if job.redacted]:
        content.erase(redacted)
        Job.objects.filter(id__in=redacted).update(ordering_key=None)  # It is often an address.
    alert_failures([job for job in ended if job.state == State.FAILED])


def is_erased_at_once(job: Job) -> bool:
    tenant = cached_tenant(job.tenant_id)
    if tenant is None:
        return False
    is_done_with = job.sensitive and job.state != State.FAILED  # A stopped job can still be retried.
    return tenant.is_platform or is_done_with or (job.erasable and tenant.content_days == 0)
