"""Windows: slow start, the cap on concurrency, the circuit breaker and the rate limit, in one mechanism.

The functions that take a window change it in memory. Their caller has locked its row, and saves it.
"""

from collections.abc import Collection, Iterator
from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import Q
from django.utils import timezone

from jobs import backoff
from jobs.channels import CHANNELS, event_channels
from jobs.models import INBOX_WINDOW, PATH_MARK, Job, Window
from jobs.outcomes import RATE_LIMITED, AtLimit, Failure
from notifykit.core.api.fields import storable
from notifykit.core.db.batches import delete_in_batches
from notifykit.core.db.sql import insert_new
from notifykit.core.rates import Rate, SlidingWindow

FIRST_SIZE = 4
MAX_SIZE = 128
FAILURES_TO_CLOSE = 5
IDLE = timedelta(days=30)
PATH_IDLE = timedelta(days=1)  # Some tenants use a new path for every job.

# Rates are in sends a second. Each success adds a step, so a rate grows by that share of itself every second.
FIRST_RATE = 2.0
MIN_RATE = 0.2
MAX_RATE = 500  # Past this, the limit has gone.
QUICK_STEP = 1.0
CAREFUL_STEP = 0.02
RATE_CUT = 0.8
CATCH_UP = timedelta(seconds=0.1)  # A turn that comes late may start the sends that it missed in this long.
PACED_FOR = timedelta(seconds=1)  # Between one paced send falling due and its turn, the rest are still held.

NO_LIMIT = {"asked_until": None, "rate": None, "refused_rate": None}


def create(tenant_id: UUID, channel: str, keys: Collection[str]) -> list[Window]:
    """Create and return those of the windows that do not exist. Until the commit, they are as good as locked."""
    return insert_new([new(tenant_id, channel, key) for key in sorted(keys)])


def new(tenant_id: UUID, channel: str, key: str) -> Window:
    if key.endswith(INBOX_WINDOW):  # Nothing leaves through it, so it has nothing to prove.
        return Window(tenant_id=tenant_id, channel=channel, key=key, size=MAX_SIZE, answering=True)
    window = Window(tenant_id=tenant_id, channel=channel, key=key, size=FIRST_SIZE)
    if rate := CHANNELS[channel].rate_limit(key):
        window.limit_count, window.limit_seconds = int(rate.count), rate.seconds
    return window


def forget_idle_windows() -> Iterator[None]:
    """Delete the windows that have long been unused. One that is needed again starts at its first size."""
    now = timezone.now()
    # Only an endpoint's limit is its tenant's choice. A channel's own comes back with the window.
    nothing_set = Q(off_since=None) & (Q(limit_count=None) | ~Q(channel__in=event_channels()))
    for kind, idle in (Q(), IDLE), (Q(key__contains=PATH_MARK), PATH_IDLE):
        unheld = (Q(held_until=None) | Q(held_until__lt=now - idle)) & Q(has_parked_jobs=False)
        yield from delete_in_batches(Window.objects.filter(kind, unheld, nothing_set, changed_at__lt=now - idle))


def holds_jobs(window: Window, now: datetime) -> bool:
    since = now - PACED_FOR if window.rate else now
    return window.closed or (window.held_until is not None and window.held_until > since)


def holding(now: datetime) -> Q:
    """Return the condition of `holds_jobs`, for a query."""
    return Q(closed=True) | Q(held_until__gt=now) | Q(rate__isnull=False, held_until__gt=now - PACED_FOR)


def holding_or_off(now: datetime) -> Q:
    return holding(now) | Q(off_since__isnull=False)


def is_restricted(window: Window, now: datetime) -> bool:
    return window.refused_rate is not None or holds_jobs(window, now)


def is_asked_to_wait(window: Window, now: datetime) -> bool:
    return window.asked_until is not None and window.asked_until > now


def many_have_failed(window: Window) -> bool:
    return len(window.failing_jobs) >= FAILURES_TO_CLOSE


def room(window: Window, in_flight: int, now: datetime) -> int:
    """Return how many more sends may start."""
    size = 1 if window.closed else window.size
    if limit := own_limit(window, now):
        size = min(size, int(limit.room))
    free = max(0, size - in_flight)
    if window.closed or window.rate is None:
        return free
    late = min(now - (window.held_until or now), CATCH_UP).total_seconds()
    return 0 if late < 0 else min(free, 1 + int(late * window.rate))


def own_limit(window: Window, now: datetime) -> SlidingWindow | None:
    """Return the calls that count against the limit which was chosen for the destination, if it has one."""
    if not (window.limit_count and window.limit_seconds):
        return None
    return SlidingWindow(Rate(window.limit_count, window.limit_seconds), window.limit_calls or (), now.timestamp())


def keep_to_limit(window: Window, now: datetime, *, ended: int = 0) -> None:
    """Count calls that have just ended, and hold the window while its limit has no room.

    The far side may have counted a call at any moment until its end. Until then it is counted as in flight.
    """
    if not (limit := own_limit(window, now)):
        return
    for _ in range(ended):
        limit.add(now.timestamp(), 1)
    window.limit_calls = limit.buckets
    if seconds := limit.wait_for(1):
        window.asked_until = max(now + timedelta(seconds=seconds), window.asked_until or now)  # No probe ends it.
        hold_until(window, window.asked_until)
        if window.down_since is None:
            window.last_error_code, window.last_error = RATE_LIMITED, f"It has reached its rate limit of {limit.rate}"


def pace(window: Window, sends: int, rate: float, now: datetime) -> None:
    """Hold a rate-limited window for the time that these sends take at its rate."""
    window.held_until = max(window.held_until or now, now - CATCH_UP) + timedelta(seconds=sends / rate)


def awaits_probe(window: Window, job: Job) -> bool:
    """Return whether a job may bring a closed window's probe forward: it became ready after the last failure."""
    is_new = window.failed_at is not None and job.due_at > window.failed_at
    is_retry_after = window.asked_until is not None and window.asked_until == window.held_until
    return window.closed and is_new and not window.off_since and not is_retry_after


def probe_soon(window: Window) -> bool:
    """Bring the next probe forward as far as it may go. Return whether that changed it."""
    if not (window.failed_at and window.held_until):
        return False
    earliest = window.failed_at + backoff.scaled(backoff.FIRST_PROBE)
    before, window.held_until = window.held_until, min(window.held_until, max(earliest, window.asked_until or earliest))
    return window.held_until < before


def record_success(window: Window, *, crowded: bool, now: datetime) -> None:
    """Open the window. It grows only while it is `crowded`, so it is never idly wide."""
    if window.closed:
        reopen(window, now)
    elif crowded:
        window.size = min(window.size + 1, MAX_SIZE)
    window.failing_jobs, window.failing_paths, window.down_since, window.answering = [], {}, None, True
    if window.refused_rate is not None:
        speed_up(window, window.refused_rate, now)
    if not is_restricted(window, now):
        window.last_error_code = window.last_error = ""


def reopen(window: Window, now: datetime) -> None:
    # A send that was already in flight does not lift a Retry-After.
    window.held_until = window.asked_until or now
    window.closed, window.size, window.failing_jobs = False, FIRST_SIZE, []


def speed_up(window: Window, refused_rate: float, now: datetime) -> None:
    """Raise the rate: slowly near the rate that was refused, and quickly once well past it."""
    if is_asked_to_wait(window, now):
        return  # It was in flight before the refusal, and says nothing of the rate since.
    if window.rate is None:
        window.rate = FIRST_RATE
    elif window.rate > MAX_RATE:
        window.rate = window.refused_rate = None
    else:
        window.rate += QUICK_STEP if window.rate * RATE_CUT > refused_rate else CAREFUL_STEP


def record_failure(window: Window, failure: Failure, now: datetime) -> None:
    window.last_error_code, window.last_error = storable(failure.code, 50), storable(failure.reason, 500)
    window.down_since, window.failed_at = window.down_since or now, now


def count_failure(window: Window, job_id: UUID) -> None:
    """Count a job as failing. Each counts once, because one bad payload says nothing about the rest."""
    if job_id.hex not in window.failing_jobs and not many_have_failed(window):
        window.failing_jobs = [*window.failing_jobs, job_id.hex]


def shrink(window: Window) -> None:
    window.size = max(1, window.size // 2)


def close(window: Window, now: datetime) -> None:
    """Close the window, which then holds every job except one probe at a time."""
    window.closed = True
    hold_until(window, now + backoff.before_probe(now - (window.down_since or now)))


def cut_rate(window: Window, now: datetime) -> None:
    """Lower the rate once for each run of refusals. If nothing at all is taken, it is the hold that grows."""
    if window.rate is None:
        window.refused_rate = 0  # The limit is not known yet, and pacing begins with the next success.
    elif window.down_since is None and not is_asked_to_wait(window, now):
        window.refused_rate, window.rate = window.rate, max(window.rate * RATE_CUT, MIN_RATE)


def wait_as_asked(window: Window, seconds: float | None, now: datetime) -> None:
    """Hold the window for as long as the destination asked, or longer if it has been failing for a while."""
    wait = backoff.before_probe(now - (window.down_since or now), at_least=backoff.SLOW_DOWN)
    until = now + max(wait, backoff.as_asked(seconds or 0))
    window.asked_until = max(until, window.asked_until or until)
    hold_until(window, until)


def wait_for_room(window: Window, failure: AtLimit, now: datetime) -> None:
    """Hold the window until a limit of our own has room. The limit is exact, so there is no rate to find by trial."""
    shrink(window)
    record_failure(window, failure, now)
    hold_until(window, now + backoff.as_asked(failure.after or 0))


def hold_until(window: Window, until: datetime) -> None:
    window.held_until = max(until, window.held_until or until)
