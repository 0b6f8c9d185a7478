"""The overview's "Needs attention" list, the worst first."""

from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.utils import timezone

from dashboard.destinations import describe_destinations, endpoint_name
from jobs.channels import CHANNELS
from jobs.models import Job, State, Window
from jobs.monitoring.health import live_workers
from jobs.pauses import visible_pauses
from notifykit.core.ids import first_id_at
from providers.channel import provider_channels
from providers.health import is_demoted
from tenants.models import Tenant
from webhooks.models import Endpoint

MAX_OF_A_KIND = 3
MAX_COUNTED = 1000
RECENT = timedelta(days=1)


class Concern(NamedTuple):
    tone: str
    title: str
    detail: str
    action: str
    url: str


def concerns_of(tenant: Tenant) -> list[Concern]:
    checks = (no_worker, provider_problems, destinations_down, endpoints_gone, failed_jobs, unverified_domains, pauses)
    concerns = [concern for check in checks for concern in check(tenant)]
    return sorted(concerns, key=lambda concern: concern.tone != "bad")


def no_worker(tenant: Tenant) -> Iterator[Concern]:
    if not live_workers().exists():
        detail = "Jobs are accepted and kept, but nothing goes out until the operator starts one."
        yield Concern("bad", "No worker is running", detail, "Waiting jobs", page_url(tenant, "jobs", status="pending"))


def provider_problems(tenant: Tenant) -> Iterator[Concern]:
    for provider in tenant.providers.all():
        name, url = provider.label, page_url(tenant, "providers")
        if problem := provider.problems.get("account") or next(iter(provider.problems.values()), None):
            yield Concern("bad", f"{name} is refusing your {provider.channel}", problem["message"], "Providers", url)
        elif is_demoted(provider):
            yield Concern("warn", f"{name} keeps failing", "It is tried last until it recovers.", "Providers", url)


def destinations_down(tenant: Tenant) -> Iterator[Concern]:
    down = Window.objects.filter(tenant=tenant, closed=True, off_since=None, changed_at__gt=timezone.now() - RECENT)
    windows = list(down.order_by("down_since")[:MAX_OF_A_KIND])
    destinations = describe_destinations(tenant, (window.destination for window in windows))
    for window in windows:
        destination = destinations[window.destination]
        if CHANNELS[window.channel] in provider_channels():
            what = f"Some {window.channel}" if window.path else window.channel.capitalize()
            title = f"{what} is not getting through"
        else:
            title = f"A URL at {destination} is down" if window.path else f"{destination} is down"
        if destination.endpoint:
            yield Concern("bad", title, window.last_error, "Endpoint", endpoint_url(destination.endpoint))
        else:
            url = page_url(tenant, "jobs", status="pending", type=window.channel)
            yield Concern("bad", title, window.last_error, "Held jobs", url)


def endpoints_gone(tenant: Tenant) -> Iterator[Concern]:
    for endpoint in tenant.endpoints.filter(disabled_reason=Endpoint.Off.GONE).order_by("-id")[:MAX_OF_A_KIND]:
        detail = "It answered 410 Gone. Switch it on to send its held events, or delete it."
        yield Concern("warn", f"{endpoint_name(endpoint)} is switched off", detail, "Endpoint", endpoint_url(endpoint))


def failed_jobs(tenant: Tenant) -> Iterator[Concern]:
    failed = Job.objects.filter(tenant=tenant, test=False, state=State.FAILED, dismissed=False)
    if count := failed.filter(id__gte=first_id_at(timezone.now() - RECENT))[: MAX_COUNTED + 1].count():
        number = f"Over {MAX_COUNTED:,}" if count > MAX_COUNTED else f"{count:,}"
        title = f"{number} job{pluralize(count)} from the last 24 hours failed"
        detail = "Each says why. Retry them once the cause is gone."
        yield Concern("warn", title, detail, "Failed jobs", page_url(tenant, "jobs", status="failed"))


def unverified_domains(tenant: Tenant) -> Iterator[Concern]:
    if pending := list(tenant.domains.filter(status="pending")):
        title = f"{pending[0]} is not verified" if len(pending) == 1 else f"{len(pending)} domains are not verified"
        detail = "A domain can send once a provider has found its DNS records."
        if pending[0].usable:
            detail = "Until its DNS records are found, a domain sends only through providers that we cannot ask."
        yield Concern("warn", title, detail, "Domains", page_url(tenant, "domains"))


def pauses(tenant: Tenant) -> Iterator[Concern]:
    if count := visible_pauses(tenant).count():
        title = f"{count:,} pause{pluralize(count)} {pluralize(count, 'is,are')} in place"
        yield Concern("warn", title, "Paused jobs wait until they are resumed.", "Pauses", page_url(tenant, "pauses"))


def page_url(tenant: Tenant, url_name: str, **query: str) -> str:
    return reverse(url_name, args=[tenant.id], query=query)


def endpoint_url(endpoint: Endpoint) -> str:
    return reverse("endpoints_detail", args=[endpoint.tenant_id, endpoint.id])
