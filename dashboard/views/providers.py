from datetime import datetime
from typing import Any

from django import forms
from django.http import Http404, HttpResponse
from django.urls import path
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from dashboard.access import TenantRequest, go_to, owner_page, show, tenant_page
from dashboard.forms import filled, posted, refusals_on
from emails import senders
from emails.fields import MailboxField
from notifykit.core.api.fields import Fields, Schema, validated
from providers import accounts
from providers.base import BAD_KEY, POLICY_REFUSED, QUOTA_SPENT, SENDER_REFUSED
from providers.events.registering import event_setup, is_public
from providers.health import SENDER_PROBLEM, seconds_held, status_of
from providers.models import Provider
from tenants.lifecycle import platform

# A provider, in the words of its card.

LABELS = {
    "apiKey": "Key",
    "accountToken": "Account token",
    **{name: name.title() for name in ("host", "port", "security", "username", "password")},
}
HEADLINES = {
    BAD_KEY: "It refuses your credentials. Check the account, or change them here.",
    QUOTA_SPENT: "Its quota is spent. Wait for the reset, or raise your plan there.",
    SENDER_REFUSED: "It cannot send from {subject}. Verify that domain.",
    SENDER_PROBLEM: "It refuses a sender at {subject}. Allow that sender there, or send from another.",
    POLICY_REFUSED: "It has refused several emails in a row from {subject}. Check the account and its rules.",
    "bad_certificate": "Its TLS certificate is not trusted.",
    "blocked_address": "Its address is one that this installation may not reach.",
}


def card_of(provider: Provider) -> Fields:
    return {
        "provider": provider,
        "status": status_of(provider),
        "is_held": bool(seconds_held(provider)),
        "credentials": {label: provider.masked[name] for name, label in LABELS.items() if provider.masked.get(name)},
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


# What each provider asks for, and where to find it. A password input is never filled in by the server.


class Secret(forms.CharField):
    def __init__(self, label: str, help_text: str = "", **options: Any) -> None:
        widget = forms.PasswordInput({"autocomplete": "new-password"})
        super().__init__(label=label, help_text=help_text, widget=widget, **options)


class CredentialsForm(forms.Form):
    summary = ""

    def __init__(self, data: Any, saved: Provider | None = None) -> None:
        super().__init__(data)
        for name, shown in (saved.masked if saved else {}).items():
            if isinstance(self.fields.get(name), Secret):
                self.fields[name].required = False
                self.fields[name].widget.attrs["placeholder"] = "Leave empty to keep it" if shown else ""
            else:
                self.initial[name] = shown

    def credentials(self) -> Fields:
        return filled(self)


class ResendForm(CredentialsForm):
    summary = "A retry never sends twice."
    apiKey = Secret(
        "API key",
        "In Resend, open API Keys and create one. With full access we also set up your domains and events. "
        "Sending access is enough to send.",
    )


class SendGridForm(CredentialsForm):
    summary = "Needs a key with Mail Send."
    apiKey = Secret(
        "API key",
        "In SendGrid, open Settings, then API Keys. It needs Mail Send. With Sender Authentication and Event Webhook "
        "we also set up your domains and events.",
    )


class PostmarkForm(CredentialsForm):
    summary = "Needs a live server's token."
    apiKey = Secret("Server token", "In Postmark, open your server, then API Tokens.")
    accountToken = Secret(
        "Account token (optional)", "Under Account, then API Tokens. With it we set up your domains.", required=False
    )


class SmtpForm(CredentialsForm):
    summary = "Amazon SES, Mailgun or your own."
    host = forms.CharField(
        widget=forms.TextInput({"placeholder": "smtp.example.com"}),
        help_text="Your mail service lists these under SMTP settings.",
    )
    port = forms.IntegerField(required=False, help_text="Leave it empty for the usual one.")
    security = forms.ChoiceField(
        required=False,
        choices=[("", "Usual for the port"), ("starttls", "STARTTLS"), ("tls", "TLS"), ("none", "None: unencrypted")],
    )
    # Some services use one token as both username and password, so it is not shown again either.
    username = Secret("Username", "Not needed if the server has no login.", required=False)
    password = Secret("Password", required=False, strip=False)
    no_login = forms.BooleanField(label="Forget the saved username and password", required=False)

    def __init__(self, data: Any, saved: Provider | None = None) -> None:
        super().__init__(data, saved)
        self.fields["username"].widget.input_type = "text"
        if not (saved and saved.masked["username"]):
            del self.fields["no_login"]

    def credentials(self) -> Fields:
        given = filled(self)
        return given | {"username": "", "password": ""} if given.pop("no_login", False) else given


FORMS = {"RESEND": ResendForm, "SENDGRID": SendGridForm, "POSTMARK": PostmarkForm, "SMTP": SmtpForm}

EVENT_SECRETS = {
    "RESEND": ("Signing secret", "Resend shows it on the webhook's page. It starts with whsec_."),
    "SENDGRID": ("Verification key", "SendGrid shows it once you turn on Signed Event Webhook and save."),
    "POSTMARK": ("Basic auth password", "The one that you gave the webhook in Postmark: 16 characters or more."),
}


class EventsForm(forms.Form):
    def __init__(self, data: Any, provider: Provider) -> None:
        super().__init__(data)
        self.fields["eventSecret"] = Secret(*EVENT_SECRETS[provider.type])


class SenderForm(forms.Form):
    sender = forms.CharField(
        label="From", required=False, widget=forms.TextInput({"placeholder": "Shop <hello@shop.example>"})
    )


class SenderFields(Schema):
    sender = MailboxField()


@tenant_page
def list_providers(request: TenantRequest) -> HttpResponse:
    tenant = request.tenant
    form = SenderForm(posted(request), initial={"sender": str(senders.default_sender(tenant) or "")})
    if form.is_valid():
        if not form.cleaned_data["sender"]:
            senders.clear_default_sender(tenant)
            return go_to(request, "providers", saying="Cleared the default sender.")
        with refusals_on(form):
            senders.set_default_sender(tenant, validated(SenderFields, form.cleaned_data)["sender"])
            return go_to(request, "providers", saying="Saved the default sender.")
    providers = tenant.providers.all()
    present = {provider.type for provider in providers}
    context = {
        "form": form,
        "cards": [card_of(provider) for provider in providers],
        "addable": [(name, Provider.Type(name).label, FORMS[name].summary) for name in FORMS if name not in present],
        "shared_sender": "" if tenant.limits.own_providers else str(senders.usual_sender(platform()) or ""),
    }
    return show(request, "providers/list.html", context)


@sensitive_post_parameters()
@tenant_page
def add(request: TenantRequest, provider_type: str) -> HttpResponse:
    if (provider_type := provider_type.upper()) not in FORMS:
        raise Http404
    if not request.tenant.limits.own_providers:
        return go_to(request, "providers")
    if request.tenant.providers.filter(type=provider_type).exists():
        return go_to(request, "providers_change", provider_type)
    form, name = FORMS[provider_type](posted(request)), Provider.Type(provider_type).label
    if form.is_valid():
        with refusals_on(form):
            accounts.add_provider(request.tenant, provider_type, form.credentials())
            return go_to(request, "providers", saying=f"{name} is connected.")
    return show(request, "providers/credentials.html", {"form": form, "heading": f"Add {name}"})


@sensitive_post_parameters()
@tenant_page
def change(request: TenantRequest, provider_type: str) -> HttpResponse:
    provider = accounts.find_provider(request.tenant, provider_type)
    form, name = FORMS[provider.type](posted(request), provider), provider.get_type_display()
    if form.is_valid():
        with refusals_on(form):
            accounts.change_provider(request.tenant, provider.type, form.credentials())
            return go_to(request, "providers", saying=f"{name} is checked and saved.")
    return show(request, "providers/credentials.html", {"form": form, "heading": f"Change {name}"})


@sensitive_post_parameters()
@tenant_page
def set_up_events(request: TenantRequest, provider_type: str) -> HttpResponse:
    provider = accounts.find_provider(request.tenant, provider_type)
    if not (events := event_setup(provider)):
        raise Http404
    form, name = EventsForm(posted(request), provider), provider.get_type_display()
    if form.is_valid():
        with refusals_on(form):
            accounts.change_provider(request.tenant, provider.type, form.cleaned_data)
            return go_to(request, "providers", saying=f"Saved the secret for events from {name}.")
    context = {"form": form, "name": name, "events": events, "is_public": is_public()}
    return show(request, "providers/events.html", context)


@tenant_page
@require_POST
def move(request: TenantRequest, provider_type: str) -> HttpResponse:
    accounts.move_provider(request.tenant, provider_type, up=request.POST.get("way") == "up")
    return go_to(request, "providers", saying="Saved the order.")


@tenant_page
@require_POST
def set_marketing(request: TenantRequest, provider_type: str) -> HttpResponse:
    provider = accounts.set_marketing(request.tenant, provider_type, allowed=request.POST.get("allowed") == "yes")
    takes = "takes" if provider.marketing else "no longer takes"
    return go_to(request, "providers", saying=f"{provider.get_type_display()} {takes} marketing mail.")


@owner_page
@require_POST
def remove(request: TenantRequest, provider_type: str) -> HttpResponse:
    accounts.remove_provider(request.tenant, provider_type)
    return go_to(request, "providers", saying=f"Removed {Provider.Type(provider_type.upper()).label}.")


urlpatterns = [
    path("providers/", list_providers, name="providers"),
    path("providers/add/<provider_type>/", add, name="providers_add"),
    path("providers/<provider_type>/", change, name="providers_change"),
    path("providers/<provider_type>/events/", set_up_events, name="providers_events"),
    path("providers/<provider_type>/marketing/", set_marketing, name="providers_marketing"),
    path("providers/<provider_type>/move/", move, name="providers_move"),
    path("providers/<provider_type>/remove/", remove, name="providers_remove"),
]
