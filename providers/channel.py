"""The base of every channel that sends through providers: suppressions, failover and health, written once."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, cast
from uuid import UUID, uuid5

from django.db import transaction
from django.utils.text import capfirst

from jobs.channels import CHANNELS, Channel, Delivery, Summary
from jobs.content import open_part
from jobs.models import Content, Job
from jobs.outcomes import (
    STOPPED,
    Accepted,
    AttemptResult,
    Call,
    Event,
    RecipientOutcome,
    RecipientStatus,
    Rejected,
    SenderFault,
)
from providers.base import M, OutgoingMessage
from providers.failover import Parcel, send_with_failover
from providers.health import healthy_first, update_health
from providers.models import Provider
from providers.routing import Routes
from recipients.preferences.consent import Send, reasons_to_stop
from recipients.suppressions.lists import Entry, Reason, suppress_reported
from tenants.lifecycle import PLATFORM_ID
from tenants.models import Tenant

# What comes before the rules in a skipped recipient's detail, and in a stopped job's error.
SKIPPED = "Suppressed: "
ALL_LISTED = "Every recipient is on the suppression list: "
NOT_SENT = "It was not sent, because "
MAX_SIZE_FOR_TOPIC = 256 * 1024  # A message's topic is in its body, and no larger one is read for it.
REASONS_IN_WORDS = {
    Reason.HARD_BOUNCE.value: "earlier mail to the address bounced",
    Reason.COMPLAINT.value: "the recipient reported earlier mail as spam",
    Reason.UNSUBSCRIBE.value: "the address has unsubscribed from all marketing",
    Reason.MANUAL.value: "the address was blocked by hand",
}


class ProviderChannel(Channel[Parcel[M]]):
    """A subclass sets `name`, `schema` and `message_class`, and writes `validator` and `describe`."""

    message_class: type[M]
    routes_class = Routes
    provider_template = ""  # Adds rows to a provider's card in the dashboard.

    def prepare(self, tenant: Tenant, deliveries: Sequence[Delivery]) -> list[Parcel[M]]:
        messages = [replace(self.message_class.from_bytes(each.body), only_to=each.owed) for each in deliveries]
        reasons = reasons_to_stop(tenant.id, self.name, {send for message in messages for send in sends_of(message)})
        own, platform = self.routes_class(tenant.id, self.name), self.routes_class(PLATFORM_ID, self.name)
        complete = self.completer(tenant, messages)
        parcels = []
        for delivery, stored in zip(deliveries, messages, strict=True):
            message, skipped = without_suppressed(stored, reasons)
            parcel = Parcel(self.name, delivery, message, skipped, complete)
            if message.owed and not (delivery.test or delivery.captured):
                parcel = with_providers(parcel, platform if message.shared else own)
            parcels.append(parcel)
        return parcels

    def send(self, parcel: Parcel[M]) -> AttemptResult:
        return unless_suppressed(parcel, lambda whole: send_copies(whole, self.separate_copies(whole)))

    def simulate(self, parcel: Parcel[M]) -> AttemptResult:
        return unless_suppressed(parcel, self.simulate_provider)

    def capture(self, parcel: Parcel[M]) -> AttemptResult:
        return unless_suppressed(parcel, super().capture)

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

    def summarize(self, body: bytes, private: bytes) -> Summary:
        return Summary(self.name, ", ".join(self.message_class.from_bytes(body).addresses))

    def remove_recipient(self, body: bytes, address: str) -> bytes:
        return self.message_class.from_bytes(body).without({address}).to_bytes()

    def destination_named(self, text: str, tenant_id: UUID | None) -> str | None:
        return Routes(tenant_id or PLATFORM_ID, self.name).destination_named(text)

    def completer(self, tenant: Tenant, messages: Sequence[M]) -> Callable[[M], M]:
        """Return a function that adds, without the database, what these messages lack as they are stored."""
        return lambda message: message

    def separate_copies(self, parcel: Parcel[M]) -> Sequence[frozenset[str]]:
        """Return the groups of recipients who must each be sent a copy of their own, or nothing if one will do."""
        return ()

    def simulate_provider(self, parcel: Parcel[M]) -> AttemptResult:
        """Return what a test key's message meets in place of a provider."""
        return AttemptResult(Accepted())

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


def topic_keys_of(jobs: Collection[Job]) -> dict[UUID, str]:
    """Return the topic of each job whose content is kept, unless it is sensitive or large."""
    classes = {channel.name: channel.message_class for channel in provider_channels()}
    readable = {job.id: job for job in jobs if not job.sensitive and job.size <= MAX_SIZE_FOR_TOPIC}
    keys = {}
    for content in Content.objects.filter(job__in=readable, job__channel__in=classes).only("body"):
        job = readable[content.job_id]
        keys[job.id] = classes[job.channel].from_bytes(open_part(job.tenant_id, content, "body")).topic
    return keys


def sends_of(message: OutgoingMessage) -> list[Send]:
    subscriber_id = UUID(message.subscriber_id) if message.subscriber_id else None
    return [
        Send(address, message.marketing, message.topic, subscriber_id if index == 0 else None)
        for index, address in enumerate(message.addresses)
    ]


def without_suppressed(message: M, reasons: Mapping[Send, str]) -> tuple[M, dict[str, str]]:
    """Return the message as it may be sent, perhaps to nobody, and why each address of this send is left out."""
    suppressed = {send.address: reasons[send] for send in sends_of(message) if send in reasons} if reasons else {}
    if not suppressed:
        return message, {}
    allowed = replace(message.without(suppressed), only_to=frozenset(message.owed).difference(suppressed))
    return allowed, {address: suppressed[address] for address in message.owed if address in suppressed}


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


def unless_suppressed(parcel: Parcel[M], send: Callable[[Parcel[M]], AttemptResult]) -> AttemptResult:
    """Send to whoever is left, and add those who were skipped to the result."""
    if parcel.message.owed:
        result = send(replace(parcel, message=parcel.complete(parcel.message)))
    elif parcel.skipped:
        result = AttemptResult(Rejected(STOPPED, why_suppressed(parcel.skipped.values())))
    else:
        result = AttemptResult(Rejected("recipient_refused", "No recipient is left who has not refused it"))
    skipped = [(address, SKIPPED + reason) for address, reason in parcel.skipped.items()]
    events = tuple(Event("failed", address, f"suppressed/{address}", why) for address, why in skipped)
    suppressed = tuple(RecipientOutcome(address, RecipientStatus.SUPPRESSED, why) for address, why in skipped)
    return replace(result, events=events + result.events, recipients=suppressed + result.recipients)


def why_suppressed(reasons: Collection[str]) -> str:
    listed = ", ".join(sorted(set(reasons)))
    if set(reasons) <= set(Reason.values):
        return ALL_LISTED + listed
    return NOT_SENT + listed


def rules_in_words(text: str) -> str:
    """Return the rules in a stopped job's error or a skipped recipient's detail, for a page. Other text is kept."""
    for prefix in SKIPPED, ALL_LISTED, NOT_SENT:
        if text.startswith(prefix):
            rules = text.removeprefix(prefix).split(", ")
            return str(capfirst(", ".join(REASONS_IN_WORDS.get(rule, rule) for rule in rules)))
    return text
