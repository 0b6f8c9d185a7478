"""The Settings pages: a tenant's name, retention, look, channels and `onlyDeliverTo`, and deleting it."""

import hashlib
import json
from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.http import Http404, HttpResponse
from django.shortcuts import redirect
from django.urls import path

from billing.actions import status_of
from dashboard.access import TenantRequest, owner_action, owner_page, redirect_to, render_page, tenant_page
from dashboard.channel_settings import ChannelSettingsForm
from dashboard.forms import post_data, refusals_on
from dashboard.look_form import LookForm
from jobs.allowlist import MAX_ENTRIES, normalize_entry, set_allowlist
from jobs.channels import CHANNELS
from jobs.retention import MAX_CONTENT_DAYS, keep_content_for
from notifykit.core.errors import Conflict, Invalid, Problem
from tenants.branding import brand_of
from tenants.deletion import delete_tenant
from tenants.lifecycle import lock_tenant, rename_tenant
from tenants.models import Tenant


class SettingsForm(forms.Form):
    name = forms.CharField(max_length=100, show_hidden_initial=True)
    content_days = forms.IntegerField(
        label="Days to keep content",
        show_hidden_initial=True,
        min_value=0,
        max_value=MAX_CONTENT_DAYS,
        help_text="Then a completed or cancelled job loses its body, but not its history. 0 erases it at once.",
    )


class AllowlistForm(forms.Form):
    """`version` names the list that the page showed."""

    entries = forms.CharField(
        label="Addresses, domains and hosts",
        required=False,
        strip=False,
        widget=forms.Textarea({"rows": 5, "class": "mono", "spellcheck": "false"}),
        help_text="One on each line, such as kim@example.com, shop.example or hooks.shop.example:8443. A domain does "
        "not cover its subdomains, nor an address its +tags. An empty list delivers to nobody.",
    )
    version = forms.CharField(widget=forms.HiddenInput)


class DeletionForm(forms.Form):
    name = forms.CharField(label="Type the tenant's name", widget=forms.TextInput({"autocomplete": "off"}))


@tenant_page
def edit_settings(request: TenantRequest) -> HttpResponse:
    tenant, data, is_allowlist = request.tenant, post_data(request), "version" in request.POST
    if data is not None:
        require_editor(request)
    form = settings_form(tenant, None if is_allowlist else data)
    allowlist_form = allowlist_form_of(tenant, data if is_allowlist else None)
    if form.is_valid():
        with refusals_on(form):
            save_changes(tenant, form)
            return redirect_to(request, "settings", message="Saved.")
    if allowlist_form.is_valid():
        with refusals_on(allowlist_form):
            given = allowlist_form.cleaned_data
            save_allowlist(tenant, entries_in(given["entries"]), given["version"])
            return redirect_to(request, "settings", message="Saved.")
    return render_settings(request, form=form, allowlist_form=allowlist_form)


@tenant_page
def edit_look(request: TenantRequest) -> HttpResponse:
    """Save the look. It has its own URL because only this form may be large enough for a file."""
    if request.method != "POST":
        return redirect_to(request, "settings")
    require_editor(request)
    form = LookForm(request.tenant, brand_of(request.tenant), request.POST, request.FILES)
    if form.is_valid():
        with refusals_on(form):
            form.save()
            return redirect_to(request, "settings", message="Saved.")
    return render_settings(request, look_form=form)


@tenant_page
def edit_channel(request: TenantRequest, channel: str) -> HttpResponse:
    if channel not in CHANNELS or not (settings := CHANNELS[channel].settings):
        raise Http404
    if request.method != "POST":
        return redirect_to(request, "settings")
    require_editor(request)
    form = ChannelSettingsForm(request.POST, request.tenant, channel, settings)
    if form.is_valid():
        with refusals_on(form):
            form.save()
            return redirect_to(request, "settings", message="Saved.")
    return render_settings(request, **{channel: form})


def render_settings(request: TenantRequest, **sent: forms.Form) -> HttpResponse:
    """Render the page, with the forms that were sent in place of new ones."""
    tenant, brand = request.tenant, brand_of(request.tenant)
    context = {
        "form": settings_form(tenant),
        "allowlist_form": allowlist_form_of(tenant),
        "look_form": LookForm(tenant, brand),
        "channel_forms": [
            sent.get(name) or ChannelSettingsForm(None, tenant, name, channel.settings)
            for name, channel in CHANNELS.items()
            if channel.settings
        ],
        "brand": brand,
        "schemes": ("light", "dark"),
        "may_edit": may_edit(request),
    }
    return render_page(request, "settings.html", context | sent)


def may_edit(request: TenantRequest) -> bool:
    return request.is_owner and not request.tenant.is_platform


def require_editor(request: TenantRequest) -> None:
    if not may_edit(request):
        raise PermissionDenied("You cannot change this tenant's settings.")


def settings_form(tenant: Tenant, data: Any = None) -> SettingsForm:
    return SettingsForm(data, initial={"name": tenant.name, "content_days": tenant.content_days})


def allowlist_form_of(tenant: Tenant, data: Any = None) -> AllowlistForm:
    shown = {"entries": "\n".join(tenant.allowlist or ()), "version": version_of(tenant.allowlist)}
    return AllowlistForm(data, initial=shown)


@transaction.atomic
def save_changes(tenant: Tenant, form: SettingsForm) -> None:
    """Save the fields that were edited. Raises `Conflict` if one has also changed since the form was opened."""
    lock_tenant(tenant)
    stored = Tenant.objects.values(*form.fields).get(id=tenant.id)
    for name in form.changed_data:
        shown = form.data.get(form[name].html_initial_name)
        if shown not in (None, str(stored[name])) and form.cleaned_data[name] != stored[name]:
            message = f"This was changed to {stored[name]} after you opened the page. Open Settings again to change it."
            raise Conflict(message, field=name)
    if "name" in form.changed_data:
        rename_tenant(tenant, form.cleaned_data["name"])
    if "content_days" in form.changed_data:
        keep_content_for(tenant, form.cleaned_data["content_days"])


@owner_action
def turn_off_allowlist(request: TenantRequest) -> HttpResponse:
    save_allowlist(request.tenant, None, request.POST.get("version", ""))
    return redirect_to(request, "settings", message="This tenant now delivers to anyone.")


def entries_in(text: str) -> list[str]:
    """Return the normalized entry on each line that is not blank. Raise `Invalid`, naming the bad lines."""
    lines = {number: line for number, line in enumerate(text.splitlines(), 1) if line.strip()}
    if len(lines) > MAX_ENTRIES:
        raise Invalid(f"The list can have at most {MAX_ENTRIES} entries.", field="entries")
    entries, problems = [], []
    for number, line in lines.items():
        try:
            entries.append(normalize_entry(line))
        except ValueError as error:
            problems.append(Problem("entries", f"Line {number} {error}."))
    if problems:
        raise Invalid.of(problems)
    return entries


@transaction.atomic
def save_allowlist(tenant: Tenant, entries: list[str] | None, version: str) -> None:
    """Raises `Conflict` if the list has changed since the form was opened."""
    lock_tenant(tenant)
    stored = Tenant.objects.get(id=tenant.id).allowlist
    if version != version_of(stored) and entries != stored:
        raise Conflict("The list was changed after you opened the page. Open Settings again to change it.")
    set_allowlist(tenant, entries)


def version_of(entries: list[str] | None) -> str:
    return hashlib.sha256(json.dumps(entries).encode()).hexdigest()


@owner_page
def delete(request: TenantRequest) -> HttpResponse:
    form, subscription = DeletionForm(post_data(request)), status_of(request.tenant)
    if form.is_valid():
        with refusals_on(form):
            if form.cleaned_data["name"].split() != request.tenant.name.split():
                raise Invalid("That is not this tenant's name.", field="name")
            delete_tenant(request.tenant)
            cancelled = " Its subscription is cancelled." if subscription.renews else ""
            messages.success(request, f"Deleted {request.tenant.name}. Its data is being erased.{cancelled}")
            return redirect("tenants")
    return render_page(request, "settings_delete.html", {"form": form, "subscription": subscription})


urlpatterns = [
    path("settings/", edit_settings, name="settings"),
    path("settings/look/", edit_look, name="settings_look"),
    path("settings/channels/<slug:channel>/", edit_channel, name="settings_channel"),
    path("settings/deliver-to-anyone/", turn_off_allowlist, name="settings_allowlist_off"),
    path("settings/delete/", delete, name="settings_delete"),
]
