"""The fields of a subscriber, as requests give them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from drf_spectacular.utils import extend_schema_field
from rest_framework.exceptions import ValidationError

from jobs.channels import CHANNELS
from notifykit.core.api.fields import UNSTORABLE, Fields, RawJsonField, Schema, SingleLineField
from notifykit.core.api.parsing import RawJson
from notifykit.core.locales import LocaleField, TimeZoneField
from recipients.keys import SubscriberIdField
from recipients.models import DEFAULT_CHANNEL, NAME_LENGTH
from recipients.subscribers.data import MAX_DATA_BYTES, read_data, write_data
from recipients.subscribers.phones import normalize_phone
from recipients.subscribers.rooms import RoomUrlField

MASK = "********"  # Stands for a chat URL in replies. Sent back, it keeps that URL.


class EmailAddress(NamedTuple):
    written: str
    key: str


class EmailField(SingleLineField):
    def run_validators(self, value: Any) -> None:
        pass  # They are for text, and reading the address has checked that.

    def to_internal_value(self, data: object) -> Any:
        text, channel = super().to_internal_value(data), CHANNELS[DEFAULT_CHANNEL]
        try:
            return EmailAddress(channel.bare_address(text), channel.normalize_address(text))
        except ValueError as error:
            raise ValidationError(str(error)) from None


class PhoneField(SingleLineField):
    def to_internal_value(self, data: object) -> str:
        try:
            return normalize_phone(super().to_internal_value(data))
        except ValueError as error:
            raise ValidationError(str(error)) from None


class ChatUrlField(RoomUrlField):
    def to_internal_value(self, data: object) -> str:
        return MASK if isinstance(data, str) and data.strip() == MASK else super().to_internal_value(data)


@extend_schema_field({"type": "object", "description": "For templates. Numbers keep their digits. At most 32 KB."})
class DataField(RawJsonField):
    def __init__(self, max_bytes: int = MAX_DATA_BYTES) -> None:
        super().__init__(max_bytes=max_bytes, required=False)

    def to_internal_value(self, data: object) -> Any:
        if not (isinstance(data, RawJson) and data.text.startswith("{")):
            raise ValidationError("must be a JSON object")
        parsed = read_data(data.text)
        text = write_data(parsed)
        if UNSTORABLE.search(text) or "\\u0000" in text.replace("\\\\", ""):
            raise ValidationError("must not contain the character U+0000, or half of a surrogate pair")
        return parsed


class SubscriberFields(Schema):
    """Here `null` and an empty string both clear a field, and come out as None."""

    email = EmailField(required=False)
    phone = PhoneField(required=False, help_text="With its country code. It is stored in E.164.")
    name = SingleLineField(max_length=NAME_LENGTH, required=False)
    locale = LocaleField(required=False, help_text="Such as `de-CH`.")
    timeZone = TimeZoneField(required=False, help_text="Such as `Europe/Zurich`.")
    chatUrl = ChatUrlField(required=False, help_text="An incoming webhook. It is kept secret.")

    example = {"email": "ada@example.com", "name": "Ada Lovelace", "locale": "en-GB", "data": {"plan": "pro"}}

    def get_fields(self) -> dict[str, Any]:
        return {**super().get_fields(), "data": DataField()}  # As an attribute, its name would be that of a property.

    def to_internal_value(self, data: object) -> Fields:
        if not isinstance(data, Mapping):
            return super().to_internal_value(data)
        blank = [
            name for name, value in data.items() if value is None or (isinstance(value, str) and not value.strip())
        ]
        cleared = dict.fromkeys(blank)
        return cleared | super().to_internal_value({**data, **cleared})


class IdentifiedSubscriberFields(SubscriberFields):
    id = SubscriberIdField(help_text="Your own id for them.")

    example = {"id": "user-42", **SubscriberFields.example}
