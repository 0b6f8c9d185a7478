"""Counts usage. A job under a quota is counted at intake, and the others afterwards, so that they share no row."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from jobs.models import Job
from notifykit.core.api.fields import Fields
from notifykit.core.ids import first_id_at
from tenants.limits import current_usage
from tenants.models import Tenant, Usage

# No transaction that stores a job lasts this long, so a tally misses none.
SETTLED = timedelta(minutes=5)


def usage_of(tenant: Tenant) -> Fields:
    usage, limit = current_usage(tenant), tenant.limits.jobs_per_month
    used = usage.used
    if limit is None:
        used += usage.tallied + untallied(tenant, usage.tallied_until).count()
    return {"plan": tenant.plan, "used": used, "limit": limit, "periodEnd": usage.period_end}


def tally_usage() -> Iterator[None]:
    until = timezone.now() - SETTLED
    for tenant in Tenant.objects.filter(jobs_per_month=None):
        if tenant.limits.jobs_per_month is None:
            since = current_usage(tenant).tallied_until
            if count := untallied(tenant, since).filter(id__lt=first_id_at(until)).count():
                with transaction.atomic():  # SQLite's writers queue only for transactions.
                    unchanged = Usage.objects.filter(tenant=tenant, tallied_until=since)
                    unchanged.update(tallied=F("tallied") + count, tallied_until=until)
                yield


def untallied(tenant: Tenant, since: datetime) -> QuerySet[Job]:
    return Job.objects.filter(tenant=tenant, test=False, tallied=True, id__gte=first_id_at(since))
