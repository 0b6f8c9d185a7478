"""What an adapter implements if its provider posts events. Even a genuine event may hold anything."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple, TypeVar
from uuid import UUID

from django.utils import timezone

from jobs.channels import CHANNELS
from jobs.events import digest
from jobs.outcomes import Event, Unsent
from notifykit.core.api.fields import Fields, storable
from notifykit.core.errors import Invalid
from notifykit.core.ids import parse_id
from providers.http import JOB_ID, MAX_TEXT, SHAPE_ERRORS, text_at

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


class EventAdapter(ABC):
    """Its schema has an `eventSecret`, and each of its providers gets an event URL."""

    channel: str
    type: str

    def new_event_secret(self) -> str | None:
        """Return a new secret, if we choose it. It is committed before `register_events`, whose test may use it."""
        return None

    @abstractmethod
    def register_events(self, credentials: Fields, url: str) -> str:
        """Make or adopt the provider's webhook for this URL, and return its secret, or raise a `Refusal`."""

    @abstractmethod
    def is_genuine(self, secret: str, headers: Mapping[str, str], body: bytes) -> bool:
        """Return whether the provider made this request. Never raise, and parse nothing of the body."""

    @abstractmethod
    def parse_events(self, headers: Mapping[str, str], body: bytes) -> list[ProviderEvent]:
        """Return the events in a request, less any that are unknown or malformed. Raise `Invalid` if all of it is."""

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


def dropped(suppress: str) -> Meaning:
    """Return the meaning of a message that was not sent because the address is on the provider's own list."""
    return Meaning("failed", suppress, Unsent.SUPPRESSED)


def header(headers: Mapping[str, str], name: str) -> str:
    return next((value for given, value in headers.items() if given.lower() == name), "")


def parse_json(body: bytes, shape: type[Shape]) -> Shape:
    try:
        data = json.loads(body)
    except (ValueError, RecursionError):
        raise Invalid("The body is not JSON") from None
    if not isinstance(data, shape):
        raise Invalid(f"The body must be a JSON {'array' if shape is list else 'object'}")
    return data


def parse_time(at: object) -> datetime:
    """Read Unix seconds or ISO 8601. Anything else is now, because a bounce with a bad time is still a bounce."""
    try:
        read = datetime.fromtimestamp(at, UTC) if isinstance(at, int | float) else datetime.fromisoformat(str(at))
        read = read.replace(tzinfo=read.tzinfo or UTC).astimezone(UTC)
    except (*SHAPE_ERRORS, OSError):
        return timezone.now()
    return read if 1970 <= read.year <= 9000 else timezone.now()
