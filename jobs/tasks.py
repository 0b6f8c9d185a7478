"""Makes a Celery worker deliver: the engine runs as a bootstep, and the one task passes tickets on to it."""

import logging
import os
import sys
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from logging.handlers import WatchedFileHandler
from typing import Any
from uuid import UUID

from celery import bootsteps, signals
from celery.exceptions import WorkerShutdown
from celery.worker.consumer import Consumer
from django.core.management import CommandError
from django.db import connection

from jobs import tickets
from jobs.engine.worker import Worker
from jobs.monitoring.backlog import all_queues
from jobs.options import Lane, Priority
from notifykit.celery import DEFAULT_SLOTS, app
from notifykit.core import redis, startup
from notifykit.core.server.process import raise_file_limit, tune_interpreter

MAX_SLOTS = 2000
STOP_CHECK_SECONDS = 0.5


@app.task(name=tickets.TASK)
def offer_lane(*ticket: Any, **ignored: Any) -> None:
    """Pass a ticket's lane to this process's engine. A ticket that is malformed, or has no engine here, is dropped."""
    with suppress(ValueError):
        tenant_id, channel, priority = ticket
        tickets.hand_over(Lane(UUID(str(tenant_id)), str(channel), Priority(priority).value))


class EngineStep(bootsteps.StartStopStep):
    """Runs the engine for the worker's queues, with the worker's concurrency as its number of slots."""

    # These may fork, which is only safe before our threads exist.
    requires = ("celery.worker.components:Pool", "celery.worker.components:Beat")

    def __init__(self, parent: Any, channels: Collection[str] = (), quiet: bool = False, **options: Any) -> None:
        self.queues, self.slots, self.quiet = list(parent.app.amqp.queues.consume_from), parent.concurrency, quiet
        self.engine = Worker(self.slots, self.queues, channels)
        self.started, self.stop_lock = threading.Event(), threading.Lock()
        self.stopping = self.stopped = False
        parent.engine_step = self

    def start(self, parent: Any) -> None:
        raise_file_limit()
        tune_interpreter()
        self.engine.start()
        tickets.local_readers.update(dict.fromkeys(self.queues, self.engine.offer))
        signals.worker_shutting_down.connect(self.stop_claiming)  # Celery may take seconds to get to `stop`.
        if parent.use_eventloop:  # The in-memory broker has none, and no other worker to leave tickets to.
            parent.timer.call_repeatedly(STOP_CHECK_SECONDS, self.end_event_loop_if_stopping)
        self.say(f"The worker is delivering, with {self.slots} slots, for {', '.join(self.queues)}")
        self.started.set()

    def stop(self, parent: Any) -> None:
        """Return once the sends in flight have been recorded. Any thread may call it, more than once."""
        self.stop_claiming()
        with self.stop_lock:
            if not self.stopped:
                self.say("Stopping, once the sends in flight have finished.")
                self.engine.stop()
                self.stopped = True

    terminate = stop  # A send cannot be interrupted, and would be repeated if it were not recorded.

    def stop_claiming(self, **kwargs: Any) -> None:
        if not self.stopping:
            self.stopping = True
            tickets.local_readers.clear()
            self.engine.stop_claiming()

    def end_event_loop_if_stopping(self) -> None:
        if self.stopping:
            raise WorkerShutdown(0)

    def say(self, text: str) -> None:
        if not self.quiet:
            print(text, flush=True)


app.steps["worker"].add(EngineStep)


class TicketConsumer(Consumer):
    """Celery's consumer, changed so that no fault in Redis can end the worker or hold up its shutdown."""

    def __init__(self, *args: Any, **options: Any) -> None:
        app.conf.worker_enable_remote_control = redis.may_subscribe()
        # Workers share nothing through Redis, and these would wait for it.
        super().__init__(*args, **options, without_gossip=True, without_heartbeat=True, without_mingle=True)

    def start(self) -> None:
        while True:
            try:
                return super().start()
            except Exception as error:  # Celery reconnects by itself, but gives up on an error reply or a bad message.
                redis.log_failure(type(error).__name__)
                with suppress(Exception):
                    self.shutdown()
                time.sleep(1)


@contextmanager
def embedded_worker(
    queues: Sequence[str] = (), *, slots: int = DEFAULT_SLOTS, channels: Collection[str] = (), quiet: bool = True
) -> Iterator[EngineStep]:
    """Run a Celery worker in a thread until the block ends, leaving signals to the caller. A process runs one.

    The step's `stopping` becomes true if `celery control shutdown` reaches it.
    """
    worker: Any = app.WorkController(
        hostname=f"notifykit-{os.getpid()}@",  # Celery adds the host.
        queues=queues or all_queues(),
        concurrency=slots,
        channels=channels,
        quiet=quiet,
    )
    step: EngineStep = worker.engine_step
    thread = threading.Thread(target=worker.start, name="celery", daemon=True)
    thread.start()
    while not step.started.wait(0.1):
        if not thread.is_alive():
            raise CommandError("The worker could not start. The log says why.")
    try:
        yield step
    finally:
        step.stop(worker)  # The thread is not joined, because it may be waiting for Redis.


@signals.celeryd_init.connect
def prepare_celery_command(options: dict[str, Any], **kwargs: Any) -> None:
    """Check what `celery worker` was given, and the database. Celery would ignore any exception but SystemExit."""
    queues = all_queues()
    chosen, excluded = options.get("queues") or queues, options.get("exclude_queues") or []
    if unknown := [name for name in [*chosen, *excluded] if name not in queues]:
        sys.exit(f"There is no queue called {unknown[0]!r}. The queues are {', '.join(queues)}.")
    if set(chosen) <= set(excluded):
        sys.exit("--exclude-queues leaves this worker no queue.")
    if options.get("concurrency") not in range(1, MAX_SLOTS + 1):
        sys.exit(f"--concurrency is the number of sends at once, and must be from 1 to {MAX_SLOTS}.")
    try:
        startup.check_ready()
    except CommandError as error:
        sys.exit(str(error))
    connection.close()
    app.select_queues(queues)  # Celery narrows them by --queues and --exclude-queues.


@signals.setup_logging.connect
def keep_django_logging(logfile: str | None, **kwargs: Any) -> None:
    """Stop Celery from adding its handlers, which would not mask secrets, and honour --logfile."""
    if logfile:
        root, file = logging.getLogger(), WatchedFileHandler(logfile)
        file.setFormatter(root.handlers[0].formatter)
        file.setLevel(root.handlers[0].level)
        root.handlers = [file]
