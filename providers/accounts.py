"""Add, change, order and remove a tenant's providers. No transaction is open while one is being checked."""

import re
from collections.abc import Collection, Mapping, Sequence

from django.db import transaction
from django.db.models import Max
from django.utils import timezone

from jobs.destinations import lift_holds
from notifykit.core.api.fields import Fields, validated
from notifykit.core.errors import Conflict, Forbidden, Invalid, NotFound
from providers.base import ADAPTERS
from providers.channel import channel_named
from providers.events.registering import UNREGISTERED, register_events
from providers.health import HEALTHY
from providers.models import Provider
from providers.routing import ALL_PROVIDERS, PLATFORM_PROVIDERS, check_plan
from tenants.lifecycle import lock_tenant_row
from tenants.models import Tenant

MAX_PROVIDERS = 20  # For each channel. One try may call them all.
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]*")
RESERVED_NAMES = ("add", "order", ALL_PROVIDERS, PLATFORM_PROVIDERS)  # They mean something else in a URL or a pause.


class Changed(Conflict):
    """A change was chosen from a page that is out of date."""


def add_provider(
    tenant: Tenant, provider_type: str, given: Mapping[str, object], *, name: str = "", marketing: bool = True
) -> Provider:
    check_plan(tenant)
    adapter = ADAPTERS[provider_type]
    credentials = validated(adapter.schema, given)
    name = checked_name(name or provider_type, provider_type)
    provider = Provider(tenant=tenant, channel=adapter.channel, type=provider_type, name=name, marketing=marketing)
    check_room_for(provider)  # Before the slow call, and again under the lock.
    for column, value in checked(provider, credentials).items():
        setattr(provider, column, value)
    with channel_named(provider.channel).changing_providers(tenant.id):
        lock_tenant_row(tenant.id)
        check_room_for(provider)
        provider.position = tenant.providers.aggregate(last=Max("position", default=0))["last"] + 1
        provider.save()
    put_to_use(provider)
    return provider


def change_provider(
    tenant: Tenant, name: str, changes: Mapping[str, object], *, reset: Collection[str] = (), version: str = ""
) -> Provider:
    """Change some of a provider's credentials, and return the fields in `reset` to their defaults.

    With a `version`, raise `Changed` unless the provider still has it.
    """
    check_plan(tenant)
    provider = find_provider(tenant, name)
    check_version(provider, version)  # Before the slow call, and again under the lock.
    old = provider.unseal()
    kept = {field: value for field, value in old.items() if field not in reset}
    given = {field: value for field, value in changes.items() if value is not None}
    new = validated(provider.adapter.schema, kept | given)
    provider.adapter.check_change(old, new, given)
    columns = checked(provider, new) | HEALTHY | UNREGISTERED
    with channel_named(provider.channel).changing_providers(tenant.id):
        row = tenant.providers.filter(id=provider.id)
        if not (current := row.select_for_update(no_key=True).first()):
            raise NotFound("That provider was removed meanwhile")
        check_version(current, version)
        row.update(**columns)
        provider.refresh_from_db()
    put_to_use(provider)
    return find_provider(tenant, name)


def remove_provider(tenant: Tenant, name: str) -> Provider:
    provider = find_provider(tenant, name)
    with channel_named(provider.channel).changing_providers(tenant.id):
        provider.delete()
    lift_holds(tenant.id, provider.channel)
    return provider


@transaction.atomic
def set_marketing(tenant: Tenant, name: str, *, allowed: bool) -> Provider:
    """Let a provider take marketing, or keep that off it. The provider is not called, so it may be down."""
    provider = find_provider(tenant, name)
    provider.marketing = allowed
    tenant.providers.filter(id=provider.id).update(marketing=allowed)
    # After the commit, because recording locks a window before a provider.
    transaction.on_commit(lambda: lift_holds(tenant.id, provider.channel))
    return provider


@transaction.atomic
def order_providers(tenant: Tenant, order: Sequence[str]) -> None:
    """Set the order in which one channel's providers are tried. `order` names each of them once."""
    providers = {each.name.lower(): each for each in tenant.providers.select_for_update().order_by("id")}
    names = [name.lower() for name in order]
    if first := next((providers[name] for name in names if name in providers), None):
        providers = {name: each for name, each in providers.items() if each.channel == first.channel}
    if sorted(names) != sorted(providers):
        expected = ", ".join(provider.name for provider in providers.values()) or "you have none"
        raise Invalid(f"must name each of your providers once: {expected}", field="order")
    for position, name in enumerate(names, start=1):
        tenant.providers.filter(id=providers[name].id).update(position=position)


@transaction.atomic
def move_provider(tenant: Tenant, name: str, *, up: bool, seen: Sequence[str] = ()) -> None:
    """Move a provider one place up or down in its channel's order. At either end, it stays where it is.

    `seen` is the order that the move was chosen from. Raise `Changed` if that is out of date, except by this very move.
    """
    lock_tenant_row(tenant.id)
    provider = find_provider(tenant, name)
    current = list(tenant.providers.filter(channel=provider.channel).values_list("name", flat=True))
    before = list(seen) if provider.name in seen else current
    place = before.index(provider.name)
    order = [other for other in before if other != provider.name]
    order.insert(max(place - 1, 0) if up else place + 1, provider.name)
    if current not in (before, order):
        raise Changed("The providers changed after you opened the page, so none was moved. This is their order now")
    order_providers(tenant, order)


def check_version(provider: Provider, version: str) -> None:
    if version and version != provider.version:
        raise Changed(f"{provider.label} was changed after you opened the page, so nothing was saved. Look at it again")


def find_provider(tenant: Tenant, name: str) -> Provider:
    for provider in tenant.providers.all():
        if provider.is_called(name):
            return provider
    raise NotFound("No provider with that name is set up")


def checked_name(name: str, provider_type: str) -> str:
    if not NAME.fullmatch(name):
        raise Invalid("must be ASCII letters, digits, dashes or underscores, such as backup-relay", field="name")
    if name.upper() == provider_type:
        return provider_type
    if name.upper() in ADAPTERS or name.lower() in RESERVED_NAMES:
        raise Invalid("is a word that NotifyKit uses for something else; choose another", field="name")
    return name


def check_room_for(new: Provider) -> None:
    providers = Provider.objects.filter(tenant=new.tenant_id)
    if taken := providers.filter(name__iexact=new.name).first():
        raise Conflict(f"{taken.name} is already set up. Change that provider, or give this one another name")
    if providers.filter(channel=new.channel).count() >= MAX_PROVIDERS:
        message = f"A tenant has at most {MAX_PROVIDERS} {new.channel} providers. Remove one first"
        raise Forbidden(message, code="too_many_providers")


def checked(provider: Provider, credentials: Fields) -> Fields:
    """Try credentials with the provider, and return the values of the columns that they change."""
    abilities = provider.adapter.check(provider.for_use(credentials))
    return {**provider.seal(credentials), **vars(abilities), "changed_at": timezone.now()}


def put_to_use(provider: Provider) -> None:
    channel_named(provider.channel).provider_saved(provider)
    lift_holds(provider.tenant_id, provider.channel)
    register_events(provider)
