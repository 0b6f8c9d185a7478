"""The push channel, as the engine and the dashboard see it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from content.composing import Composer, MessageFields
from jobs.channels import Caller, Message
from notifykit.core.api.fields import Fields, LinkField, SingleLineField, TextField
from providers.base import OutgoingMessage
from providers.channel import ProviderChannel
from providers.routing import ProviderOptions, Routes, for_engine


class PushFields(MessageFields, ProviderOptions):
    parts, needed = ("title", "body", "url"), ("title", "body")

    token = SingleLineField(max_length=4096, required=False)
    title = SingleLineField(max_length=200, required=False)
    body = TextField(max_length=2000, required=False)
    url = LinkField(required=False)

    example = {"subscriber": "user-42", "title": "Kim replied", "body": "See you there."}


@dataclass(frozen=True)
class Push(OutgoingMessage):
    device: str
    title: str
    body: str
    url: str

    @property
    def addresses(self) -> tuple[str, ...]:
        return (self.device,)


class PushChannel(ProviderChannel[Push]):
    name = "push"
    label = "Push"
    schema = PushFields
    message_class = Push
    obeys_quiet_hours = True
    has_written_addresses = False

    def validator(self, caller: Caller) -> Callable[[Fields], Message]:
        routes, composer = Routes(caller.tenant.id, self.name), Composer(caller, self.name)

        def to_message(given: Fields) -> Message:
            pinned = routes.choose(caller, given)
            fields, _, audience = composer.compose(given)
            title, body, url = (fields.get(part, "") for part in PushFields.parts)
            push = Push(fields.get("token", "")[:32], title, body, url, pinned=pinned, **audience)
            return replace(for_engine(push), private=(title or body)[:100].encode())

        return to_message

    def describe(self, body: bytes, private: bytes) -> Fields:
        push = Push.from_bytes(body)
        return {"title": push.title or None, "body": push.body or None, "url": push.url or None, **push.audience}
