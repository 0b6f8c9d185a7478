"""The overview's "Needs attention" list, the worst first."""

from collections import Counter
from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

from django.db.models import Q, Value
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.utils import timezone

from dashboard.channels import channel_label, channel_word, message_noun
from dashboard.destinations import Destination, describe_destinations, endpoint_name, route_in_words
from jobs.channels import CHANNELS, Caller
from jobs.models import IS_A_FAILURE, Job, State, Window, endpoint_id_in
from jobs.monitoring.health import live_workers, unserved_queues
from jobs.monitoring.samples import backing_off
from jobs.monitoring.waiting import is_only_limited, troubled_windows
from jobs.options import Lane, Priority
from jobs.outcomes import RATE_LIMITED
from jobs.pauses import visible_pauses
from jobs.search import jobs_of
from notifykit.core.ids import first_id_at
from providers.channel import ProviderChannel
from providers.health import is_demoted
from tenants.models import Tenant
from webhooks.models import Endpoint
from workflows.models import HAS_ERROR, StepStatus, Trigger
from workflows.reports import runs_by_workflow

MAX_OF_A_KIND = 3
CAUSES = {
    Endpoint.Off.GONE.value: "It answered 410 Gone.",
    Endpoint.Off.FAILING.value: "It failed for days.",
}
MAX_COUNTED = 1000
RECENT = timedelta(days=1)


class Concern(NamedTuple):
    tone: str
    title: str
    detail: str
    action: str
    url: str


def concerns_of(tenant: Tenant) -> list[Concern]:
    checks = (
        suspension,
        no_worker,
        provider_problems,
        limits_reached,
        delayed_jobs,
        endpoints_off,
        failed_jobs,
        failed_runs,
        failed_triggers,
        unverified_domains,
        pauses,
    )
    concerns = [concern for check in checks for concern in check(tenant)]
    return sorted(concerns, key=lambda concern: concern.tone != "bad")


def suspension(tenant: Tenant) -> Iterator[Concern]:
    if tenant.suspended:
        detail = "Nothing goes out until the operator lifts the suspension."
        yield Concern("bad", "This tenant is suspended", detail, "Held jobs", pending_url(tenant))


def no_worker(tenant: Tenant) -> Iterator[Concern]:
    if not (workers := list(live_workers())):
        detail = "Jobs are accepted and kept, but nothing goes out until the operator starts one."
        yield Concern("bad", "No worker is running", detail, "Waiting jobs", pending_url(tenant))
        return
    unserved, ready = unserved_queues(workers), Job.objects.filter(tenant=tenant, state=State.READY)
    for channel in CHANNELS:
        priorities = [priority for priority in Priority.values if Lane(tenant.id, channel, priority).queue in unserved]
        if priorities and ready.filter(channel=channel, priority__in=priorities).exists():
            title = f"No worker takes some of your {message_noun(channel)}s"
            detail = "They are kept, and go out once the operator starts a worker for their channel and priority."
            yield Concern("bad", title, detail, "Waiting jobs", pending_url(tenant, type=channel))


def provider_problems(tenant: Tenant) -> Iterator[Concern]:
    for provider in tenant.providers.all():
        name, url = provider.label, page_url(tenant, "providers")
        if problem := provider.problems.get("account") or next(iter(provider.problems.values()), None):
            title = f"{name} is refusing your {channel_word(provider.channel)}"
            yield Concern("bad", title, problem["message"], "Providers", url)
        elif is_demoted(provider):
            yield Concern("warn", f"{name} keeps failing", "It is tried last until it recovers.", "Providers", url)


def limits_reached(tenant: Tenant) -> Iterator[Concern]:
    for name, channel in CHANNELS.items():
        if channel.settings and (status := channel.settings.status(tenant)).is_at_limit:
            url = f"{page_url(tenant, 'settings')}#{name}"
            yield Concern("bad", f"{channel_label(name)} is at its limit", status.text, "Settings", url)


def delayed_jobs(tenant: Tenant) -> Iterator[Concern]:
    """Yield the destinations that jobs are waiting for, and then the jobs that are failing anywhere else."""
    troubled = troubled_windows(tenant).filter(off_since=None)
    windows = list(troubled.order_by("-closed", "down_since")[:MAX_OF_A_KIND])
    destinations = describe_destinations(tenant, (window.destination for window in windows))
    for window in windows:
        yield concern_about(tenant, window, destinations[window.destination])

    others = backing_off().filter(tenant=tenant).exclude(destination__in=[window.destination for window in windows])
    if errors := list(others.values_list("error_message", flat=True)[: MAX_COUNTED + 1]):
        title = f"{jobs_in_words(len(errors))} did not get through, and will be tried again"
        yield Concern("warn", title, errors[0], "Waiting jobs", pending_url(tenant))


def concern_about(tenant: Tenant, window: Window, destination: Destination) -> Concern:
    if isinstance(CHANNELS[window.channel], ProviderChannel):
        what = f"Some {channel_word(window.channel)}" if window.path else channel_label(window.channel)
        if "://" in window.destination:  # One push service, and not the whole channel.
            what += f" through {route_in_words(window.destination)}"
        limited, down, failing = "is being slowed down", "is not getting through", "is not getting through"
        url = pending_url(tenant, type=window.channel)
    else:
        what = f"A URL at {destination}" if window.path else str(destination)
        limited, down, failing = "has asked us to slow down", "is down", "is failing"
        url = pending_url(tenant, q=window.destination)
        if window.last_error_code == RATE_LIMITED:
            limited = "is at its rate limit"
    link = ("Endpoint", endpoint_url(destination.endpoint)) if destination.endpoint else ("Held jobs", url)
    if window.closed:
        return Concern("bad", f"{what} {down}", window.last_error, *link)
    return Concern("warn", f"{what} {limited if is_only_limited(window) else failing}", window.last_error, *link)


def endpoints_off(tenant: Tenant) -> Iterator[Concern]:
    """Yield the endpoints that switched themselves off, and those that are off while events wait for them."""
    holding = troubled_windows(tenant).exclude(off_since=None).values_list("key", flat=True)[:MAX_OF_A_KIND]
    notable = Q(disabled_reason__in=CAUSES) | Q(id__in=[endpoint_id_in(key) for key in holding])
    for endpoint in tenant.endpoints.filter(notable).order_by("-id")[:MAX_OF_A_KIND]:
        cause = CAUSES.get(endpoint.disabled_reason, "Events are waiting.")
        detail = f"{cause} Switch it on to send its held events, or delete it."
        yield Concern("warn", f"{endpoint_name(endpoint)} is switched off", detail, "Endpoint", endpoint_url(endpoint))


def failed_jobs(tenant: Tenant) -> Iterator[Concern]:
    # Without `Value`, SQLite would not use the rest of the index.
    failed = jobs_of(Caller(tenant)).filter(IS_A_FAILURE, dismissed=Value(False))
    if count := failed.filter(finished_at__gte=timezone.now() - RECENT)[: MAX_COUNTED + 1].count():
        title = f"{jobs_in_words(count)} failed in the last 24 hours"
        detail = "Each says why. Retry them once the cause is gone."
        yield Concern("warn", title, detail, "Failed jobs", page_url(tenant, "jobs", status="failed"))


def failed_runs(tenant: Tenant) -> Iterator[Concern]:
    """Yield the workflows that have the most failed runs. A run stays failed until it is retried or cancelled."""
    failed = Counter(runs_by_workflow(Caller(tenant), StepStatus.FAILED))
    for name, count in failed.most_common(MAX_OF_A_KIND):
        title = f"{count:,} run{pluralize(count)} of {name} {pluralize(count, 'has,have')} failed"
        detail = "Each says why, and takes no more steps until it is retried."
        url = page_url(tenant, "workflows_runs", workflow=name, status="failed")
        yield Concern("warn", title, detail, "Failed runs", url)


def failed_triggers(tenant: Tenant) -> Iterator[Concern]:
    recent = Trigger.objects.filter(tenant=tenant, test=Value(False), id__gte=first_id_at(timezone.now() - RECENT))
    for trigger in recent.filter(HAS_ERROR).only("name", "error_message").order_by("-id")[:MAX_OF_A_KIND]:
        url = reverse("workflows_trigger", args=[tenant.id, trigger.id])
        yield Concern(
            "warn", f"A trigger of {trigger.name} did not reach everyone", trigger.error_message, "Trigger", url
        )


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


def jobs_in_words(count: int) -> str:
    return f"Over {MAX_COUNTED:,} jobs" if count > MAX_COUNTED else f"{count:,} job{pluralize(count)}"


def pending_url(tenant: Tenant, **query: str) -> str:
    return page_url(tenant, "jobs", status="pending", **query)


def page_url(tenant: Tenant, url_name: str, **query: str) -> str:
    return reverse(url_name, args=[tenant.id], query=query)


def endpoint_url(endpoint: Endpoint) -> str:
    return reverse("endpoints_detail", args=[endpoint.tenant_id, endpoint.id])
