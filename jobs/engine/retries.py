"""Decides what a failed try costs its job: an attempt or nothing, and then a wait or the end."""

from datetime import datetime, timedelta

from jobs import backoff, time_limit
from jobs.engine import transitions
from jobs.engine.blame import Blame
from jobs.models import Job, RetryRule, State
from jobs.outcomes import AccountFault, Declined, Deferred, Failure, Outage, Postponed, Rejected, Throttled, Unknown
from jobs.tickets import wake_workers


def retry_or_fail(job: Job, failure: Failure, blame: Blame, now: datetime) -> Failure | None:
    """Put the job back to wait, or return the failure that it must end with."""
    spent = spends_attempt(job, failure, blame)
    job.attempts += spent
    job.failing_since = job.failing_since or min(now, max(job.due_at, blame.held_since or now))
    if failure.maybe_sent and job.at_most_once:
        return transitions.unknown_outcome(failure)
    if isinstance(failure, Rejected | Declined) or (isinstance(failure, AccountFault) and not blame.shared):
        return failure
    if spent and job.retry_rule != RetryRule.TIME:
        if job.attempts >= job.max_attempts:
            return failure
    elif time_limit.is_up(job, now):
        return time_limit.gave_up(failure)
    wait(job, failure, blame, spent=spent, now=now)
    return None


def spends_attempt(job: Job, failure: Failure, blame: Blame) -> bool:
    match failure:
        case Throttled() | Postponed():
            return False
        case _ if job.retry_rule == RetryRule.EVERY_TRY:
            return True
        case Rejected() | Declined() | Unknown():
            return True
        case Deferred():
            return False
        case Outage():
            return failure.saw_message and blame.repeated_alone and not blame.shared
        case _:
            return not blame.shared


def wait(job: Job, failure: Failure, blame: Blame, *, spent: bool, now: datetime) -> None:
    if job.error_code != failure.code or (job.awaits_recovery and isinstance(failure, Deferred)):
        job.waits = 0  # A different error begins with a short wait.
    change: dict[str, object] = {"state": State.READY}
    if delay := own_delay(job, failure, blame, spent=spent):
        change = {"state": State.BACKOFF, "due_at": time_limit.clamp(job, now + delay, now)}
    else:
        wake_workers([job.lane])
        if job.waits:  # It keeps its place in line once. After that the others get their turn.
            change["due_at"] = now
    transitions.release(
        job,
        failure,
        waits=0 if spent else job.waits + 1,
        failing_since=job.failing_since,
        failed_at=now,
        awaits_recovery=not (blame.others_succeed or blame.repeated_alone),
        window_key=blame.window_key or job.window_key,
        **change,
    )


def own_delay(job: Job, failure: Failure, blame: Blame, *, spent: bool) -> timedelta | None:
    """Return the job's back-off, or None if it only waits for its window, like the other jobs there."""
    if spent:
        return backoff.after_attempt(job)
    if isinstance(failure, Deferred):
        return backoff.after_deferral(job)
    if failure.maybe_sent:
        return backoff.after_possible_send(job)
    return backoff.after_brief_failure(job) if blame.repeated_alone or not blame.held else None
