from django.http import Http404, HttpResponse
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from dashboard.access import TenantRequest, go_to, owner_page, show, tenant_page
from dashboard.forms import posted, refusals_on
from dashboard.sections.providers.cards import card_of
from dashboard.sections.providers.forms import FORMS, EventsForm, SenderForm
from notifykit.core.fields import Schema, validated
from providers import accounts, senders
from providers.events.registering import event_setup, is_public
from providers.fields import MailboxField
from providers.models import Provider
from tenants.tenants import platform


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
