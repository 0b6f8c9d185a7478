"""A tenant's limits: requests in a sliding minute, and jobs in a monthly period."""

import threading
import time
from collections import deque
from collections.abc import Iterable
from datetime import datetime
from math import ceil
from uuid import uuid4

from cachetools import TTLCache
from dateutil.relativedelta import relativedelta
from django.conf import settings
from django.db.models import F
from django.utils import timezone

from notifykit.core import redis
from notifykit.core.api.envelope import iso_time
from notifykit.core.errors import Forbidden, RateLimited
from tenants.models import Tenant, Usage

WINDOW_SECONDS = 60

# Counts a request and returns 0, or returns the microseconds until there is room. All processes share Redis's clock.
TAKE_SCRIPT = """
local clock, limit, window = redis.call('TIME'), tonumber(ARGV[1]), tonumber(ARGV[2])
local now = clock[1] * 1000000 + clock[2]
redis.call('ZREMRANGEBYSCORE', KEYS[1], 0, now - window)
if redis.call('ZCARD', KEYS[1]) >= limit then
    return redis.call('ZRANGE', KEYS[1], -limit, -limit, 'WITHSCORES')[2] + window - now
end
redis.call('ZADD', KEYS[1], now, ARGV[3])
redis.call('PEXPIRE', KEYS[1], window / 1000)
return 0
"""

lock = threading.Lock()
recent: TTLCache[str, deque[float]] = TTLCache(maxsize=100_000, ttl=WINDOW_SECONDS)


def check_rate(name: str, limit: int | None, *, what: str) -> None:
    """Count a request. Raises `RateLimited` if the last 60 seconds already hold `limit` of them."""
    if limit is None:
        return
    # This process always keeps its own count too, so that the limit does not reset when Redis becomes unavailable.
    wait = WINDOW_SECONDS if limit == 0 else take_shared(name, limit) or take_local(name, limit)
    if wait:
        message = f"The limit is {limit:,} {what} in any {WINDOW_SECONDS} seconds. Try again in {ceil(wait)} s."
        raise RateLimited(message, retryAfter=ceil(wait))


def check_send_rate(tenant: Tenant, *, test: bool = False) -> None:
    # A test suite must not use up the limit that live mail needs.
    check_rate(f"{'test' if test else 'send'}:{tenant.id}", tenant.limits.sends_per_minute, what="sending requests")


def take_shared(name: str, limit: int) -> float:
    if not settings.REDIS_URL:
        return 0
    key, window = f"{settings.REDIS_PREFIX}rate:{name}", round(WINDOW_SECONDS * 1_000_000)
    wait = redis.attempt(lambda: redis.client().eval(TAKE_SCRIPT, 1, key, limit, window, uuid4().hex))
    return wait / 1_000_000 if isinstance(wait, int) else 0


def take_local(name: str, limit: int) -> float:
    with lock:
        now, times = time.monotonic(), recent.get(name, deque())
        while times and times[0] <= now - WINDOW_SECONDS:
            times.popleft()
        if len(times) >= limit:
            return times[-limit] + WINDOW_SECONDS - now
        times.append(now)
        recent[name] = times
        return 0


def start_period(tenant: Tenant, start: datetime) -> None:
    Usage.objects.update_or_create(tenant=tenant, defaults=empty_period(start, start + relativedelta(months=1)))


def follow_payments(tenant: Tenant, start: datetime, end: datetime, *, refill: bool) -> None:
    """Tie the period to what was paid for. From now on a payment resets the usage, and the calendar does not."""
    changes = empty_period(start, end) if refill else {"period_end": end}
    Usage.objects.filter(tenant=tenant).update(paid=True, **changes)


def empty_period(start: datetime, end: datetime) -> dict[str, object]:
    return {"period_start": start, "period_end": end, "used": 0, "tallied": 0, "tallied_until": start}


def current_usage(tenant: Tenant) -> Usage:
    """Return the current period's usage. If an unpaid plan's period has run out, start the next one first."""
    usage, now = Usage.objects.get(tenant=tenant), timezone.now()
    if usage.period_end <= now and not usage.paid:
        elapsed = relativedelta(now, usage.period_end)
        start = usage.period_end + relativedelta(years=elapsed.years, months=elapsed.months)
        end = usage.period_end + relativedelta(years=elapsed.years, months=elapsed.months + 1)
        Usage.objects.filter(tenant=tenant, period_end=usage.period_end, paid=False).update(**empty_period(start, end))
        usage.refresh_from_db()
    return usage


def take_quota(tenant: Tenant, channels: Iterable[str]) -> None:
    """Count one job for each item. Call it last in the transaction that stores them, because it locks the row."""
    limit, uncounted = tenant.limits.jobs_per_month, tenant.limits.uncounted_channels
    count = sum(channel not in uncounted for channel in channels)
    if limit is None or not count:
        return
    with_room = Usage.objects.filter(tenant=tenant, used__lte=limit - count)
    if with_room.filter(period_end__gt=timezone.now()).update(used=F("used") + count):
        return
    usage = current_usage(tenant)
    if not with_room.update(used=F("used") + count):
        overdue = usage.period_end <= timezone.now()
        when = "when the next period is paid" if overdue else f"at {iso_time(usage.period_end)}"
        raise Forbidden(
            f"The monthly quota of {limit:,} jobs has {max(0, limit - usage.used):,} left, and this needs {count:,}. "
            f"It resets {when}.",
            code="quota_exceeded",
        )


def refund_quota(tenant: Tenant, channel: str, count: int, *, taken_at: datetime) -> None:
    """Refund the quota of jobs that were counted but never created, unless a new period has begun since."""
    if count and tenant.limits.jobs_per_month is not None and channel not in tenant.limits.uncounted_channels:
        Usage.objects.filter(tenant=tenant, period_start__lte=taken_at, used__gte=count).update(used=F("used") - count)
