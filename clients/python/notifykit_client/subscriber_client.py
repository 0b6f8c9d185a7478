"""The calls under /me, which a subscriber's own app makes with their token in place of an API key."""

import json
import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPException
from typing import Any, Unpack

from notifykit_client.errors import NoReply
from notifykit_client.resources.base import Resource
from notifykit_client.resources.devices import Device
from notifykit_client.resources.subscribers import FeedItem, PreferenceFields, Preferences, with_nulls
from notifykit_client.transport import Transport
from notifykit_client.wire import load, segment, to_json


@dataclass(frozen=True)
class OwnPreferences(Preferences):
    """`available` has the topics and channels to choose from, with the API's field names."""

    available: dict[str, Any]


@dataclass(frozen=True)
class FeedState:
    unread: int
    version: int


class TokenTransport(Transport):
    key_pattern = re.compile(r"(?!nh_)[!-~]{32,}")
    key_problem = "The token is malformed: make one with subscribers.token. An API key does not work here"

    def headers(self) -> dict[str, str]:
        return {"User-Agent": "notifykit-client", "Authorization": f"Bearer {self.key}"}


class SubscriberClient(Resource):
    """Each call that marks feed items returns how many are then unread."""

    def __init__(self, url: str, token: str, *, timeout: float = 30, retries: int = 4) -> None:
        super().__init__(TokenTransport(url, token, timeout=timeout, retries=retries))

    def preferences(self) -> OwnPreferences:
        return load(OwnPreferences, self._call("GET", "me/preferences"))

    def change_preferences(self, **fields: Unpack[PreferenceFields]) -> OwnPreferences:
        """Change the choices that are passed. `None` forgets one."""
        return load(OwnPreferences, self._transport.call("PATCH", "me/preferences", to_json(with_nulls(fields))).data)

    def feed(self, *, read: bool | None = None, archived: bool = False) -> Iterator[FeedItem]:
        """Yield the feed's items, newest first. With `archived`, yield the archived ones instead."""
        return self._each(FeedItem, "me/feed", read=read, archived=archived)

    def mark_all_read(self, *, up_to: str | None = None) -> int:
        """Mark the feed as read. With `up_to`, items that are newer than that one stay."""
        return int(self._call("POST", "me/feed/read-all", up_to=up_to)["unread"])

    def mark_read(self, item_id: str) -> int:
        return self._mark(item_id, "read")

    def mark_unread(self, item_id: str) -> int:
        return self._mark(item_id, "unread")

    def archive(self, item_id: str) -> int:
        return self._mark(item_id, "archive")

    def unarchive(self, item_id: str) -> int:
        return self._mark(item_id, "unarchive")

    def follow(self) -> Iterator[FeedState]:
        """Yield the feed's state at once and after each change, until the server ends the stream."""
        transport = self._transport
        with closing(transport.connect()) as connection:
            try:
                connection.request("GET", f"{transport.root}me/stream", headers=transport.headers())
                response = connection.getresponse()
                if response.headers.get_content_type() != "text/event-stream":
                    transport.read(response.status, response.headers, response.read())  # Raises the reply's error.
                for line in response:
                    if line.startswith(b"data:"):
                        yield load(FeedState, json.loads(line.removeprefix(b"data:")))
            except (OSError, HTTPException) as error:
                raise NoReply(f"The stream from {transport.host} broke: {type(error).__name__}") from None

    def add_device(self, *, token: str | None = None, subscription: dict[str, Any] | None = None) -> Device:
        return load(Device, self._call("POST", "me/devices", token=token, subscription=subscription))

    def remove_device(
        self, device_id: str | None = None, *, token: str | None = None, subscription: dict[str, Any] | None = None
    ) -> bool:
        """Remove a device by its id, token or subscription, and return whether they had it."""
        return bool(self._call("DELETE", "me/devices", id=device_id, token=token, subscription=subscription)["deleted"])

    def push_key(self) -> str | None:
        """Return the key with which a browser subscribes, or None if there is no Web Push provider."""
        key: str | None = self._call("GET", "me/push-key")["publicKey"]
        return key

    def _mark(self, item_id: str, action: str) -> int:
        return int(self._call("POST", f"me/feed/{segment(item_id)}/{action}")["unread"])
