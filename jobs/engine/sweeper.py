"""Makes the changes that are due with time. Any worker may sweep, any number of times, without the broker."""

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from jobs.engine import parking, queries, transitions
from jobs.models import MAY_EXPIRE, PENDING, Job, State, Window
from jobs.monitoring.waiting import holding_windows_of
from jobs.outcomes import EXPIRED, QUIET_HOURS, Failure
from jobs.tickets import wake_workers
from notifykit.core.db.batches import BATCH_SIZE


def sweep(unproven_room: parking.UnprovenRoom = lambda tenant_id, channel: BATCH_SIZE) -> bool:
    """Make a batch of each kind of change, and return whether there may be more."""
    counts = expire_overdue(), make_due(State.BACKOFF), make_due(State.SCHEDULED)
    more_held = parking.release_held(unproven_room)
    more_paused = parking.release_paused()
    return max(counts) >= BATCH_SIZE // 2 or more_held or more_paused


def from_both_ends(jobs: QuerySet[Job], time_field: str) -> set[Job]:
    """Return the oldest and the newest jobs, so that a million that fall due together do not delay the next one."""
    oldest = set(jobs.order_by(time_field)[: BATCH_SIZE // 2])
    return oldest if len(oldest) < BATCH_SIZE // 2 else oldest | set(jobs.order_by(f"-{time_field}")[: BATCH_SIZE // 2])


def make_due(state: State) -> int:
    due = Job.objects.filter(state=state, due_at__lte=timezone.now())
    if jobs := from_both_ends(due, "due_at"):
        with transaction.atomic():
            queries.update_unlocked(due.filter(id__in=[job.id for job in jobs]), state=State.READY)
            wake_workers(job.lane for job in jobs)
    return len(jobs)


def expire_overdue() -> int:
    overdue = MAY_EXPIRE & Q(expires_at__lte=timezone.now(), state__in=PENDING)
    if found := from_both_ends(Job.objects.filter(overdue), "expires_at"):
        with transaction.atomic():
            jobs = transitions.lock_and_reload(found, overdue)
            holding = holding_windows_of(jobs)
            transitions.end(failed={job: expiry_of(job, holding.get(job.id)) for job in jobs})
    return len(found)


def expiry_of(job: Job, window: Window | None) -> Failure:
    reason = "It was not delivered before its expiresAt."
    if job.error_code == QUIET_HOURS:
        reason += " The recipient's quiet hours held it."
    elif job.error_message:
        reason += f" Its last try: {job.error_message}"
    elif window and window.last_error:
        reason += f" The last error at its destination: {window.last_error}"
    return Failure(EXPIRED, reason)
