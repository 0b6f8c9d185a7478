"""Summarises the queue for the operator in a few queries, however long it is: what is waiting, and what has failed.

The backlog hops along the ready index, from the oldest job of one stream to that of the next. Counting stops early, and
the backlog is then marked `capped`: its figures are lower bounds.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from operator import attrgetter
from typing import Any
from uuid import UUID

from django.db.models import Count, Max, Min, Q, QuerySet
from django.utils import timezone

from jobs.channels import CHANNELS, event_channels
from jobs.engine.queries import INDEX
from jobs.engine.windows import holding, holding_or_off, holds_jobs
from jobs.models import IS_A_FAILURE, Job, Pause, State, Window, destination_in
from jobs.monitoring.waiting import Place, reached_limits
from jobs.options import PLATFORM_QUEUE, Lane, Priority, queue_for
from jobs.pauses import Pauses, PauseScope, any_names_events, is_paused
from notifykit.core.db.planning import reading_in_index_order

# Each stream is counted up to FULL_COUNT jobs until BUDGET have been counted in all, and then up to BRIEF_COUNT.
FULL_COUNT = 10_000
BRIEF_COUNT = 20
BUDGET = 40_000
MAX_STREAMS = 1_000  # After these, only the first stream of each lane is looked at.

MAX_FAILURES_READ = 5_000
# A query in this order reads the index of failed jobs, and can stop early.
FAILED_INDEX = ("-tenant_id", "-test", "-id")

# The oldest of some ready jobs, how many they are, and whether there may be more.
Counted = tuple[Any, int, bool]


@dataclass(frozen=True)
class QueueBacklog:
    """Counts of due jobs. `waiting` ones lack only a worker's turn, and `oldest_wait` is the longest of their waits."""

    waiting: int = 0
    paused: int = 0  # Or their tenant is suspended.
    held: int = 0  # Their destination is down, off or limited, or is one of many that may hang.
    oldest_wait: timedelta = timedelta()
    capped: bool = False

    def __add__(self, other: "QueueBacklog") -> "QueueBacklog":
        return QueueBacklog(
            self.waiting + other.waiting,
            self.paused + other.paused,
            self.held + other.held,
            max(self.oldest_wait, other.oldest_wait),
            self.capped or other.capped,
        )


def backlog_by_lane() -> dict[Lane, QueueBacklog]:
    """Return the backlog of each lane that has ready or parked jobs."""
    lanes = defaultdict(QueueBacklog, ready_by_lane())
    for state in State.HELD, State.PAUSED:
        parked = Job.objects.filter(id__in=Job.objects.filter(state=state).values("id")[:BUDGET])
        counts = list(parked.values_list("tenant", "channel", "priority").annotate(Count("id")))
        capped = sum(count for *_, count in counts) == BUDGET
        for tenant_id, channel, priority, count in counts:
            held, paused = (count, 0) if state == State.HELD else (0, count)
            lanes[Lane(tenant_id, channel, priority)] += QueueBacklog(held=held, paused=paused, capped=capped)
    return dict(lanes)


def ready_by_lane() -> dict[Lane, QueueBacklog]:
    if not (streams := list(ready_streams())):
        return {}
    now, pauses = timezone.now(), pauses_by_tenant()
    rows = Window.objects.filter(
        holding_or_off(now) | Q(held_until__isnull=False), key__in={job.window_key for job, _, _ in streams}
    )
    windows = {(window.tenant_id, window.channel, window.key): window for window in rows}
    limited = reached_limits({place_of(job) for job, _, _ in streams})
    lanes: dict[Lane, QueueBacklog] = defaultdict(QueueBacklog)
    tenants = {job.tenant_id for job, _, _ in streams}
    suspended = {job.tenant_id for job, _, _ in streams if job.suspended}
    pausing_events = {tenant_id for tenant_id in tenants if any_names_events(pauses[None] | pauses[tenant_id])}
    for job, count, capped in split_by_labels(streams, pausing_events) if pausing_events else streams:
        where = job.channel, job.campaign, destination_in(job.window_key), job.consumer, job.event_type
        window = windows.get((job.tenant_id, job.channel, job.window_key))
        if job.tenant_id in suspended or is_paused(pauses[None], *where) or is_paused(pauses[job.tenant_id], *where):
            lanes[job.lane] += QueueBacklog(paused=count, capped=capped)
        elif place_of(job) in limited or (window and (window.off_since or holds_jobs(window, now))):
            lanes[job.lane] += QueueBacklog(held=count, capped=capped)
        else:
            # No worker could have taken it before its window's last hold ended.
            since = max(job.due_at, window.held_until) if window and window.held_until else job.due_at
            lanes[job.lane] += QueueBacklog(waiting=count, oldest_wait=now - since, capped=capped)
    return dict(lanes)


def split_by_labels(streams: Sequence[Counted], tenant_ids: Collection[UUID]) -> list[Counted]:
    """Split these tenants' streams by consumer and event type, since only some of a stream's jobs may be paused."""
    ready = Job.objects.filter(
        state=State.READY, channel__in=event_channels(), priority__in=Priority.values, tenant__in=tenant_ids
    )
    sample = Job.objects.filter(id__in=ready.order_by(*INDEX, "due_at").values("id")[:BUDGET])
    groups = list(sample.values(*INDEX, "consumer", "event_type").annotate(count=Count("id"), oldest=Min("due_at")))
    stopped_early = sum(group["count"] for group in groups) == BUDGET
    stream_of, parts = attrgetter(*INDEX), defaultdict(list)
    for group in map(dict[str, Any], groups):
        count, oldest = group.pop("count"), group.pop("oldest")
        job = Job(**group, due_at=oldest)
        parts[stream_of(job)].append((job, count))
    return [
        (job, count, capped or stopped_early)
        for first, total, capped in streams
        for job, count in parts.get(stream_of(first), [(first, total)])
    ]


def place_of(job: Job) -> Place:
    return Place(job.tenant_id, job.channel, destination_in(job.window_key))


def backlog_by_queue(lanes: Mapping[Lane, QueueBacklog]) -> dict[str, QueueBacklog]:
    """Return the backlog of every queue, including the empty ones."""
    queues = dict.fromkeys(all_queues(), QueueBacklog())
    for lane, backlog in lanes.items():
        queues[lane.queue] += backlog
    return queues


def all_queues() -> list[str]:
    return [*(queue_for(channel, priority) for channel in CHANNELS for priority in Priority.values), PLATFORM_QUEUE]


def holding_windows() -> QuerySet[Window]:
    return Window.objects.filter(holding(timezone.now()))


def failures_by_cause() -> list[dict[str, Any]]:
    """Return the causes of the latest live failures that nobody has dismissed, the commonest first."""
    failed = Job.objects.filter(IS_A_FAILURE, dismissed=False, test=False)
    latest = failed.order_by("-finished_at")[:MAX_FAILURES_READ]
    causes = Job.objects.filter(id__in=latest.values("id")).values("channel", "error_code")
    figures = causes.annotate(
        count=Count("id"), tenants=Count("tenant", distinct=True), last=Max("finished_at"), example=Max("error_message")
    )
    return [dict(cause) for cause in figures.order_by("-count", "error_code")]


def some_error_codes() -> set[str]:
    """Return the error codes to offer as filters. With very many failures, a rare code may be missing."""
    failed = Job.objects.filter(IS_A_FAILURE).order_by(*FAILED_INDEX)
    return set(failed.values_list("error_code", flat=True)[:MAX_FAILURES_READ])


def pauses_by_tenant() -> dict[UUID | None, Pauses]:
    pauses: dict[UUID | None, Pauses] = defaultdict(set)
    for tenant_id, *scope in Pause.objects.values_list("tenant", *PauseScope._fields):
        pauses[tenant_id].add(PauseScope(*scope))
    return pauses


def ready_streams() -> Iterator[Counted]:
    """Yield each stream's oldest job, the count of its jobs, and whether there may be more."""
    before = 0
    with reading_in_index_order():
        jobs: list[Any] = list(Job.objects.raw(walk_sql()))
    for job in jobs:
        count, limit = job.counted - before, FULL_COUNT if before < BUDGET else BRIEF_COUNT
        yield job, count, count == limit or job.seen >= MAX_STREAMS
        before = job.counted


@cache
def walk_sql() -> str:
    def ready(what: str, *, sharing: int, also: str = "", limit: int = 1) -> str:
        same = "".join(f" AND {column} = job.{column}" for column in INDEX[:sharing])
        order = ", ".join([*INDEX[sharing:], "due_at", "id"])
        return f"(SELECT {what} FROM jobs_job WHERE state = 'ready'{same}{also} ORDER BY {order} LIMIT {limit})"

    def next_with_another(column: str) -> str:
        within_the_lane = f" AND seen + 1 < {MAX_STREAMS}" if column in ("campaign", "window_key") else ""
        return ready("id", sharing=INDEX.index(column), also=f" AND {column} > job.{column}{within_the_lane}")

    def count(limit: int) -> str:
        return f"(SELECT COUNT(*) FROM {ready('1', sharing=len(INDEX), limit=limit)} AS jobs)"

    return f"""
        WITH RECURSIVE walk(job_id, next_id, seen, counted) AS (
            SELECT id, id, 0, CAST(0 AS bigint) FROM {ready("id", sharing=0)} AS start
            UNION ALL
            SELECT job.id, COALESCE({", ".join(map(next_with_another, reversed(INDEX)))}), seen + 1,
                counted + CASE WHEN counted < {BUDGET} THEN {count(FULL_COUNT)} ELSE {count(BRIEF_COUNT)} END
            FROM walk JOIN jobs_job job ON job.id = next_id
        )
        SELECT job.id, {", ".join(INDEX)}, consumer, event_type, due_at, seen, counted,
            (SELECT suspended FROM tenants_tenant WHERE id = job.tenant_id) AS suspended
        FROM walk JOIN jobs_job job ON job.id = job_id WHERE seen > 0 ORDER BY seen
    """
