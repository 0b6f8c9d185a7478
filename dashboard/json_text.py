"""JSON as a person reads and types it in a form. Its numbers keep their digits."""

import re

from notifykit.core.api.parsing import STRING, RawJson, Reader
from notifykit.core.errors import Invalid

JSON_TOKEN = re.compile(rf'{STRING}|\[\]|{{}}|[^"\[\]{{}},:]+|.')
MAX_INDENTED_LENGTH = 128 * 1024  # So that the form can be sent back within its body's limit.


def parse_json(text: str, *, field: str, max_bytes: int, expected: str) -> RawJson | None:
    """Return the object or array that was typed, or None if nothing was. `expected` describes it, for an error."""
    reader = Reader(text.removeprefix("\ufeff"))
    try:
        parsed = reader.raw(field, max_bytes) if reader.peek() in ("{", "[") else None
    except ValueError as error:
        raise Invalid(f"is not valid JSON: {error}", field=field) from None
    if reader.peek():
        raise Invalid(f"must be {expected}", field=field)
    return parsed


def indented(compact: str) -> str:
    """Return compact JSON with a value on each line, unless that is too long. `json` would change its numbers."""
    pieces, depth = [], 0
    for token in JSON_TOKEN.findall(compact):
        if token in ("}", "]"):
            depth -= 1
            pieces.append(f"\n{'  ' * depth}{token}")
        elif token in ("{", "[", ","):
            depth += token != ","
            pieces.append(f"{token}\n{'  ' * depth}")
        else:
            pieces.append(": " if token == ":" else token)
    return "".join(pieces) if sum(map(len, pieces)) <= MAX_INDENTED_LENGTH else compact
