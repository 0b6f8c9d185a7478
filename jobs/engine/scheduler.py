"""Chooses the lane that gets a worker's free slots. Its state is in memory, and need not survive a restart."""

import threading
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from heapq import nsmallest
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
FEW_IN_FLIGHT = 4
TRICKLE_SECONDS = 2
HANGING_SECONDS = 0.5
SLOW_SECONDS = 2
MAX_TURNS_TOGETHER = 12

Key = TypeVar("Key")


@dataclass
class LaneState:
    """What this worker knows of a lane."""

    unserved_since: float
    due: float = inf  # When a turn would be worth taking.
    rest_until: float = -inf  # A ticket that comes earlier waits until then.
    blocked: bool = False  # It is due again as soon as a send of its tenant and channel ends.
    skip_reserve: bool = False  # Nothing has changed since a turn looked at all of its streams.
    has_failed: bool = False  # Its last turn raised an error, so the next must not take others with it.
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
        self.least = ceil(self.shared / 12)  # For a turn, which costs the same for one job as for several.
        self.changed = threading.Condition()
        self.lanes: dict[Lane, LaneState] = {}
        self.claims: dict[Claim, float] = {}  # When each was made.
        self.reserved: set[Claim] = set()
        self.ended: set[Claim] = set()  # Only those of tenants with few in flight.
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

    def next_grants(self, timeout: float) -> list[Grant]:
        """Return the turns to take together now. If there are none, first wait until there may be."""
        with self.changed:
            now = time.monotonic()
            grants = self.choose(now)
            for grant in grants:
                state = self.lanes[grant.lane]
                state.due = inf
                # Set before the turn, so that a ticket or a release during it is not lost.
                state.blocked = state.skip_reserve = True
            if not grants:
                waits = (state.due - now for state in self.lanes.values() if state.due > now)
                self.changed.wait(min([timeout, *waits]))
            return grants

    @property
    def free(self) -> int:
        return self.shared - (len(self.claims) - len(self.reserved))

    def choose(self, now: float) -> list[Grant]:
        due = [(lane, state) for lane, state in self.lanes.items() if state.due <= now]
        if self.free <= 0:
            return self.choose_for_reserve(due, now)
        if not due:
            return []
        (lane, state), *next_best = nsmallest(MAX_TURNS_TOGETHER, due, key=partial(self.rank, now))
        priorities = Counter(other.priority for other, _ in due)
        if min(priorities) < lane.priority:  # It is starving.
            return [Grant(lane, 1, state.rotation, self.limits_for(lane, now))]
        fair_share = ceil(self.shared / priorities[lane.priority]) - self.by_tenant[lane.tenant_id]
        grant = Grant(lane, min(self.free, max(fair_share, self.least)), state.rotation, self.limits_for(lane, now))
        is_crowd = priorities[lane.priority] >= MAX_TURNS_TOGETHER
        return self.with_companions(grant, next_best, now) if is_crowd and not state.has_failed else [grant]

    def with_companions(self, first: Grant, next_best: Iterable[tuple[Lane, LaneState]], now: float) -> list[Grant]:
        """Add the lanes that would come next whatever the first claims: those of tenants with nothing in flight."""
        grants = {first.lane.tenant_id: first}
        for lane, state in next_best:
            has_room = sum(grant.slots for grant in grants.values()) + self.least <= self.free
            if not has_room or lane.priority != first.lane.priority or self.by_tenant[lane.tenant_id]:
                break
            if lane.tenant_id not in grants and not state.has_failed:
                grants[lane.tenant_id] = Grant(lane, self.least, state.rotation, self.limits_for(lane, now))
        return list(grants.values())

    def choose_for_reserve(self, due: Iterable[tuple[Lane, LaneState]], now: float) -> list[Grant]:
        slow_tenants = self.slow_tenants(now)
        due = [
            (lane, state) for lane, state in due if not state.skip_reserve and self.reserve_for(lane, slow_tenants) > 0
        ]
        if not due:
            return []
        lane, state = min(due, key=partial(self.rank, now))
        avoid = () if waits_for_others(lane, slow_tenants) else self.busy_destinations(lane)
        limits = self.limits_for(lane, now, avoid)
        return [Grant(lane, self.reserve_for(lane, slow_tenants), state.rotation, limits, reserved=True)]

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

    def rank(self, now: float, candidate: tuple[Lane, LaneState]) -> tuple[float, ...]:
        lane, state = candidate
        if now - state.unserved_since > STARVING_SECONDS:
            return (0, state.unserved_since)
        of_tenant = self.by_tenant.get(lane.tenant_id, 0)
        return (lane.priority, of_tenant, of_tenant and state.in_flight.total(), state.unserved_since)

    def reserve_for(self, lane: Lane, slow_tenants: Collection[UUID]) -> int:
        """Return how many reserved slots a lane may take: a few, or half if other tenants' slow sends fill the rest."""
        free, own = self.reserve - len(self.reserved), self.reserved_by_channel[lane.tenant_id, lane.channel]
        return min(free, max(1, (free + own) // 2 if waits_for_others(lane, slow_tenants) else free // 8) - own)

    def busy_destinations(self, lane: Lane) -> set[str]:
        """Return the windows with sends in flight, which get no reserved slots. A hang affects every priority."""
        owner = lane.tenant_id, lane.channel
        in_flight = sum((state.in_flight for state in self.states_of(owner)), Counter[str]())
        return set(in_flight - Counter(claim.job.window_key for claim in self.ended if owner_of(claim) == owner))

    def states_of(self, owner: tuple[UUID, str]) -> list[LaneState]:
        return [state for priority in PRIORITIES if (state := self.lanes.get(Lane(*owner, priority)))]

    def note_ended(self, claim: Claim) -> None:
        """Let a quiet tenant's next job for this destination take a reserved slot before this one is recorded."""
        if self.by_tenant.get(claim.job.tenant_id, 0) > FEW_IN_FLIGHT:
            return
        with self.changed:
            self.ended.add(claim)
            for state in self.states_of(owner_of(claim)):
                if state.skip_reserve and state.due < inf and self.free <= 0:
                    self.changed.notify()
                state.skip_reserve = False

    def after_turn(self, grant: Grant, turn: Turn) -> None:
        with self.changed:
            now, state = time.monotonic(), self.lanes[grant.lane]
            for claim in turn.claims:
                self.count(claim, +1, reserved=grant.reserved)
            state.rest_until = now + min(REST_SECONDS_PER_JOB * len(turn.claims), MAX_REST_SECONDS)
            if turn.claims or not (grant.reserved or turn.is_out_of_bytes):  # Otherwise it keeps its place in line.
                state.unserved_since = now
            state.blocked, state.has_failed = turn.blocked, False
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
            state.due, state.skip_reserve, state.has_failed = time.monotonic() + RECHECK_SECONDS, False, True

    def release(self, claims: Collection[Claim]) -> None:
        """Free the slots of recorded claims, and wake the lanes that may have been waiting for their windows."""
        with self.changed:
            for claim in claims:
                self.count(claim, -1, reserved=claim in self.reserved)
            self.ended.difference_update(claims)
            now = time.monotonic()
            for owner in set(map(owner_of, claims)):
                for state in self.states_of(owner):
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
