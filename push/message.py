"""A push, and the forms in which apps and browsers receive it."""

import hashlib
import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from math import ceil
from typing import Self
from uuid import UUID

from django.utils import timezone

from jobs.options import Priority
from providers.base import OutgoingMessage
from push.targets import Target, to_base64

CHANNEL = "push"
USUAL_TTL = 3 * 86_400
MAX_TTL = 28 * 86_400  # FCM refuses more.
URGENCIES: dict[int, str] = {Priority.CRITICAL: "high", Priority.NORMAL: "normal", Priority.LOW: "low"}

# Outcome codes that mean the same at every push provider.
DEAD = "device_gone"  # Rejected: the token or the subscription will never work again.
WRONG_KEY = "wrong_key"  # Declined: the device belongs to another project or key pair.

DECODER = json.JSONDecoder(parse_int=str, parse_float=str)


@dataclass(frozen=True)
class Attempt:
    """What one try needs that is not in the stored message. `targets` are by address, as they were at `began_at`."""

    targets: Mapping[str, Target]
    began_at: datetime
    expires_at: datetime | None = None
    priority: int = Priority.NORMAL


@dataclass(frozen=True, kw_only=True)
class Push(OutgoingMessage):
    """`data` is a JSON object as it was written, or empty. `attempt` is never stored."""

    devices: tuple[str, ...]
    title: str = ""
    body: str = ""
    url: str = ""
    data: str = ""
    collapse_key: str = ""
    attempt: Attempt | None = field(default=None, repr=False)

    @property
    def addresses(self) -> tuple[str, ...]:
        return self.devices

    @property
    def origin(self) -> str:
        return "these devices"

    def without(self, addresses: Collection[str]) -> Self:
        return replace(self, devices=tuple(address for address in self.devices if address not in addresses))

    @classmethod
    def from_bytes(cls, body: bytes) -> Self:
        stored = json.loads(body)
        return cls(**stored | {"devices": tuple(stored["devices"]), "pinned": tuple(stored["pinned"])})

    @property
    def current_attempt(self) -> Attempt:
        assert self.attempt is not None, "Only a prepared push is sent"
        return self.attempt

    @property
    def target(self) -> Target:
        """The one device that an adapter is to reach."""
        (address,) = self.owed
        return self.current_attempt.targets[address]

    @property
    def ttl(self) -> int:
        """The seconds for which a service is to keep it for a device that is offline."""
        if (expires_at := self.current_attempt.expires_at) is None:
            return USUAL_TTL
        return min(max(0, ceil((expires_at - timezone.now()).total_seconds())), MAX_TTL)

    def web_headers(self) -> dict[str, str]:
        """Return the headers of RFC 8030 that say how a push service is to treat it."""
        headers = {"TTL": str(self.ttl), "Urgency": URGENCIES[self.current_attempt.priority]}
        if self.collapse_key:  # A topic is at most 32 characters of base64url, and the push service can read it.
            headers["Topic"] = to_base64(hashlib.sha256(self.collapse_key.encode()).digest()[:24])
        return headers

    def for_browser(self, job_id: UUID) -> bytes:
        """Return the JSON that a service worker receives."""
        parts = {"title": self.title, "body": self.body, "url": self.url, "collapseKey": self.collapse_key}
        head = compact({"id": str(job_id)} | {name: text or None for name, text in parts.items()})
        return f'{head[:-1]},"data":{self.data or "{}"}}}'.encode()

    def for_app(self) -> dict[str, dict[str, str]]:
        """Return FCM's `notification` and `data`, whose values must all be strings."""
        notification = {name: text for name, text in (("title", self.title), ("body", self.body)) if text}
        return {
            "notification": notification,
            "data": dict(members(self.data)) | ({"url": self.url} if self.url else {}),
        }


def compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def members(raw: str) -> Iterator[tuple[str, str]]:
    """Yield the members of a JSON object that has no blanks. A value that is no string is its JSON, as written."""
    position = 1
    while position < len(raw) - 1:
        name, colon = DECODER.raw_decode(raw, position)
        value, end = DECODER.raw_decode(raw, colon + 1)
        written = raw[colon + 1 : end]
        yield name, value if written.startswith('"') else written
        position = end + 1
