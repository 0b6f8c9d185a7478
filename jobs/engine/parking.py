"""Take the jobs that cannot go for a while out of the ready index, and put them back, so that waiting costs nothing.

Turns park jobs as they meet them, a batch at a time. The sweeper releases them. A pause of a whole tenant or channel
parks nothing, because its lanes get no turns.
"""

import random
from collections.abc import Callable, Collection, Sequence
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet, Value
from django.utils import timezone

from jobs.engine import queries, windows
from jobs.models import PARKS_JOBS, Job, PastPause, State, Window, destination_in
from jobs.options import Lane, Priority, lanes_of
from jobs.pauses import Pauses, is_paused, pauses_on
from jobs.tickets import wake_workers
from notifykit.core.db.sql import update

BATCH = 500
LONG_HOLD = timedelta(seconds=3)
WINDOWS_A_SWEEP = 100
# For each tenant and channel, so that thousands of dead destinations are probed less often, not at a greater cost.
PROBES_A_SWEEP = 5
PROBE_CANDIDATES = 20

# How many more sends a tenant may start on a channel to destinations that have not been answering.
UnprovenRoom = Callable[[UUID, str], int]


def is_long_held(window: Window, now: datetime) -> bool:
    return bool(window.off_since) or (window.held_until is not None and window.held_until > now + LONG_HOLD)


def park_held(lane: Lane, keys: Collection[str], crowded_out: Collection[str], now: datetime) -> bool:
    """Park a batch of the lane's jobs that wait for these windows. Return whether that changed anything.

    Those in `crowded_out` are not held, but their tenant has no room for unproven destinations.
    """
    free = queries.lock_free_windows(lane, {*keys, *crowded_out})
    locked = {window.key: window for window in free if window.key in crowded_out or is_long_held(window, now)}
    jobs = queries.lock_any_ready(lane, BATCH, window_key=locked.keys()) if locked else []
    # A new job is the likeliest to get through, so it stays, and brings the next probe forward.
    new = {
        job for job in jobs if job.window_key not in crowded_out and windows.awaits_probe(locked[job.window_key], job)
    }
    hurried = [locked[key] for key in {job.window_key for job in new} if windows.probe_soon(locked[key])]
    for window in hurried:
        update(Window, [window.id], held_until=window.held_until)
    if parked := [job for job in jobs if job not in new]:
        update(Job, [job.id for job in parked], state=State.HELD.value)
        queries.note_parked({locked[job.window_key].id for job in parked}, now)
    return bool(parked or hurried)


def park_paused(lane: Lane, campaigns: Collection[str], streams: Collection[tuple[str, str]]) -> bool:
    """Park a batch of the jobs in these paused campaigns, or else in these paused streams. Return whether any were."""
    # Locked, so that a pause is not lifted, and its jobs released, before these are parked.
    pauses = narrow_pauses(lane.tenant_id, lock=True)
    whole = {key for _, key in streams if is_paused(pauses, lane.channel, "", destination_in(key))}
    if campaigns:
        jobs = queries.lock_any_ready(lane, BATCH, campaign=campaigns)
    elif whole:
        jobs = queries.lock_any_ready(lane, BATCH, window_key=whole)
    else:
        campaign = min(streams)[0]
        keys = [key for name, key in streams if name == campaign]
        jobs = queries.lock_any_ready(lane, BATCH, campaign=[campaign], window_key=keys)
    if paused := [job.id for job in jobs if is_paused(pauses, job.channel, job.campaign, job.destination)]:
        update(Job, paused, state=State.PAUSED.value)
    return bool(paused)


def release_held(unproven_room: UnprovenRoom) -> bool:
    """Release some jobs of the windows whose hold has ended. Return whether more could be released at once."""
    due = Window.objects.filter(PARKS_JOBS, held_until__lte=timezone.now())
    more = False
    for tenant_id, channel in due.values_list("tenant", "channel").distinct():
        if not is_paused(pauses := pauses_on(tenant_id), channel):
            theirs = due.filter(tenant=tenant_id, channel=channel)
            more |= release_from(theirs, choose_windows(theirs, unproven_room(tenant_id, channel)), pauses)
    return more


def choose_windows(due: QuerySet[Window], unproven_room: int) -> list[int]:
    """Return the ids of those that answer, and of a few that are to be tried and have no try under way."""
    idle = due.filter(~has_jobs(state=State.SENDING), ~has_jobs(state=State.READY, priority__in=Priority.values))
    new = in_line(idle, closed=False, answering=False).filter(failed_at=None).reverse()
    # Half of the room is for the newest, which would otherwise wait behind thousands that hang, and half is in order.
    chosen = list(new[: (unproven_room + random.getrandbits(1)) // 2])
    chosen += in_line(idle, closed=False, answering=False).exclude(id__in=chosen)[: unproven_room - len(chosen)]
    down = [
        *in_line(idle, closed=True, answering=True).values_list("held_until", "id")[:PROBES_A_SWEEP],
        *in_line(idle, closed=True, answering=False).values_list("held_until", "id")[
            : PROBES_A_SWEEP if unproven_room else 0
        ],
    ]
    chosen += [window_id for _, window_id in sorted(down)[:PROBES_A_SWEEP]]
    return [*in_line(due, closed=False, answering=True)[:WINDOWS_A_SWEEP], *chosen]


def has_jobs(**conditions: object) -> Exists:
    """Return a condition on windows: that such a job belongs to it."""
    own = Job.objects.filter(tenant=OuterRef("tenant"), channel=OuterRef("channel"), window_key=OuterRef("key"))
    return Exists(own.filter(**conditions))


def in_line(due: QuerySet[Window], *, closed: bool, answering: bool) -> QuerySet[Window, Any]:
    """Return the ids of one kind of window, longest due first. Without `Value`, SQLite would not use the index."""
    kind = due.filter(closed=Value(closed), answering=Value(answering))
    return kind.order_by("held_until").values_list("id", flat=True)


def release_from(due: QuerySet[Window], window_ids: Sequence[int], pauses: Pauses) -> bool:
    if not window_ids:
        return False
    with transaction.atomic():
        locked = list(due.filter(id__in=window_ids).select_for_update(skip_locked=True))
        job_ids: list[UUID] = []
        for window in locked:
            if len(job_ids) < BATCH:
                job_ids += next_jobs(window, pauses)
        unlocked = Job.objects.filter(id__in=job_ids, state=State.HELD).select_for_update(skip_locked=True)
        Job.objects.filter(id__in=list(unlocked.values_list("id", flat=True))).update(state=State.READY)
        emptied = Window.objects.filter(~has_jobs(state=State.HELD), id__in=[window.id for window in locked])
        emptied.update(has_parked_jobs=False)
        wake_workers(lane for window in locked[:1] for lane in lanes_of(window.tenant_id, window.channel))
    return len(job_ids) >= BATCH or len(locked) >= WINDOWS_A_SWEEP


def next_jobs(window: Window, pauses: Pauses) -> list[UUID]:
    """Return a batch of a window's parked jobs, or only as many as it takes to find out whether it is well."""
    held = Job.objects.filter(state=State.HELD, tenant=window.tenant_id, channel=window.channel, window_key=window.key)
    in_order = held.order_by("priority", "due_at").values_list("id", flat=True)
    is_well = window.answering and not window.closed and window.down_since is None
    if is_well or is_paused(pauses, window.channel, "", window.destination):
        return list(in_order[:BATCH])
    paused = [campaign for _, campaign, _ in pauses if is_paused(pauses, window.channel, campaign, window.destination)]
    unpaused = ~Q(campaign__in=paused)
    tries = (
        next_probe(held.filter(unpaused)) if window.closed else list(in_order.filter(unpaused)[: windows.FIRST_SIZE])
    )
    return tries or list(in_order[:BATCH])  # If all are paused, they go back to be parked as that.


def next_probe(held: QuerySet[Job]) -> list[UUID]:
    """Return an untried job, or else the one that has waited longest. By priority, one bad job could be every probe."""
    newest = held.order_by("-priority", "-due_at").values_list("id", "started_at")
    if untried := [job_id for job_id, started_at in newest[:PROBE_CANDIDATES] if started_at is None]:
        return untried[:1]
    oldest = held.order_by("due_at").values_list("due_at", "id")
    firsts = [first for priority in Priority.values for first in oldest.filter(priority=priority)[:1]]
    return [min(firsts)[1]] if firsts else []


def release_paused() -> bool:
    """Release a batch of the jobs of each pause that has been lifted. Return whether there may be more."""
    lifted = list(PastPause.objects.filter(released_up_to__isnull=False))
    return sum(release_batch_of(pause) for pause in lifted) > 0


def release_batch_of(pause: PastPause) -> bool:
    scope = {"tenant": pause.tenant_id, "channel": pause.channel, "campaign": pause.campaign}
    scope = {name: value for name, value in (scope | {"destination": pause.destination}).items() if value}
    parked = Job.objects.filter(state=State.PAUSED, id__gt=pause.released_up_to, **scope)
    ids = list(parked.order_by("id").values_list("id", flat=True)[:BATCH])
    with transaction.atomic():
        jobs = list(parked.filter(id__in=ids).order_by("id").select_for_update())
        others = {tenant_id: narrow_pauses(tenant_id) for tenant_id in {job.tenant_id for job in jobs}}
        free = [job for job in jobs if not is_paused(others[job.tenant_id], job.channel, job.campaign, job.destination)]
        Job.objects.filter(id__in=[job.id for job in free]).update(state=State.READY)
        unfinished = PastPause.objects.filter(id=pause.id, released_up_to=pause.released_up_to)
        unfinished.update(released_up_to=ids[-1] if len(ids) == BATCH else None)
        wake_workers(job.lane for job in free)
    return len(ids) == BATCH


def narrow_pauses(tenant_id: UUID, *, lock: bool = False) -> Pauses:
    """Return the pauses that may keep a job parked. A pause of a whole lane releases nothing when it is lifted."""
    return {pause for pause in queries.pauses(tenant_id, lock=lock) if any(pause[1:])}
