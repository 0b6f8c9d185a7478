"""Samples how many live jobs are due and unsent. A job that is scheduled for later is not waiting yet."""

from collections import Counter
from collections.abc import Iterator
from datetime import timedelta
from itertools import product
from uuid import UUID

from django.db import transaction
from django.db.models import Count, QuerySet
from django.utils import timezone

from jobs.channels import CHANNELS
from jobs.intake import TEST_DESTINATION
from jobs.models import Job, State
from jobs.monitoring.counters import KEPT_FOR, MINUTE, MOMENT, start_of
from jobs.monitoring.models import Backlog
from jobs.options import Priority
from notifykit.core.db.batches import delete_in_batches
from notifykit.core.db.sql import execute
from tenants.models import Tenant

TENANTS_PER_COMMIT = 50
SAMPLE_EVERY = timedelta(seconds=MOMENT / 2)
MAX_COUNT = 10_000
UPSERT_MAXIMUM = """
    INSERT INTO jobs_backlog (tenant_id, span, start, waiting) VALUES (%s, %s, %s, %s)
    ON CONFLICT (tenant_id, span, start) DO UPDATE SET waiting = excluded.waiting
    WHERE excluded.waiting > jobs_backlog.waiting
"""


def sample_backlog() -> timedelta:
    now, counts = timezone.now(), Counter[UUID]()
    for jobs in waiting_jobs():
        counts.update(dict(jobs.values_list("tenant").annotate(Count("tenant"))))
    samples = sorted(counts.items())
    for start in range(0, len(samples), TENANTS_PER_COMMIT):
        with transaction.atomic():
            for (tenant_id, count), span in product(samples[start : start + TENANTS_PER_COMMIT], KEPT_FOR):
                execute(UPSERT_MAXIMUM, tenant_id, span, start_of(now, span), count)
    return max(SAMPLE_EVERY, (timezone.now() - now) * 20)  # A huge backlog must not keep the database counting.


def waiting_now(tenant: Tenant) -> tuple[int, bool]:
    """Return how many jobs wait, and whether that is exact. If there are too many to count, use the last sample."""
    counts = [jobs.filter(tenant=tenant)[:MAX_COUNT].count() for jobs in waiting_jobs()]
    if MAX_COUNT not in counts:
        return sum(counts), True
    recent = Backlog.objects.filter(tenant=tenant, span=MOMENT, start__gte=timezone.now().timestamp() - MINUTE)
    return max(sum(counts), recent.order_by("start").values_list("waiting", flat=True).last() or 0), False


def purge_samples() -> Iterator[None]:
    for span, kept_for in KEPT_FOR.items():
        old = Backlog.objects.filter(span=span, start__lt=(timezone.now() - kept_for).timestamp())
        yield from delete_in_batches(old)


def waiting_jobs() -> list[QuerySet[Job]]:
    """Return the waiting jobs, as one query for each partial index."""
    ready = Job.objects.filter(state=State.READY, channel__in=list(CHANNELS), priority__in=Priority.values)
    return [
        ready.exclude(window_key=TEST_DESTINATION),
        backing_off(),
        Job.objects.filter(state=State.HELD),
        Job.objects.filter(state=State.PAUSED, test=False),
        Job.objects.filter(position__isnull=False, test=False).exclude(send_at__gt=timezone.now()),
    ]


def backing_off() -> QuerySet[Job]:
    return Job.objects.filter(state=State.BACKOFF, test=False)
