"""The SMS channel, as the engine and the dashboard see it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast
from uuid import UUID

from content.composing import Composer, MessageFields
from jobs.channels import Allowlist, Caller, ChannelSettings, Delivery, Message, Spellings
from jobs.models import Job
from jobs.outcomes import STOPPED, Accepted, AttemptResult, Event, Rejected, TryLater
from notifykit.core.api.fields import Fields, TextField
from notifykit.core.errors import Forbidden, Invalid
from providers.channel import ProviderChannel
from providers.events.base import Keyword
from providers.failover import Parcel
from providers.models import Provider
from providers.routing import ProviderOptions, Routes, for_engine
from recipients.audience import check_one_address, no_address
from recipients.message import as_title
from recipients.subscribers.fields import PhoneField
from recipients.subscribers.phones import normalize_phone, phone_spellings
from sms import cap
from sms.adapters.base import DEAD_NUMBER, INVALID_SMS, REPLIED_STOP, TOO_LONG, SmsAdapter, result_for
from sms.countries import check_number
from sms.keywords import apply_keywords
from sms.message import CHANNEL, SenderField, Sms
from sms.segments import size_of
from sms.settings import SettingFields, SmsSettingsSerializer, change_settings, read_settings, settings_of
from tenants.models import Tenant

MAX_LENGTH = 1600

# With a test key, these numbers stand for trouble. Every other number gets the message.
TEST_NUMBERS = {
    "+15005550101": "dead",
    "+15005550102": "undelivered",
    "+15005550103": "stop",
    "+15005550104": "fail",
    "+15005550105": "outage",
    "+15005550106": "retry",
}


class SmsFields(MessageFields, ProviderOptions):
    parts = needed = ("text",)

    to = PhoneField(required=False, help_text="With its country code. Required, unless `subscriber` is given.")
    text = TextField(max_length=MAX_LENGTH, required=False, help_text="Required, unless `template` is given.")

    example = {"to": "+447400123456", "text": "Your order has shipped."}

    def get_fields(self) -> dict[str, Any]:
        sender = SenderField(required=False, help_text="A number, short code or name. By default, the provider's own.")
        return {**super().get_fields(), "from": sender}

    def validate(self, attrs: Fields) -> Fields:
        check_one_address(attrs, "to")
        return super().validate(attrs)


class SmsChannel(ProviderChannel[Sms]):
    name = CHANNEL
    label = "SMS"
    address_label = "Phone number"
    schema = SmsFields
    message_class = Sms
    event_types = ("delivered", "failed", "bounced")
    detail_template = "sms/detail.html"
    provider_template = "sms/provider.html"
    subscriber_column = "phone"
    obeys_quiet_hours = True
    has_keywords = True
    settings = ChannelSettings(SettingFields, SmsSettingsSerializer, read_settings, change_settings, cap.status_of)

    def validator(self, caller: Caller) -> Callable[[Fields], Message]:
        tenant = caller.tenant
        routes, composer = Routes(tenant.id, self.name), Composer(caller, self.name)
        countries = settings_of(tenant.id).countries

        def to_message(given: Fields) -> Message:
            if not (caller.test or tenant.limits.own_providers):
                reason = f"The {tenant.plan} plan cannot send SMS, which needs a provider of your own"
                raise Forbidden(reason, code="not_in_plan")
            pinned = routes.choose(caller, given)
            fields, subscriber, audience = composer.compose(given)
            if not (to := subscriber.phone if subscriber else fields["to"]):
                raise no_address("phone number")
            if not (caller.test and to in TEST_NUMBERS):
                check_number(to, countries, field="subscriber" if subscriber else "to")
            sms = Sms(to, fields["text"], fields.get("from", ""), pinned=pinned, **audience)
            providers = routes.allowed(pinned, marketing=sms.marketing)
            check_length(sms.text, providers, field="template" if "template" in given else "text")
            return replace(for_engine(sms), private=as_title(sms.text))

        return to_message

    def accept(self, tenant: Tenant, messages: Mapping[Job, Message]) -> None:
        leaving = {job: Sms.from_bytes(each.body) for job, each in messages.items() if not job.is_in_inbox_window}
        cap.reserve(tenant.id, {job: size_of(sms.text).segments for job, sms in leaving.items()})

    def prepare(self, tenant: Tenant, deliveries: Sequence[Delivery]) -> list[Parcel[Sms]]:
        parcels = super().prepare(tenant, deliveries)
        leaving = {each.delivery.job_id: size_of(each.message.text).segments for each in parcels if each.providers}
        waits = cap.admit(tenant.id, leaving)
        return [replace(each, hold=wait) if (wait := waits.get(each.delivery.job_id)) else each for each in parcels]

    def record(self, tenant: Tenant, sent: Sequence[tuple[Parcel[Sms], AttemptResult]]) -> None:
        super().record(tenant, sent)
        stops = [
            Keyword(parcel.message.to, stops=True, key=f"{parcel.delivery.job_id}/{call.at}", sent_at=call.at)
            for parcel, result in sent
            for call in result.calls
            if isinstance(call.outcome, Rejected) and call.outcome.code == STOPPED
        ]
        if stops:
            apply_keywords(tenant.id, stops)

    def simulate_delivery(self, parcel: Parcel[Sms]) -> AttemptResult:
        to = parcel.message.to
        match TEST_NUMBERS.get(to):
            case "dead":
                return result_for(Rejected(DEAD_NUMBER, "A simulation of a number that does not exist"), to)
            case "stop":
                return result_for(REPLIED_STOP, to)
            case "fail":
                return AttemptResult(Rejected(INVALID_SMS, "A simulation of a provider that refuses the message"))
            case "outage" | "retry" as role if role == "outage" or not parcel.delivery.tried_before:
                return AttemptResult(TryLater("unavailable", "A simulation of a provider that is down"))
            case "undelivered":
                event = Event("failed", to, "failed", "A simulation of a phone that cannot be reached")
            case _:
                event = Event("delivered", to, "delivered")
        return AttemptResult(Accepted(), events=(event,))

    def describe(self, body: bytes, private: bytes) -> Fields:
        sms = Sms.from_bytes(body)
        route = {"from": sms.sender or None, **sms.pinning}
        return {"to": sms.to, "text": sms.text, **size_of(sms.text)._asdict(), **route, **sms.audience}

    def describe_parts(self, parts: Fields) -> Fields:
        return size_of((parts.get("text") or "").strip())._asdict()

    def listed_among(self, tenant_id: UUID, targets: Collection[str], allowlist: Allowlist) -> set[str]:
        return set(targets) & allowlist

    def normalize_address(self, text: str) -> str:
        return normalize_phone(text)

    def spellings(self, address: str) -> Spellings:
        return phone_spellings(address)

    def trial_message(self, sender: str, to: str, text: str) -> Sms:
        return Sms(normalize_phone(to), text)  # The sender is in the credentials.


def check_length(text: str, providers: Sequence[Provider], *, field: str) -> None:
    """Raise `Invalid` if a text is too long for every provider that it may use."""
    problems = [cast(SmsAdapter, provider.adapter).length_problem(text) for provider in providers]
    if problems and all(problems):
        raise Invalid(f"is too long. {problems[0]}", field=field, code=TOO_LONG)
