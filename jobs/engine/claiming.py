"""A lane's turn: one transaction that visits its streams in rotation, and claims what their windows have room for.

A turn's cost is bounded by what it claims. It parks the jobs that cannot be sent for a while. After a few streams that
yield nothing it visits the lane's windows instead, so thousands of campaigns behind one full window cost one step.
A stream does not tell its jobs' consumer or event type, so jobs that are paused by those are parked as they are met.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from math import ceil, inf
from uuid import UUID, uuid4

from django.utils import timezone

from jobs.engine import parking, queries, windows
from jobs.intake import TEST_DESTINATION
from jobs.models import Job, Window, destination_in
from jobs.options import Lane
from jobs.pauses import any_names_events, is_job_paused, is_paused, pauses_on
from notifykit.core.db.batches import BATCH_SIZE
from notifykit.core.db.planning import prepared_transaction
from notifykit.core.db.sql import update

MAX_BYTES = 16 * 2**20
LARGE_JOB_BYTES = 2**19
MAX_SPLIT = 8
MAX_MISSES = 8
BRIEF_LOOK = 20  # Jobs at each end of a stream, once a turn has met a batch of paused ones.
LOCKED_WAIT = timedelta(milliseconds=25)
CROWDED_WAIT = timedelta(milliseconds=200)
SEARCH_EVERY = timedelta(milliseconds=250)


@dataclass(frozen=True, eq=False, slots=True)
class Claim:
    """A leased job. `crowded`: its window was at least half full. `unproven`: its window was not answering."""

    job: Job
    lease: UUID
    crowded: bool
    unproven: bool = False


@dataclass
class Rotation:
    """Where a lane's last turn stopped: by campaign and then window, and by window and then campaign."""

    campaign: str | None = None
    windows: dict[str, str] = field(default_factory=dict)
    window: str | None = None
    campaigns: dict[str, str] = field(default_factory=dict)
    searched_at: datetime | None = None  # For windows that have been answering.


@dataclass(frozen=True)
class Limits:
    """What a worker has room for, besides slots.

    `unproven` is how many sends may start to windows that have not been answering. The last `unproven_singly` of them
    are for windows with nothing in flight. `unproven_hang` says that those already in flight are slow.
    """

    avoid: Collection[str] = ()
    unproven: float = inf
    unproven_singly: int = 0
    unproven_hang: bool = False
    large_jobs: bool = True


NO_LIMITS = Limits()


class Turn:
    """Claims jobs from one lane. Once it is taken, these attributes tell the scheduler when to take the next.

    `more`: another turn would do more now. `blocked`: it would once a send ends. `held_until`: when the first skipped
    window reopens. `cut_short`: this turn did not look at every stream.
    """

    def __init__(self, lane: Lane, slots: int, rotation: Rotation, limits: Limits = NO_LIMITS) -> None:
        self.lane, self.slots, self.rotation, self.limits = lane, slots, rotation, limits
        self.now = timezone.now()
        self.claims: list[Claim] = []
        self.more = self.cut_short = self.blocked = False
        self.held_until: datetime | None = None
        self.bytes = self.misses = 0
        self.unproven_room = limits.unproven
        self.windows: dict[str, Window | None] = {}
        self.in_flight: dict[str, int] = {}
        self.visited: set[tuple[str, str]] = set()
        # What `park` is to move or park.
        self.diverting: dict[str, list[str]] = {}
        self.long_held: set[str] = set()
        self.crowded_out: set[str] = set()
        self.paused_campaigns: set[str] = set()
        self.paused_streams: set[tuple[str, str]] = set()
        self.paused_jobs: set[Job] = set()

    def find_claims(self, lease: UUID, claimed_bytes: int) -> None:
        """Lock jobs for this lease. `claimed_bytes` is what the turns before it in its transaction have claimed."""
        self.lease, self.bytes = lease, claimed_bytes
        self.pauses = pauses_on(self.lane.tenant_id)
        if is_paused(self.pauses, self.lane.channel):
            return
        self.pauses_events = any_names_events(self.pauses)
        self.claim_by_campaign()
        if self.misses >= MAX_MISSES and not self.has_enough_to_park:
            self.claim_by_window()
        if not self.unproven_room and self.any_unproven(self.windows):
            self.claim_from_answering()

    @property
    def is_out_of_bytes(self) -> bool:
        """Whether this turn and those before it in its transaction have claimed all the bytes that they may."""
        return self.bytes >= MAX_BYTES

    @property
    def free(self) -> int:
        return 0 if self.is_out_of_bytes else self.slots - len(self.claims)

    @property
    def has_enough_to_park(self) -> bool:
        paused = len(self.paused_streams) + len(self.paused_jobs)
        return len(self.long_held) + len(self.crowded_out) + paused >= queries.PAGE

    def claim_by_campaign(self) -> None:
        served: list[str] = []
        for page in queries.ready_campaigns(self.lane, after=self.rotation.campaign):
            campaigns = [name for name in page if not is_paused(self.pauses, self.lane.channel, name)]
            self.paused_campaigns |= set(page) - set(campaigns)
            self.misses += not campaigns
            for index, campaign in enumerate(campaigns):
                if not self.free or self.misses >= MAX_MISSES:
                    break
                claimed = self.claim_from_campaign(campaign, ways=min(len(campaigns) - index, MAX_SPLIT))
                if claimed:
                    served.append(campaign)
            else:
                if self.misses < MAX_MISSES:
                    continue
            self.stop_if_full()
            self.rotation.campaign = served[-1] if served else self.rotation.campaign
            return
        if served:  # The one that went first had the larger half of every odd split, so it goes last next time.
            self.rotation.campaign = served[0]

    def claim_from_campaign(self, campaign: str, *, ways: int) -> int:
        """Claim one campaign's share, which is one in `ways` of the free slots and of each window. Return the count."""
        part = left = ceil(self.free / ways)
        for page in queries.ready_windows(self.lane, campaign, after=self.rotation.windows.get(campaign)):
            open_windows, left_before = self.open_windows(campaign, page), left
            for index, window in enumerate(open_windows):
                if not left or not self.free:
                    self.more = self.cut_short = True
                    return part - left
                share = ceil(left / min(len(open_windows) - index, MAX_SPLIT))
                claimed = self.claim(campaign, window, min(share, ceil(self.room(window) / ways)))
                if claimed:
                    left -= claimed
                    self.rotation.windows[campaign] = window.key
            self.misses += left == left_before
            if self.misses >= MAX_MISSES or self.waits_for_unproven(page):
                break
        return part - left

    def claim_by_window(self) -> None:
        """Claim from the lane's windows that have room, whatever their campaigns."""
        for page in queries.windows_of_lane(self.lane, after=self.rotation.window):
            served_all = self.claim_from_windows(page)
            if not served_all or self.has_enough_to_park or self.waits_for_unproven(page):
                return

    def claim_from_answering(self) -> None:
        """Claim from the windows that have been answering, without first passing thousands of unproven ones.

        This reads all of the tenant's windows, so it runs at most once in SEARCH_EVERY.
        """
        if self.free and (not self.rotation.searched_at or self.now >= self.rotation.searched_at + SEARCH_EVERY):
            self.rotation.searched_at = self.now
            self.claim_from_windows(queries.answering_windows(self.lane, self.now, queries.PAGE))

    def claim_from_windows(self, keys: list[str]) -> bool:
        """Claim from each of these that has room. Return False if the slots ran out first."""
        open_windows = self.open_windows("", keys)
        for index, window in enumerate(open_windows):
            if self.stop_if_full():
                return False
            self.claim_from_window(window, ceil(self.free / min(len(open_windows) - index, MAX_SPLIT)))
        return True

    def claim_from_window(self, window: Window, left: int) -> None:
        pages = queries.campaigns_of_window(self.lane, window.key, after=self.rotation.campaigns.get(window.key))
        campaigns = [campaign for campaign in next(pages, []) if self.unpaused(campaign, [window.key])][:MAX_SPLIT]
        for index, campaign in enumerate(campaigns):
            count = ceil(min(left, self.free, self.room(window)) / (len(campaigns) - index))
            claimed = self.claim(campaign, window, count)
            if claimed:
                left -= claimed
                self.rotation.window, self.rotation.campaigns[window.key] = window.key, campaign

    def stop_if_full(self) -> bool:
        if not self.free:
            self.more = self.cut_short = True
        return not self.free

    def waits_for_unproven(self, keys: list[str]) -> bool:
        """Return whether to stop looking: sends to unproven windows are ending quickly, and the rotation moves on."""
        if self.unproven_room or self.limits.unproven_hang or not self.any_unproven(keys):
            return False
        self.block_until(self.now + CROWDED_WAIT)
        return True

    def any_unproven(self, keys: Collection[str]) -> bool:
        return any(window and is_unproven(window) for window in map(self.windows.get, keys))

    def unpaused(self, campaign: str, keys: list[str]) -> list[str]:
        paused = {key for key in keys if is_paused(self.pauses, self.lane.channel, campaign, destination_in(key))}
        self.paused_streams |= {(campaign, key) for key in paused}
        return [key for key in keys if key not in paused]

    def open_windows(self, campaign: str, keys: list[str]) -> list[Window]:
        unpaused = self.unpaused(campaign, keys)
        wanted = [key for key in unpaused if key not in self.limits.avoid]
        self.more |= len(wanted) < len(unpaused)
        if new := {key for key in wanted if key not in self.windows}:
            self.lock_windows(new)
        locked = [window for key in wanted if (window := self.windows[key])]
        with_room = [window for window in locked if self.room(window)]
        self.blocked |= len(with_room) < len(locked)
        if self.limits.unproven_hang and not self.unproven_room:
            self.crowded_out |= {window.key for window in locked if is_unproven(window)}
        return with_room

    def lock_windows(self, keys: set[str]) -> None:
        locked = queries.lock_unheld_windows(self.lane, keys, self.now)
        if missed := keys - {window.key for window in locked}:
            locked += self.lock_new_windows(missed)
        self.windows |= dict.fromkeys(keys) | {window.key: window for window in locked}
        if locked:  # A statement of its own, after the locks, so that it sees what their last holder claimed.
            self.in_flight |= queries.count_in_flight(self.lane, [window.key for window in locked])

    def lock_new_windows(self, missed: set[str]) -> list[Window]:
        """Create and lock those of the `missed` windows that do not exist. The others are held, or locked elsewhere."""
        held = queries.windows_of(self.lane.tenant_id, self.lane.channel, missed)
        for window in held:
            if parking.is_long_held(window, self.now):
                self.long_held.add(window.key)
            else:
                until = window.held_until
                self.block_until(until if until and until > self.now else self.now + LOCKED_WAIT)
        if not (new := missed - {window.key for window in held}):
            return []
        created = windows.create(self.lane.tenant_id, self.lane.channel, new)
        self.more |= len(created) < len(new)
        return created

    def block_until(self, until: datetime) -> None:
        self.blocked, self.held_until = True, min(until, self.held_until or until)

    def room(self, window: Window) -> int:
        in_flight = self.in_flight.get(window.key, 0)
        room = windows.room(window, in_flight, self.now)
        if not is_unproven(window):
            return room
        return int(min(room, self.unproven_room, max(not in_flight, self.unproven_room - self.limits.unproven_singly)))

    def claim(self, campaign: str, window: Window, count: int) -> int:
        # What this turn has claimed is still ready in the database, so a second look would claim it again.
        if not count or (campaign, window.key) in self.visited:
            self.more |= bool(count)
            self.blocked = True
            return 0
        self.visited.add((campaign, window.key))
        found = self.find_probe(campaign, window) if window.closed else self.find_oldest(campaign, window, count)
        before, unproven = self.in_flight.get(window.key, 0), is_unproven(window)
        crowded = 2 * (before + len(found)) >= window.size
        claimed = 0
        for job in found:
            if job.size > LARGE_JOB_BYTES and not self.limits.large_jobs:
                self.blocked = True
                break
            if self.stop_if_full():
                break
            self.claims.append(Claim(job, self.lease, crowded, unproven))
            self.bytes += job.size
            claimed += 1
        self.more |= claimed == count
        self.in_flight[window.key] = before + claimed
        self.unproven_room -= claimed * unproven
        if claimed and window.rate:
            windows.pace(window, claimed, window.rate, self.now)
            update(Window, [window.id], held_until=window.held_until)
        return claimed

    def find_oldest(self, campaign: str, window: Window, count: int) -> list[Job]:
        found = queries.lock_ready(self.lane, campaign, window.key, self.now, count)
        if any(map(self.has_paused_labels, found)):
            return self.find_unpaused(campaign, window, found, count)
        if all(job.path not in window.diverted_paths for job in found):
            return found
        # Many more are likely to follow, and the jobs behind them should not wait for a turn each.
        batch = queries.lock_ready(self.lane, campaign, window.key, self.now, BATCH_SIZE)
        return self.sift(window, batch)[:count]

    def find_unpaused(self, campaign: str, window: Window, oldest: list[Job], count: int) -> list[Job]:
        """Look past a stream's paused jobs, and then at its newest, which must not wait until all those are parked."""
        self.misses += 1  # So that one turn does this for no more than a page or two of streams.
        if len(oldest) < count:  # They are the whole stream.
            return self.sift(window, oldest)
        size = count + max(BRIEF_LOOK, (parking.BATCH - len(self.paused_jobs)) // 2)
        batch = queries.lock_ready(self.lane, campaign, window.key, self.now, size)
        found = self.sift(window, batch)
        if len(found) < count and len(batch) == size:
            newest = queries.lock_ready(self.lane, campaign, window.key, self.now, size, newest=True)
            found += self.sift(window, [job for job in reversed(newest) if job not in found])
        return found[:count]

    def find_probe(self, campaign: str, window: Window) -> list[Job]:
        """Return the job that is likeliest to get through: a new or untried one, or else the next in line."""
        newest = queries.lock_ready(self.lane, campaign, window.key, self.now, parking.PROBE_CANDIDATES, newest=True)
        candidates = self.sift(window, newest)
        untried = [job for job in candidates if job.started_at is None]
        new = [job for job in candidates if windows.awaits_probe(window, job)]
        preferred = [job for job in new if job in untried] or new or untried
        return preferred[:1] or self.find_oldest(campaign, window, 1)

    def has_paused_labels(self, job: Job) -> bool:
        return self.pauses_events and is_job_paused(self.pauses, job)

    def sift(self, window: Window, jobs: list[Job]) -> list[Job]:
        """Return the jobs that may go through this window. The others are diverted, or noted for `park`."""
        self.paused_jobs.update(filter(self.has_paused_labels, jobs))
        return self.divert(window, [job for job in jobs if job not in self.paused_jobs])

    def divert(self, window: Window, jobs: list[Job]) -> list[Job]:
        """Move the jobs whose paths have windows of their own, and return the rest."""
        if to_divert := [job.id for job in jobs if job.path in window.diverted_paths]:
            queries.divert(to_divert)
            self.diverting[window.key] = window.diverted_paths
        return [job for job in jobs if job.path not in window.diverted_paths]

    def park(self) -> None:
        """Divert and park what this turn has found. A row that is locked now is left to a later turn."""
        parked = bool(self.diverting)
        if self.diverting:  # Its other campaigns are likely to have jobs for those paths too.
            jobs = queries.lock_any_ready(self.lane, parking.BATCH, window_key=self.diverting.keys())
            if to_divert := [job.id for job in jobs if job.path in self.diverting[job.window_key]]:
                queries.divert(to_divert)
        if self.paused_jobs:
            parking.park_paused_among(self.lane, self.paused_jobs)
            parked = True  # Or else their pause has just been lifted, and the next turn claims them.
        if self.long_held or self.crowded_out:
            parked |= parking.park_held(self.lane, self.long_held, self.crowded_out, self.pauses, self.now)
        if self.paused_campaigns or self.paused_streams:
            parked |= parking.park_paused(self.lane, self.paused_campaigns, self.paused_streams)
        if parked:
            self.more = self.cut_short = True


def take_together(turns: Sequence[Turn]) -> None:
    """Take the turns of different tenants in one transaction. They share a lease and a limit on bytes."""
    lease, claimed_bytes = uuid4(), 0
    with prepared_transaction(sorting=False):
        in_order = sorted(turns, key=lambda turn: turn.lane)  # As in recording, so that workers cannot deadlock.
        for turn in in_order:
            turn.find_claims(lease, claimed_bytes)
            claimed_bytes = turn.bytes
        if job_ids := [claim.job.id for turn in turns for claim in turn.claims]:
            queries.lease(job_ids, lease)
        for turn in in_order:
            turn.park()


def is_unproven(window: Window) -> bool:
    return not window.answering and window.key != TEST_DESTINATION
