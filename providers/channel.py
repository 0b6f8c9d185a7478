"""The base of every channel that sends through providers: failover and health, written once."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, cast
from uuid import UUID, uuid5

from django.db import transaction

from jobs.channels import CHANNELS, Delivery
from jobs.outcomes import (
    Accepted,
    AttemptResult,
    Call,
    RecipientOutcome,
    RecipientStatus,
    SenderFault,
)
from providers.base import M
from providers.failover import Parcel, send_with_failover
from providers.health import healthy_first, update_health
from providers.models import Provider
from providers.routing import Routes
from recipients.channel import PersonalChannel
from recipients.suppressions.lists import Entry, Reason, suppress_reported
from tenants.lifecycle import PLATFORM_ID
from tenants.models import Tenant


class ProviderChannel(PersonalChannel[M, Parcel[M]]):
    """A subclass sets `name`, `schema` and `message_class`, and writes `validator` and `describe`."""

    routes_class = Routes
    provider_template = ""  # Adds rows to a provider's card in the dashboard.

    def prepare(self, tenant: Tenant, deliveries: Sequence[Delivery]) -> list[Parcel[M]]:
        own, platform = self.routes_class(tenant.id, self.name), self.routes_class(PLATFORM_ID, self.name)
        parcels: list[Parcel[M]] = [Parcel(**vars(parcel)) for parcel in self.screened(tenant, deliveries)]
        return [
            with_providers(parcel, platform if parcel.message.shared else own) if parcel.will_leave else parcel
            for parcel in parcels
        ]

    def deliver(self, parcel: Parcel[M]) -> AttemptResult:
        return send_copies(parcel, self.separate_copies(parcel))

    def record(self, tenant: Tenant, sent: Sequence[tuple[Parcel[M], AttemptResult]]) -> None:
        calls: dict[Provider, list[tuple[Call, str]]] = defaultdict(list)
        bounces = []
        for parcel, result in sent:
            origin = parcel.message.origin
            for provider in parcel.providers:
                calls[provider] += [(call, origin) for call in result.calls if call.provider_name == provider.name]
            for provider, fault in parcel.refusals.items():
                if origin not in provider.problems:
                    calls[provider].append((Call(fault), origin))
            bounced = [event.recipient for event in result.events if event.type == "bounced"]
            bounces += [(parcel.delivery.job_id, Entry(address, Reason.HARD_BOUNCE)) for address in bounced]
        for provider in sorted(calls, key=lambda provider: provider.id):  # One order of locks, so no deadlock.
            if calls[provider]:
                update_health(provider, calls[provider])
        if bounces:
            suppress_reported(tenant.id, self.name, bounces)

    def destination_named(self, text: str, tenant_id: UUID | None) -> str | None:
        return Routes(tenant_id or PLATFORM_ID, self.name).destination_named(text)

    def is_set_up(self, tenant: Tenant) -> bool:
        return tenant.limits.own_providers and tenant.providers.filter(channel=self.name).exists()

    def separate_copies(self, parcel: Parcel[M]) -> Sequence[frozenset[str]]:
        """Return the groups of recipients who must each be sent a copy of their own, or nothing if one will do."""
        return ()

    def trial_message(self, sender: str, to: str, text: str) -> M | None:
        """Return the message that `notifykit provider check` sends, if it can send one."""
        return None

    def changing_providers(self, tenant_id: UUID) -> AbstractContextManager[None]:
        """Return the transaction in which a provider is added, changed or removed."""
        return transaction.atomic()

    def provider_saved(self, provider: Provider) -> None:
        """Act on a provider's new credentials, outside any transaction."""


def channel_named(name: str) -> ProviderChannel[Any]:
    return cast(ProviderChannel[Any], CHANNELS[name])


def provider_channels() -> list[ProviderChannel[Any]]:
    return [channel for channel in CHANNELS.values() if isinstance(channel, ProviderChannel)]


def with_providers(parcel: Parcel[M], routes: Routes) -> Parcel[M]:
    message = parcel.message
    allowed = routes.allowed(message.pinned, marketing=message.marketing)
    obstacles = {provider: routes.obstacle(provider, message.origin) for provider in allowed}
    usable = [provider for provider in allowed if obstacles[provider] is None]
    return replace(
        parcel,
        providers=healthy_first(usable),
        refusals={provider: fault for provider, fault in obstacles.items() if isinstance(fault, SenderFault)},
        waits=[wait for wait in obstacles.values() if wait and not isinstance(wait, SenderFault)],
        restricted=len(usable) < len(routes.named(message.pinned)),
    )


def send_copies(parcel: Parcel[M], groups: Sequence[frozenset[str]]) -> AttemptResult:
    """Send the message once, or else to each group in turn, until one fails and is still owed it."""
    if not groups:
        return send_with_failover(parcel)
    total = AttemptResult(Accepted())
    for group in groups:
        delivery = replace(parcel.delivery, send_id=uuid5(parcel.delivery.send_id, min(group)))
        result = send_with_failover(replace(parcel, delivery=delivery, message=replace(parcel.message, only_to=group)))
        owed, recipients = group - {each.key for each in result.recipients if each.status}, result.recipients
        if isinstance(result.outcome, Accepted):
            recipients += tuple(
                RecipientOutcome(key, RecipientStatus.SENT, "", result.outcome.message_id) for key in owed
            )
        calls, events = total.calls + result.calls, total.events + result.events
        total = replace(result, calls=calls, events=events, recipients=total.recipients + recipients)
        if owed and not isinstance(result.outcome, Accepted):
            break
    return total
