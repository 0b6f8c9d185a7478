"""The chat channel, as the engine and the dashboard see it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from content.composing import Composer, MessageFields
from jobs.channels import Caller, Delivery, Message
from jobs.outcomes import AttemptResult
from notifykit.core.api.fields import Fields, SingleLineField, TextField
from recipients.channel import Parcel, PersonalChannel
from recipients.message import PersonalMessage
from tenants.models import Tenant


class ChatFields(MessageFields):
    parts = needed = ("text",)

    url = SingleLineField(max_length=2048, required=False)
    text = TextField(max_length=4000, required=False)

    example = {"url": "https://hooks.slack.com/services/T000/B000/XXXX", "text": "Order 1042 has been paid."}


@dataclass(frozen=True)
class Chat(PersonalMessage):
    room: str
    text: str

    @property
    def addresses(self) -> tuple[str, ...]:
        return (self.room,)


class ChatChannel(PersonalChannel[Chat, Parcel[Chat]]):
    name = "chat"
    label = "Chat"
    schema = ChatFields
    message_class = Chat
    obeys_quiet_hours = True
    has_written_addresses = False

    def validator(self, caller: Caller) -> Callable[[Fields], Message]:
        composer = Composer(caller, self.name)

        def to_message(given: Fields) -> Message:
            fields, _, audience = composer.compose(given)
            chat = Chat("room", fields["text"], **audience)
            return replace(chat.for_destination(chat.room), private=chat.text[:100].encode())

        return to_message

    def prepare(self, tenant: Tenant, deliveries: Sequence[Delivery]) -> list[Parcel[Chat]]:
        return self.screened(tenant, deliveries)

    def deliver(self, parcel: Parcel[Chat]) -> AttemptResult:
        raise NotImplementedError

    def describe(self, body: bytes, private: bytes) -> Fields:
        chat = Chat.from_bytes(body)
        return {"text": chat.text, **chat.audience}
