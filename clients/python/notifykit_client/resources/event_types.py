from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from notifykit_client.resources.base import Resource
from notifykit_client.wire import load, segment

Example = dict[str, Any] | list[Any]


@dataclass(frozen=True)
class EventType:
    type: str
    description: str
    example: Example | None
    created_at: datetime
    updated_at: datetime


class EventTypes(Resource):
    def list(self) -> Iterator[EventType]:
        return self._each(EventType, "event-types")

    def get(self, type: str) -> EventType:
        return load(EventType, self._call("GET", path_of(type)))

    def save(self, type: str, *, description: str | None = None, example: Example | None = None) -> EventType:
        """Create or replace a type. `example` is an event's `data`."""
        return load(EventType, self._call("PUT", path_of(type), description=description, example=example))

    def delete(self, type: str) -> None:
        self._call("DELETE", path_of(type))


def path_of(type: str) -> str:
    return f"event-types/{segment(type, allow_slash=True)}"
