from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from notifykit_client.resources.base import Resource
from notifykit_client.wire import load, segment


@dataclass(frozen=True)
class Device:
    id: str
    type: Literal["FCM", "WEBPUSH"]
    service: str | None
    registered_at: datetime


class Devices(Resource):
    def list(self, subscriber_id: str) -> Iterator[Device]:
        return self._each(Device, path_of(subscriber_id))

    def add(
        self, subscriber_id: str, *, token: str | None = None, subscription: dict[str, Any] | None = None
    ) -> Device:
        """Add an FCM token or a browser's subscription. A device that another subscriber has moves to this one."""
        return load(Device, self._call("POST", path_of(subscriber_id), token=token, subscription=subscription))

    def remove(
        self,
        subscriber_id: str,
        device_id: str | None = None,
        *,
        token: str | None = None,
        subscription: dict[str, Any] | None = None,
    ) -> bool:
        """Remove a device by its id, token or subscription, and return whether the subscriber had it."""
        reply = self._call("DELETE", path_of(subscriber_id), id=device_id, token=token, subscription=subscription)
        return bool(reply["deleted"])


def path_of(subscriber_id: str) -> str:
    return f"subscribers/{segment(subscriber_id)}/devices"
