"""Tell a provider where to post its events, or tell the tenant what to paste there."""

from collections.abc import Iterator
from datetime import timedelta
from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import urlsplit

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from notifykit.core.api.fields import storable
from notifykit.core.errors import Refusal
from providers.base import EVENT_SECRET
from providers.events.base import EventAdapter, RegisteringAdapter
from providers.models import Provider

UNREGISTERED = {"events_url": "", "events_problem": ""}
LOCAL_ENDINGS = (".localhost", ".local", ".internal", ".lan", ".home.arpa")
LEFT_TO_ITS_REQUEST = timedelta(minutes=2)


class EventSetup(NamedTuple):
    url: str
    status: str
    problem: str | None = None


def event_setup(provider: Provider) -> EventSetup | None:
    if not isinstance(adapter := provider.adapter, EventAdapter):
        return None
    url = events_url(provider)
    if provider.events_url == url:
        return EventSetup(url, "registered")
    if provider.registers_events and is_public():
        return EventSetup(url, "registering", provider.events_problem or None)
    if provider.masked.get(adapter.event_field) and not provider.events_url:
        return EventSetup(url, "manual")
    if not is_public():
        return EventSetup(url, "not_set_up", f"NOTIFYKIT_URL is not a public HTTPS address. {adapter.event_advice}")
    if isinstance(adapter, RegisteringAdapter):
        return EventSetup(url, "not_set_up", f"This key may not manage webhooks. {adapter.event_advice}")
    return EventSetup(url, "not_set_up", adapter.event_advice)


def events_url(provider: Provider) -> str:
    return f"{settings.PUBLIC_URL}/api/v1/webhooks/{provider.name.lower()}/{provider.tenant_id}"


def working_events_url(provider: Provider) -> str:
    """Return the event URL if the provider can reach it and we can verify its posts, or else an empty string."""
    adapter = provider.adapter
    can_verify = isinstance(adapter, EventAdapter) and provider.masked.get(adapter.event_field)
    return events_url(provider) if can_verify and is_public() else ""


def reports_delivery(provider: Provider) -> bool:
    """Return whether the provider is set up to tell us when a message arrives."""
    adapter, setup = provider.adapter, event_setup(provider)
    if isinstance(adapter, EventAdapter) and adapter.takes_url_with_message:
        return bool(working_events_url(provider))
    return setup is not None and setup.status in ("registered", "manual")


def is_public() -> bool:
    url = urlsplit(settings.CONFIGURED_URL)
    if url.scheme != "https" or not url.hostname:
        return False
    try:
        return ip_address(url.hostname).is_global
    except ValueError:
        return "." in url.hostname and not url.hostname.endswith(LOCAL_ENDINGS)


def register_events(provider: Provider) -> None:
    """Register our URL at the provider. A failure is stored, and `register_outstanding` tries again."""
    adapter, url = provider.adapter, events_url(provider)
    if not (isinstance(adapter, RegisteringAdapter) and provider.registers_events and is_public()):
        return
    needs_secret = not provider.unseal().get(EVENT_SECRET)
    if needs_secret and (secret := adapter.new_event_secret()):
        is_saved = save_secret(provider, secret)
        if not is_saved:
            return
    try:
        secret = adapter.register_events(provider.unseal(), url)
    except Refusal as refusal:
        save_unless_changed(provider, events_problem=storable(str(refusal), 500))
    else:
        save_secret(provider, secret, events_url=url, events_problem="")


def register_outstanding() -> Iterator[None]:
    """Register the providers for which that failed, and all of them when NOTIFYKIT_URL has changed."""
    if not is_public():
        return
    # Registering twice at once could leave two webhooks, one of them with a secret that we do not have.
    recently = timezone.now() - LEFT_TO_ITS_REQUEST
    able = Provider.objects.filter(registers_events=True).exclude(**UNREGISTERED, changed_at__gt=recently)
    outstanding = able.exclude(events_url__startswith=f"{settings.PUBLIC_URL}/api/")
    for provider_id in list(outstanding.values_list("id", flat=True)):
        if provider := outstanding.filter(id=provider_id).first():
            register_events(provider)
        yield


def save_secret(provider: Provider, secret: str, **fields: object) -> bool:
    return save_unless_changed(provider, **provider.seal(provider.unseal() | {EVENT_SECRET: secret}), **fields)


@transaction.atomic
def save_unless_changed(provider: Provider, **fields: object) -> bool:
    """Save these fields and return True, unless the tenant changed the credentials while we were using them."""
    if not Provider.objects.filter(id=provider.id, credentials=provider.credentials).update(**fields):
        return False
    provider.refresh_from_db(fields=list(fields))
    return True
