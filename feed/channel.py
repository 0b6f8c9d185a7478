"""The feed channel, as the engine and the dashboard see it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from content.composing import Composer, MessageFields
from jobs.channels import Caller, Delivery, Message
from jobs.outcomes import AttemptResult
from notifykit.core.api.fields import Fields, LinkField, SingleLineField, TextField
from recipients.channel import Parcel, PersonalChannel
from recipients.keys import SubscriberIdField
from recipients.message import PersonalMessage
from tenants.models import Tenant


class FeedFields(MessageFields):
    parts, needed = ("title", "body", "url"), ("title", "body")

    subscriber = SubscriberIdField(help_text="The id of the subscriber whose feed it goes to.")
    title = SingleLineField(max_length=200, required=False)
    body = TextField(max_length=2000, required=False)
    url = LinkField(required=False)

    example = {"subscriber": "user-42", "title": "Kim replied", "body": "See you there."}


@dataclass(frozen=True)
class Post(PersonalMessage):
    title: str
    body: str
    url: str

    @property
    def addresses(self) -> tuple[str, ...]:
        return (self.subscriber,)


class FeedChannel(PersonalChannel[Post, Parcel[Post]]):
    name = "feed"
    label = "Feed"
    schema = FeedFields
    message_class = Post
    has_written_addresses = False

    def validator(self, caller: Caller) -> Callable[[Fields], Message]:
        composer = Composer(caller, self.name)

        def to_message(given: Fields) -> Message:
            fields, _, audience = composer.compose(given)
            title, body, url = (fields.get(part, "") for part in FeedFields.parts)
            post = Post(title, body, url, **audience)
            return replace(post.for_destination(self.name), private=(title or body)[:100].encode())

        return to_message

    def prepare(self, tenant: Tenant, deliveries: Sequence[Delivery]) -> list[Parcel[Post]]:
        return self.screened(tenant, deliveries)

    def deliver(self, parcel: Parcel[Post]) -> AttemptResult:
        raise NotImplementedError

    def describe(self, body: bytes, private: bytes) -> Fields:
        post = Post.from_bytes(body)
        return {"title": post.title or None, "body": post.body or None, "url": post.url or None, **post.audience}
