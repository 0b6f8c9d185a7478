"""A subscriber's `data`: a JSON object whose numbers keep their digits."""

import json
from typing import Any

from notifykit.core.api.fields import Fields
from notifykit.core.api.parsing import RawJson

MAX_DATA_BYTES = 32 * 1024
# With an option, `json.dumps` and `json.loads` would make these again for every value.
ENCODER = json.JSONEncoder(ensure_ascii=False)
DECODER = json.JSONDecoder(parse_int=RawJson, parse_float=RawJson)


def read_data(text: str) -> Fields:
    """Return the object, with each number as a `RawJson`."""
    data: Fields = DECODER.decode(text or "{}")
    return data


def write_data(value: object) -> str:
    """Return JSON with its strings in one spelling, so that an erasure can search it."""
    match value:
        case RawJson():
            return value.text
        case dict():
            return "{" + ",".join(f"{write_data(name)}:{write_data(item)}" for name, item in value.items()) + "}"
        case list():
            return "[" + ",".join(map(write_data, value)) + "]"
        case _:
            return ENCODER.encode(value)


def merged(current: Any, patch: Any) -> Any:
    """Apply a merge patch, as RFC 7396 defines it: objects are merged, null removes, and all else replaces."""
    if not isinstance(patch, dict):
        return patch
    result = dict(current) if isinstance(current, dict) else {}
    for name, value in patch.items():
        if value is None:
            result.pop(name, None)
        else:
            result[name] = merged(result.get(name), value)
    return result
