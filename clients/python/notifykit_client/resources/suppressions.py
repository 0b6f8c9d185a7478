from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Literal
from urllib.parse import urlencode

from notifykit_client.resources.base import Resource, address_fields, exactly_one
from notifykit_client.wire import load, segment, to_fields

Reason = Literal["hard_bounce", "complaint", "unsubscribe", "manual", "replied_stop"]


@dataclass(frozen=True)
class Suppression:
    channel: str
    address: str | None
    email: str | None
    reason: Reason
    created_at: datetime
    topic: str | None = None


@dataclass(frozen=True)
class Imported:
    added: int
    already_listed: int


class Suppressions(Resource):
    """The addresses that get nothing. `channel` is "email" by default, and `email` is an alias of `address`."""

    def list(
        self,
        *,
        q: str | None = None,
        reason: Reason | None = None,
        channel: str | None = None,
        address: str | None = None,
    ) -> Iterator[Suppression]:
        return self._each(Suppression, "suppressions", q=q, reason=reason, channel=channel, address=address)

    def add(
        self,
        address: str | None = None,
        reason: Reason | None = None,
        *,
        channel: str | None = None,
        email: str | None = None,
        topic: str | None = None,
    ) -> Suppression:
        """List an address. The reason is "manual" by default, or "unsubscribe" if it is leaving one `topic`."""
        fields = address_fields(address, channel, email)
        return load(Suppression, self._call("POST", "suppressions", reason=reason, topic=topic, **fields))

    def remove(
        self,
        address: str | None = None,
        *,
        channel: str | None = None,
        email: str | None = None,
        reason: Reason | None = None,
        topic: str | None = None,
    ) -> tuple[Reason, ...]:
        """Remove an address's blocks, or its entry for one `reason` or `topic`. Return the reasons that remain.

        An unsubscribe goes only if there is no block, or if `reason` names it.
        """
        address = exactly_one(address=address, email=email)
        path = f"suppressions/{segment(address, reserved=('import', 'export'), allow_slash=True)}"
        query = urlencode(to_fields({"channel": channel, "reason": reason, "topic": topic}))
        return tuple(self._call("DELETE", f"{path}?{query}" if query else path).get("remaining", ()))

    def import_csv(
        self,
        content: bytes,
        *,
        reason: Reason | None = None,
        encoding: str | None = None,
        email_column: str | None = None,
    ) -> Imported:
        """Import a CSV or .xlsx file, unless any row is bad. `reason` is for the rows that have none."""
        query = urlencode(to_fields({"reason": reason, "encoding": encoding, "email_column": email_column}))
        path = f"suppressions/import?{query}"
        return load(Imported, self._transport.call("POST", path, content, content_type="text/csv").data)

    def export_csv(self) -> bytes:
        return bytes(self._call("GET", "suppressions/export"))
