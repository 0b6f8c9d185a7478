"""The conditions that say whether the installation is healthy, and the alerts for when they change.

The health API, the doctor, the console, the dashboard and the metrics all read them from here.
"""

import threading
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime, timedelta
from itertools import product

from cachetools.func import ttl_cache
from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from jobs import chores, listeners
from jobs.alerts import post_alerts, report_incident, resolve_incident
from jobs.channels import CHANNELS
from jobs.engine.queries import ready_lanes_among
from jobs.models import Chore, Heartbeat
from jobs.monitoring.backlog import QueueBacklog, all_queues, backlog_by_queue, ready_by_lane
from jobs.options import PLATFORM_QUEUE, Lane, Priority, queue_for
from jobs.pauses import whole_pauses
from notifykit.core import redis
from notifykit.core.api.fields import Fields
from notifykit.core.db.outages import is_outage
from notifykit.core.db.threads import Loop, run_once

SILENT_FOR = timedelta(seconds=15)
LONG_WAIT_MINUTES = 5
LONG_PAUSE_MINUTES = 15
# How long a problem must stay over before its all-clear.
BACKLOG_STEADY_FOR = timedelta(minutes=1)
WORKERS_STEADY_FOR = timedelta(seconds=3)
BROKER_STEADY_FOR = timedelta(seconds=5)
# The keys of incidents.
NO_WORKER, PAUSED, BROKER = "no worker", "everything paused", "redis"


def live_workers() -> QuerySet[Heartbeat]:
    return Heartbeat.objects.filter(seen_at__gt=timezone.now() - SILENT_FOR)


def workers_by_queue(workers: Collection[Heartbeat]) -> dict[str, int]:
    """Count each queue's workers. A queue with none is left out, unless it needs one."""
    counts = {queue: sum(queue in worker.queues for worker in workers) for queue in all_queues()}
    needed = needed_queues() if 0 in counts.values() else set()
    return {queue: count for queue, count in counts.items() if count or queue in needed}


def needed_queues() -> set[str]:
    """Return the queues that have ready jobs, and those that NotifyKit itself sends on."""
    kinds = list(product(CHANNELS, Priority.values))
    own = {queue_for(channel, priority) for channel, priority in kinds if CHANNELS[channel].always_needs_worker}
    return {PLATFORM_QUEUE, *own, *(lane.queue for lane in ready_lanes_among(kinds))}


def unserved_queues(workers: Collection[Heartbeat]) -> list[str]:
    return [queue for queue, count in workers_by_queue(workers).items() if not count]


def slow_queues(lanes: Mapping[Lane, QueueBacklog]) -> dict[str, QueueBacklog]:
    """Return the backlog of each queue in which a job has waited too long for a worker."""
    limit = timedelta(minutes=LONG_WAIT_MINUTES)
    return {queue: backlog for queue, backlog in backlog_by_queue(lanes).items() if backlog.oldest_wait > limit}


def describe_wait(queues: Iterable[str]) -> str:
    return f"Jobs have waited over {LONG_WAIT_MINUTES} minutes in {', '.join(queues)}"


def paused_since() -> datetime | None:
    """Return when everything was paused, if it is."""
    return whole_pauses().filter(tenant=None).order_by("created_at").values_list("created_at", flat=True).first()


def is_broker_up() -> bool:
    return not settings.REDIS_URL or bool(redis.attempt(redis.client().ping))


@ttl_cache(ttl=0.5)  # Anyone may ask, and the check writes.
def check_health() -> Fields:
    """Return the reply of the health API."""
    try:
        with transaction.atomic():  # A full disk or a read-only replica still answers a read.
            Chore.objects.update_or_create(name="health check", defaults={"due_at": timezone.now()})
        database, workers = True, live_workers().count()
    except Exception as error:
        if not is_outage(error):
            raise
        database, workers = False, 0
    broker = is_broker_up()
    status = "ok" if broker and workers else "degraded"
    return {
        "status": status if database else "down",
        "database": "up" if database else "down",
        "broker": "up" if broker else "down",
        "workers": workers,
    }


def watch_backlog() -> None:
    slow = slow_queues(ready_by_lane())
    unserved = unserved_queues(workers) if slow and (workers := list(live_workers())) else []
    for queue in all_queues():
        if backlog := slow.get(queue):
            count = f"{'at least ' if backlog.capped else ''}{backlog.waiting:,}"
            cause = " No worker serves that queue." if queue in unserved else ""
            report_incident(f"backlog {queue}", f"{describe_wait([queue])}: {count} waiting.{cause}")
        else:
            text = f"All clear: {queue} is keeping up again."
            resolve_incident(f"backlog {queue}", text, quiet_for=BACKLOG_STEADY_FOR)


def watch_pauses() -> None:
    if not (since := paused_since()):
        resolve_incident(PAUSED, "All clear: sending is no longer paused.")
    elif timezone.now() - since > timedelta(minutes=LONG_PAUSE_MINUTES):
        text = f"Everything has been paused for over {LONG_PAUSE_MINUTES} minutes. Run `notifykit resume` to send."
        report_incident(PAUSED, text)


class WorkerWatch:
    """Alerts when no worker is alive. It runs in web processes, because nothing else would be left to post it."""

    def __init__(self) -> None:
        self.missing_since: float | None = None

    def check(self) -> None:
        # The clock starts again if the query fails: while the database is down, no worker can write its heartbeat.
        since, self.missing_since = self.missing_since, None
        if live_workers().exists():
            resolve_incident(NO_WORKER, "All clear: a worker is alive again.", quiet_for=WORKERS_STEADY_FOR)
            return
        self.missing_since = since or time.monotonic()
        if time.monotonic() - self.missing_since > SILENT_FOR.total_seconds():
            report_incident(NO_WORKER, "No worker is alive. Jobs are accepted, but none is sent.")
            if settings.SLACK_WEBHOOK_URL:
                for name in chores.take_due([post_alerts.__name__]):
                    chores.run(name, threading.Event())


@contextmanager
def watching() -> Iterator[None]:
    """Run a web process's background threads, which watch the workers and flush counters, until the block ends."""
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


class BrokerWatch:
    """Alerts when Redis is unavailable, or has lost its data, which shows when a key that we set has gone."""

    def __init__(self) -> None:
        self.has_seen_mark = False
        self.misses = 0

    def check(self) -> None:
        if not settings.REDIS_URL:
            return
        was_absent = redis.attempt(lambda: bool(redis.client().set(f"{settings.REDIS_PREFIX}mark", 1, nx=True)))
        self.misses = self.misses + 1 if was_absent is None else 0
        if self.misses > redis.SKIP_SECONDS + 1:  # One slow answer is not an outage.
            effect = "Jobs are still accepted and delivered, a little later, and rate limits count per process."
            report_incident(BROKER, f"Redis is not answering. {effect}")
        elif was_absent and self.has_seen_mark:
            report_incident(BROKER, "Redis has lost its data. No job is lost, but rate limits start from zero.")
        elif was_absent is not None:
            self.has_seen_mark = True
            resolve_incident(BROKER, "All clear: Redis is working again.", quiet_for=BROKER_STEADY_FOR)
