"""Tell the operator when a backlog grows old, everything stays paused or no worker is alive, and when that is over."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from cachetools.func import ttl_cache
from django.conf import settings
from django.db import transaction
from django.db.models import Min, QuerySet
from django.utils import timezone

from jobs import chores, listeners
from jobs.alerts import post_alerts, report_all_clear, report_trouble
from jobs.models import Chore, Heartbeat, Pause
from jobs.monitoring.backlog import backlog_by_queue, ready_by_lane
from notifykit.core import redis
from notifykit.core.api.fields import Fields
from notifykit.core.db.outages import is_outage
from notifykit.core.db.threads import Loop, run_once

SILENT_FOR = timedelta(seconds=15)


def live_workers() -> QuerySet[Heartbeat]:
    return Heartbeat.objects.filter(seen_at__gt=timezone.now() - SILENT_FOR)


def is_broker_up() -> bool:
    return not settings.REDIS_URL or bool(redis.attempt(redis.client().ping))


@ttl_cache(ttl=0.5)  # Anyone may ask, and the check writes.
def check_health() -> Fields:
    try:
        with transaction.atomic():  # A full disk or a read-only replica still answers a read.
            Chore.objects.update_or_create(name="health check", defaults={"due_at": timezone.now()})
        database, workers = True, live_workers().count()
    except Exception as error:
        if not is_outage(error):
            raise
        database, workers = False, 0
    broker = is_broker_up()
    return {
        "status": "down" if not database else "ok" if broker and workers else "degraded",
        "database": "up" if database else "down",
        "broker": "up" if broker else "down",
        "workers": workers,
    }


LONG_WAIT = timedelta(minutes=5)
BACKLOG_STEADY_FOR = timedelta(minutes=1)
WORKERS_STEADY_FOR = timedelta(seconds=3)
LONG_PAUSE = timedelta(minutes=15)
NO_WORKER = "no worker"
PAUSED = "everything paused"


def watch_backlog() -> None:
    minutes = LONG_WAIT.seconds // 60
    for queue, backlog in backlog_by_queue(ready_by_lane()).items():
        if backlog.oldest_wait > LONG_WAIT:
            count = f"{'at least ' if backlog.capped else ''}{backlog.waiting:,}"
            report_trouble(f"backlog {queue}", f"Jobs have waited over {minutes} minutes in {queue}: {count} waiting.")
        else:
            text = f"All clear: {queue} is keeping up again."
            report_all_clear(f"backlog {queue}", text, quiet_for=BACKLOG_STEADY_FOR)


def paused_since() -> datetime | None:
    """Return when everything was paused, if it is."""
    everything = Pause.objects.filter(tenant=None, channel="", campaign="", destination="")
    since: datetime | None = everything.aggregate(since=Min("created_at"))["since"]
    return since


def watch_pauses() -> None:
    if not (since := paused_since()):
        report_all_clear(PAUSED, "All clear: sending is no longer paused.")
    elif timezone.now() - since > LONG_PAUSE:
        minutes = LONG_PAUSE.seconds // 60
        report_trouble(
            PAUSED, f"Everything has been paused for over {minutes} minutes. Run `notifykit resume` to send."
        )


class WorkerWatch:
    """Runs in web processes, because without a worker nothing else would notice, or post the alert."""

    def __init__(self) -> None:
        self.missing_since: float | None = None

    def check(self) -> None:
        # The clock starts again if the query fails: while the database is away, no worker can show that it lives.
        since, self.missing_since = self.missing_since, None
        if live_workers().exists():
            report_all_clear(NO_WORKER, "All clear: a worker is alive again.", quiet_for=WORKERS_STEADY_FOR)
            return
        self.missing_since = since or time.monotonic()
        if time.monotonic() - self.missing_since > SILENT_FOR.total_seconds():
            report_trouble(NO_WORKER, "No worker is alive. Jobs are accepted, but none is sent.")
            if settings.SLACK_WEBHOOK_URL:
                for name in chores.take_due([post_alerts.__name__]):
                    chores.run(name, threading.Event())


@contextmanager
def watching() -> Iterator[None]:
    """What a web process does beside serving."""
    loops = Loop("workers", WorkerWatch().check, pause=1), Loop("flush", listeners.flush, pause=1)
    for loop in loops:
        loop.start()
    try:
        yield
    finally:
        for loop in loops:
            loop.stopping.set()
        for loop in loops:
            loop.join()
        run_once(listeners.flush)


# Tell the operator when Redis goes away, and when it is back.

TROUBLE = "redis"
STEADY_FOR = timedelta(seconds=5)
STILL_WORKING = "Jobs are still accepted and delivered, a little later, and rate limits count per process."


class BrokerWatch:
    """Keeps a mark in Redis. If a mark that was there has gone, Redis has lost its data."""

    def __init__(self) -> None:
        self.has_seen_mark = False
        self.misses = 0

    def check(self) -> None:
        if not settings.REDIS_URL:
            return
        was_absent = redis.attempt(lambda: bool(redis.client().set(f"{settings.REDIS_PREFIX}mark", 1, nx=True)))
        self.misses = self.misses + 1 if was_absent is None else 0
        if self.misses > redis.REST_SECONDS + 1:  # One slow answer is not an outage.
            report_trouble(TROUBLE, f"Redis is not answering. {STILL_WORKING}")
        elif was_absent and self.has_seen_mark:
            report_trouble(TROUBLE, "Redis has lost its data. No job is lost, but rate limits start afresh.")
        elif was_absent is not None:
            self.has_seen_mark = True
            report_all_clear(TROUBLE, "All clear: Redis is working again.", quiet_for=STEADY_FOR)
