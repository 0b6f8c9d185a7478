"""Email owners as their quota runs out. It is a chore, so that accepting a job costs nothing more."""

from collections.abc import Iterator

from django.db import transaction
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from billing.gateways import configured
from billing.models import QuotaWarning
from tenants.models import Tenant, Usage
from tenants.notices import notify_owners
from tenants.plans import rank

PERCENTS = (80, 100)


def warn_of_quotas() -> Iterator[None]:
    running = Q(period_end__gt=timezone.now()) | Q(paid=True)
    in_use = Usage.objects.filter(running, used__gt=0, tenant__deleted_at=None)
    for usage in in_use.select_related("tenant__quotawarning"):
        limit = usage.tenant.limits.jobs_per_month
        if limit is not None and (percent := percent_reached(usage.used, limit)) > already_warned(usage, limit):
            warn(usage, limit, percent)
            yield


def percent_reached(used: int, limit: int) -> int:
    return max((percent for percent in PERCENTS if used * 100 >= limit * percent), default=0)


def already_warned(usage: Usage, limit: int) -> int:
    """Return the percentage that the owners were last warned of. A new period or a larger quota lowers it."""
    last: QuotaWarning | None = getattr(usage.tenant, "quotawarning", None)
    if last is None or last.period_start != usage.period_start:
        return 0
    return min(last.percent, percent_reached(last.used, limit))


@transaction.atomic
def warn(usage: Usage, limit: int, percent: int) -> None:
    tenant = usage.tenant
    warning = {"period_start": usage.period_start, "percent": percent, "used": usage.used}
    QuotaWarning.objects.update_or_create(tenant=tenant, defaults=warning)
    can_upgrade = would_gain_by_paying(tenant)
    context = {
        "usage": usage,
        "limit": limit,
        "percent": percent,
        "overdue": usage.period_end <= timezone.now(),
        "can_upgrade": can_upgrade,
        "path": reverse("billing" if can_upgrade else "overview", args=[tenant.id]),
    }
    notify_owners(tenant, "billing/quota_email.txt", context)


def would_gain_by_paying(tenant: Tenant) -> bool:
    if tenant.plan_granted or tenant.jobs_per_month is not None:
        return False
    return any(rank(plan) > rank(tenant.plan) for gateway in configured().values() for plan in gateway.prices)
