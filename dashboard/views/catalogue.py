"""The Event types pages: the catalogue, its strict switch, and the events that matched no endpoint.

A type is named in the query, because a browser would rewrite a path that holds a name such as `a/./b`.
"""

from typing import NamedTuple

from django import forms
from django.db.models.functions import Length
from django.http import HttpResponse
from django.urls import path

from dashboard.access import TenantRequest, owner_action, redirect_to, render_page, tenant_page
from dashboard.forms import SourceField, page_of, post_data, refusals_on
from dashboard.json_text import indented, parse_json
from notifykit.core.api.fields import validated
from notifykit.core.errors import Conflict, NotFound, Outdated
from tenants.lifecycle import set_strict_event_types
from tenants.models import Tenant
from webhooks import catalogue
from webhooks.catalogue import catalogue_of, revision_of
from webhooks.catalogue_api import EventTypeFields
from webhooks.models import EventType, UnmatchedEvent
from webhooks.unmatched import KEEP_FOR, recent_unmatched

UNMATCHED_SHOWN = 50


class Unmatched(NamedTuple):
    events: UnmatchedEvent
    listed: bool
    nearest: str | None


class EventTypeForm(forms.Form):
    description = forms.CharField(
        required=False,
        widget=forms.Textarea({"rows": 3}),
        help_text="Optional. When it is sent, in words that your customers know.",
    )
    example = SourceField("Example", 12, "Optional. An event's data, as a JSON object or array. Your customers see it.")
    revision = forms.CharField(required=False, widget=forms.HiddenInput)

    def clean_description(self) -> str:
        return str(self.cleaned_data["description"]).replace("\r\n", "\n")  # Browsers post every line break as CRLF.


class NewEventTypeForm(EventTypeForm):
    type = forms.CharField(
        widget=forms.TextInput({"placeholder": "invoice.paid", "autocapitalize": "none", "spellcheck": "false"}),
        help_text="What your code publishes. It cannot be changed later.",
    )
    field_order = ("type",)


@tenant_page
def list_event_types(request: TenantRequest) -> HttpResponse:
    event_types = catalogue_of(request.tenant).defer("example").annotate(example_length=Length("example"))
    context = {
        "page": page_of(request, event_types),
        "unmatched": unmatched_of(request.tenant),
        "unmatched_days": KEEP_FOR.days,
        "unmatched_shown": UNMATCHED_SHOWN,
    }
    return render_page(request, "catalogue/list.html", context)


@tenant_page
def add(request: TenantRequest) -> HttpResponse:
    form = NewEventTypeForm(post_data(request), initial={"type": request.GET.get("type")})
    if form.is_valid():
        with refusals_on(form):
            try:
                return save(request, form.cleaned_data["type"], form, replacing="")
            except Outdated:
                raise Conflict("is already in the catalogue", field="type") from None
    return render_page(request, "catalogue/form.html", {"form": form})


@tenant_page
def edit(request: TenantRequest) -> HttpResponse:
    name, outdated = request.GET.get("type", ""), False
    try:
        stored = catalogue.find_event_type(request.tenant, name)
    except NotFound:
        if "revision" not in request.POST:
            raise
        stored = None  # It was deleted while this form was open, whose text must not be lost.
    shown = initial_values(stored) if stored else {}
    form = EventTypeForm(post_data(request), initial=shown)
    if form.is_valid():
        with refusals_on(form):
            try:
                return save(request, name, form, replacing=form.cleaned_data["revision"])
            except Outdated:
                # The page now shows the newer version, so saving again replaces that one, and no later one.
                outdated, form = True, EventTypeForm(request.POST.dict() | {"revision": revision_of(stored)})
    context = {"form": form, "name": name, "stored": shown, "outdated": outdated}
    return render_page(request, "catalogue/form.html", context)


@owner_action
def delete(request: TenantRequest) -> HttpResponse:
    name = request.POST.get("type", "")
    catalogue.delete_event_type(request.tenant, name, revision=request.POST.get("revision", ""))
    return redirect_to(request, "catalogue", message=f"Deleted {name}.")


@owner_action
def switch_strict(request: TenantRequest) -> HttpResponse:
    set_strict_event_types(request.tenant, strict=request.POST.get("to") == "on")
    return redirect_to(request, "catalogue", message="Saved.")


def save(request: TenantRequest, name: str, form: EventTypeForm, *, replacing: str) -> HttpResponse:
    text, expected = form.cleaned_data["example"], 'one JSON object or array, such as {"invoice": 7}'
    example = parse_json(text, field="example", max_bytes=catalogue.MAX_EXAMPLE_BYTES, expected=expected)
    given = {"description": form.cleaned_data["description"], "example": example}
    catalogue.save_event_type(request.tenant, name, replacing=replacing, **validated(EventTypeFields, given))
    return redirect_to(request, "catalogue", message=f"Saved {name}.")


def unmatched_of(tenant: Tenant) -> list[Unmatched]:
    """Return the latest types that matched no endpoint. Those that are not in the catalogue come first."""
    names, rows = catalogue.Names(tenant), []
    for events in sorted(recent_unmatched(tenant), key=lambda row: row.event_type in names)[:UNMATCHED_SHOWN]:
        listed = events.event_type in names
        rows.append(Unmatched(events, listed, None if listed else names.nearest(events.event_type)))
    return rows


def initial_values(event_type: EventType) -> dict[str, str]:
    example = indented(event_type.example)
    return {"description": event_type.description, "example": example, "revision": revision_of(event_type)}


urlpatterns = [
    path("event-types/", list_event_types, name="catalogue"),
    path("event-types/new/", add, name="catalogue_add"),
    path("event-types/edit/", edit, name="catalogue_edit"),
    path("event-types/delete/", delete, name="catalogue_delete"),
    path("event-types/strict/", switch_strict, name="catalogue_strict"),
]
