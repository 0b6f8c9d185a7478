"""Why a pending job waits, and until when."""

from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from jobs.engine.parking import has_jobs
from jobs.engine.windows import holding_or_off
from jobs.models import AWAITS_RECOVERY, PENDING, Job, State, Window
from jobs.options import Priority
from jobs.outcomes import QUIET_HOURS, RATE_LIMITED
from jobs.pauses import Pauses, is_job_paused, pauses_on
from tenants.models import Tenant

REASONS = ("turn", "scheduled", "retry", "ordering", "paused", "destination_down", "destination_off", QUIET_HOURS)


class Waiting(NamedTuple):
    """Why a job waits. `detail` is its destination's last error, or its limit. A scheduled job may be `paused`."""

    reason: str
    until: datetime | None = None
    detail: str = ""
    paused: bool = False


class Place(NamedTuple):
    tenant_id: UUID
    channel: str
    destination: str


# Each names the limit of those destinations that have all the sends under way which they allow.
LIMIT_FINDERS: list[Callable[[Collection[Place]], Mapping[Place, str]]] = []


def reached_limits(places: Collection[Place]) -> dict[Place, str]:
    return {place: limit for find in LIMIT_FINDERS for place, limit in find(places).items()}


def why_waiting(jobs: Sequence[Job]) -> dict[UUID, Waiting]:
    """Return why each pending one of a tenant's jobs waits, in a fixed number of queries."""
    pending = [job for job in jobs if job.state in PENDING]
    if not pending:
        return {}
    pauses, windows = pauses_on(pending[0].tenant_id), holding_windows_of(pending)
    reasons = {job.id: reason_for(job, pauses, windows.get(job.id)) for job in pending}
    in_line = [job for job in pending if reasons[job.id].reason == "turn" and not job.is_in_inbox_window]
    places = {job.id: Place(job.tenant_id, job.channel, job.destination) for job in in_line}
    limits = reached_limits(set(places.values()))
    return reasons | {job_id: Waiting("turn", detail=limits.get(place, "")) for job_id, place in places.items()}


def holding_windows_of(jobs: Sequence[Job]) -> dict[UUID, Window]:
    """Return the window that holds each of these jobs, for those that are held or switched off."""
    rows = Window.objects.filter(
        holding_or_off(timezone.now()),
        tenant__in={job.tenant_id for job in jobs},
        key__in={key for job in jobs for key in (job.path_key, job.window_key)},
    )
    windows = {(window.tenant_id, window.channel, window.key): window for window in rows}
    leaving = (job for job in jobs if not job.is_in_inbox_window)
    places = ((job, (job.tenant_id, job.channel, key)) for job in leaving for key in (job.window_key, job.path_key))
    return {job.id: windows[place] for job, place in places if place in windows}


def troubled_windows(tenant: Tenant) -> QuerySet[Window]:
    """Return the windows that jobs are waiting for because they are failing, limited or switched off."""
    troubled = Q(down_since__isnull=False) | holding_or_off(timezone.now())
    owner = {"tenant": OuterRef("tenant"), "channel": OuterRef("channel")}
    has_waiting_jobs = (
        has_jobs(state=State.HELD)
        | has_jobs(state=State.READY, priority__in=Priority.values)
        | has_jobs(state=State.SENDING)
        | Exists(Job.objects.filter(AWAITS_RECOVERY, destination=OuterRef("key"), **owner))
    )
    return Window.objects.filter(troubled, tenant=tenant).filter(has_waiting_jobs)


def is_only_limited(window: Window) -> bool:
    """Return whether a troubled window's destination works, and has only asked for less traffic."""
    is_limited = window.refused_rate is not None or window.last_error_code == RATE_LIMITED
    return is_limited and not window.closed and not window.failing_jobs


def reason_for(job: Job, pauses: Pauses, window: Window | None) -> Waiting:
    now = timezone.now()
    paused = is_job_paused(pauses, job)
    if job.state == State.SCHEDULED and job.due_at > now:
        return Waiting(QUIET_HOURS if job.error_code == QUIET_HOURS else "scheduled", job.due_at, paused=paused)
    if paused:
        return Waiting("paused", paused=True)
    if window and window.off_since:
        return Waiting("destination_off")
    if job.state == State.BEHIND:
        return Waiting("ordering")
    next_try = max(now, window.held_until or now) if window else now
    if job.state == State.BACKOFF and job.due_at > now:
        return Waiting("retry", max(job.due_at, next_try))
    return Waiting("destination_down", next_try, window.last_error) if window else Waiting("turn")
