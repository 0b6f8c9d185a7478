"""The push channel, as the engine and the dashboard see it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from uuid import UUID

from django.utils import timezone

from jobs.channels import CHANNELS, Allowlist, Caller, Delivery, Message
from jobs.models import Job
from jobs.outcomes import Accepted, AttemptResult, Call
from notifykit.core.api.fields import Fields
from notifykit.core.api.parsing import RawJson
from notifykit.core.net.guard import BadUrl, parse_url
from providers.channel import ProviderChannel
from providers.failover import Parcel
from push import targets
from push.delivery import send_to_devices, simulate_devices
from push.devices import devices_of, remove_dead_devices
from push.intake import AND, Intake, PushFields
from push.message import CHANNEL, WRONG_KEY, Attempt, Push
from push.targets import FCM, WEBPUSH, Target
from recipients.channel import Parcel as ScreenedParcel
from recipients.channel import without_stopped
from recipients.preferences.consent import Verdict
from recipients.subscribers.search import addresses_of, owners_of
from tenants.models import Tenant

NOT_THEIRS = Verdict("the device is no longer the subscriber's")


class PushChannel(ProviderChannel[Push]):
    name = CHANNEL
    label = "Push"
    address_label = "Device id or token"
    schema = PushFields
    message_class = Push
    event_types = ("failed", "bounced")
    detail_template = "push/detail.html"
    subscriber_relation = "devices__address"
    obeys_quiet_hours = True
    has_written_addresses = False

    def validator(self, caller: Caller) -> Callable[[Fields], Message]:
        return Intake(caller).message

    def screened(self, tenant: Tenant, deliveries: Sequence[Delivery]) -> list[ScreenedParcel[Push]]:
        """Add each device's token or subscription, and leave out those that their subscriber no longer has."""
        now, parcels = timezone.now(), super().screened(tenant, deliveries)
        subscriber_ids = {UUID(parcel.message.subscriber_id) for parcel in parcels if parcel.message.subscriber_id}
        devices = {(str(device.subscriber_id), device.address): device for device in devices_of(subscriber_ids)}
        ready = []
        for parcel in parcels:
            push, delivery = parcel.message, parcel.delivery
            if push.subscriber_id:
                theirs = (devices.get((push.subscriber_id, address)) for address in push.owed)
                found = {device.address: device.target for device in theirs if device}
            else:
                found = dict.fromkeys(push.owed, Target.from_text(delivery.secret))
            push, lost = without_stopped(push, {address: NOT_THEIRS for address in push.owed if address not in found})
            push = replace(push, attempt=Attempt(found, now, delivery.expires_at, delivery.priority))
            ready.append(replace(parcel, message=push, skipped={**parcel.skipped, **lost}))
        return ready

    def deliver(self, parcel: Parcel[Push]) -> AttemptResult:
        return send_to_devices(parcel)

    def simulate_delivery(self, parcel: Parcel[Push]) -> AttemptResult:
        return simulate_devices(parcel)

    def may_send_separate_copies(self, body: bytes, allowlist: Allowlist | None) -> bool:
        return True

    def record(self, tenant: Tenant, sent: Sequence[tuple[Parcel[Push], AttemptResult]]) -> None:
        """Remove dead devices, and record for the providers only what is about them."""
        dead = {
            event.recipient: parcel.message.current_attempt.began_at
            for parcel, result in sent
            for event in result.events
            if event.type == "bounced"
        }
        alive = remove_dead_devices(tenant.id, dead) if dead else set()
        kept = []
        for parcel, result in sent:
            calls = tuple(call for call in result.calls if is_about_provider(call, parcel))
            events = tuple(event for event in result.events if event.recipient not in alive)
            kept.append((parcel, replace(result, calls=calls, events=events)))
        super().record(tenant, kept)

    def listed_among(self, tenant_id: UUID, targets: Collection[str], allowlist: Allowlist) -> set[str]:
        """Return the devices that are listed themselves, or whose subscriber's email address or phone number is."""
        owners = {address: addresses_of(owner) for address, owner in owners_of(tenant_id, self.name, targets)}
        listed = set(targets) & allowlist
        for name in {name for theirs in owners.values() for name in theirs if CHANNELS[name].has_written_addresses}:
            written = {device: theirs[name] for device, theirs in owners.items() if name in theirs}
            allowed = CHANNELS[name].listed_among(tenant_id, set(written.values()), allowlist)
            listed |= {device for device, address in written.items() if address in allowed}
        return listed

    def describe(self, body: bytes, private: bytes) -> Fields:
        push = Push.from_bytes(body)
        return {
            "devices": list(push.devices),
            "title": push.title or None,
            "body": push.body or None,
            "url": push.url or None,
            "data": RawJson(push.data) if push.data else None,
            "collapseKey": push.collapse_key or None,
            **push.pinning,
            **push.audience,
        }

    def destination_named(self, text: str, tenant_id: UUID | None) -> str | None:
        if AND in text and text.isascii() and text.isprintable():
            jobs = Job.objects.filter(channel=self.name, finished_at=None, destination=text)
            if (jobs.filter(tenant=tenant_id) if tenant_id else jobs).exists():
                return text
        try:
            return str(parse_url(text).origin)
        except BadUrl:
            return super().destination_named(text, tenant_id)

    def normalize_address(self, text: str) -> str:
        return targets.normalize_address(text)

    def address_in(self, text: str) -> str | None:
        return super().address_in(text) if targets.looks_like_a_device(text) else None


def is_about_provider(call: Call, parcel: Parcel[Push]) -> bool:
    """Return whether a call shows how its provider is doing."""
    if isinstance(call.outcome, Accepted):
        return True
    if call.provider == WEBPUSH:  # It is only a key pair. Whoever answered was chosen by one person's browser.
        return False
    has_several_projects = sum(provider.type == FCM for provider in parcel.providers) > 1
    return not (call.outcome.code == WRONG_KEY and has_several_projects)
