"""Read a request's JSON in bounded memory, keeping the parts that we pass on exactly as they were written.

The reader works on bytes, because one emoji makes Python store a whole string at four bytes a character.
"""

import codecs
import dataclasses
import json
import re
from collections.abc import Callable, Mapping
from itertools import islice
from typing import IO, Any, NoReturn

from django.conf import settings
from django.utils.http import parse_header_parameters
from rest_framework.parsers import BaseParser

from notifykit.core.errors import Invalid, TooLarge

MAX_RAW_BYTES = 256 * 1024  # Unless a field sets its own limit.
MAX_DEPTH = 64
MAX_FIELDS = 100
MAX_VALUES = 1000  # In a request's or a batch item's lists and objects, raw ones aside. An email can need 790.
MAX_BATCH = 1000
PIECE_BYTES = 64 * 1024  # The most that is decoded at once.

BLANKS = b" \t\r\n"
BLANK = re.compile(rb"[ \t\r\n]*")
# The closing quote is optional, so that a string left open is scanned only once.
STRING = r'"(?:[^"\\]++|\\.)*+"?'
QUOTED = STRING.encode()
SCALAR = re.compile(QUOTED + rb"|[\w.+-]*")
STRING_OR_BRACKET = re.compile(QUOTED + rb"|[\[\]{}]")
TOKEN = re.compile(QUOTED + rb'|[^" \t\r\n]+')
UP_TO_NEXT_VALUE = re.compile(rb'(?:[^",\[{]++|%b)*+(?:([,\[{])|\Z)' % QUOTED)
# Part of a string that ends between characters, and not within an escape or a surrogate pair.
STRING_PIECE = re.compile(rb"(?:[^\\]{1,64}+[\x80-\xbf]{0,3}+|(?:\\u[dD][89abAB]..)?\\u.{4}|\\.?){1,1000}+", re.DOTALL)


def nested(depth: int) -> bytes:
    """Return a pattern for an object or array of at most this many levels. It checks only that brackets pair up."""
    inner = b"|" + nested(depth - 1) if depth > 1 else b""
    return rb'[\[{](?:[^"\[\]{}]++|%b%b)*+[\]}]' % (QUOTED, inner)


CONTAINER = re.compile(nested(MAX_DEPTH))
BATCH_ITEM = re.compile(nested(MAX_DEPTH + 1))


@dataclasses.dataclass(frozen=True, slots=True)
class RawJson:
    """A JSON object or array as its sender wrote it, less the blanks between tokens."""

    text: str


@dataclasses.dataclass(frozen=True, slots=True)
class Layout:
    """The fields of an object that are not simply decoded. `Schema.layout` returns a schema's."""

    raw: Mapping[str, int] = dataclasses.field(default_factory=dict)  # Those kept as `RawJson`, with their limits.
    batches: Mapping[str, "Layout"] = dataclasses.field(default_factory=dict)  # Lists, with their items' layout.
    by_type: Mapping[str, "Layout"] = dataclasses.field(default_factory=dict)  # For an object whose `type` decides.
    objects: Mapping[str, "Layout"] = dataclasses.field(default_factory=dict)  # Each is read like a whole request.

    def of_type(self, name: object) -> "Layout":
        return self.by_type.get(name[:100].lower(), self) if isinstance(name, str) else self


@dataclasses.dataclass(frozen=True, slots=True, repr=False)
class BatchItem:
    """An item of a batch that is parsed only when it is wanted, so that a batch is never in memory as objects."""

    body: bytes
    start: int
    field: str
    layout: Layout

    def read(self) -> object:
        return Reader(self.body, self.start).checked(lambda reader: reader.item(self.field, self.layout))


def reject_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


DECODER = json.JSONDecoder(parse_constant=reject_constant)
CHECKER = json.JSONDecoder(parse_constant=reject_constant, parse_int=len, parse_float=len, object_pairs_hook=len)


class Reader:
    """Walks a request and its batch items, and measures each value before the standard library decodes it."""

    def __init__(self, source: str | bytes, at: int = 0) -> None:
        self.body = source.encode() if isinstance(source, str) else source
        self.at = at
        self.values = 0

    def checked(self, read: Callable[["Reader"], object]) -> object:
        try:
            return read(self)
        except ValueError as error:
            raise Invalid(f"The body is not valid JSON in UTF-8: {error}", code="invalid_json") from None

    def document(self, layout: Layout) -> object:
        document = self.item("", layout)
        if self.peek():
            self.fail("Extra data")
        return document

    def item(self, field: str, layout: Layout) -> object:
        """Read a whole request, or one item of a batch."""
        if self.peek() != "{":
            return self.value(field)
        fields: dict[str, object] = {}
        postponed: list[tuple[str, str, int]] = []

        def read_container(name: str, path: str) -> object:
            limit = layout.of_type(fields.get("type")).raw.get(name)
            return self.value(path) if limit is None else self.raw(path, limit)

        def read_field() -> None:
            name = self.name(field)
            path = f"{field}.{name}" if field else name
            if name in fields:
                raise Invalid("is given twice", field=path)
            if len(fields) == MAX_FIELDS:
                raise Invalid(f"More than {MAX_FIELDS} fields", field=field)
            if name in layout.batches and self.peek() == "[":
                fields[name] = self.batch(name, layout.batches[name])
            elif name in layout.objects:
                fields[name] = self.item(path, layout.objects[name])
            elif name not in layout.raw or self.peek() not in ("{", "["):
                fields[name] = self.value(path)
            elif layout.by_type and "type" not in fields:  # Whether it is raw depends on a field that comes later.
                postponed.append((name, path, self.at))
                fields[name] = None  # Keeps its place: a request's hash depends on the order.
                self.at = self.measure(path, layout.raw[name])
            else:
                fields[name] = read_container(name, path)

        self.each("{", read_field, "}")
        end = self.at
        for name, path, start in postponed:
            self.at = start
            fields[name] = read_container(name, path)
        self.at = end
        return fields

    def name(self, field: str) -> str:
        if self.peek() != '"':
            self.fail("Expecting a name in double quotes")
        if (end := self.end_of(SCALAR)) - self.at > PIECE_BYTES:
            raise TooLarge(f"has a name that is larger than {PIECE_BYTES // 1024} KB", field=field or "body")
        name: str = self.decode(end)
        self.expect(":")
        return name

    def batch(self, name: str, layout: Layout) -> list[BatchItem]:
        items: list[BatchItem] = []

        def skip_item() -> None:
            if len(items) == MAX_BATCH:
                raise TooLarge(f"a batch holds at most {MAX_BATCH:,} {name}", field=name)
            field, first = f"{name}.{len(items)}", self.peek()
            items.append(BatchItem(self.body, self.at, field, layout))
            if first == "{" and (found := BATCH_ITEM.match(self.body, self.at)):
                self.at = found.end()
            else:
                self.item(field, layout)

        self.each("[", skip_item, "]")
        return items

    def value(self, field: str, depth: int = 0) -> Any:
        first = self.peek()
        if first in ("{", "["):
            end = self.measure(field)
            if depth == 0:
                self.count_values(field, end)
        else:
            end = self.end_of(SCALAR)
        if end - self.at <= PIECE_BYTES:
            return self.decode(end)
        if first == '"':
            return self.long_string(end)
        if first in ("{", "[") and depth < 2:  # The deepest large value that a call takes is an attachment's content.
            return self.large_container(field, depth + 1)
        raise TooLarge(f"has a value that is larger than {PIECE_BYTES // 1024} KB", field=field or "body")

    def count_values(self, field: str, end: int) -> None:
        starts = islice(UP_TO_NEXT_VALUE.finditer(self.body, self.at, end), MAX_VALUES + 1)
        self.values += sum(1 for start in starts if start[1])
        if self.values > MAX_VALUES:
            raise TooLarge(f"is past the limit of {MAX_VALUES:,} values in lists and objects", field=field or "body")

    def large_container(self, field: str, depth: int) -> object:
        if self.peek() == "[":
            items: list[object] = []
            self.each("[", lambda: items.append(self.value(field, depth)), "]")
            return items
        members: dict[str, object] = {}
        self.each("{", lambda: members.update({self.name(field): self.value(field, depth)}), "}")
        return members

    def long_string(self, end: int) -> str:
        if self.body[end - 1 : end] != b'"':
            self.fail("Unterminated string starting")
        unescaped = bytearray()
        for piece in STRING_PIECE.finditer(self.body, self.at + 1, end - 1):
            self.at = piece.start() - 1
            unescaped += self.parse(DECODER, f'"{piece[0].decode()}"').encode(errors="surrogatepass")
        self.at = end
        return unescaped.decode(errors="surrogatepass")

    def raw(self, field: str, limit: int = MAX_RAW_BYTES) -> RawJson:
        end = self.measure(field, limit)
        if end - self.at - sum(self.body.count(blank, self.at, end) for blank in BLANKS) <= limit:
            compact = b"".join(TOKEN.findall(self.body, self.at, end))
            if len(compact) <= limit:
                self.parse(CHECKER, self.body[self.at : end].decode("latin-1"))
                self.at = end
                return RawJson(compact.decode())
        raise TooLarge(f"is larger than {limit // 1024} KB", field=field)

    def measure(self, field: str, limit: int = MAX_RAW_BYTES) -> int:
        """Return the end of the object or array that starts here, before any memory is spent on it."""
        if found := CONTAINER.match(self.body, self.at):
            return found.end()
        depth = 0
        for count, token in enumerate(STRING_OR_BRACKET.finditer(self.body, self.at)):
            first = self.body[token.start()]
            depth += (first in b"[{") - (first in b"]}")
            if depth > MAX_DEPTH:
                raise Invalid(f"is nested more than {MAX_DEPTH} levels deep", field=field or "body")
            if count > limit:
                raise TooLarge(f"is larger than {limit // 1024} KB", field=field or "body")
        return len(self.body)  # It is never closed, and decoding it will say where it goes wrong.

    def decode(self, end: int) -> Any:
        value = self.parse(DECODER, self.body[self.at : end].decode())
        self.at = end
        return value

    def parse(self, decoder: json.JSONDecoder, text: str) -> Any:
        try:
            return decoder.decode(text)
        except json.JSONDecodeError as error:
            self.at += error.pos
            self.fail(error.msg.removesuffix(" at"))

    def each(self, opening: str, read: Callable[[], None], closing: str) -> None:
        self.expect(opening)
        if self.peek() != closing:
            read()
            while self.peek() == ",":
                self.at += 1
                read()
        self.expect(closing)

    def end_of(self, pattern: re.Pattern[bytes]) -> int:
        found = pattern.match(self.body, self.at)
        return found.end() if found else self.at

    def peek(self) -> str:
        self.at = self.end_of(BLANK)
        return chr(self.body[self.at]) if self.at < len(self.body) else ""

    def expect(self, character: str) -> None:
        if self.peek() != character:
            self.fail(f"Expecting '{character}'")
        self.at += 1

    def fail(self, problem: str) -> NoReturn:
        line, column = self.body.count(b"\n", 0, self.at) + 1, self.at - self.body.rfind(b"\n", 0, self.at)
        raise ValueError(f"{problem} at line {line} column {column}")


def read_json(body: bytes, layout: Layout) -> object:
    start = len(codecs.BOM_UTF8) if body.startswith(codecs.BOM_UTF8) else 0
    return Reader(body, start).checked(lambda reader: reader.document(layout))


class JsonParser(BaseParser):
    """Keeps raw the fields that the view's `serializer_class` declares as `RawJsonField`."""

    media_type = "application/json"

    def parse(
        self, stream: IO[bytes], media_type: str | None = None, parser_context: Mapping[str, Any] | None = None
    ) -> Any:
        body = stream.read(settings.MAX_REQUEST_BYTES)
        if not body or body.isspace():
            return {}
        if (given := parse_header_parameters(media_type or "")[0]) != self.media_type:
            raise Invalid(f"Content-Type must be application/json, not {given or 'absent'}", code="wrong_content_type")
        schema = getattr((parser_context or {}).get("view"), "serializer_class", None)
        return read_json(body, schema.layout() if schema else Layout())
