"""What an adapter implements if its provider posts events. Even a genuine event may hold anything."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple, TypeVar
from urllib.parse import parse_qsl
from uuid import UUID

from django.utils import timezone

from jobs.channels import CHANNELS
from jobs.events import digest
from jobs.outcomes import Event, Unsent
from notifykit.core.api.fields import Fields, storable
from notifykit.core.errors import Invalid
from notifykit.core.ids import parse_id
from providers.base import EVENT_SECRET
from providers.http import JOB_ID, MAX_TEXT, SHAPE_ERRORS, Body, text_at

Shape = TypeVar("Shape")


class Meaning(NamedTuple):
    """What a provider's kind of event is to us.

    `suppress` is a reason for a suppression. `unsent` is set on a `failed` event whose message never left the provider.
    """

    type: str
    suppress: str = ""
    unsent: Unsent | None = None


ACCEPTED, DELIVERED, DEFERRED = Meaning("accepted"), Meaning("delivered"), Meaning("deferred")
OPENED, CLICKED, FAILED = Meaning("opened"), Meaning("clicked"), Meaning("failed")
NOT_SENT = Meaning("failed", unsent=Unsent.ERROR)
HARD_BOUNCE = Meaning("bounced", "hard_bounce")
COMPLAINT = Meaning("complained", "complaint")
UNSUBSCRIBE = Meaning("unsubscribed", "unsubscribe")


@dataclass(frozen=True)
class ProviderEvent(Event):
    """An event that has yet to be matched to its job. `job_id` is from our metadata, and `message_id` is theirs."""

    job_id: UUID | None = None
    suppress: str = ""


@dataclass(frozen=True)
class Post:
    """A request that claims to come from a provider. It was posted to the event URL, `url`, with `query`."""

    headers: Mapping[str, str] = field(repr=False)
    body: bytes = field(repr=False)
    url: str = ""
    query: str = ""

    def parameter(self, name: str) -> str:
        return dict(parse_qsl(self.query)).get(name, "")

    def header(self, name: str) -> str:
        return next((value for given, value in self.headers.items() if given.lower() == name), "")


class Keyword(NamedTuple):
    """A person's STOP, or their START. `key` is the same when the provider repeats it."""

    address: str
    stops: bool
    key: str
    sent_at: datetime


# By channel, the function that applies keywords for a tenant.
on_keywords: dict[str, Callable[[UUID, Sequence[Keyword]], None]] = {}


class Token(NamedTuple):
    """A proof of origin that does not cover the `content` that it came with. It is refused after `expires_at`."""

    value: str
    content: str
    expires_at: datetime


class EventAdapter(ABC):
    """Each of its providers gets an event URL, which accepts nothing until the credentials have `event_field`."""

    channel: str
    type: str
    event_field = EVENT_SECRET
    event_noun = "secret"  # What pages call that field.
    event_advice = "Add a webhook at the provider yourself, and set eventSecret here."
    event_summary = "Set up by you."  # What its card says once that is done.
    event_template = ""  # The steps on the dashboard's page for events, if they are not the usual ones.
    takes_url_with_message = False  # It is told where to post with each message, and not once for the account.
    event_reply: Body | None = None  # What the provider expects in answer to a post, if not JSON.

    @abstractmethod
    def is_genuine(self, credentials: Fields, post: Post) -> bool:
        """Return whether the provider made this post. Parse the body only if the signature is in it.

        Raise nothing but `Unavailable`, which says that it cannot be known now, so that the provider tries again.
        """

    def token_in(self, post: Post) -> Token | None:
        """Return a genuine post's token, if its signature does not cover its events."""
        return None

    def answer_handshake(self, credentials: Fields, post: Post) -> None:
        """Confirm a subscription, if a genuine post asks for that. Raise a `Refusal` if it fails."""

    @abstractmethod
    def parse_events(self, post: Post) -> list[ProviderEvent]:
        """Return the events in a post, less any that are unknown or malformed. Raise `Invalid` if all of it is."""

    def keywords_in(self, credentials: Fields, post: Post) -> list[Keyword]:
        """Return the keywords in a genuine post of incoming messages."""
        return []

    def events_for(
        self,
        meaning: Meaning | None,
        recipient: str,
        *,
        key: str,
        at: object,
        metadata: object,
        message_id: str,
        detail: str,
    ) -> list[ProviderEvent]:
        """Return one event that is safe to store, or none if it means nothing to us or names nobody.

        `key` must be the same when the provider repeats the event.
        """
        address = CHANNELS[self.channel].address_in(recipient)
        if not (meaning and key and address):
            return []
        event = ProviderEvent(
            # By type, because two providers may be one account, which posts each event to both.
            key=f"{self.type}/{digest(f'{key}/{address}')[:32]}",
            from_provider=True,
            recipient=address,
            occurred_at=parse_time(at),
            job_id=parse_id(text_at(metadata, JOB_ID)),
            message_id=storable(message_id, 200),
            detail=storable(detail, MAX_TEXT),
            **meaning._asdict(),
        )
        return [event]


class RegisteringAdapter(EventAdapter):
    """Its provider's API can be told where to post. Its schema has an `eventSecret`."""

    def new_event_secret(self) -> str | None:
        """Return a new secret, if we choose it. It is committed before `register_events`, whose test may use it."""
        return None

    @abstractmethod
    def register_events(self, credentials: Fields, url: str) -> str:
        """Make or adopt the provider's webhook for this URL, and return its secret, or raise a `Refusal`."""


def dropped(suppress: str) -> Meaning:
    """Return the meaning of a message that was not sent because the address is on the provider's own list."""
    return Meaning("failed", suppress, Unsent.SUPPRESSED)


def parse_json(body: bytes, shape: type[Shape]) -> Shape:
    try:
        data = json.loads(body)
    except (ValueError, RecursionError):
        raise Invalid("The body is not JSON") from None
    if not isinstance(data, shape):
        raise Invalid(f"The body must be a JSON {'array' if shape is list else 'object'}")
    return data


def object_in(text: bytes | str) -> Fields:
    """Return the JSON object in the text, or an empty one if the text is anything else."""
    try:
        data = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return data if isinstance(data, dict) else {}


def parse_time(at: object) -> datetime:
    """Read Unix seconds or ISO 8601. Anything else is now, because a bounce with a bad time is still a bounce."""
    try:
        read = datetime.fromtimestamp(at, UTC) if isinstance(at, int | float) else datetime.fromisoformat(str(at))
        read = read.replace(tzinfo=read.tzinfo or UTC).astimezone(UTC)
    except (*SHAPE_ERRORS, OSError):
        return timezone.now()
    return read if 1970 <= read.year <= 9000 else timezone.now()
