"""Counts jobs, calls and bounces, and merges the counts into coarser spans of time as they age.

Most are counted in the engine's own transaction. Accepted jobs are counted in memory, so that a sending request writes
nothing more, and a killed process loses its last second of them.
"""

import threading
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple
from uuid import UUID

from django.db import connection, transaction
from django.utils import timezone

from jobs import outcomes
from jobs.models import Job, JobEvent, State
from jobs.monitoring.models import EVERYONE, Tally
from jobs.outcomes import Call, Failure
from notifykit.core.db.batches import BATCH_SIZE
from notifykit.core.db.sql import execute

# The spans of time that figures are kept in. The older they are, the coarser.
MOMENT, MINUTE, HOUR, LONG_AGO = 10, 60, 3600, 0
# Each outlasts the longest range that is drawn from it.
KEPT_FOR = {MOMENT: timedelta(minutes=6), MINUTE: timedelta(minutes=65), HOUR: timedelta(days=32)}
COARSER = {MOMENT: MINUTE, MINUTE: HOUR, HOUR: LONG_AGO}

# The bands of the time to deliver, by upper bound in seconds. One more holds the rest. Rows store the index, so
# only append.
BOUNDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 10_800, 28_800, 86_400)

COUNTED_EVENTS = (Tally.Measure.BOUNCED, Tally.Measure.COMPLAINED)
CALL_MEASURES = {
    outcomes.Accepted: Tally.Measure.CALL_ACCEPTED,
    outcomes.Rejected: Tally.Measure.CALL_REJECTED,
    outcomes.AccountFault: Tally.Measure.CALL_ACCOUNT_FAULT,
    outcomes.SenderFault: Tally.Measure.CALL_ACCOUNT_FAULT,
    outcomes.Declined: Tally.Measure.CALL_ACCOUNT_FAULT,
    outcomes.TryLater: Tally.Measure.CALL_TRY_LATER,
    outcomes.Deferred: Tally.Measure.CALL_TRY_LATER,
    outcomes.Outage: Tally.Measure.CALL_TRY_LATER,
    outcomes.Postponed: Tally.Measure.CALL_TRY_LATER,
    outcomes.Throttled: Tally.Measure.CALL_THROTTLED,
    outcomes.AtLimit: Tally.Measure.CALL_THROTTLED,
    outcomes.Unknown: Tally.Measure.CALL_UNKNOWN,
}

unwritten = Counter[tuple[str, int]]()  # Accepted jobs, by channel and priority.
lock = threading.Lock()


class Key(NamedTuple):
    tenant_id: UUID
    start: int
    span: int
    channel: str
    priority: int
    measure: str
    band: int
    provider: str = ""


def start_of(moment: datetime | int, span: int) -> int:
    seconds = moment if isinstance(moment, int) else int(moment.timestamp())
    return seconds - seconds % span if span else 0


def percentile(counts: Mapping[int, int], share: float) -> float | None:
    """Estimate a percentile, as if each band's jobs were spread evenly over it. Past the last bound it is infinite."""
    rank = sum(counts.values()) * share
    for band, count in sorted(counts.items()):
        if rank <= count:
            if band == len(BOUNDS):
                return float("inf")
            low = BOUNDS[band - 1] if band else 0
            return low + (BOUNDS[band] - low) * rank / count
        rank -= count
    return None


def in_words(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds > BOUNDS[-1]:
        return "Over a day"
    for unit, size in ("h", 3600), ("min", 60), ("s", 1):
        if seconds >= size:
            return f"{seconds / size:.2g} {unit}"
    return f"{seconds * 1000:.0f} ms"


def count_results(ended: Sequence[Job], calls: Sequence[tuple[Job, Call]]) -> None:
    start, counts = start_of(timezone.now(), MOMENT), Counter[Key]()
    for job in filter(is_counted, ended):
        key = key_of_ending(job)
        counts.update([key, key._replace(tenant_id=EVERYONE)])
        if job.state == State.COMPLETED:
            time_taken = key._replace(tenant_id=EVERYONE, measure=Tally.Measure.MILLISECONDS.value, band=0)
            counts[time_taken] += round(seconds_taken(job) * 1000)
    for job, call in calls:
        if not (job.test or is_our_stop(call)):
            counts[
                Key(EVERYONE, start, MOMENT, job.channel, job.priority, str(measure_of(call)), 0, call.provider)
            ] += 1
    add(counts)


def is_our_stop(call: Call) -> bool:
    """Return whether a suppression or a preference stopped the message before any provider was asked."""
    return not call.provider and isinstance(call.outcome, Failure) and call.outcome.code == outcomes.STOPPED


def uncount_endings(jobs: Sequence[Job]) -> None:
    """Subtract these endings from their tenants' counts, at the times when they were counted."""
    counts = Counter[Key]()
    counts.subtract(key_of_ending(job) for job in jobs if is_counted(job))
    add(counts)


def recount_ending(before: Job, after: Job) -> None:
    """Move an ending that has been revised to its new measure, in its tenant's counts."""
    if is_counted(after):
        add({key_of_ending(before): -1, key_of_ending(after): 1})


def is_counted(job: Job) -> bool:
    return not job.test and job.state != State.CANCELLED


def key_of_ending(job: Job) -> Key:
    start = start_of(job.finished_at or timezone.now(), MOMENT)
    band = band_of(seconds_taken(job)) if job.state == State.COMPLETED else 0
    return Key(job.tenant_id, start, MOMENT, job.channel, job.priority, job.shown_status, band)


def seconds_taken(job: Job) -> float:
    # Not `due_at`, which each retry moves on. Another machine's clock may be ahead of ours.
    first_due = max(job.created_at, job.send_at or job.created_at)
    return max(0, ((job.finished_at or first_due) - first_due).total_seconds())


def count_events(events: Sequence[JobEvent]) -> None:
    """Count bounces and complaints once for each job, however many recipients it has: the rates are shares of jobs."""
    new = Counter((event.job, event.type) for event in events if event.type in COUNTED_EVENTS and not event.job.test)
    if not new:
        return
    rows = JobEvent.objects.filter(job__in={job for job, _ in new}, type__in=COUNTED_EVENTS)
    stored, start = Counter(rows.values_list("job", "type")), start_of(timezone.now(), MOMENT)
    firsts = [(job, kind) for (job, kind), count in new.items() if stored[job.id, kind] == count]
    refused = [job for job, kind in firsts if kind == Tally.Measure.BOUNCED and job.state == State.FAILED]
    firsts += [(job, Tally.Measure.REFUSED.value) for job in refused]
    add(Counter(Key(job.tenant_id, start, MOMENT, job.channel, job.priority, kind, 0) for job, kind in firsts))


def fold_tallies() -> Iterator[None]:
    """Merge old tallies into coarser spans. The oldest are kept in one row, so that a total never goes down."""
    for span, coarser in COARSER.items():
        old = Tally.objects.filter(span=span, start__lt=(timezone.now() - KEPT_FOR[span]).timestamp())
        while old.exists():
            with transaction.atomic():
                unlocked = old.select_for_update(skip_locked=True)
                rows = list(unlocked.values_list("id", "count", *Key._fields)[:BATCH_SIZE])
                counts = Counter[Key]()
                for _, count, tenant_id, start, _, *rest in rows:
                    into = LONG_AGO if tenant_id == EVERYONE else coarser  # Nobody charts those.
                    counts[Key(tenant_id, start_of(start, into), into, *rest)] += count
                Tally.objects.filter(id__in=[row[0] for row in rows]).delete()
                add(counts, shared=True)
            yield


def count_accepted(jobs: Sequence[Job]) -> None:
    transaction.on_commit(partial(add_unwritten, Counter((job.channel, job.priority) for job in jobs if not job.test)))


def write_accepted() -> None:
    with lock:
        counts = unwritten.copy()
        unwritten.clear()
    if not counts:
        return
    start = start_of(timezone.now(), MOMENT)
    try:
        with transaction.atomic():  # SQLite's writers queue only for transactions.
            add({Key(EVERYONE, start, MOMENT, *lane, Tally.Measure.ACCEPTED, 0): counts[lane] for lane in counts})
    except Exception:
        add_unwritten(counts)
        raise


def band_of(seconds: float) -> int:
    return bisect_left(BOUNDS, seconds)


def measure_of(call: Call) -> str:
    maybe_sent = isinstance(call.outcome, Failure) and call.outcome.maybe_sent
    return CALL_MEASURES[outcomes.Unknown if maybe_sent else type(call.outcome)]


def add(counts: Mapping[Key, int], *, shared: bool = False) -> None:
    """Add to the tallies. Each connection has its own rows, because workers go on to take locks and could deadlock."""
    if not counts:
        return
    writer = "pg_backend_pid()" if connection.vendor == "postgresql" and not shared else "0"
    columns, row = f"{', '.join(Key._fields)}, writer", f"({'%s, ' * len(Key._fields)}{writer}, %s)"
    sql = f"""
        INSERT INTO jobs_tally ({columns}, count) VALUES {", ".join([row] * len(counts))}
        ON CONFLICT ({columns}) DO UPDATE SET count = jobs_tally.count + excluded.count
    """
    execute(sql, *(value for key in sorted(counts) for value in (*key, counts[key])))


def add_unwritten(counts: Mapping[tuple[str, int], int]) -> None:
    with lock:
        unwritten.update(counts)
