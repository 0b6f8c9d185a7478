"""Chooses the lane that gets a worker's free slots. Its state is in memory, and need not survive a restart."""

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
REST_SECONDS_PER_JOB = 0.005
MAX_REST_SECONDS = 0.05
RECHECK_SECONDS = 1
RECHECKS_PER_SECOND = 50
# Past either, only small jobs are claimed. Sending an email takes a few times its size.
TENANT_BYTES = 32 * 2**20
TOTAL_BYTES = 96 * 2**20
FEW_UNPROVEN = 8
TRICKLE_SECONDS = 2
HANGING_SECONDS = 0.5
SLOW_SECONDS = 2

Key = TypeVar("Key")


@dataclass
class LaneState:
    """What this worker knows of a lane."""

    unserved_since: float
    due: float = inf  # When a turn would be worth taking.
    rest_until: float = -inf  # A ticket that comes earlier waits until then.
    blocked: bool = False  # It is due again as soon as a send of its tenant and channel ends.
    skip_reserve: bool = False  # Nothing has changed since a turn looked at all of its streams.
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
    """A worker's slots, and the lanes that wait for them.

    A quarter are kept in reserve, because a healthy destination can start to hang at any moment. Destinations that have
    not been answering are the likeliest to hang, so their sends get only some of the rest.
    """

    def __init__(self, count: int) -> None:
        self.reserve = count // 4
        self.shared = count - self.reserve
        self.changed = threading.Condition()
        self.lanes: dict[Lane, LaneState] = {}
        self.claims: dict[Claim, float] = {}  # When each was made.
        self.reserved: set[Claim] = set()
        self.by_tenant: Counter[UUID] = Counter()
        self.reserved_by_channel: Counter[tuple[UUID, str]] = Counter()
        self.bytes_by_tenant: Counter[UUID] = Counter()
        self.unproven_by_channel: Counter[tuple[UUID, str]] = Counter()

    def offer(self, lane: Lane) -> None:
        """Make a lane due, for a ticket. A busy lane rests first, so that its next turn claims several jobs."""
        with self.changed:
            now = time.monotonic()
            state = self.lanes.setdefault(lane, LaneState(now))
            if state.is_idle:
                state.unserved_since = now
            state.due = min(state.due, max(now, state.rest_until))
            state.skip_reserve = False
            self.changed.notify()

    def remind(self, lanes: Iterable[Lane]) -> None:
        """Offer lanes that have ready jobs. Those that are known to be held keep the time of their next turn."""
        with self.changed:
            for lane in lanes:
                if (state := self.lanes.get(lane)) and state.due < inf:
                    state.skip_reserve = False
                else:
                    self.offer(lane)
            self.lanes = {lane: state for lane, state in self.lanes.items() if not state.is_idle}
            self.changed.notify()

    def next_grant(self, timeout: float) -> Grant | None:
        with self.changed:
            now = time.monotonic()
            if grant := self.choose(now):
                state = self.lanes[grant.lane]
                state.due = inf
                # Set before the turn, so that a ticket or a release during it is not lost.
                state.blocked = state.skip_reserve = True
                return grant
            self.changed.wait(min([timeout, *(state.due - now for state in self.lanes.values() if state.due > now)]))
            return None

    def choose(self, now: float) -> Grant | None:
        free = self.shared - (len(self.claims) - len(self.reserved))
        slow_tenants = self.slow_tenants(now) if free <= 0 else set()
        due = [lane for lane, state in self.lanes.items() if state.due <= now]
        if free <= 0:
            due = [
                lane for lane in due if not self.lanes[lane].skip_reserve and self.reserve_for(lane, slow_tenants) > 0
            ]
        if not due:
            return None
        lane = min(due, key=lambda lane: self.rank(lane, now))
        state = self.lanes[lane]
        if free <= 0:
            avoid = () if waits_for_others(lane, slow_tenants) else self.busy_destinations(lane)
            limits = self.limits_for(lane, now, avoid)
            return Grant(lane, self.reserve_for(lane, slow_tenants), state.rotation, limits, reserved=True)
        rivals = sum(other.priority <= lane.priority for other in due)
        fair_share = ceil(self.shared / rivals) - self.by_tenant[lane.tenant_id]
        least = ceil(self.shared / 12)  # A turn costs the same for one job as for several.
        outranked = any(other.priority < lane.priority for other in due)
        slots = 1 if outranked else min(free, max(fair_share, least))
        return Grant(lane, slots, state.rotation, self.limits_for(lane, now))

    def limits_for(self, lane: Lane, now: float, avoid: Collection[str] = ()) -> Limits:
        owner = lane.tenant_id, lane.channel
        share, slow = self.unproven_share(owner), self.older_than(HANGING_SECONDS, now)
        is_half_full = 2 * self.unproven_by_channel[owner] >= share
        hang = is_half_full and 2 * sum(claim.unproven and owner_of(claim) == owner for claim in slow) >= share
        has_memory = self.bytes_by_tenant[lane.tenant_id] < TENANT_BYTES and self.bytes_by_tenant.total() < TOTAL_BYTES
        return Limits(
            avoid,
            unproven=self.unproven_room(*owner),
            unproven_singly=share // 2 if share > FEW_UNPROVEN else 0,
            unproven_hang=hang,
            large_jobs=has_memory,
        )

    def unproven_share(self, owner: tuple[UUID, str]) -> int:
        """Return the most unproven sends: a third of the shared slots, within two thirds for all owners, or a few."""
        others = self.unproven_by_channel.total() - self.unproven_by_channel[owner]
        return max(FEW_UNPROVEN, min(self.shared // 3, 2 * self.shared // 3 - others))

    def unproven_room(self, tenant_id: UUID, channel: str) -> int:
        """Return how many more unproven sends may start.

        Past the share one may still start now and then, or a new destination would wait for the others' timeouts.
        """
        with self.changed:
            owner, share = (tenant_id, channel), self.unproven_share((tenant_id, channel))
            if (room := share - self.unproven_by_channel[owner]) > 0:
                return room
            newest = next(claim for claim in reversed(self.claims) if claim.unproven and owner_of(claim) == owner)
            return int(-room < share // 2 and time.monotonic() - self.claims[newest] > TRICKLE_SECONDS)

    def older_than(self, seconds: float, now: float) -> Iterator[Claim]:
        return takewhile(lambda claim: now - self.claims[claim] > seconds, self.claims)

    def slow_tenants(self, now: float) -> set[UUID]:
        """Return the tenants whose slow sends hold most of the shared slots, if such sends do."""
        slow = [claim.job.tenant_id for claim in self.older_than(SLOW_SECONDS, now)]
        return set(slow) if 2 * len(slow) >= self.shared else set()

    def rank(self, lane: Lane, now: float) -> tuple[float, ...]:
        state = self.lanes[lane]
        if now - state.unserved_since > STARVING_SECONDS:
            return (0, state.unserved_since)
        return (lane.priority, self.by_tenant[lane.tenant_id], state.in_flight.total(), state.unserved_since)

    def reserve_for(self, lane: Lane, slow_tenants: Collection[UUID]) -> int:
        """Return how many reserved slots a lane may take: a few, or half if other tenants' slow sends fill the rest."""
        free, own = self.reserve - len(self.reserved), self.reserved_by_channel[lane.tenant_id, lane.channel]
        return min(free, max(1, (free + own) // 2 if waits_for_others(lane, slow_tenants) else free // 8) - own)

    def busy_destinations(self, lane: Lane) -> set[str]:
        """Return the windows with sends in flight, which get no reserved slots. A hang affects every priority."""
        lanes = (self.lanes.get(lane._replace(priority=priority)) for priority in PRIORITIES)
        return {destination for state in lanes if state for destination in state.in_flight}

    def after_turn(self, grant: Grant, turn: Turn) -> None:
        with self.changed:
            now, state = time.monotonic(), self.lanes[grant.lane]
            for claim in turn.claims:
                self.count(claim, +1, reserved=grant.reserved)
            state.rest_until = now + min(REST_SECONDS_PER_JOB * len(turn.claims), MAX_REST_SECONDS)
            if turn.claims or not grant.reserved:
                state.unserved_since = now
            state.blocked = turn.blocked
            state.skip_reserve &= not turn.cut_short
            if turn.more:
                state.due = now
            elif state.blocked:
                # Thousands of blocked lanes must not keep a worker busy with turns that find nothing.
                wait = max(RECHECK_SECONDS, len(self.lanes) / RECHECKS_PER_SECOND)
                if turn.held_until:
                    wait = min(wait, (turn.held_until - timezone.now()).total_seconds())
                state.due = min(state.due, now + wait)
            else:
                state.due = max(state.due, state.rest_until)

    def after_failed_turn(self, grant: Grant) -> None:
        with self.changed:
            state = self.lanes[grant.lane]
            state.due, state.skip_reserve = time.monotonic() + RECHECK_SECONDS, False

    def release(self, claims: Collection[Claim]) -> None:
        """Free the slots of recorded claims, and wake the lanes that may have been waiting for their windows."""
        with self.changed:
            for claim in claims:
                self.count(claim, -1, reserved=claim in self.reserved)
            now, sharing = time.monotonic(), set(map(owner_of, claims))
            for lane in (Lane(*owner, priority) for owner in sharing for priority in PRIORITIES):
                if state := self.lanes.get(lane):
                    state.skip_reserve = False
                    if state.blocked:
                        state.due = min(state.due, now)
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
        add(self.lanes[job.lane].in_flight, job.window_key, step)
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


def waits_for_others(lane: Lane, slow_tenants: Collection[UUID]) -> bool:
    return bool(slow_tenants) and lane.tenant_id not in slow_tenants


def add(counter: Counter[Key], key: Key, amount: int) -> None:
    counter[key] += amount
    if not counter[key]:
        del counter[key]
