"""What a tenant should look at, the worst first."""

from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.utils import timezone

from dashboard.destinations import name_of, places_of
from jobs.channels import CHANNELS
from jobs.models import Job, State, Window
from jobs.monitoring.health import live_workers
from jobs.pauses import visible_pauses
from notifykit.core.ids import first_id_at
from providers.channel import provider_channels
from providers.health import is_demoted
from tenants.models import Tenant
from webhooks.models import Endpoint

MOST_OF_A_KIND = 3
MOST_FAILED = 1000
RECENT = timedelta(days=1)


class Concern(NamedTuple):
    tone: str
    title: str
    detail: str
    action: str
    url: str


def concerns_of(tenant: Tenant) -> list[Concern]:
    kinds = (no_worker, provider_problems, destinations_down, endpoints_gone, failed_jobs, unverified_domains, pauses)
    return sorted((concern for kind in kinds for concern in kind(tenant)), key=lambda one: one.tone != "bad")


def link(tenant: Tenant, page: str, **query: str) -> str:
    return reverse(page, args=[tenant.id], query=query)


def link_to(endpoint: Endpoint) -> str:
    return reverse("endpoints_detail", args=[endpoint.tenant_id, endpoint.id])


def no_worker(tenant: Tenant) -> Iterator[Concern]:
    if not live_workers().exists():
        detail = "Jobs are accepted and kept, but nothing goes out until the operator starts one."
        yield Concern("bad", "No worker is running", detail, "Waiting jobs", link(tenant, "jobs", status="pending"))


def provider_problems(tenant: Tenant) -> Iterator[Concern]:
    for provider in tenant.providers.all():
        name, url = provider.label, link(tenant, "providers")
        if problem := provider.problems.get("account") or next(iter(provider.problems.values()), None):
            yield Concern("bad", f"{name} is refusing your {provider.channel}", problem["message"], "Providers", url)
        elif is_demoted(provider):
            yield Concern("warn", f"{name} keeps failing", "It is tried last until it recovers.", "Providers", url)


def destinations_down(tenant: Tenant) -> Iterator[Concern]:
    down = Window.objects.filter(tenant=tenant, closed=True, off_since=None, changed_at__gt=timezone.now() - RECENT)
    windows = list(down.order_by("down_since")[:MOST_OF_A_KIND])
    places = places_of(tenant, (window.destination for window in windows))
    for window in windows:
        place = places[window.destination]
        if CHANNELS[window.channel] in provider_channels():
            what = f"Some {window.channel}" if window.path else window.channel.capitalize()
            title = f"{what} is not getting through"
        else:
            title = f"A URL at {place} is down" if window.path else f"{place} is down"
        if place.endpoint:
            yield Concern("bad", title, window.last_error, "Endpoint", link_to(place.endpoint))
        else:
            url = link(tenant, "jobs", status="pending", type=window.channel)
            yield Concern("bad", title, window.last_error, "Held jobs", url)


def endpoints_gone(tenant: Tenant) -> Iterator[Concern]:
    for endpoint in tenant.endpoints.filter(disabled_reason=Endpoint.Off.GONE).order_by("-id")[:MOST_OF_A_KIND]:
        detail = "It answered 410 Gone. Switch it on to send its held events, or delete it."
        yield Concern("warn", f"{name_of(endpoint)} is switched off", detail, "Endpoint", link_to(endpoint))


def failed_jobs(tenant: Tenant) -> Iterator[Concern]:
    failed = Job.objects.filter(tenant=tenant, test=False, state=State.FAILED, dismissed=False)
    if count := failed.filter(id__gte=first_id_at(timezone.now() - RECENT))[: MOST_FAILED + 1].count():
        number = f"Over {MOST_FAILED:,}" if count > MOST_FAILED else f"{count:,}"
        title = f"{number} job{pluralize(count)} from the last 24 hours failed"
        detail = "Each says why. Retry them once the cause is gone."
        yield Concern("warn", title, detail, "Failed jobs", link(tenant, "jobs", status="failed"))


def unverified_domains(tenant: Tenant) -> Iterator[Concern]:
    if names := list(tenant.domains.filter(verified=False).values_list("name", flat=True)):
        title = f"{names[0]} is not verified" if len(names) == 1 else f"{len(names)} domains are not verified"
        detail = "A domain can send once a provider has found its DNS records."
        yield Concern("warn", title, detail, "Domains", link(tenant, "domains"))


def pauses(tenant: Tenant) -> Iterator[Concern]:
    if count := visible_pauses(tenant).count():
        title = f"{count:,} pause{pluralize(count)} {pluralize(count, 'is,are')} in place"
        yield Concern("warn", title, "Paused jobs wait until they are resumed.", "Pauses", link(tenant, "pauses"))
