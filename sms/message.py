"""A text message, and who it can be from."""

import re
from dataclasses import dataclass
from typing import Any

from rest_framework.exceptions import ValidationError

from notifykit.core.api.fields import SingleLineField
from providers.base import OutgoingMessage
from recipients.subscribers.phones import normalize_phone

CHANNEL = "sms"
SHORT_CODE = re.compile(r"[0-9]{3,8}")
SENDER_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9 &._-]{0,10}")


@dataclass(frozen=True)
class Sms(OutgoingMessage):
    """`to` is in E.164. Without a `sender`, each provider uses its own."""

    to: str
    text: str
    sender: str = ""

    @property
    def addresses(self) -> tuple[str, ...]:
        return (self.to,)

    @property
    def origin(self) -> str:
        return self.sender or "its default number"


class SenderField(SingleLineField):
    """A phone number, a short code, or a name."""

    def __init__(self, **options: Any) -> None:
        super().__init__(max_length=50, **options)

    def to_internal_value(self, data: object) -> str:
        text = super().to_internal_value(data)
        if SHORT_CODE.fullmatch(text):
            return text
        if is_name(text):
            if not SENDER_NAME.fullmatch(text):
                raise ValidationError("must be a phone number, or a name of at most 11 ASCII letters, digits or spaces")
            return text
        try:
            return normalize_phone(text)
        except ValueError as error:
            raise ValidationError(str(error)) from None


def is_name(sender: str) -> bool:
    return any(map(str.isalpha, sender))
