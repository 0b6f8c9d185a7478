"""The threads of a worker: one takes turns, many send, one records, and the rest keep time."""

import logging
import os
import socket
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from uuid import uuid4

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from jobs import chores, listeners
from jobs.channels import CHANNELS
from jobs.engine import leases, sweeper
from jobs.engine.claiming import Claim, Turn
from jobs.engine.recording import record
from jobs.engine.scheduler import Slots
from jobs.engine.sending import Prepared, Result, prepare, send
from jobs.models import Heartbeat
from jobs.monitoring.health import BrokerWatch
from jobs.options import PLATFORM_QUEUE, Lane, Priority, queue_for
from jobs.outcomes import AttemptResult
from jobs.pauses import unpaused_lanes
from jobs.tasks import start_consuming, stop_consuming
from jobs.tickets import lower_flag
from notifykit.core.db.threads import Loop, persistently, run_once
from notifykit.core.encryption import newest_key
from notifykit.core.server.process import tune_interpreter

GATHER_SECONDS = 0.025


class ResultBuffer:
    """Results that wait to be recorded. They are taken in groups, because a transaction costs more than a row."""

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.results: list[Result] = []
        self.expected = 0
        self.closed = False

    def expect(self, count: int) -> None:
        with self.changed:
            self.expected += count

    def put(self, result: Result) -> None:
        with self.changed:
            self.results.append(result)
            self.expected -= 1
            if len(self.results) == 1 or not self.expected:
                self.changed.notify()

    def take(self) -> list[Result]:
        """Wait for a result, and then a moment for the sends that are still out. Empty only when closed."""
        with self.changed:
            self.changed.wait_for(lambda: self.results or self.closed)
            self.changed.wait_for(lambda: not self.expected, GATHER_SECONDS)
            results, self.results = self.results, []
            return results

    def close(self) -> None:
        with self.changed:
            self.closed = True
            self.changed.notify()


DEFAULT_SLOTS = 160
STUCK_SECONDS = 30

logger = logging.getLogger(__name__)


class Worker:
    def __init__(
        self,
        slots: int = DEFAULT_SLOTS,
        channels: Collection[str] | None = None,
        priorities: Collection[int] | None = None,
    ) -> None:
        self.kinds = [(name, priority) for name in channels or CHANNELS for priority in priorities or Priority.values]
        queues = [queue_for(*kind) for kind in self.kinds]
        if Priority.CRITICAL in (priorities or Priority.values):
            queues.append(PLATFORM_QUEUE)
        name = f"{socket.gethostname()}:{os.getpid()}"
        self.heartbeat = Heartbeat(id=uuid4(), name=name, key=newest_key(), queues=queues, slots=slots)
        self.slots, self.outbox = Slots(slots), ResultBuffer()
        self.senders = ThreadPoolExecutor(slots, thread_name_prefix="send")
        self.running_chores: list[threading.Thread] = []
        self.writing_since = self.last_write = self.last_look = time.monotonic()

        tick = max(0.05, min(1, settings.RETRY_BASE_SECONDS, settings.LEASE_SECONDS / 5))
        self.turns = Loop("turns", self.take_turn)
        self.recorder = Loop("record", self.record_results)
        self.keeper = Loop("leases", self.keep_leases, pause=min(2, settings.LEASE_SECONDS / 5))
        self.sweeper = Loop("sweeper", self.sweep, pause=tick)
        self.chores = Loop("chores", self.start_chores, pause=1)
        self.watch = Loop("watch", BrokerWatch().check, pause=1)
        self.flusher = Loop("flush", listeners.flush, pause=1)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Work, and listen for tickets, until the block ends."""
        tune_interpreter()
        self.start()
        start_consuming(self.heartbeat.queues, self.offer)
        try:
            yield
        finally:
            stop_consuming()
            self.stop()

    def start(self) -> None:
        for thread in self.keeper, self.recorder, self.turns, self.sweeper, self.chores, self.watch, self.flusher:
            thread.start()

    def stop(self) -> None:
        """Claim nothing more, and return when every send in flight has ended and been recorded."""
        for loop in self.turns, self.sweeper, self.chores, self.watch, self.flusher:
            loop.stopping.set()
        self.slots.wake()
        self.turns.join()
        self.senders.shutdown()
        self.outbox.close()
        self.recorder.join()
        self.keeper.stopping.set()
        for loop in self.keeper, self.sweeper, self.chores, self.watch, self.flusher:
            loop.join()
        for thread in self.running_chores:
            thread.join()
        run_once(listeners.flush)
        run_once(Heartbeat.objects.filter(id=self.heartbeat.id).delete)

    def offer(self, lane: Lane) -> None:
        if (lane.channel, lane.priority) in self.kinds:
            self.slots.offer(lane)

    def take_turn(self) -> None:
        self.last_look = time.monotonic()
        if not (grant := self.slots.next_grant(timeout=1)):
            return
        try:
            lower_flag(grant.lane)
            turn = Turn(grant.lane, grant.slots, grant.rotation, grant.limits).take()
        except Exception:
            self.slots.after_failed_turn(grant)
            raise
        self.slots.after_turn(grant, turn)
        if turn.claims:
            self.hand_out(turn.claims)

    def hand_out(self, claims: Sequence[Claim]) -> None:
        self.outbox.expect(len(claims))
        prepared = persistently(partial(prepare, claims))
        # If we were frozen or cut off since the turn began, another worker may have sent these by now.
        stalled = time.monotonic() - self.last_look > settings.LEASE_SECONDS / 2
        lost = persistently(partial(leases.passed_on, claims)) if stalled else set()
        for one in prepared:
            if one.claim in lost:
                self.outbox.put(Result(one.claim, AttemptResult(leases.LOST)))  # This only frees its slot.
            elif isinstance(one, Prepared):
                self.start_sending(one)
            else:
                self.outbox.put(one)

    def start_sending(self, prepared: Prepared) -> None:
        try:
            self.senders.submit(self.send, prepared)
        except RuntimeError as error:  # The pool has queued the send, and the next thread that is free takes it.
            logger.warning("A send must wait for a thread: %s", error, extra={"job_id": prepared.claim.job.id})

    def send(self, prepared: Prepared) -> None:
        self.outbox.put(send(prepared))

    def record_results(self) -> None:
        if results := self.outbox.take():
            persistently(partial(record, results))
            self.slots.release([result.claim for result in results])
        else:
            self.recorder.stopping.set()

    def keep_leases(self) -> None:
        claims = self.slots.held()
        with transaction.atomic():
            leases.renew(claims)
            # A worker that has stopped taking turns is not alive, whatever its other threads do.
            if time.monotonic() - self.last_look < STUCK_SECONDS or not self.heartbeat.seen_at:
                self.heartbeat.seen_at = timezone.now()
            self.heartbeat.in_flight = len(claims)
            self.heartbeat.save()
        # While we could not write, perhaps nobody could. Give the others a whole lease in which to renew theirs.
        now = time.monotonic()
        if now - self.last_write > settings.LEASE_SECONDS / 2:
            self.writing_since = now
        self.last_write = now

    def sweep(self) -> bool:
        lease, now = settings.LEASE_SECONDS, time.monotonic()
        if self.last_write - self.writing_since >= lease and now - self.last_write < lease / 2:
            leases.take_back()
        more = sweeper.sweep(self.slots.unproven_room)
        self.slots.remind(unpaused_lanes(self.kinds))
        return more

    def start_chores(self) -> None:
        self.running_chores = [thread for thread in self.running_chores if thread.is_alive()]
        for name in chores.take_due():
            work: Callable[[], None] = partial(chores.run, name, self.chores.stopping)
            self.running_chores.append(thread := threading.Thread(target=run_once, args=[work], name=name, daemon=True))
            thread.start()
