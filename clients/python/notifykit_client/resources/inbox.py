from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from notifykit_client.resources.base import Resource


@dataclass(frozen=True)
class InboxMessage:
    job_id: str
    type: str
    payload: dict[str, Any]
    created_at: datetime


class Inbox(Resource):
    def list(self) -> Iterator[InboxMessage]:
        """Return what test keys have sent, newest first."""
        return self._each(InboxMessage, "inbox")
