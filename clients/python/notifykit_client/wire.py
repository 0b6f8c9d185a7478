"""Converts between Python's names and values and the API's."""

import json
import re
import secrets
from collections.abc import Collection, Mapping
from dataclasses import is_dataclass
from datetime import datetime
from decimal import Decimal
from functools import cache
from types import UnionType
from typing import Any, TypeVar, cast, get_args, get_origin, get_type_hints
from urllib.parse import quote

Result = TypeVar("Result")
Fields = dict[str, Any]
hints_of = cache(get_type_hints)


def camel(name: str) -> str:
    return re.sub(r"_(.?)", lambda match: match[1].upper(), name)


def snake(name: str) -> str:
    return re.sub(r"[A-Z]", lambda match: f"_{match[0].lower()}", name)


def to_fields(values: Mapping[str, Any]) -> Fields:
    """Return the values as the API's fields. Only the top level is renamed: a payload or headers stay as they are."""
    return {camel(name): to_value(name, value) for name, value in values.items() if value is not None}


def flattened(fields: Fields) -> Fields:
    """Return fields for a query, which cannot nest: an object's entries are named as `metadata.orderId`."""
    flat: Fields = {}
    for name, value in fields.items():
        flat |= {f"{name}.{key}": inner for key, inner in value.items()} if isinstance(value, dict) else {name: value}
    return flat


def to_value(name: str, value: Any) -> Any:
    if not isinstance(value, datetime):
        return value
    if value.utcoffset() is None:
        raise ValueError(f"{name} needs a time zone, as in datetime.now(UTC)")
    return value.isoformat()


class Number(Decimal):
    """A number that was read from JSON, and is written again as it was spelt."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __str__(self) -> str:
        return self.text


def to_json(fields: Fields) -> bytes:
    return json_text(fields).encode()


def json_text(fields: Fields, *, indent: int | None = None) -> str:
    """Return the fields as JSON, in which a `Decimal` is a number with all its digits."""
    mark = secrets.token_hex(16)  # `json` cannot write such a number, so it writes a marked string to be unquoted.

    def marked(value: object) -> str:
        if not isinstance(value, Decimal):
            raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")
        if not value.is_finite():
            raise ValueError(f"{value} is not a number that JSON can hold")
        return f"<{mark}{value!s}{mark}>"

    separators = (",", ": " if indent else ":")
    text = json.dumps(fields, ensure_ascii=False, allow_nan=False, indent=indent, separators=separators, default=marked)
    return text.replace(f'"<{mark}', "").replace(f'{mark}>"', "")


def segment(text: str, *, reserved: Collection[str] = (), allow_slash: bool = False) -> str:
    """Return a name or an id as a part of a path, or raise `ValueError` if it could lead to another call.

    `reserved` has the calls that sit beside it. A server of release 0.1.0, or a proxy that decodes paths, would take
    an escaped slash for a real one.
    """
    if text in (None, "", ".", "..", *reserved) or ("/" in str(text) and not allow_slash):
        raise ValueError(f"{text!r} is not a name or an id")
    return quote(str(text), safe="")


def load(kind: type[Result], data: Any) -> Result:
    """Fill a dataclass from a reply. Fields that a newer server adds are ignored."""
    return cast(Result, convert(kind, data))


def convert(kind: Any, data: Any) -> Any:
    if data is None:
        return None
    if get_origin(kind) is UnionType:
        return convert(get_args(kind)[0], data)
    if get_origin(kind) is list:
        return [convert(get_args(kind)[0], item) for item in data]
    if kind is datetime:
        return datetime.fromisoformat(data)
    if isinstance(kind, type) and is_dataclass(kind):
        return kind(**{name: convert(hint, data.get(camel(name))) for name, hint in hints_of(kind).items()})
    return data


def form_of(content: bytes | None, options: Mapping[str, Any]) -> tuple[bytes, str]:
    """Return an upload's body and its content type. `content` is its file, if it has one."""
    parts = {
        f'name="{field}"': to_json(value) if isinstance(value, dict) else str(value).encode()
        for field, value in to_fields(options).items()
    }
    if content is not None:
        parts['name="file"; filename="recipients.csv"'] = content
    boundary = secrets.token_hex(16)
    body = b"".join(
        f"--{boundary}\r\nContent-Disposition: form-data; {names}\r\n\r\n".encode() + value + b"\r\n"
        for names, value in parts.items()
    )
    return body + f"--{boundary}--\r\n".encode(), f"multipart/form-data; boundary={boundary}"
