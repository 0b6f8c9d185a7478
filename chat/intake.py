"""A request to send a chat message, and its stored form. The room's URL is the secret part, and is nowhere else."""

import re
from dataclasses import dataclass, replace

from chat.services import SERVICES, Service, service_at
from content.composing import Composer, MessageFields
from jobs.channels import Message
from notifykit.core.api.fields import Fields, KeywordField, TextField
from notifykit.core.errors import Invalid
from notifykit.core.net.guard import Target, parse_url
from recipients.audience import check_one_address, no_address
from recipients.message import PersonalMessage, as_title
from recipients.models import Subscriber
from recipients.subscribers.rooms import RoomUrlField, permitted_room, room_name

MAX_TEXT_LENGTH = max(service.max_size for service in SERVICES.values())
LINE_BREAK = re.compile("\r\n?|[\x0b\x0c\x85\u2028\u2029]")


class ChatFields(MessageFields):
    parts = needed = ("text",)

    url = RoomUrlField(required=False, help_text="An incoming webhook. It is kept secret.")
    text = TextField(max_length=MAX_TEXT_LENGTH, required=False, help_text="Plain text, which is shown as it is.")
    service = KeywordField(list(SERVICES), required=False, help_text="Needed only if the URL's host does not tell.")

    example = {"url": "https://hooks.slack.com/services/T000/B000/XXXX", "text": "Order 1042 has been paid."}

    def validate(self, attrs: Fields) -> Fields:
        check_one_address(attrs, "url")
        return super().validate(attrs)


@dataclass(frozen=True)
class Chat(PersonalMessage):
    room: str
    service: str
    text: str

    @property
    def addresses(self) -> tuple[str, ...]:
        return (self.room,)


def to_message(composer: Composer, given: Fields) -> Message:
    fields, subscriber, audience = composer.compose(given)
    target = room_of(subscriber) if subscriber else parse_url(fields["url"])
    service = choose_service(target.origin.host, fields.get("service"))
    text = with_plain_line_breaks(fields["text"])
    if (size := service.size(text)) > service.max_size:
        problem = f"is {size:,} {service.size_unit}, and {service.label} takes at most {service.max_size:,}"
        if "template" in fields:
            raise Invalid(f"once it is filled in, its chat.text {problem}", field="template")
        raise Invalid(problem, field="text")
    chat = Chat(room_name(target), service.name, text, **audience)
    title = as_title(text.partition("\n")[0])
    return replace(chat.for_destination(chat.room), private=title, secret=target.url.encode())


def room_of(subscriber: Subscriber) -> Target:
    if not (url := subscriber.chat_url):
        raise no_address("chatUrl")
    try:
        return permitted_room(url)  # The allowed networks may have changed since it was saved.
    except ValueError as error:
        raise Invalid(f"has a chatUrl that cannot be used: {error}", field="subscriber") from None


def choose_service(host: str, named: str | None) -> Service:
    known = service_at(host)
    if known and named not in (None, known.name):
        raise Invalid(f"is {named}, but {host} belongs to {known.label}. Leave it out", field="service")
    if known:
        return known
    if not named:
        raise Invalid(f"is required, because {host} does not tell. Give one of {', '.join(SERVICES)}", field="service")
    return SERVICES[named]


def with_plain_line_breaks(text: str) -> str:
    return LINE_BREAK.sub("\n", text)
