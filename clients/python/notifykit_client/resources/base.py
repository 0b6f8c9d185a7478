from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, TypeVar
from urllib.parse import urlencode

from notifykit_client.transport import Transport
from notifykit_client.wire import Fields, Result, flattened, load, to_fields, to_json

Item = TypeVar("Item")
MAX_BATCH = 1000


class Resource:
    """A group of calls. Each is a small file here, and an attribute of `NotifyKit`."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def _call(self, method: str, path: str, /, **fields: Any) -> Any:
        return self._transport.call(method, path, to_json(to_fields(fields)) if fields else None).data

    def _each(self, kind: type[Result], path: str, /, **filters: Any) -> Iterator[Result]:
        return (load(kind, row) for row in self._rows(path, **filters))

    def _rows(self, path: str, /, **filters: Any) -> Iterator[Fields]:
        """Yield a list's rows. The caller may add or delete some as it goes, and still gets each of the others once."""

        def get_page(**position: object) -> Any:
            return self._call("GET", f"{path}?{urlencode(flattened(to_fields(filters)) | position | {'limit': 100})}")

        reply = get_page()
        rows, page = reply["data"], 1
        # Numbered pages shift when the list changes, so they are all read before the caller can change it.
        while "nextCursor" not in reply["pagination"] and page < reply["pagination"]["totalPages"]:
            page += 1
            reply = get_page(page=page)
            rows += reply["data"]
        yield from rows
        while cursor := reply["pagination"].get("nextCursor"):
            reply = get_page(cursor=cursor)
            yield from reply["data"]


def batches_of(items: Iterable[Item]) -> Iterator[list[Item]]:
    """Yield lists of as many as one call takes."""
    if isinstance(items, str):
        raise TypeError("Pass a list, not one string")
    rest = iter(items)
    while batch := list(islice(rest, MAX_BATCH)):
        yield batch


def exactly_one(**arguments: str | None) -> str:
    """Return the value of an argument that has two names. Raise `TypeError` unless just one of them was passed."""
    values = [value for value in arguments.values() if value is not None]
    if len(values) != 1:
        raise TypeError(f"Pass exactly one of {' and '.join(arguments)}")
    return values[0]


def address_fields(address: str | None, channel: str | None, email: str | None) -> Fields:
    """Return the fields that name an address. Without a channel it is `email`, which every server version takes."""
    address = exactly_one(address=address, email=email)
    return {"email": address} if channel is None else {"channel": channel, "address": address}
