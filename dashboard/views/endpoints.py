"""A new secret is shown in the response to its POST, so that no session, message or URL ever holds it."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any, NamedTuple, Self
from uuid import UUID

from django import forms
from django.http import HttpResponse
from django.urls import path
from django.utils import timezone
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from dashboard.access import TenantRequest, go_to, owner_page, show, tenant_page
from dashboard.forms import filled, page_of, posted, refusals_on
from dashboard.views.jobs import moment
from dashboard.views.keys import SecretForm
from dashboard.views.operations import start
from jobs.channels import Caller
from jobs.models import Job, Window
from jobs.monitoring.waiting import why_waiting
from jobs.pauses import is_paused, pauses_on
from jobs.search import search_jobs
from jobs.time_limit import limit_in_words
from notifykit.core.api.fields import Fields, validated
from tenants.limits import check_rate
from tenants.models import Tenant
from webhooks.endpoints import actions
from webhooks.endpoints.actions import change_endpoint, create_endpoint, find_endpoint
from webhooks.endpoints.schema import EndpointChange, NewEndpoint, status_events
from webhooks.models import CHANNEL, Endpoint
from webhooks.signing import in_use


def text_box(placeholder: str) -> forms.TextInput:
    return forms.TextInput({"placeholder": placeholder, "autocapitalize": "none", "spellcheck": "false"})


class EndpointForm(forms.Form):
    url = forms.CharField(label="URL", widget=text_box("https://shop.example/hooks"))
    consumer = forms.CharField(
        label="Consumer (optional)",
        required=False,
        widget=text_box("customer-42"),
        help_text="Your id for the customer who owns the URL. It gets only events with this consumer, or with none "
        "if you leave this empty. It cannot be changed later.",
    )
    eventTypes = forms.CharField(
        label="Event types",
        required=False,
        widget=text_box("order.*, invoice.paid"),
        help_text="Separate them with commas. A * alone is every event that you publish.",
    )
    status_events = forms.MultipleChoiceField(
        required=False,
        choices=[(name, name) for name in status_events()],
        widget=forms.CheckboxSelectMultiple({"class": "ticks"}),
        help_text="NotifyKit's own reports on your jobs, for an endpoint with no consumer.",
    )

    @classmethod
    def editing(cls, endpoint: Endpoint, data: Any) -> Self:
        initial = {
            "url": endpoint.url,
            "eventTypes": ", ".join(name for name in endpoint.event_types if name not in status_events()),
            "status_events": endpoint.event_types,
        }
        form = cls(data, initial=initial)
        del form.fields["consumer"]
        if endpoint.consumer:
            del form.fields["status_events"]
        return form

    def request(self) -> Fields:
        """As the API would be asked."""
        fields = filled(self)
        typed = fields.get("eventTypes", "").replace(",", " ").split()
        ticked = fields.pop("status_events", [])
        return fields | {"eventTypes": [*typed, *ticked]}


class SearchForm(forms.Form):
    consumer = forms.CharField(
        max_length=255, required=False, widget=forms.SearchInput({"placeholder": "Any part of its name"})
    )


class ReplayForm(forms.Form):
    since = moment("Failed since", required=True)


# How an endpoint is doing.

RECENT = 20
LOOK_BACK = 10_000


class Standing(NamedTuple):
    endpoint: Endpoint
    state: str
    window: Window | None


def standings_of(tenant: Tenant, endpoints: Sequence[Endpoint]) -> list[Standing]:
    ours = Window.objects.filter(tenant=tenant, channel=CHANNEL, key__in=[one.destination for one in endpoints])
    windows, pauses = {window.key: window for window in ours}, pauses_on(tenant.id)

    def standing_of(endpoint: Endpoint) -> Standing:
        window = windows.get(endpoint.destination)
        if not endpoint.enabled:
            state = "gone" if endpoint.disabled_reason == Endpoint.Off.GONE else "off"
        elif is_paused(pauses, CHANNEL, "", endpoint.destination):
            state = "paused"
        else:
            state = "failing" if window and (window.closed or window.failing_jobs) else "active"
        return Standing(endpoint, state, window)

    return [standing_of(endpoint) for endpoint in endpoints]


def recent_jobs(tenant: Tenant, endpoint: Endpoint) -> list[Job]:
    """History has no index by destination, which every send would pay for, so only the newest webhooks are read."""
    webhooks = search_jobs(Caller(tenant), {"type": CHANNEL})
    newest = webhooks.order_by("-test", "-id").values("id")[:LOOK_BACK]
    return list(Job.objects.filter(id__in=newest, destination=endpoint.destination).order_by("-id")[:RECENT])


@tenant_page
def list_endpoints(request: TenantRequest) -> HttpResponse:
    form, endpoints = SearchForm(request.GET), request.tenant.endpoints.order_by("-id")
    found = endpoints.filter(consumer__icontains=form.cleaned_data["consumer"]) if form.is_valid() else endpoints.none()
    page = page_of(request, found)
    context = {"form": form, "page": page, "standings": standings_of(request.tenant, list(page))}
    return show(request, "endpoints/list.html", context)


@sensitive_post_parameters()
@tenant_page
def add(request: TenantRequest) -> HttpResponse:
    form = EndpointForm(posted(request))
    if form.is_valid():
        with refusals_on(form):
            endpoint, secret = create_endpoint(request.tenant, validated(NewEndpoint, form.request()))
            return show(request, "endpoints/secret.html", {"endpoint": endpoint, "new_secret": secret, "added": True})
    return show(request, "endpoints/form.html", {"form": form})


@sensitive_post_parameters()
@tenant_page
def edit(request: TenantRequest, endpoint_id: UUID) -> HttpResponse:
    endpoint = find_endpoint(request.tenant, endpoint_id)
    form = EndpointForm.editing(endpoint, posted(request))
    if form.is_valid():
        with refusals_on(form):
            change_endpoint(endpoint, validated(EndpointChange, form.request()))
            return go_to(request, "endpoints_detail", endpoint.id, saying="Saved.")
    return show(request, "endpoints/form.html", {"form": form, "endpoint": endpoint})


@tenant_page
def show_endpoint(request: TenantRequest, endpoint_id: UUID) -> HttpResponse:
    yesterday = timezone.now() - timedelta(days=1)
    return endpoint_page(request, find_endpoint(request.tenant, endpoint_id), ReplayForm(initial={"since": yesterday}))


def endpoint_page(request: TenantRequest, endpoint: Endpoint, replay_form: ReplayForm) -> HttpResponse:
    jobs = recent_jobs(request.tenant, endpoint)
    waiting = why_waiting(jobs)
    context = {
        "endpoint": endpoint,
        "standing": standings_of(request.tenant, [endpoint])[0],
        "rows": [(job, waiting.get(job.id)) for job in jobs],
        "live": endpoint.enabled and any(not job.finished_at for job in jobs),
        "old_secret": in_use(endpoint.secrets).exclude(expires_at=None).last(),
        "replay_form": replay_form,
        "time_limit": limit_in_words(),
        "look_back": LOOK_BACK,
    }
    return show(request, "endpoints/detail.html", context)


# The buttons on an endpoint's page.


@sensitive_post_parameters()
@owner_page
def rotate(request: TenantRequest, endpoint_id: UUID) -> HttpResponse:
    endpoint = find_endpoint(request.tenant, endpoint_id)
    form, new_secret = SecretForm(posted(request)), None
    if form.is_valid():
        with refusals_on(form):
            new_secret = actions.rotate_endpoint_secret(endpoint, **filled(form))
            if form.cleaned_data["secret"]:
                return go_to(request, "endpoints_detail", endpoint.id, saying="Events are now signed with your secret.")
    return show(request, "endpoints/secret.html", {"endpoint": endpoint, "form": form, "new_secret": new_secret})


@tenant_page
@require_POST
def switch(request: TenantRequest, endpoint_id: UUID) -> HttpResponse:
    enabled = request.POST.get("to") == "on"
    actions.change_endpoint(find_endpoint(request.tenant, endpoint_id), {"enabled": enabled})
    return go_to(request, "endpoints_detail", endpoint_id, saying="Switched on." if enabled else "")


@tenant_page
@require_POST
def send_test(request: TenantRequest, endpoint_id: UUID) -> HttpResponse:
    tenant, endpoint = request.tenant, find_endpoint(request.tenant, endpoint_id)
    check_rate(f"send:{tenant.id}", tenant.limits.sends_per_minute, what="sends")
    actions.send_test_event(endpoint)
    saying = "A test event is on its way." if endpoint.enabled else "The test event will go once you switch it on."
    return go_to(request, "endpoints_detail", endpoint_id, saying=saying)


@tenant_page
@require_POST
def replay(request: TenantRequest, endpoint_id: UUID) -> HttpResponse:
    endpoint, form = find_endpoint(request.tenant, endpoint_id), ReplayForm(request.POST)
    if not form.is_valid():
        return endpoint_page(request, endpoint, form)
    run = actions.replay_run(endpoint, form.cleaned_data["since"])
    return start(request, actions.REPLAY, run, subject=str(endpoint.id))


@owner_page
@require_POST
def delete(request: TenantRequest, endpoint_id: UUID) -> HttpResponse:
    actions.delete_endpoint(find_endpoint(request.tenant, endpoint_id))
    return go_to(request, "endpoints", saying="Deleted the endpoint.")


urlpatterns = [
    path("endpoints/", list_endpoints, name="endpoints"),
    path("endpoints/new/", add, name="endpoints_add"),
    path("endpoints/<uuid:endpoint_id>/", show_endpoint, name="endpoints_detail"),
    path("endpoints/<uuid:endpoint_id>/edit/", edit, name="endpoints_edit"),
    path("endpoints/<uuid:endpoint_id>/secret/", rotate, name="endpoints_secret"),
    path("endpoints/<uuid:endpoint_id>/switch/", switch, name="endpoints_switch"),
    path("endpoints/<uuid:endpoint_id>/test/", send_test, name="endpoints_test"),
    path("endpoints/<uuid:endpoint_id>/replay/", replay, name="endpoints_replay"),
    path("endpoints/<uuid:endpoint_id>/delete/", delete, name="endpoints_delete"),
]
