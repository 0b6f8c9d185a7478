import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Required, TypedDict, Unpack
from urllib.parse import urlencode

from notifykit_client.resources.base import Resource
from notifykit_client.transport import Reply
from notifykit_client.wire import Fields, Number, camel, json_text, load, snake, to_fields


class Entry(TypedDict, total=False):
    """`definition` has the API's own field names. With `revision`, the item must still have that one."""

    name: Required[str]
    definition: Fields
    delete: bool
    revision: str


class Entries(TypedDict, total=False):
    layouts: Sequence[Entry]
    templates: Sequence[Entry]
    topics: Sequence[Entry]
    event_types: Sequence[Entry]
    workflows: Sequence[Entry]


KINDS = tuple(Entries.__annotations__)


@dataclass(frozen=True)
class Item:
    name: str
    revision: str
    definition: Fields


@dataclass(frozen=True)
class Snapshot:
    """`items` and `applied` are by kind, such as `event_types`, and then by name."""

    tenant_id: str
    tenant_name: str
    items: dict[str, dict[str, Item]]
    applied: dict[str, dict[str, str]]
    starter_layout: str | None


@dataclass(frozen=True)
class Change:
    name: str
    action: Literal["create", "update", "delete", "keep"]
    revision: str
    definition: Fields | None


class Configuration(Resource):
    def get(self) -> Snapshot:
        """Return every layout, template, topic, event type and workflow. A fraction in one is a `Decimal`."""
        items: dict[str, dict[str, Item]] = {kind: {} for kind in KINDS}
        query = ""
        while True:
            page = exact(self._transport.call("GET", f"configuration?{query}"))
            for kind in KINDS:
                items[kind] |= {item["name"]: load(Item, item) for item in page[camel(kind)]}
            if page["next"] is None:
                applied = {snake(kind): revisions for kind, revisions in page["applied"].items()}
                return Snapshot(page["tenant"]["id"], page["tenant"]["name"], items, applied, page["starterLayout"])
            query = urlencode({"after": page["next"]})

    def apply(self, *, dry_run: bool = False, **entries: Unpack[Entries]) -> dict[str, list[Change]]:
        """Make all these changes or none. Return what became of each entry, by kind and in order."""
        # An example may hold half a surrogate pair, which JSON can carry only as an escape.
        body = json_text(to_fields({**entries, "dry_run": dry_run})).encode(errors="backslashreplace")
        reply = exact(self._transport.call("POST", "configuration", body))
        return {kind: [load(Change, change) for change in reply[camel(kind)]] for kind in KINDS}


def exact(reply: Reply) -> Any:
    return json.loads(reply.content, parse_float=Number)["data"]
