"""A lane's turn: in one transaction, go round its streams and claim what their windows have room for."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from math import ceil
from uuid import UUID, uuid4

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from jobs import statements, streams, windows
from jobs.lanes import Lane
from jobs.models import Job, Window, destination_in
from jobs.pauses import is_paused, pauses_on
from notifykit.core.batches import BATCH
from notifykit.core.sql import update

MAX_BYTES = 16 * 2**20
MAX_SPLIT = 8
MAX_FRUITLESS = 50
PROBE_CANDIDATES = 20
LOCKED_WAIT = timedelta(milliseconds=25)


@dataclass(frozen=True, eq=False, slots=True)
class Claim:
    """A job in a worker's hands. `crowded`: its window was at least half full."""

    job: Job
    lease: UUID
    crowded: bool


@dataclass
class Rotation:
    """Where a lane's last turn stopped, among its campaigns and among the windows of each."""

    campaign: str | None = None
    windows: dict[str, str] = field(default_factory=dict)


class Turn:
    """Afterwards, `more` says that another turn would claim more, and `blocked` that one will when a send ends.

    `held` says that it stepped over jobs that are paused, or whose destination is off or down until `held_until`.
    `cut_short` says that it ran out of slots before it had looked at every stream.
    """

    def __init__(self, lane: Lane, slots: int, rotation: Rotation, *, avoid: Collection[str] = ()) -> None:
        self.lane, self.slots, self.rotation, self.avoid = lane, slots, rotation, avoid
        self.now, self.lease = timezone.now(), uuid4()
        self.claims: list[Claim] = []
        self.more = self.cut_short = self.blocked = self.held = False
        self.held_until: datetime | None = None
        self.bytes = 0
        self.windows: dict[str, Window | None] = {}
        self.resting: set[str] = set()  # Closed windows whose next probe is not due.
        self.in_flight: dict[str, int] = {}

    def take(self) -> "Turn":
        self.pauses = pauses_on(self.lane.tenant_id)
        if is_paused(self.pauses, self.lane.channel):
            self.held = True
            return self
        with transaction.atomic():
            self.go_round_campaigns()
            if self.claims:
                now, lasts = timezone.now(), timedelta(seconds=settings.LEASE_SECONDS)
                statements.lease([claim.job.id for claim in self.claims], self.lease, now, now + lasts)
        return self

    @property
    def free(self) -> int:
        return self.slots - len(self.claims) if self.bytes < MAX_BYTES else 0

    def go_round_campaigns(self) -> None:
        served: list[str] = []
        fruitless = 0
        for page in streams.ready_campaigns(self.lane, after=self.rotation.campaign):
            campaigns = [name for name in page if not is_paused(self.pauses, self.lane.channel, name)]
            self.held |= len(campaigns) < len(page)
            for index, campaign in enumerate(campaigns):
                if not self.free:
                    self.more = self.cut_short = True
                    self.rotation.campaign = served[-1]
                    return
                if self.go_round_windows(campaign, ways=min(len(campaigns) - index, MAX_SPLIT)):
                    served.append(campaign)
                elif served and (fruitless := fruitless + 1) >= MAX_FRUITLESS:
                    # Thousands may share a window that is now full. Go on from here when a send ends.
                    self.more, self.blocked = False, True
                    self.rotation.campaign = served[-1]
                    return
        if served:  # The one that went first had the larger half of every odd split, so it goes last next time.
            self.rotation.campaign = served[0]

    def go_round_windows(self, campaign: str, *, ways: int) -> int:
        """Claim one campaign's part of the free slots and of each window: one of `ways` parts."""
        part = left = ceil(self.free / ways)
        for page in streams.ready_windows(self.lane, campaign, after=self.rotation.windows.get(campaign)):
            open_windows = self.open_windows(campaign, page)
            for index, window in enumerate(open_windows):
                if not left or not self.free:
                    self.more = self.cut_short = True
                    return part - left
                share = ceil(left / min(len(open_windows) - index, MAX_SPLIT))
                if claimed := self.claim(campaign, window, min(share, ceil(self.room(window) / ways))):
                    left -= claimed
                    self.rotation.windows[campaign] = window.key
        return part - left

    def open_windows(self, campaign: str, keys: list[str]) -> list[Window]:
        unpaused = [key for key in keys if not is_paused(self.pauses, self.lane.channel, campaign, destination_in(key))]
        wanted = [key for key in unpaused if key not in self.avoid]
        self.held |= len(unpaused) < len(keys)
        self.more |= len(wanted) < len(unpaused)
        if new := {key for key in wanted if key not in self.windows}:
            self.lock_windows(new)
        if resting := self.resting.intersection(wanted):
            # A new job is the likeliest to get through, so it need not wait for the next probe.
            found = statements.lock_windows_with_new_jobs(self.lane, campaign, resting)
            self.add_windows([window for window in found if windows.may_probe_early(window, self.now)])
        locked = [window for key in wanted if (window := self.windows[key])]
        with_room = [window for window in locked if self.room(window)]
        self.blocked |= len(with_room) < len(locked)
        return with_room

    def lock_windows(self, keys: set[str]) -> None:
        locked = statements.lock_unheld_windows(self.lane, keys, self.now)
        if missed := keys - {window.key for window in locked}:
            locked += self.lock_new_windows(missed)
        self.windows |= dict.fromkeys(keys)
        self.add_windows(locked)

    def add_windows(self, locked: list[Window]) -> None:
        if keys := {window.key for window in locked}:
            self.windows |= {window.key: window for window in locked}
            self.resting -= keys
            # A statement of its own, after the locks, so that it sees what their last holder claimed.
            self.in_flight |= statements.count_in_flight(self.lane, keys)

    def lock_new_windows(self, missed: set[str]) -> list[Window]:
        """Each of these windows is held, or is locked by another worker, or does not exist yet."""
        held = statements.windows_of(self.lane.tenant_id, self.lane.channel, missed)
        for window in held:
            if window.off_since:
                self.held = True
            else:
                until = window.held_until
                self.step_over(until if until and until > self.now else self.now + LOCKED_WAIT)
        self.resting |= {window.key for window in held if windows.may_probe_early(window, self.now)}
        if not (new := missed - {window.key for window in held}):
            return []
        windows.create(self.lane.tenant_id, self.lane.channel, new)
        locked = statements.lock_unheld_windows(self.lane, new, self.now)
        self.more |= len(locked) < len(new)
        return locked

    def step_over(self, until: datetime) -> None:
        self.held, self.held_until = True, min(until, self.held_until or until)

    def room(self, window: Window) -> int:
        return windows.room(window, self.in_flight.get(window.key, 0), self.now)

    def claim(self, campaign: str, window: Window, count: int) -> int:
        found = self.find_probe(campaign, window) if window.closed else self.find_oldest(campaign, window, count)
        self.more |= len(found) == count

        before = self.in_flight.get(window.key, 0)
        crowded = 2 * (before + len(found)) >= window.size
        claimed = 0
        for job in found:
            if not self.free:
                break
            self.claims.append(Claim(job, self.lease, crowded))
            self.bytes += job.size
            claimed += 1
        self.more |= claimed < len(found)
        self.in_flight[window.key] = before + claimed
        if claimed and window.rate:
            windows.pace(window, claimed, window.rate, self.now)
            update(Window, [window.id], held_until=window.held_until)
        return claimed

    def find_oldest(self, campaign: str, window: Window, count: int) -> list[Job]:
        found = statements.lock_ready(self.lane, campaign, window.key, self.now, count)
        if all(job.path not in window.diverted_paths for job in found):
            return found
        # Many more are likely to follow, and the jobs behind them should not wait for a turn each.
        return self.undiverted(window, statements.lock_ready(self.lane, campaign, window.key, self.now, BATCH))[:count]

    def find_probe(self, campaign: str, window: Window) -> list[Job]:
        """Choose the job that is likeliest to get through: one that is new or untried, or else the next in line."""
        newest = statements.lock_ready(self.lane, campaign, window.key, self.now, PROBE_CANDIDATES, newest=True)
        candidates = self.undiverted(window, newest)
        untried = [job for job in candidates if job.started_at is None]
        new = [job for job in candidates if window.failed_at and job.due_at > window.failed_at]
        preferred = [job for job in new if job in untried] or new or untried
        return preferred[:1] or self.find_oldest(campaign, window, 1)

    def undiverted(self, window: Window, jobs: list[Job]) -> list[Job]:
        """Move the jobs whose paths have windows of their own, and return the rest."""
        if strays := [job.id for job in jobs if job.path in window.diverted_paths]:
            statements.divert(strays)
            self.more = True
        return [job for job in jobs if job.path not in window.diverted_paths]
