"""The threads of the engine: one takes turns, many send, one records, and the rest do periodic work."""

import logging
import os
import socket
import threading
import time
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from uuid import uuid4

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from jobs import chores, listeners
from jobs.channels import CHANNELS
from jobs.engine import leases, sweeper
from jobs.engine.claiming import Claim, Turn, take_together
from jobs.engine.recording import record
from jobs.engine.scheduler import Slots
from jobs.engine.sending import Prepared, Result, prepare, send
from jobs.models import Heartbeat
from jobs.monitoring.health import BrokerWatch
from jobs.options import PLATFORM_QUEUE, Lane, Priority, queue_for
from jobs.outcomes import AttemptResult
from jobs.pauses import unpaused_lanes
from jobs.tickets import clear_pending
from notifykit.core.db.threads import Loop, retry_during_outage, run_once
from notifykit.core.encryption import newest_key

GATHER_SECONDS = 0.025
ROUND_SECONDS = 0.25
STUCK_SECONDS = 30

logger = logging.getLogger(__name__)


class Worker:
    """Delivers the lanes of some queues. `channels` narrows the platform's queue, which every channel shares."""

    def __init__(self, slots: int, queues: Sequence[str], channels: Collection[str] = ()) -> None:
        self.kinds = [
            kind
            for kind in product(channels or CHANNELS, Priority.values)
            if queue_for(*kind) in queues or PLATFORM_QUEUE in queues
        ]
        name = f"{socket.gethostname()}:{os.getpid()}"
        self.heartbeat = Heartbeat(id=uuid4(), name=name, key=newest_key(), queues=queues, slots=slots)
        self.slots, self.results = Slots(slots), ResultBuffer()
        self.senders = ThreadPoolExecutor(slots, thread_name_prefix="send")
        self.running_chores: list[threading.Thread] = []
        self.writing_since = self.last_write = self.last_turn = time.monotonic()

        tick = max(0.05, min(1, settings.RETRY_BASE_SECONDS, settings.LEASE_SECONDS / 5))
        self.turns = Loop("turns", self.take_turns)
        self.recorder = Loop("record", self.record_results)
        self.renewer = Loop("leases", self.keep_leases, pause=min(2, settings.LEASE_SECONDS / 5))
        self.chores = Loop("chores", self.start_chores, pause=1)
        self.periodic = (
            Loop("sweeper", self.sweep, pause=tick),
            self.chores,
            Loop("watch", BrokerWatch().check, pause=1),
            Loop("flush", listeners.flush, pause=1),
            *(
                Loop(name, partial(chores.run_round, name, self.chores.stopping), pause=min(tick, ROUND_SECONDS))
                for name in chores.ROUNDS
            ),
        )

    def start(self) -> None:
        for loop in self.renewer, self.recorder, self.turns, *self.periodic:
            loop.start()

    def stop_claiming(self) -> None:
        for loop in self.turns, *self.periodic:
            loop.stopping.set()

    def stop(self) -> None:
        """Claim nothing more, and return when every send in flight has ended and been recorded."""
        self.stop_claiming()
        self.slots.wake()
        self.turns.join()
        self.senders.shutdown()
        self.results.close()
        self.recorder.join()
        self.renewer.stopping.set()
        for loop in self.renewer, *self.periodic:
            loop.join()
        for thread in self.running_chores:
            thread.join()
        run_once(listeners.flush)
        run_once(Heartbeat.objects.filter(id=self.heartbeat.id).delete)

    def serves(self, lane: Lane) -> bool:
        return (lane.channel, lane.priority) in self.kinds and lane.queue in self.heartbeat.queues

    def offer(self, lane: Lane) -> None:
        if self.serves(lane):
            self.slots.offer(lane)

    def take_turns(self) -> None:
        self.last_turn = time.monotonic()
        if not (grants := self.slots.next_grants(timeout=1)):
            return
        try:
            clear_pending([grant.lane for grant in grants])
            turns = [Turn(grant.lane, grant.slots, grant.rotation, grant.limits) for grant in grants]
            take_together(turns)
        except Exception:
            for grant in grants:
                self.slots.after_failed_turn(grant)
            raise
        for grant, turn in zip(grants, turns, strict=True):
            self.slots.after_turn(grant, turn)
        self.results.expect(sum(len(turn.claims) for turn in turns))
        for turn in turns:
            if turn.claims:
                self.dispatch(turn.claims)

    def dispatch(self, claims: Sequence[Claim]) -> None:
        prepared = retry_during_outage(partial(prepare, claims))
        # If we were frozen or cut off since the turn began, another worker may have sent these by now.
        stalled = time.monotonic() - self.last_turn > settings.LEASE_SECONDS / 2
        lost = retry_during_outage(partial(leases.unconfirmed, claims)) if stalled else set()
        for item in prepared:
            if item.claim in lost:
                self.results.put(Result(item.claim, AttemptResult(leases.UNCONFIRMED)))  # This frees its slot.
            elif isinstance(item, Prepared):
                self.start_sending(item)
            else:  # It failed before it could be sent.
                self.results.put(item)

    def start_sending(self, prepared: Prepared) -> None:
        try:
            self.senders.submit(self.send, prepared)
        except RuntimeError as error:  # The pool has queued the send, and the next thread that is free takes it.
            logger.warning("A send must wait for a thread: %s", error, extra={"job_id": prepared.claim.job.id})

    def send(self, prepared: Prepared) -> None:
        result = send(prepared)
        self.slots.note_ended(prepared.claim)
        self.results.put(result)

    def record_results(self) -> None:
        if results := self.results.take():
            retry_during_outage(partial(record, results))
            self.slots.release([result.claim for result in results])
        else:
            self.recorder.stopping.set()

    def keep_leases(self) -> None:
        """Renew the leases of the jobs in flight, and the heartbeat."""
        claims = self.slots.held()
        with transaction.atomic():
            leases.renew(claims)
            # A worker that has stopped taking turns is not alive, whatever its other threads do.
            if time.monotonic() - self.last_turn < STUCK_SECONDS or not self.heartbeat.seen_at:
                self.heartbeat.seen_at = timezone.now()
            self.heartbeat.in_flight = len(claims)
            self.heartbeat.save()
        # While we could not write, perhaps nobody could. Give the others a whole lease in which to renew theirs.
        now = time.monotonic()
        if now - self.last_write > settings.LEASE_SECONDS / 2:
            self.writing_since = now
        self.last_write = now

    def sweep(self) -> bool:
        """Take back expired leases, make due jobs ready and find lanes with work. Return True if more is due."""
        lease, now = settings.LEASE_SECONDS, time.monotonic()
        if self.last_write - self.writing_since >= lease and now - self.last_write < lease / 2:
            leases.take_back()
        more = sweeper.sweep(self.slots.unproven_room)
        self.slots.remind(filter(self.serves, unpaused_lanes(self.kinds)))
        return more

    def start_chores(self) -> None:
        self.running_chores = [thread for thread in self.running_chores if thread.is_alive()]
        for name in chores.take_due():
            work = partial(chores.run, name, self.chores.stopping)
            thread = threading.Thread(target=run_once, args=[work], name=name, daemon=True)
            self.running_chores.append(thread)
            thread.start()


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
        """Return the results so far, after a short wait for sends in flight. It is empty only once closed."""
        with self.changed:
            self.changed.wait_for(lambda: self.results or self.closed)
            self.changed.wait_for(lambda: not self.expected, GATHER_SECONDS)
            results, self.results = self.results, []
            return results

    def close(self) -> None:
        with self.changed:
            self.closed = True
            self.changed.notify()
