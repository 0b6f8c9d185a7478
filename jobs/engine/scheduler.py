"""Which lane gets a worker's free slots. All of it is in memory, and none of it need survive."""

import threading
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from math import ceil, inf
from typing import TypeVar
from uuid import UUID

from django.utils import timezone

from jobs.engine.claiming import Claim, Limits, Rotation, Turn
from jobs.options import Lane, Priority

PRIORITIES = Priority.values
STARVING_SECONDS = 30
REST_SECONDS_A_JOB = 0.005
MAX_REST_SECONDS = 0.05
RECHECK_SECONDS = 1
RECHECKS_PER_SECOND = 50
# Past either, only small jobs are claimed. Sending an email takes a few times its size.
TENANT_BYTES = 32 * 2**20
TOTAL_BYTES = 96 * 2**20
FEW_UNPROVEN = 8
TRICKLE_SECONDS = 2
HANGING_SECONDS = 0.5
JAMMED_SECONDS = 2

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
    """Slots for one turn."""

    lane: Lane
    slots: int
    rotation: Rotation
    limits: Limits
    reserved: bool = False


class Slots:
    """A quarter of the slots are kept in reserve, because a healthy destination can start to hang at any moment.

    Destinations that have not been answering are the likeliest to hang, so their sends get only some of the rest.
    """

    def __init__(self, count: int) -> None:
        self.reserve = count // 4
        self.shared = count - self.reserve
        self.changed = threading.Condition()
        self.places: dict[Lane, Place] = {}
        self.claims: dict[Claim, float] = {}  # When each was made.
        self.reserved: set[Claim] = set()
        self.by_tenant: Counter[UUID] = Counter()
        self.reserved_by_channel: Counter[tuple[UUID, str]] = Counter()
        self.bytes_by_tenant: Counter[UUID] = Counter()
        self.unproven_by_channel: Counter[tuple[UUID, str]] = Counter()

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
        jammers = self.jammers(now) if free <= 0 else set()
        due = [
            lane
            for lane, place in self.places.items()
            if place.due <= now and (free > 0 or (not place.reserve_is_no_use and self.reserve_for(lane, jammers) > 0))
        ]
        if not due:
            return None
        lane = min(due, key=lambda lane: self.rank(lane, now))
        place = self.places[lane]
        if free <= 0:
            avoid = () if is_jammed_out(lane, jammers) else self.busy_destinations(lane)
            limits = self.limits_for(lane, now, avoid)
            return Grant(lane, self.reserve_for(lane, jammers), place.rotation, limits, reserved=True)
        rivals = sum(other.priority <= lane.priority for other in due)
        fair_share = ceil(self.shared / rivals) - self.by_tenant[lane.tenant_id]
        least = ceil(self.shared / 12)  # A turn costs the same for one job as for several.
        outranked = any(other.priority < lane.priority for other in due)
        slots = 1 if outranked else min(free, max(fair_share, least))
        return Grant(lane, slots, place.rotation, self.limits_for(lane, now))

    def limits_for(self, lane: Lane, now: float, avoid: Collection[str] = ()) -> Limits:
        owner = lane.tenant_id, lane.channel
        share, slow = self.unproven_share(owner), self.older_than(HANGING_SECONDS, now)
        is_half_full = 2 * self.unproven_by_channel[owner] >= share
        hang = is_half_full and 2 * sum(one.unproven and owner_of(one) == owner for one in slow) >= share
        has_memory = self.bytes_by_tenant[lane.tenant_id] < TENANT_BYTES and self.bytes_by_tenant.total() < TOTAL_BYTES
        return Limits(
            avoid,
            unproven=self.unproven_room(*owner),
            unproven_singly=share // 2 if share > FEW_UNPROVEN else 0,
            unproven_hang=hang,
            large_jobs=has_memory,
        )

    def unproven_share(self, owner: tuple[UUID, str]) -> int:
        """A tenant may use a third of the shared slots for each channel, and all tenants two thirds, or a few each."""
        others = self.unproven_by_channel.total() - self.unproven_by_channel[owner]
        return max(FEW_UNPROVEN, min(self.shared // 3, 2 * self.shared // 3 - others))

    def unproven_room(self, tenant_id: UUID, channel: str) -> int:
        """Past its share it may still start one now and then, or a new destination would wait for others' timeouts."""
        with self.changed:
            owner, share = (tenant_id, channel), self.unproven_share((tenant_id, channel))
            if (room := share - self.unproven_by_channel[owner]) > 0:
                return room
            newest = next(one for one in reversed(self.claims) if one.unproven and owner_of(one) == owner)
            return int(-room < share // 2 and time.monotonic() - self.claims[newest] > TRICKLE_SECONDS)

    def older_than(self, seconds: float, now: float) -> Iterator[Claim]:
        return takewhile(lambda claim: now - self.claims[claim] > seconds, self.claims)

    def jammers(self, now: float) -> set[UUID]:
        """Return the tenants whose slow sends hold most of the shared slots, if such sends do."""
        slow = [claim.job.tenant_id for claim in self.older_than(JAMMED_SECONDS, now)]
        return set(slow) if 2 * len(slow) >= self.shared else set()

    def rank(self, lane: Lane, now: float) -> tuple[float, ...]:
        place = self.places[lane]
        if now - place.unserved_since > STARVING_SECONDS:
            return (0, place.unserved_since)
        return (lane.priority, self.by_tenant[lane.tenant_id], place.in_flight.total(), place.unserved_since)

    def reserve_for(self, lane: Lane, jammers: Collection[UUID]) -> int:
        """A tenant may take a few for each channel, and fewer as they run out. One that is jammed out may take half."""
        free, own = self.reserve - len(self.reserved), self.reserved_by_channel[lane.tenant_id, lane.channel]
        return min(free, max(1, (free + own) // 2 if is_jammed_out(lane, jammers) else free // 8) - own)

    def busy_destinations(self, lane: Lane) -> set[str]:
        """Reserved slots are not for these. At any priority: a destination that hangs does so for all of them."""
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
            place.blocked = turn.blocked
            place.reserve_is_no_use &= not turn.cut_short
            if turn.more:
                place.due = now
            elif place.blocked:
                # Thousands of blocked lanes must not keep a worker busy with turns that find nothing.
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
            now, sharing = time.monotonic(), set(map(owner_of, claims))
            for lane in (Lane(*both, priority) for both in sharing for priority in PRIORITIES):
                if place := self.places.get(lane):
                    place.reserve_is_no_use = False
                    if place.blocked:
                        place.due = min(place.due, now)
            self.changed.notify()

    def count(self, claim: Claim, step: int, *, reserved: bool) -> None:
        job = claim.job
        if step > 0:
            self.claims[claim] = time.monotonic()
        else:
            del self.claims[claim]
        if claim.unproven:
            add(self.unproven_by_channel, owner_of(claim), step)
        add(self.by_tenant, job.tenant_id, step)
        add(self.bytes_by_tenant, job.tenant_id, step * job.size)
        add(self.places[job.lane].in_flight, job.window_key, step)
        if reserved:
            self.reserved ^= {claim}
            add(self.reserved_by_channel, owner_of(claim), step)

    def held(self) -> list[Claim]:
        with self.changed:
            return list(self.claims)

    def wake(self) -> None:
        with self.changed:
            self.changed.notify()


def owner_of(claim: Claim) -> tuple[UUID, str]:
    return claim.job.tenant_id, claim.job.channel


def is_jammed_out(lane: Lane, jammers: Collection[UUID]) -> bool:
    return bool(jammers) and lane.tenant_id not in jammers


def add(counter: Counter[Key], key: Key, amount: int) -> None:
    counter[key] += amount
    if not counter[key]:
        del counter[key]
