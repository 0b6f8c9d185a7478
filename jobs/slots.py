"""Which lane gets a worker's free slots. All of it is in memory, and none of it need survive."""

import threading
import time
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from math import ceil, inf
from typing import TypeVar
from uuid import UUID

from django.utils import timezone

from jobs.lanes import Lane
from jobs.options import Priority
from jobs.turns import Claim, Rotation, Turn

PRIORITIES = Priority.values
STARVING_SECONDS = 30
REST_SECONDS_A_JOB = 0.005
MAX_REST_SECONDS = 0.05
RECHECK_SECONDS = 1
RECHECKS_PER_SECOND = 50
TENANT_BYTES = 64 * 2**20

Key = TypeVar("Key")


@dataclass
class Place:
    """A lane's place in this worker's line."""

    unserved_since: float
    due: float = inf  # When a turn would be worth taking.
    rested_at: float = -inf  # A ring before then waits for it.
    blocked: bool = False  # It is due again as soon as a send of its tenant and channel ends.
    reserve_is_no_use: bool = False  # Nothing has changed since a turn looked at all of its streams.
    rotation: Rotation = field(default_factory=Rotation)
    in_flight: Counter[str] = field(default_factory=Counter)  # By window.

    @property
    def is_idle(self) -> bool:
        return self.due == inf and not (self.blocked or self.in_flight)


@dataclass(frozen=True)
class Grant:
    """Slots for one turn. Reserved ones go only to destinations with nothing in flight, so it must `avoid` the rest."""

    lane: Lane
    slots: int
    rotation: Rotation
    reserved: bool = False
    avoid: Collection[str] = ()


class Slots:
    """A quarter of the slots are kept in reserve, because a healthy destination can start to hang at any moment."""

    def __init__(self, count: int) -> None:
        self.reserve = count // 4
        self.shared = count - self.reserve
        self.changed = threading.Condition()
        self.places: dict[Lane, Place] = {}
        self.claims: set[Claim] = set()
        self.reserved: set[Claim] = set()
        self.by_tenant: Counter[UUID] = Counter()
        self.reserved_by_channel: Counter[tuple[UUID, str]] = Counter()
        self.bytes_by_tenant: Counter[UUID] = Counter()

    def offer(self, lane: Lane) -> None:
        """The lane has been rung. One that is busy rests a moment, so that its next turn claims several jobs."""
        with self.changed:
            now = time.monotonic()
            place = self.places.setdefault(lane, Place(now))
            if place.is_idle:
                place.unserved_since = now
            place.due = min(place.due, max(now, place.rested_at))
            place.reserve_is_no_use = False
            self.changed.notify()

    def remind(self, lanes: Iterable[Lane]) -> None:
        """These lanes have ready jobs. Those that are known to be held keep the time of their next turn."""
        with self.changed:
            for lane in lanes:
                if (place := self.places.get(lane)) and place.due < inf:
                    place.reserve_is_no_use = False
                else:
                    self.offer(lane)
            self.places = {lane: place for lane, place in self.places.items() if not place.is_idle}
            self.changed.notify()

    def next_grant(self, timeout: float) -> Grant | None:
        with self.changed:
            now = time.monotonic()
            if grant := self.choose(now):
                place = self.places[grant.lane]
                place.due = inf
                # Set before the turn, so that a ring or a release during it is not lost.
                place.blocked = place.reserve_is_no_use = True
                return grant
            self.changed.wait(min([timeout, *(place.due - now for place in self.places.values() if place.due > now)]))
            return None

    def choose(self, now: float) -> Grant | None:
        free = self.shared - (len(self.claims) - len(self.reserved))
        due = [
            lane
            for lane, place in self.places.items()
            if place.due <= now
            and self.bytes_by_tenant[lane.tenant_id] < TENANT_BYTES
            and (free > 0 or (not place.reserve_is_no_use and self.reserve_for(lane) > 0))
        ]
        if not due:
            return None
        lane = min(due, key=lambda lane: self.rank(lane, now))
        place = self.places[lane]
        if free <= 0:
            return Grant(
                lane, self.reserve_for(lane), place.rotation, reserved=True, avoid=self.busy_destinations(lane)
            )
        rivals = sum(other.priority <= lane.priority for other in due)
        fair_share = ceil(self.shared / rivals) - self.by_tenant[lane.tenant_id]
        least = ceil(self.shared / 12)  # A turn costs the same for one job as for several.
        outranked = any(other.priority < lane.priority for other in due)
        return Grant(lane, 1 if outranked else min(free, max(fair_share, least)), place.rotation)

    def rank(self, lane: Lane, now: float) -> tuple[float, ...]:
        place = self.places[lane]
        if now - place.unserved_since > STARVING_SECONDS:
            return (0, place.unserved_since)
        return (lane.priority, self.by_tenant[lane.tenant_id], place.in_flight.total(), place.unserved_since)

    def reserve_for(self, lane: Lane) -> int:
        """A tenant may take a few for each channel, and fewer as they run out."""
        free = self.reserve - len(self.reserved)
        return min(free, max(1, free // 8) - self.reserved_by_channel[lane.tenant_id, lane.channel])

    def busy_destinations(self, lane: Lane) -> set[str]:
        """At any priority: a destination that hangs does so for all of them."""
        places = (self.places.get(lane._replace(priority=priority)) for priority in PRIORITIES)
        return {destination for place in places if place for destination in place.in_flight}

    def after_turn(self, grant: Grant, turn: Turn) -> None:
        with self.changed:
            now, place = time.monotonic(), self.places[grant.lane]
            for claim in turn.claims:
                self.count(claim, +1, reserved=grant.reserved)
            place.rested_at = now + min(REST_SECONDS_A_JOB * len(turn.claims), MAX_REST_SECONDS)
            if turn.claims or not grant.reserved:
                place.unserved_since = now
            place.blocked = turn.blocked or turn.held
            place.reserve_is_no_use &= not turn.cut_short
            if turn.more:
                place.due = now
            elif place.blocked:
                # Thousands of paused lanes must not keep a worker busy with turns that find nothing.
                wait = max(RECHECK_SECONDS, len(self.places) / RECHECKS_PER_SECOND)
                if turn.held_until:
                    wait = min(wait, (turn.held_until - timezone.now()).total_seconds())
                place.due = min(place.due, now + wait)
            else:
                place.due = max(place.due, place.rested_at)

    def after_failed_turn(self, grant: Grant) -> None:
        with self.changed:
            place = self.places[grant.lane]
            place.due, place.reserve_is_no_use = time.monotonic() + RECHECK_SECONDS, False

    def release(self, claims: Collection[Claim]) -> None:
        """Their outcomes are recorded. That frees their slots, and room in windows that other lanes may share."""
        with self.changed:
            for claim in claims:
                self.count(claim, -1, reserved=claim in self.reserved)
            now, sharing = time.monotonic(), {(claim.job.tenant_id, claim.job.channel) for claim in claims}
            for lane in (Lane(*both, priority) for both in sharing for priority in PRIORITIES):
                if place := self.places.get(lane):
                    place.reserve_is_no_use = False
                    if place.blocked:
                        place.due = min(place.due, now)
            self.changed.notify()

    def count(self, claim: Claim, step: int, *, reserved: bool) -> None:
        job = claim.job
        self.claims ^= {claim}
        add(self.by_tenant, job.tenant_id, step)
        add(self.bytes_by_tenant, job.tenant_id, step * job.size)
        add(self.places[job.lane].in_flight, job.window_key, step)
        if reserved:
            self.reserved ^= {claim}
            add(self.reserved_by_channel, (job.tenant_id, job.channel), step)

    def held(self) -> list[Claim]:
        with self.changed:
            return list(self.claims)

    def wake(self) -> None:
        with self.changed:
            self.changed.notify()


def add(counter: Counter[Key], key: Key, amount: int) -> None:
    counter[key] += amount
    if not counter[key]:
        del counter[key]
