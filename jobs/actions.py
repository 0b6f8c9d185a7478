"""What a tenant or the operator can do to jobs: retry, send now, cancel, fail and dismiss."""

from collections.abc import Callable, Collection
from uuid import UUID

from django.db import transaction
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.utils import timezone

from jobs import recipients
from jobs.allowlist import reroute
from jobs.channels import CHANNELS
from jobs.engine import ordering
from jobs.engine.transitions import end, lock_and_reload, reopen
from jobs.models import PENDING, Content, Job, Retry, State
from jobs.monitoring.waiting import holding_windows_of
from jobs.outcomes import EXPIRED, UNKNOWN_OUTCOME, Failure
from jobs.tickets import wake_workers
from notifykit.core.db.batches import batches_of_ids
from notifykit.core.db.sql import insert
from notifykit.core.errors import Conflict, NotFound

RETRYABLE = Q(Exists(Content.objects.filter(job=OuterRef("id"))), state=State.FAILED)
UNTRIED = {
    **dict.fromkeys(["attempts", "waits", "lost_leases"], 0),
    **dict.fromkeys(["finished_at", "failing_since", "failed_at"], None),
    **dict.fromkeys(["error_code", "error_message"], ""),
    **dict.fromkeys(["dismissed", "erasable"], False),
    "window_key": F("destination"),
}


def retry_job(job: Job) -> None:
    if retry([job.id]):
        return
    if job.state == State.FAILED and not Content.objects.filter(job=job).exists():
        raise Conflict("This job's content has been erased, so it cannot be sent again", code="erased")
    raise NotFound(f"There is no failed job with this id; it is {job.status}")


@transaction.atomic
def send_now(job: Job) -> None:
    """End a pending job's schedule or back-off. It still waits for a pause, its ordering key and a Retry-After."""
    if not (pending := lock_and_reload([job], Q(state__in=PENDING))):
        job.refresh_from_db()
        raise Conflict(f"Only a pending job can be sent now, and this one is {job.status}", code="not_pending")
    job, now = pending[0], timezone.now()
    window = holding_windows_of([job]).get(job.id)
    if job.state in (State.READY, State.HELD, State.PAUSED) and not (window and window.closed):
        return  # A new time would send it to the back of the line.
    # Becoming ready now makes it a new job, and so the next probe of a destination that is down.
    Job.objects.filter(id=job.id).update(
        state=State.BEHIND if job.state == State.BEHIND else State.READY,
        due_at=now,
        send_at=job.send_at and min(job.send_at, now),
    )
    wake_workers([job.lane])


def cancel_job(job: Job) -> None:
    if not cancel([job.id]):
        job.refresh_from_db()
        raise Conflict(f"Only a pending job can be cancelled, and this one is {job.status}", code="not_pending")


def dismiss_job(job: Job) -> None:
    if not dismiss([job.id]):
        raise Conflict(f"Only a failed job can be dismissed, and this one is {job.status}", code="not_failed")


def safe_to_retry(jobs: QuerySet[Job]) -> QuerySet[Job]:
    """Return the failed jobs, less those that have expired, must not risk a duplicate, or have nowhere to go."""
    for channel in CHANNELS.values():
        jobs = channel.still_deliverable(jobs)
    partly_expired = Q(error_code=recipients.PARTLY_DELIVERED, expires_at__isnull=False, expires_at__lte=timezone.now())
    return jobs.filter(RETRYABLE).exclude(error_code__in=(EXPIRED, UNKNOWN_OUTCOME)).exclude(partly_expired)


def in_batches(action: Callable[[Collection[UUID]], int], jobs: QuerySet[Job]) -> int:
    return sum(action(ids) for ids in batches_of_ids(jobs))


@transaction.atomic
def retry(job_ids: Collection[UUID]) -> int:
    """Give failed jobs a new set of attempts. One with an ordering key joins the back of its line."""
    jobs, now = lock_and_reload(list(Job.objects.filter(id__in=job_ids)), RETRYABLE), timezone.now()
    # The query that waited for the locks did not see content that retention erased in the meantime.
    with_content = set(Content.objects.filter(job__in=jobs).values_list("job", flat=True))
    jobs = [job for job in jobs if job.id in with_content]
    reopen(jobs)
    insert(
        [Retry(job=job, error_code=job.error_code, failed_at=job.finished_at or now, retried_at=now) for job in jobs]
    )
    for job in jobs:
        job.state = State.READY
    ordering.line_up(jobs)
    recipients.reset_for_retry([job.id for job in jobs])
    for position in {job.position for job in jobs}:
        Job.objects.filter(id__in=[job.id for job in jobs if job.position == position]).update(
            state=State.BEHIND if position else State.READY, position=position, due_at=now, **UNTRIED
        )
    expired = [job.id for job in jobs if job.expires_at and job.expires_at <= now]
    Job.objects.filter(id__in=expired).update(expires_at=None)
    reroute(jobs)
    wake_workers(job.lane for job in jobs)
    return len(jobs)


@transaction.atomic
def end_backoffs(job_ids: Collection[UUID]) -> int:
    """Make the jobs that are waiting for their next try ready now."""
    jobs = lock_and_reload(list(Job.objects.filter(id__in=job_ids)), Q(state=State.BACKOFF))
    Job.objects.filter(id__in=[job.id for job in jobs]).update(state=State.READY, due_at=timezone.now())
    wake_workers(job.lane for job in jobs)
    return len(jobs)


@transaction.atomic
def end_reschedules(job_ids: Collection[UUID]) -> int:
    """Make ready the jobs that their channel has rescheduled, so that it decides again."""
    jobs = lock_and_reload(list(Job.objects.filter(id__in=job_ids)), Q(state=State.SCHEDULED) & ~Q(error_code=""))
    now = timezone.now()
    Job.objects.filter(id__in=[job.id for job in jobs]).update(state=State.READY, due_at=now, send_at=now)
    wake_workers(job.lane for job in jobs)
    return len(jobs)


@transaction.atomic
def cancel(job_ids: Collection[UUID]) -> int:
    jobs = lock_and_reload(list(Job.objects.filter(id__in=job_ids)), Q(state__in=PENDING))
    end(cancelled=jobs)
    return len(jobs)


@transaction.atomic
def withdraw(job_ids: Collection[UUID]) -> None:
    """Cancel the jobs that are pending. One that is being sent expires, so that it gets no further try."""
    jobs = lock_and_reload(list(Job.objects.filter(id__in=job_ids, finished_at=None)), Q(finished_at=None))
    end(cancelled=[job for job in jobs if job.state in PENDING])
    Job.objects.filter(id__in=[job.id for job in jobs if job.state == State.SENDING]).update(expires_at=timezone.now())


@transaction.atomic
def fail(job_ids: Collection[UUID], failure: Failure) -> int:
    jobs = lock_and_reload(list(Job.objects.filter(id__in=job_ids)), Q(state__in=PENDING))
    end(failed=dict.fromkeys(jobs, failure))
    return len(jobs)


@transaction.atomic  # SQLite's writers queue only for transactions.
def dismiss(job_ids: Collection[UUID]) -> int:
    """Take failed jobs off the operator's list, and let retention delete them."""
    return Job.objects.filter(id__in=job_ids, state=State.FAILED).update(dismissed=True)
