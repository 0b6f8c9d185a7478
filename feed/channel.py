"""The feed channel, as the engine and the dashboard see it. It delivers by storing an item, so `record` does that."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from uuid import UUID

from rest_framework.exceptions import ValidationError

from content.composing import Composer, MessageFields
from feed import retention
from feed.items import READ, add_items
from feed.message import Post
from jobs.channels import CHANNELS, Allowlist, Caller, Delivery, Message
from jobs.models import Job
from jobs.outcomes import STOPPED, Accepted, AttemptResult, Event, Failure, Rejected, TryLater
from notifykit.core.api.fields import Fields, LinkField, RawJsonField, SingleLineField, TextField, built, problems_in
from recipients.channel import NOT_SENT, Parcel, PersonalChannel
from recipients.keys import SubscriberIdField
from recipients.message import as_title
from recipients.models import Subscriber
from tenants.models import Tenant

MAX_DATA_BYTES = 16 * 1024
LISTED_COLUMNS = ("email_key", "phone")  # A subscriber is within `onlyDeliverTo` if either of these is.
DELIVERED = "delivered"
SUBSCRIBER_ERASED = Rejected(STOPPED, NOT_SENT + "the subscriber has been erased")
MENTION_ERASED = Rejected("erased", "It was not stored, because it mentions a person who has since been erased")

# With a test key these ids need no subscriber, and stand for what can happen to a message.
TEST_ROLES = {f"{role}@notifykit.test": role for role in ("fail", "retry", "outage", READ)}


class FeedFields(MessageFields):
    parts, needed = ("title", "body", "url"), ("title", "body")

    subscriber = SubscriberIdField(help_text="The id of the subscriber whose feed it goes to.")
    title = SingleLineField(max_length=200, required=False)
    body = TextField(max_length=2000, required=False, help_text="Plain text.")
    url = LinkField(required=False)
    data = RawJsonField(max_bytes=MAX_DATA_BYTES, required=False)  # type: ignore[assignment]

    example = {"subscriber": "user-42", "title": "Kim replied", "body": "See you there."}


class FeedChannel(PersonalChannel[Post, Parcel[Post]]):
    name = "feed"
    label = "Feed"
    address_label = "Subscriber id"
    schema = FeedFields
    message_class = Post
    event_types = (DELIVERED, READ)
    detail_template = "feed/detail.html"
    delivers_in_record = True
    subscriber_column = "external_id"
    has_written_addresses = False
    settings = retention.SETTINGS

    def validator(self, caller: Caller) -> Callable[[Fields], Message]:
        composer = Composer(caller, self.name)

        def to_message(given: Fields) -> Message:
            if caller.test and given["subscriber"] in TEST_ROLES:
                fields, _, audience = composer.compose(given | {"subscriber": None})
                audience["subscriber"] = given["subscriber"]
            else:
                fields, _, audience = composer.compose(given)
            title, body, url = (fields.get(part, "") for part in FeedFields.parts)
            data = fields["data"].text if "data" in fields else ""
            post = Post(title, body, url, data, fields.get("sensitive", False), **audience)
            return replace(post.for_destination(self.name), private=as_title(title or body))

        return to_message

    def prepare(self, tenant: Tenant, deliveries: Sequence[Delivery]) -> list[Parcel[Post]]:
        return self.screened(tenant, deliveries)

    def deliver(self, parcel: Parcel[Post]) -> AttemptResult:
        return accepted_with(parcel.message, DELIVERED)

    def simulate_delivery(self, parcel: Parcel[Post]) -> AttemptResult:
        role = TEST_ROLES.get(parcel.message.subscriber)
        if role == "fail":
            return AttemptResult(Rejected("message_refused", "A simulation of an item that is refused"))
        if role == "outage" or (role == "retry" and not parcel.delivery.tried_before):
            return AttemptResult(TryLater("unavailable", "A simulation of an item that cannot be stored yet"))
        return accepted_with(parcel.message, DELIVERED, READ) if role == READ else self.deliver(parcel)

    def undeliverable(self, accepted: Mapping[Job, Parcel[Post]]) -> dict[Job, Failure]:
        """Fail the jobs that an erasure has overtaken. One that starts later waits for these jobs' locks."""
        ids = {job: UUID(parcel.message.subscriber_id) for job, parcel in accepted.items()}
        present = set(Subscriber.objects.filter(id__in=ids.values(), erasing_since=None).values_list("id", flat=True))
        failures: dict[Job, Failure] = {job: MENTION_ERASED for job in accepted if job.redacted}
        return failures | {job: SUBSCRIBER_ERASED for job in accepted if ids[job] not in present}

    def record(self, tenant: Tenant, sent: Sequence[tuple[Parcel[Post], AttemptResult]]) -> None:
        accepted = [parcel for parcel, result in sent if isinstance(result.outcome, Accepted)]
        if accepted:
            add_items(tenant.id, {parcel.delivery.job_id: parcel.message for parcel in accepted})

    def listed_among(self, tenant_id: UUID, targets: Collection[str], allowlist: Allowlist) -> set[str]:
        subscribers = Subscriber.objects.filter(tenant=tenant_id, external_id__in=targets)
        rows, listed = list(subscribers.values("external_id", *LISTED_COLUMNS)), set[str]()
        for channel in CHANNELS.values():
            if (column := channel.subscriber_column) in LISTED_COLUMNS:
                reached = channel.listed_among(tenant_id, {row[column] for row in rows} - {""}, allowlist)
                listed.update(row["external_id"] for row in rows if row[column] in reached)
        return listed

    def describe(self, body: bytes, private: bytes) -> Fields:
        post = Post.from_bytes(body)
        return post.content.describe() | post.audience

    def destination_named(self, text: str, tenant_id: UUID | None) -> str | None:
        return self.name if text.lower() == self.name else None

    def normalize_address(self, text: str) -> str:
        try:
            return str(built(FeedFields).fields["subscriber"].run_validation(text))
        except ValidationError as error:
            raise ValueError(next(problems_in(error.detail)).message) from None

    def address_in(self, text: str) -> None:
        """Recognize nothing: almost any text could be a subscriber's id, even a domain in `onlyDeliverTo`."""


def accepted_with(post: Post, *event_types: str) -> AttemptResult:
    return AttemptResult(Accepted(), events=tuple(Event(kind, post.subscriber, key=kind) for kind in event_types))
