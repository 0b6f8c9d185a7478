"""Exports subscribers as CSV that imports back to the same subscribers."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from uuid import UUID

from django.db.models import QuerySet

from notifykit.core.db.batches import BATCH_SIZE
from notifykit.core.spreadsheets.text import write_rows
from recipients.models import Subscriber
from recipients.preferences.choices import Switch, unsubscribe_switch
from recipients.subscribers.columns import DATA_JSON, DATA_PREFIX, OPT_OUTS
from recipients.subscribers.data import read_data, write_data
from recipients.subscribers.opt_outs import write_switches
from recipients.subscribers.search import addresses_of
from recipients.suppressions.lists import Reason, entries_among

COLUMNS = {"id": "external_id", **{name: name for name in ("email", "phone", "name", "locale", "time_zone")}}
MAX_DATA_COLUMNS = 500
MAX_NAME_LENGTH = 90  # With its prefix, it is still a heading that an import reads whole.


def export_subscribers(subscribers: QuerySet[Subscriber], *, with_data: bool) -> Iterator[str]:
    """Yield the file in pieces, with a few queries for each, so that a slow download holds no transaction open."""
    names = cell_names_of(subscribers) if with_data else []
    data_headings = [*(DATA_PREFIX + name for name in names), DATA_JSON] if with_data else []
    yield "\ufeff" + write_rows([[*COLUMNS, OPT_OUTS, *data_headings]])  # The mark tells Excel that it is UTF-8.
    rest = ordered = subscribers.order_by("id")
    while batch := list(rest[:BATCH_SIZE]):
        opt_outs = opt_outs_of(batch)
        yield write_rows(
            [
                *(getattr(subscriber, column) for column in COLUMNS.values()),
                write_switches(opt_outs[subscriber.id]),
                *(data_cells(subscriber, names) if with_data else ()),
            ]
            for subscriber in batch
        )
        rest = ordered.filter(id__gt=batch[-1].id)


def cell_names_of(subscribers: QuerySet[Subscriber]) -> list[str]:
    """Return the members of `data` that came from spreadsheets' columns, and so get columns again."""
    names: set[str] = set()
    for cell_names in subscribers.order_by().values_list("cell_names", flat=True).distinct().iterator():
        names.update(name for name in cell_names if len(name) <= MAX_NAME_LENGTH)
    return sorted(names)[:MAX_DATA_COLUMNS]


def data_cells(subscriber: Subscriber, names: Sequence[str]) -> list[str]:
    """Return a cell for each name, and then the rest of their data as JSON, which keeps its types."""
    data = read_data(subscriber.data)
    # Reading a file trims its cells.
    texts = {name for name in subscriber.cell_names if data[name] and data[name] == data[name].strip()}
    cells = [data.pop(name) if name in texts else "" for name in names]
    return [*cells, write_data(data) if data else ""]


def opt_outs_of(subscribers: Sequence[Subscriber]) -> dict[UUID, set[Switch]]:
    """Return what each subscriber has turned off, with the unsubscribes of their addresses."""
    opt_outs: dict[UUID, set[Switch]] = {}
    by_channel: dict[str, dict[UUID, str]] = defaultdict(dict)
    for subscriber in subscribers:
        opt_outs[subscriber.id] = {Switch.from_key(key) for key, value in subscriber.choices.items() if not value}
        for channel, address in addresses_of(subscriber).items():
            by_channel[channel][subscriber.id] = address
    for channel, addresses in by_channel.items():
        entries = entries_among(subscribers[0].tenant_id, channel, set(addresses.values()))
        for subscriber_id, address in addresses.items():
            topics = (topic for reason, topic in entries.get(address, ()) if reason == Reason.UNSUBSCRIBE)
            opt_outs[subscriber_id].update(unsubscribe_switch(channel, topic) for topic in topics)
    return opt_outs
