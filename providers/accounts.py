"""Adding, changing, ordering and removing a tenant's providers. No transaction is open while one is being checked."""

from collections.abc import Mapping, Sequence

from django.db import IntegrityError, transaction
from django.db.models import Max
from django.utils import timezone

from emails.domains.checks import changing_domains, check_now
from jobs.destinations import lift_holds
from notifykit.core.api.fields import Fields, validated
from notifykit.core.errors import Conflict, Forbidden, Invalid, NotFound
from providers.base import ADAPTERS
from providers.credentials import for_use, seal, unseal
from providers.events.registering import UNREGISTERED, register_events
from providers.health import FRESH
from providers.models import Provider
from tenants.models import Tenant

CHECKED = ("credentials", "masked", "manages_domains", "registers_events", "changed_at")


def add_provider(
    tenant: Tenant, provider_type: str, given: Mapping[str, object], *, marketing: bool = True
) -> Provider:
    check_plan(tenant)
    if provider_type not in ADAPTERS:
        raise Invalid(f"must be one of {', '.join(ADAPTERS)}", field="type")
    credentials = validated(ADAPTERS[provider_type].schema, given)
    taken = Conflict(f"{provider_type} is already set up. Change it with PATCH /api/v1/providers/{provider_type}")
    if tenant.providers.filter(type=provider_type).exists():
        raise taken
    provider = Provider(tenant=tenant, type=provider_type, marketing=marketing)
    check_and_set(provider, credentials)
    provider.position = tenant.providers.aggregate(last=Max("position", default=0))["last"] + 1
    try:
        with changing_domains(tenant.id):
            provider.save()
    except IntegrityError:
        raise taken from None
    check_now(provider.registrations.all())
    lift_holds(tenant.id, "email")
    register_events(provider)
    return provider


def change_provider(tenant: Tenant, provider_type: str, changes: Mapping[str, object]) -> Provider:
    check_plan(tenant)
    provider = find_provider(tenant, provider_type)
    adapter, old = ADAPTERS[provider.type], unseal(provider)
    given = {name: value for name, value in changes.items() if value is not None}
    new = validated(adapter.schema, old | given)
    adapter.check_change(old, new, given)
    check_and_set(provider, new)
    checked = {name: getattr(provider, name) for name in CHECKED}
    with changing_domains(tenant.id):
        if not tenant.providers.filter(id=provider.id).update(**checked, **FRESH, **UNREGISTERED):
            raise NotFound("That provider was removed meanwhile")
    check_now(provider.registrations.all())
    lift_holds(tenant.id, "email")
    register_events(provider)
    return find_provider(tenant, provider_type)


def remove_provider(tenant: Tenant, provider_type: str) -> None:
    with changing_domains(tenant.id):
        find_provider(tenant, provider_type).delete()
    lift_holds(tenant.id, "email")


def set_marketing(tenant: Tenant, provider_type: str, *, allowed: bool) -> Provider:
    """Let a provider take marketing mail, or keep that off it. The provider is not called, so it may be down."""
    with transaction.atomic():
        tenant.providers.filter(id=find_provider(tenant, provider_type).id).update(marketing=allowed)
    lift_holds(tenant.id, "email")
    return find_provider(tenant, provider_type)


@transaction.atomic
def order_providers(tenant: Tenant, order: Sequence[str]) -> None:
    present = list(tenant.providers.select_for_update().order_by("id").values_list("type", flat=True))
    if sorted(order) != sorted(present):
        raise Invalid(f"must name each of your providers once: {', '.join(present) or 'you have none'}", field="order")
    for position, provider_type in enumerate(order, start=1):
        tenant.providers.filter(type=provider_type).update(position=position)


@transaction.atomic
def move_provider(tenant: Tenant, provider_type: str, *, up: bool) -> None:
    """By one place, if there is one."""
    order = list(tenant.providers.values_list("type", flat=True))
    place = order.index(find_provider(tenant, provider_type).type)
    order.insert(max(place - 1, 0) if up else place + 1, order.pop(place))
    order_providers(tenant, order)


def find_provider(tenant: Tenant, provider_type: str) -> Provider:
    for provider in tenant.providers.all():
        if provider.type == provider_type.upper():
            return provider
    raise NotFound("No provider of that type is set up")


def check_plan(tenant: Tenant) -> None:
    if not tenant.limits.own_providers:
        raise Forbidden(f"The {tenant.plan} plan cannot have providers of its own", code="not_in_plan")


def check_and_set(provider: Provider, credentials: Fields) -> None:
    adapter = ADAPTERS[provider.type]
    abilities = adapter.check(for_use(provider, credentials))
    provider.manages_domains, provider.registers_events = abilities.manages_domains, abilities.registers_events
    provider.changed_at = timezone.now()
    provider.credentials, provider.masked = seal(provider, credentials), adapter.mask(credentials)
