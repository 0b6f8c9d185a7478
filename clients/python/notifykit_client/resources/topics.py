from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, TypedDict, Unpack

from notifykit_client.resources.base import Resource
from notifykit_client.wire import load, segment, to_fields, to_json


@dataclass(frozen=True)
class Topic:
    key: str
    name: str
    description: str
    default: Literal["on", "off"]
    required: bool
    locales: dict[str, dict[str, str]]
    updated_at: datetime


class TopicFields(TypedDict, total=False):
    name: str | None
    description: str | None
    default: Literal["on", "off"]
    required: bool
    locales: dict[str, dict[str, str]] | None


class Topics(Resource):
    def list(self) -> Iterator[Topic]:
        return self._each(Topic, "topics")

    def get(self, key: str) -> Topic:
        return load(Topic, self._call("GET", f"topics/{segment(key)}"))

    def save(self, key: str, **fields: Unpack[TopicFields]) -> Topic:
        """Make the topic, or replace every field."""
        return load(Topic, self._transport.call("PUT", f"topics/{segment(key)}", to_json(to_fields(fields))).data)

    def delete(self, key: str) -> None:
        self._call("DELETE", f"topics/{segment(key)}")
