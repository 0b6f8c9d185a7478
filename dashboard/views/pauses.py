"""The Pauses page: adding a pause, and resuming."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple
from uuid import UUID

from django import forms
from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse
from django.urls import path

from dashboard.access import TenantRequest, redirect_to, render_page, tenant_action, tenant_page
from dashboard.channels import channel_choices
from dashboard.destinations import NAMES, Destination, describe_destinations, endpoints_at, targets_in
from dashboard.forms import filled_fields, page_of, post_data, refusals_on
from jobs import pauses
from jobs.api.controls import NewPause
from jobs.channels import CHANNELS, Caller
from jobs.models import ENDPOINT_PREFIX, PATH_MARK, Campaign, Pause, Window, destination_of, endpoint_id_in
from jobs.search import jobs_of, newest_jobs, search_jobs
from notifykit.core.api.fields import Fields, validated
from notifykit.core.errors import Invalid, truncate
from providers.routing import ALL_PROVIDERS, PLATFORM_PROVIDERS
from tenants.models import Tenant
from webhooks.models import Endpoint

MAX_OFFERED = 200
JOBS_READ = 1000
PROVIDER_NAMES = re.compile(r"[A-Z0-9_,-]+")  # As the destination of a job that names its providers has them.


class PauseForm(forms.Form):
    channel = forms.ChoiceField(choices=channel_choices, required=False)
    campaign = forms.CharField(required=False, widget=forms.TextInput({"placeholder": "Any", "list": "campaigns"}))
    destination = forms.CharField(required=False)
    url = forms.CharField(
        label="Or a URL", required=False, widget=forms.TextInput({"placeholder": "https://hooks.example"})
    )
    consumer = forms.CharField(required=False, widget=forms.TextInput({"placeholder": "Any", "list": "consumers"}))
    eventType = forms.CharField(
        label="Event type", required=False, widget=forms.TextInput({"placeholder": "Any", "list": "event-types"})
    )
    reason = forms.CharField(required=False, widget=forms.TextInput({"placeholder": "Optional"}))

    def __init__(self, tenant: Tenant, data: Any) -> None:
        super().__init__(data)
        self.fields["destination"].widget = forms.Select(choices=destination_choices(tenant))


class Row(NamedTuple):
    pause: Pause
    kind: str
    destination: Destination
    has_unknown_campaign: bool
    has_unknown_consumer: bool


@tenant_page
def list_pauses(request: TenantRequest) -> HttpResponse:
    tenant, form = request.tenant, PauseForm(request.tenant, post_data(request))
    if form.is_valid():
        with refusals_on(form):
            add_pauses(tenant, filled_fields(form))
            if unknown := unknown_name_in(tenant, form.cleaned_data):
                messages.warning(request, f"{unknown}, so this holds nothing yet. Check the name.")
                return redirect_to(request, "pauses")
            return redirect_to(request, "pauses", message="Paused. Sends that are in flight will finish.")
    page = page_of(request, pauses.visible_pauses(tenant))
    context = {"form": form, "page": page, "rows": rows_of(tenant, list(page)), "suggestions": suggestions_for(tenant)}
    return render_page(request, "pauses.html", context)


@tenant_action
def resume(request: TenantRequest, pause_id: UUID) -> HttpResponse:
    if not (pause := pauses.visible_pauses(request.tenant).filter(id=pause_id).first()):
        return redirect_to(request, "pauses", message="That pause is no longer in place.")
    pauses.resume_own(pause)
    return redirect_to(request, "pauses", message="Resumed.")


@transaction.atomic
def add_pauses(tenant: Tenant, fields: Fields) -> None:
    if "url" in fields and "destination" in fields:
        raise Invalid("must be empty when a destination is chosen", field="url")
    field = "url" if "url" in fields else "destination"
    text = fields.pop(field, "")
    if field == "url" and "://" not in text:
        raise Invalid("must start with https:// or http://", field="url")
    only_events = bool(fields.keys() & {"consumer", "eventType"})
    if (only_events or endpoint_id_in(text)) and "campaign" in fields:
        raise Invalid("must be empty, because an endpoint's events are in no campaign", field="campaign")
    may_mean_endpoints = "://" in text and "campaign" not in fields
    destinations = destinations_in(tenant, text, field) if may_mean_endpoints else [text]
    if text and only_events:
        destinations = endpoints_among(tenant, destinations, fields.get("consumer"), field)
    for destination in destinations:
        pauses.pause(tenant, **validated(NewPause, {**fields, "destination": destination or None}))


def destinations_in(tenant: Tenant, url: str, field: str) -> list[str]:
    """Return the destinations of all that is sent to a URL: the endpoints there, and its host for direct webhooks."""
    if not (targets := targets_in(url)):
        raise Invalid("is not a URL", field=field)
    host, endpoints = str(targets[0].origin), [endpoint.destination for endpoint in endpoints_at(tenant, targets)]
    has_direct_webhooks = search_jobs(Caller(tenant), {"destinations": [host]}).exists()
    return [*endpoints, host] if has_direct_webhooks or not endpoints else endpoints


def endpoints_among(tenant: Tenant, destinations: Sequence[str], consumer: str | None, field: str) -> list[str]:
    """Return the destinations that are endpoints, of the consumer if one is given. No other gets its events."""
    endpoints = tenant.endpoints.filter(consumer=consumer) if consumer else tenant.endpoints.all()
    ids = endpoints.filter(id__in=filter(None, map(endpoint_id_in, destinations))).values_list("id", flat=True)
    if not ids:
        whose = "this consumer's" if consumer else "your"
        raise Invalid(f"is not one of {whose} endpoints, so this would hold no events", field=field)
    return list(map(destination_of, ids))


def unknown_name_in(tenant: Tenant, fields: Fields) -> str | None:
    """Return what says that a new pause's campaign, consumer or event type may be misspelt, if anything does."""
    if (name := fields["campaign"]) and not Campaign.objects.filter(tenant=tenant, name=name).exists():
        return f"No campaign is called “{name}”"
    if (name := fields["consumer"]) and not tenant.endpoints.filter(consumer=name).exists():
        return f"No endpoint has the consumer “{name}”"
    if (name := fields["eventType"]) and not newest_jobs(Caller(tenant), {"eventType": name}, 1):
        return f"No live event has the type “{name}”"
    return None


def suggestions_for(tenant: Tenant) -> dict[str, Iterable[str]]:
    """Return the names that the form's fields suggest, by the id of their list."""
    campaigns = Campaign.objects.filter(tenant=tenant).order_by("-id").values_list("name", flat=True)
    consumers = tenant.endpoints.exclude(consumer="").order_by("consumer").values_list("consumer", flat=True)
    catalogue = tenant.event_types.order_by("name").values_list("name", flat=True)
    lately = jobs_of(Caller(tenant)).order_by("-test", "-id").values_list("event_type", flat=True)[:JOBS_READ]
    return {
        "campaigns": campaigns[:MAX_OFFERED],
        "consumers": consumers.distinct()[:MAX_OFFERED],
        "event-types": sorted({*catalogue[:MAX_OFFERED], *lately} - {""}),
    }


def destination_choices(tenant: Tenant) -> list[tuple[str, Any]]:
    """Return the tenant's endpoints, and the other destinations that its jobs have had lately."""
    newest = jobs_of(Caller(tenant)).order_by("-test", "-id").values_list("destination", flat=True)[:JOBS_READ]
    windows = Window.objects.filter(tenant=tenant).exclude(key__contains=PATH_MARK)
    known = windows.exclude(key__startswith=ENDPOINT_PREFIX).order_by("-changed_at").values_list("key", flat=True)
    used = [key for key in dict.fromkeys([*newest, *known[:MAX_OFFERED]]) if key not in NAMES]
    hosts = sorted([key for key in used if kind_of(key) == "host"][:MAX_OFFERED])
    named = sorted(key for key in used if kind_of(key) == "named")
    others = sorted([key for key in used if kind_of(key) == "other" and key not in CHANNELS][:MAX_OFFERED])
    groups = {
        "Events to an endpoint": list(map(endpoint_choice, tenant.endpoints.order_by("-id")[:MAX_OFFERED])),
        "Everything to a host": [(key, key) for key in hosts],
        "Jobs that name their provider": [(key, key) for key in named],
        "Chat rooms and other destinations": [(key, key) for key in others],
    }
    return [("", "Any"), *((label, choices) for label, choices in groups.items() if choices)]


def endpoint_choice(endpoint: Endpoint) -> tuple[str, str]:
    url = truncate(endpoint.url, 80)
    return endpoint.destination, f"{url} ({endpoint.consumer})" if endpoint.consumer else url


def kind_of(destination: str) -> str:
    if endpoint_id_in(destination):
        return "endpoint"
    if "://" in destination:
        return "host"
    if PROVIDER_NAMES.fullmatch(destination):
        return "named"
    return {"": "any", ALL_PROVIDERS: "unnamed", PLATFORM_PROVIDERS: "platform"}.get(destination, "other")


def rows_of(tenant: Tenant, listed: Sequence[Pause]) -> list[Row]:
    destinations = describe_destinations(tenant, (pause.destination for pause in listed))
    names = {pause.campaign for pause in listed} - {""}
    unknown = names - set(Campaign.objects.filter(tenant=tenant, name__in=names).values_list("name", flat=True))
    consumers = {pause.consumer for pause in listed} - {""}
    unknown_consumers = consumers - set(
        tenant.endpoints.filter(consumer__in=consumers).values_list("consumer", flat=True)
    )
    return [
        Row(
            pause,
            kind_of(pause.destination),
            destinations[pause.destination],
            pause.campaign in unknown,
            pause.consumer in unknown_consumers,
        )
        for pause in listed
    ]


urlpatterns = [
    path("pauses/", list_pauses, name="pauses"),
    path("pauses/<uuid:pause_id>/resume/", resume, name="pauses_resume"),
]
