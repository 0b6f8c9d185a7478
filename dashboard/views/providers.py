"""The pages on which a tenant sets up its providers and its default sender."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any

from django import forms
from django.contrib import messages
from django.http import Http404, HttpResponse
from django.shortcuts import redirect
from django.urls import path
from django.views.decorators.debug import sensitive_post_parameters

from dashboard.access import (
    TenantRequest,
    owner_action,
    redirect_to,
    render_page,
    require_content_access,
    tenant_action,
    tenant_page,
)
from dashboard.forms import post_data, refusals_on
from dashboard.provider_forms import EventsForm, NewProviderForm, ProviderForm
from emails import senders
from emails.fields import MailboxField
from emails.message import CHANNEL as EMAIL
from notifykit.core.api.fields import Fields, Schema, validated
from providers import accounts
from providers.base import (
    ADAPTERS,
    BAD_KEY,
    EVENT_SECRET,
    POLICY_REFUSED,
    QUOTA_SPENT,
    SENDER_REFUSED,
    Adapter,
    Preset,
    adapters_for,
    by_path,
)
from providers.channel import provider_channels
from providers.events.base import EventAdapter
from providers.events.registering import event_setup, is_public
from providers.health import SENDER_PROBLEM, seconds_held, status_of
from providers.models import Provider
from tenants.lifecycle import platform

HEADLINES = {
    BAD_KEY: "It refuses your credentials. Check the account, or change them here.",
    QUOTA_SPENT: "Its quota is spent. Wait for the reset, or raise your plan there.",
    SENDER_REFUSED: "It cannot send from {subject}. Verify that domain.",
    SENDER_PROBLEM: "It refuses a sender at {subject}. Allow that sender there, or send from another.",
    POLICY_REFUSED: "It has refused several messages in a row from {subject}. Check the account and its rules.",
    "bad_certificate": "Its TLS certificate is not trusted.",
    "blocked_address": "Its address is one that this installation may not reach.",
}


class SenderForm(forms.Form):
    sender = forms.CharField(
        label="From", required=False, widget=forms.TextInput({"placeholder": "Shop <hello@shop.example>"})
    )


class SenderFields(Schema):
    sender = MailboxField()


@tenant_page
def list_providers(request: TenantRequest) -> HttpResponse:
    tenant = request.tenant
    saved_sender = str(senders.default_sender(tenant) or "")
    form = SenderForm(post_data(request), initial={"sender": saved_sender})
    if form.is_valid():
        if saved_sender not in (request.POST.get("seen", saved_sender), form.cleaned_data["sender"]):
            messages.error(request, "The default sender was changed after you opened the page, so nothing was saved.")
            return redirect_to(request, "providers")
        if not form.cleaned_data["sender"]:
            senders.clear_default_sender(tenant)
            return redirect_to(request, "providers", message="Cleared the default sender.")
        with refusals_on(form):
            senders.set_default_sender(tenant, validated(SenderFields, form.cleaned_data)["sender"])
            return redirect_to(request, "providers", message="Saved the default sender.")
    cards = [card_of(provider) for provider in tenant.providers.all()]
    context = {
        "form": form,
        "seen_sender": request.POST.get("seen", saved_sender),
        "email": EMAIL,
        "sections": [
            (channel, [card for card in cards if card["provider"].channel == channel.name], adapters_for(channel.name))
            for channel in provider_channels()
        ],
        "shared_sender": "" if tenant.limits.own_providers else str(senders.usual_sender(platform()) or ""),
    }
    return render_page(request, "providers/list.html", context)


def card_of(provider: Provider) -> Fields:
    shown = by_path(provider.masked)
    return {
        "provider": provider,
        "status": status_of(provider),
        "is_held": bool(seconds_held(provider)),
        "credentials": {
            field.label: shown[path]
            for path, field in provider.adapter.paths.items()
            if shown.get(path) and path != EVENT_SECRET
        },
        "events": event_setup(provider),
        "problems": [
            {
                "headline": HEADLINES[problem["code"]].format(subject=subject),
                "message": problem["message"],
                "since": datetime.fromisoformat(problem["since"]),
            }
            for subject, problem in provider.problems.items()
        ],
    }


@sensitive_post_parameters()
@tenant_page
def add(request: TenantRequest, provider_type: str) -> HttpResponse:
    require_content_access(request)  # Whoever chooses a provider can read the messages that go through it.
    if (adapter := ADAPTERS.get(provider_type.upper())) is None:
        raise Http404
    if not request.tenant.limits.own_providers:
        return redirect_to(request, "providers")
    needs_name = request.tenant.providers.filter(name=adapter.type).exists()
    if needs_name and request.method == "POST" and not request.POST.get("name"):  # The first form, sent again.
        return redirect_to(request, "providers_change", adapter.type)
    preset = chosen_preset(request, adapter)
    form = NewProviderForm(post_data(request), adapter, preset, needs_name=needs_name)
    if form.is_valid():
        name, credentials = form.cleaned_data["name"], form.credentials()
        with refusals_on(form):
            provider = accounts.add_provider(
                request.tenant, adapter.type, credentials, name=name, settings=form.limits()
            )
            return redirect_to(request, "providers", message=f"{provider.label} is connected.")
    context = {"form": form, "heading": f"Add {(preset or adapter).label}"}
    return render_page(request, "providers/credentials.html", context)


@sensitive_post_parameters()
@tenant_page
def change(request: TenantRequest, name: str) -> HttpResponse:
    require_content_access(request)
    provider = accounts.find_provider(request.tenant, name)
    adapter = provider.adapter
    preset = chosen_preset(request, adapter, adapter.preset_of(provider.masked))
    form = ProviderForm(post_data(request), adapter, preset, provider)
    if form.is_valid():
        with refusals_on(form):
            if form.changes_only_limits():
                save = partial(accounts.change_settings, settings=form.limits())
                return save_change(request, provider, save, "Saved the limits of {}.")
            changes = form.credentials()
            save = partial(accounts.change_provider, changes=changes, settings=form.limits(), reset=form.emptied())
            return save_change(request, provider, save, "{} is checked and saved.")
    context = {
        "form": form,
        "heading": f"Change {provider.label}",
        "version": version_seen(request, provider),
        "preset": preset,
        "other_presets": [other for other in adapter.presets if other != preset],
    }
    return render_page(request, "providers/credentials.html", context)


def chosen_preset(request: TenantRequest, adapter: Adapter[Any], usual: Preset | None = None) -> Preset | None:
    """Return the preset that the URL names. `?preset=` asks for the adapter's own form."""
    if "preset" not in request.GET:
        return usual
    presets = {"": None} | {preset.key: preset for preset in adapter.presets}
    if request.GET["preset"] not in presets:
        raise Http404
    return presets[request.GET["preset"]]


def version_seen(request: TenantRequest, provider: Provider) -> str:
    """Return the provider's version when its form was opened. A form that comes back with errors keeps it."""
    return request.POST.get("version", provider.version)


def save_change(
    request: TenantRequest, provider: Provider, save: Callable[..., Provider], message: str
) -> HttpResponse:
    """Save a form's changes. A form that is out of date is opened again, with what is stored now."""
    try:
        saved = save(request.tenant, provider.name, version=version_seen(request, provider))
    except accounts.Changed as refusal:
        messages.error(request, str(refusal))
        return redirect(request.path)
    return redirect_to(request, "providers", message=message.format(saved.label))


@sensitive_post_parameters()
@tenant_page
def set_up_events(request: TenantRequest, name: str) -> HttpResponse:
    provider = accounts.find_provider(request.tenant, name)
    if not isinstance(adapter := provider.adapter, EventAdapter):
        raise Http404
    form = EventsForm(post_data(request), provider, adapter)
    if form.is_valid():
        with refusals_on(form):
            save = partial(accounts.change_provider, changes=form.cleaned_data)
            return save_change(request, provider, save, f"Saved the {adapter.event_noun} for events from {{}}.")
    context = {
        "form": form,
        "name": provider.label,
        "adapter": adapter,
        "events": event_setup(provider),
        "is_public": is_public(),
        "version": version_seen(request, provider),
    }
    return render_page(request, "providers/events.html", context)


@tenant_action
def move(request: TenantRequest, name: str) -> HttpResponse:
    seen = request.POST.get("order", "").split()
    accounts.move_provider(request.tenant, name, up=request.POST.get("way") == "up", seen=seen)
    return redirect_to(request, "providers", message="Saved the order.")


@tenant_action
def set_marketing(request: TenantRequest, name: str) -> HttpResponse:
    provider = accounts.change_settings(request.tenant, name, {"marketing": request.POST.get("allowed") == "yes"})
    takes = "takes" if provider.marketing else "no longer takes"
    return redirect_to(request, "providers", message=f"{provider.label} {takes} marketing mail.")


@owner_action
def remove(request: TenantRequest, name: str) -> HttpResponse:
    provider = accounts.remove_provider(request.tenant, name)
    return redirect_to(request, "providers", message=f"Removed {provider.label}.")


urlpatterns = [
    path("providers/", list_providers, name="providers"),
    path("providers/add/<provider_type>/", add, name="providers_add"),
    path("providers/<name>/", change, name="providers_change"),
    path("providers/<name>/events/", set_up_events, name="providers_events"),
    path("providers/<name>/marketing/", set_marketing, name="providers_marketing"),
    path("providers/<name>/move/", move, name="providers_move"),
    path("providers/<name>/remove/", remove, name="providers_remove"),
]
