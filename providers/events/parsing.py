"""Reading events, of which even a genuine one may hold anything."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from hashlib import sha256
from typing import NamedTuple, TypeVar
from uuid import UUID

from django.utils import timezone

from emails.message import parse_mailbox
from jobs.outcomes import Unsent
from notifykit.core.api.fields import storable
from notifykit.core.errors import Invalid
from providers.base import ProviderEvent
from providers.http import JOB_ID, MAX_TEXT, MISSHAPEN, text_at

Shape = TypeVar("Shape")


class Meaning(NamedTuple):
    type: str
    suppress: str = ""
    unsent: Unsent | None = None


FAILED = Meaning("failed")
NOT_SENT = Meaning("failed", unsent=Unsent.ERROR)
HARD_BOUNCE = Meaning("bounced", "hard_bounce")
COMPLAINT = Meaning("complained", "complaint")
UNSUBSCRIBE = Meaning("unsubscribed", "unsubscribe")


def dropped(suppress: str) -> Meaning:
    """The provider sent nothing, because the address is on its own suppression list."""
    return Meaning("failed", suppress, Unsent.SUPPRESSED)


def header(headers: Mapping[str, str], name: str) -> str:
    return next((value for given, value in headers.items() if given.lower() == name), "")


def parse(body: bytes, shape: type[Shape]) -> Shape:
    try:
        data = json.loads(body)
    except (ValueError, RecursionError):
        raise Invalid("The body is not JSON") from None
    if not isinstance(data, shape):
        raise Invalid(f"The body must be a JSON {'array' if shape is list else 'object'}")
    return data


def events_for(
    meaning: Meaning | None, recipient: str, *, key: str, at: object, metadata: object, message_id: str, detail: str
) -> list[ProviderEvent]:
    """One event, or none if it means nothing to us or names nobody."""
    if meaning is None or not key or len(recipient) > 700:
        return []
    try:
        address = parse_mailbox(recipient.strip()).key
    except ValueError:
        return []
    event = ProviderEvent(
        type=meaning.type,
        key=sha256(f"{key}/{address}".encode(errors="replace")).hexdigest()[:32],
        recipient=address,
        occurred_at=moment(at),
        job_id=job_id_in(metadata),
        message_id=storable(message_id, 200),
        detail=storable(detail, MAX_TEXT),
        suppress=meaning.suppress,
        unsent=meaning.unsent,
    )
    return [event]


def moment(at: object) -> datetime:
    """A bounce with an unreadable time is still a bounce."""
    try:
        read = datetime.fromtimestamp(at, UTC) if isinstance(at, int | float) else datetime.fromisoformat(str(at))
        read = read.replace(tzinfo=read.tzinfo or UTC).astimezone(UTC)
    except (*MISSHAPEN, OSError):
        return timezone.now()
    return read if 1970 <= read.year <= 9000 else timezone.now()


def job_id_in(metadata: object) -> UUID | None:
    try:
        return UUID(text_at(metadata, JOB_ID))
    except ValueError:
        return None
