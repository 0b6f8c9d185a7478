"""Tell the operator when a backlog grows old, everything stays paused or no worker is alive, and when that is over."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Min
from django.utils import timezone

from jobs import chores, listeners
from jobs.alerts import post_alerts, report_all_clear, report_trouble
from jobs.backlog import backlog_by_queue, ready_by_lane
from jobs.health import SILENT_FOR, live_workers
from jobs.loops import Loop, run_once
from jobs.models import Pause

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
                for name in chores.take_due([chores.name_of(post_alerts)]):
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
