"""The SMS channel, as the engine and the dashboard see it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from uuid import UUID

from content.composing import Composer, MessageFields
from jobs.channels import Allowlist, Caller, Message, Spellings
from notifykit.core.api.fields import Fields, TextField
from providers.base import OutgoingMessage
from providers.channel import ProviderChannel
from providers.routing import ProviderOptions, Routes, for_engine
from recipients.audience import check_one_address, no_address
from recipients.subscribers.fields import PhoneField
from recipients.subscribers.phones import normalize_phone, phone_spellings


class SmsFields(MessageFields, ProviderOptions):
    parts = needed = ("text",)

    to = PhoneField(required=False, help_text="With its country code. Required, unless `subscriber` is given.")
    text = TextField(max_length=1600, required=False)

    example = {"to": "+447400123456", "text": "Your order has shipped."}

    def validate(self, attrs: Fields) -> Fields:
        check_one_address(attrs, "to")
        return super().validate(attrs)


@dataclass(frozen=True)
class Sms(OutgoingMessage):
    to: str
    text: str

    @property
    def addresses(self) -> tuple[str, ...]:
        return (self.to,)


class SmsChannel(ProviderChannel[Sms]):
    name = "sms"
    label = "SMS"
    schema = SmsFields
    message_class = Sms
    subscriber_column = "phone"
    obeys_quiet_hours = True

    def validator(self, caller: Caller) -> Callable[[Fields], Message]:
        routes, composer = Routes(caller.tenant.id, self.name), Composer(caller, self.name)

        def to_message(given: Fields) -> Message:
            pinned = routes.choose(caller, given)
            fields, subscriber, audience = composer.compose(given)
            if not (to := subscriber.phone if subscriber else fields["to"]):
                raise no_address("phone number")
            sms = Sms(to, fields["text"], pinned=pinned, **audience)
            return replace(for_engine(sms), private=sms.text[:100].encode())

        return to_message

    def describe(self, body: bytes, private: bytes) -> Fields:
        sms = Sms.from_bytes(body)
        return {"to": sms.to, "text": sms.text, **sms.audience}

    def listed_among(self, tenant_id: UUID, targets: Collection[str], allowlist: Allowlist) -> set[str]:
        return set(targets) & allowlist

    def normalize_address(self, text: str) -> str:
        return normalize_phone(text)

    def spellings(self, address: str) -> Spellings:
        return phone_spellings(address)
