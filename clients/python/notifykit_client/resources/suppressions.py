from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Literal
from urllib.parse import urlencode

from notifykit_client.resources.base import Resource
from notifykit_client.wire import load, segment

Reason = Literal["hard_bounce", "complaint", "unsubscribe", "manual"]


@dataclass(frozen=True)
class Suppression:
    channel: str
    address: str | None
    email: str | None
    reason: Reason
    created_at: datetime


@dataclass(frozen=True)
class Imported:
    added: int
    already_listed: int


class Suppressions(Resource):
    def list(self, *, q: str | None = None, reason: Reason | None = None) -> Iterator[Suppression]:
        return self._each(Suppression, "suppressions", q=q, reason=reason)

    def add(self, email: str, reason: Reason = "manual") -> Suppression:
        return load(Suppression, self._call("POST", "suppressions", email=email, reason=reason))

    def remove(self, email: str) -> None:
        self._call("DELETE", f"suppressions/{segment(email)}")

    def import_csv(self, content: bytes, *, reason: Reason | None = None) -> Imported:
        """`reason` is for the rows that show none. Nothing is stored unless every row is good."""
        path = f"suppressions/import?{urlencode({'reason': reason or ''})}"
        return load(Imported, self._transport.call("POST", path, content, content_type="text/csv").data)

    def export_csv(self) -> bytes:
        return bytes(self._call("GET", "suppressions/export"))
