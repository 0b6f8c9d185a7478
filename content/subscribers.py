"""What a template sees of a subscriber, on any channel."""

import json

from content.values import Cell, Number, as_typed
from notifykit.core.api.fields import Fields
from recipients.models import Subscriber
from recipients.subscribers.data import read_data, write_data

SUBSCRIBER = "subscriber"


def fields_of(subscriber: Subscriber) -> dict[str, str | None]:
    """Return the fields that templates may read, with None for an empty one. The chat URL is a secret."""
    return {
        "id": subscriber.external_id,
        "email": subscriber.email or None,
        "phone": subscriber.phone or None,
        "name": subscriber.name or None,
        "locale": subscriber.locale or None,
        "timeZone": subscriber.time_zone or None,
    }


def data_of(subscriber: Subscriber) -> Fields:
    """Return their `data`, as `read_data` does. An empty cell is left out, as it is from a file's row."""
    data = read_data(subscriber.data)
    return {name: value for name, value in data.items() if value != "" or name not in subscriber.cell_names}


def encode_subscriber(subscriber: Subscriber) -> str:
    """Return the subscriber as they are now, in JSON that a message can keep."""
    return write_data({**fields_of(subscriber), "data": data_of(subscriber), "cells": subscriber.cell_names})


def decode_subscriber(text: str) -> Fields:
    """Return the value of `subscriber`. In any dialect, its imported text is read as cells and the rest as JSON."""
    stored = json.loads(text, parse_float=Number)
    cells, subscriber = set(stored.pop("cells")), as_typed(stored)
    data = {name: Cell(value) if name in cells else value for name, value in subscriber["data"].items()}
    return {**subscriber, "data": data}
