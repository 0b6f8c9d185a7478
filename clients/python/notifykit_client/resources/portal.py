from dataclasses import dataclass, field
from datetime import datetime

from notifykit_client.resources.base import Resource
from notifykit_client.wire import load, segment


@dataclass(frozen=True)
class PortalLink:
    url: str = field(repr=False)
    expires_at: datetime


class Portal(Resource):
    def link(self, consumer: str, *, read_only: bool = False, expires_in: int | None = None) -> PortalLink:
        """Make a link to a consumer's portal. It works once, within `expires_in` seconds."""
        return load(PortalLink, self._call("POST", path_of(consumer), read_only=read_only, expires_in=expires_in))

    def end_sessions(self, consumer: str) -> int:
        """End a consumer's sessions and unused links, and return their number."""
        return int(self._call("DELETE", path_of(consumer))["count"])


def path_of(consumer: str) -> str:
    return f"consumers/{segment(consumer, allow_slash=True)}/portal"
