from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime

from notifykit_client.resources.base import Resource, batches_of
from notifykit_client.resources.subscribers import Subscriber
from notifykit_client.wire import load, segment


@dataclass(frozen=True)
class SubscriberList:
    key: str
    name: str
    size: int
    updated_at: datetime


class Lists(Resource):
    def list(self) -> Iterator[SubscriberList]:
        return self._each(SubscriberList, "lists")

    def get(self, key: str) -> SubscriberList:
        return load(SubscriberList, self._call("GET", f"lists/{segment(key)}"))

    def save(self, key: str, *, name: str | None = None) -> SubscriberList:
        """Make or rename the list. Its members stay."""
        return load(SubscriberList, self._call("PUT", f"lists/{segment(key)}", name=name))

    def delete(self, key: str) -> None:
        """Delete the list. Its subscribers stay."""
        self._call("DELETE", f"lists/{segment(key)}")

    def members(self, key: str) -> Iterator[Subscriber]:
        return self._each(Subscriber, members_path(key))

    def add_members(self, key: str, subscriber_ids: Iterable[str]) -> int:
        """Add subscribers, 1,000 in each call, and return how many were not in the list."""
        path = members_path(key)
        return sum(self._call("POST", path, subscribers=ids)["added"] for ids in batches_of(subscriber_ids))

    def remove_members(self, key: str, subscriber_ids: Iterable[str]) -> int:
        """Remove subscribers, 1,000 in each call, and return how many were in the list."""
        path = members_path(key)
        return sum(self._call("DELETE", path, subscribers=ids)["removed"] for ids in batches_of(subscriber_ids))


def members_path(key: str) -> str:
    return f"lists/{segment(key)}/members"
