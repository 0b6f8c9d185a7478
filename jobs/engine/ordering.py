"""Ordering keys. Of the unfinished jobs that share a key, one is the head and the rest wait behind it."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from uuid import UUID

from django.db import connection
from django.db.models import OuterRef, QuerySet, Subquery
from django.utils import timezone

from jobs.models import HEAD, Job, State
from jobs.tickets import wake_workers

# A tenant's keys share this many locks, so that a batch of a thousand keys cannot fill PostgreSQL's lock table.
LOCKS_PER_TENANT = 128


def lock(jobs: Iterable[Job]) -> None:
    """Lock these jobs' keys until the transaction ends. Call it once, before locking any job's row."""
    if connection.vendor != "postgresql":
        return  # SQLite's one writer holds every key.
    locks = {
        (job.tenant_id.int & (2**55 - 1)) * LOCKS_PER_TENANT + zlib.crc32(job.ordering_key.encode()) % LOCKS_PER_TENANT
        for job in jobs
        if job.ordering_key
    }
    if locks:
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(id) FROM unnest(%s::bigint[]) AS id", [sorted(locks)])


def line_up(jobs: Sequence[Job]) -> None:
    """Put each job at the back of its key's line, in memory. The caller locks the keys and saves the jobs."""
    for (tenant_id, test), group in by_owner(jobs).items():
        keys = {job.ordering_key for job in group}
        heads = Job.objects.filter(HEAD, tenant_id=tenant_id, test=test, ordering_key__in=keys)
        last_position = Subquery(same_line().order_by("-position").values("position")[:1])
        last = dict(heads.annotate(last=last_position).values_list("ordering_key", "last"))
        for job in group:
            if job.ordering_key in last:
                job.state = State.BEHIND
                job.position = (last[job.ordering_key] or 0) + 1
            last[job.ordering_key] = job.position


def advance(heads: Sequence[UUID]) -> None:
    """Release the job behind each of these heads, which have just ended."""
    if not heads:
        return
    first_behind = Subquery(same_line().order_by("position").values("id")[:1])
    next_ids = list(Job.objects.filter(id__in=heads).annotate(next=first_behind).values_list("next", flat=True))
    now, following = timezone.now(), list(Job.objects.filter(id__in=filter(None, next_ids)))
    due = [job for job in following if job.due_at <= now]
    later = [job for job in following if job.due_at > now]
    Job.objects.filter(id__in=[job.id for job in due]).update(state=State.READY, position=None)
    Job.objects.filter(id__in=[job.id for job in later]).update(state=State.SCHEDULED, position=None)
    wake_workers(job.lane for job in due)


def same_line() -> QuerySet[Job]:
    return Job.objects.filter(
        position__isnull=False, tenant=OuterRef("tenant"), test=OuterRef("test"), ordering_key=OuterRef("ordering_key")
    )


def by_owner(jobs: Iterable[Job]) -> dict[tuple[UUID, bool], list[Job]]:
    groups = defaultdict(list)
    for job in jobs:
        if job.ordering_key:
            groups[job.tenant_id, job.test].append(job)
    return groups
