"""What can be sent. The fields are the API's, in snake case."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime
from typing import Any, ClassVar, Literal

from notifykit_client.wire import Fields, to_fields

Addresses = str | list[str] | tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Message:
    type: ClassVar[str]

    priority: Literal[1, 5, 10, "critical", "normal", "low"] | None = None
    idempotency_key: str | None = None
    send_at: datetime | None = None
    expires_at: datetime | None = None
    ordering_key: str | None = None
    campaign: str | None = None
    max_attempts: int | None = None
    at_most_once: bool | None = None
    sensitive: bool | None = None
    metadata: dict[str, str] | None = None

    def fields(self) -> Fields:
        return to_fields(vars(self))


@dataclass(frozen=True, kw_only=True)
class PersonalMessage(Message):
    """A message for a person, who may be a subscriber. A template may give its content."""

    subscriber: str | None = None
    topic: str | None = None
    marketing: bool | None = None
    template: str | None = None
    variables: dict[str, Any] | None = None
    locale: str | None = None


@dataclass(frozen=True)
class Attachment:
    filename: str
    content: bytes = field(repr=False)
    content_type: str | None = None
    content_id: str | None = None

    def fields(self) -> Fields:
        return to_fields(vars(self) | {"content": b64encode(self.content).decode()})


@dataclass(frozen=True, kw_only=True)
class Email(PersonalMessage):
    type: ClassVar[str] = "email"

    to: Addresses | None = None
    subject: str | None = None
    html: str | None = None
    text: str | None = None
    from_: str | None = None
    cc: Addresses | None = None
    bcc: Addresses | None = None
    reply_to: Addresses | None = None
    return_path: str | None = None
    message_id: str | None = None
    headers: dict[str, str] | None = None
    attachments: Sequence[Attachment] = ()
    provider: str | None = None
    fallback: str | None = None

    def __post_init__(self) -> None:
        if self.to is None and self.subscriber is None:
            raise TypeError("An email needs to or subscriber")

    def fields(self) -> Fields:
        return to_fields(vars(self) | {"attachments": [file.fields() for file in self.attachments] or None})


@dataclass(frozen=True, kw_only=True)
class Sms(PersonalMessage):
    type: ClassVar[str] = "sms"

    to: str | None = None
    text: str | None = None
    from_: str | None = None
    provider: str | None = None
    fallback: str | None = None

    def __post_init__(self) -> None:
        if self.to is None and self.subscriber is None:
            raise TypeError("An SMS needs to or subscriber")


@dataclass(frozen=True, kw_only=True)
class Push(PersonalMessage):
    """`token` is FCM's, and `subscription` is what a browser's `PushSubscription.toJSON()` returns."""

    type: ClassVar[str] = "push"

    token: str | None = field(default=None, repr=False)
    subscription: dict[str, Any] | None = field(default=None, repr=False)
    title: str | None = None
    body: str | None = None
    url: str | None = None
    data: dict[str, Any] | None = None
    collapse_key: str | None = None
    provider: str | None = None
    fallback: str | None = None

    def __post_init__(self) -> None:
        if self.token is None and self.subscription is None and self.subscriber is None:
            raise TypeError("A push needs token, subscription or subscriber")


@dataclass(frozen=True, kw_only=True)
class Chat(PersonalMessage):
    type: ClassVar[str] = "chat"

    url: str | None = field(default=None, repr=False)
    text: str | None = None
    service: Literal["slack", "discord", "teams"] | None = None

    def __post_init__(self) -> None:
        if self.url is None and self.subscriber is None:
            raise TypeError("A chat message needs url or subscriber")


@dataclass(frozen=True, kw_only=True)
class Feed(PersonalMessage):
    """An item for a subscriber's in-app feed."""

    type: ClassVar[str] = "feed"

    title: str | None = None
    body: str | None = None
    url: str | None = None
    data: dict[str, Any] | list[Any] | None = None

    def __post_init__(self) -> None:
        if self.subscriber is None:
            raise TypeError("A feed item needs subscriber")


@dataclass(frozen=True, kw_only=True)
class Webhook(Message):
    type: ClassVar[str] = "webhook"

    url: str
    payload: dict[str, Any] | list[Any] | None = None
    method: Literal["POST", "PUT", "PATCH", "DELETE", "GET"] | None = None
    headers: dict[str, str] | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Event:
    """An event, which goes to each endpoint that has its `consumer` and subscribes to its `type`."""

    type: str
    data: dict[str, Any] | list[Any]
    _: KW_ONLY
    consumer: str | None = None
    ordering_key: str | None = None
    sensitive: bool | None = None
    metadata: dict[str, str] | None = None
    idempotency_key: str | None = None

    def fields(self) -> Fields:
        return to_fields(vars(self) | {"idempotency_key": None})  # An event takes it only as a header.
