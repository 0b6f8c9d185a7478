"""The files that hold one item's definition. Paths here are relative to the item, and empty if it is one file."""

import hashlib
import json
import re
from collections import Counter
from typing import Any, NoReturn

from notifykit_client.files.names import escape, unescape
from notifykit_client.wire import Fields, Number, json_text

# An item of these kinds is a folder, with a file for each part and this one for its other fields.
SETTINGS_FILES = {"layouts": "layout.json", "templates": "template.json"}
EMAIL_FILES = {"subject": "subject.txt", "html": "body.html", "text": "body.txt"}
EMAIL_PARTS = {file: part for part, file in EMAIL_FILES.items()}
CHANNEL_FILE = re.compile(r"(?!(?:subject|html|text|layout|locales)\.)(\w+)\.(\w+)\.txt")
LINE_END = re.compile(r"\r\n?")
BOM = "\ufeff"

Files = dict[str, str]


class BadFile(Exception):
    """A file cannot be read as a part of its item. The message follows the file's path."""


def to_files(kind: str, definition: Fields) -> Files:
    """Return the text of each file."""
    if kind not in SETTINGS_FILES:
        return {"": json_file(definition)}
    settings = {name: value for name, value in definition.items() if not is_part(name, value)}
    files = {SETTINGS_FILES[kind]: json_file(settings)} if settings else {}
    files |= part_files(definition)
    for locale, parts in definition.get("locales", {}).items():
        files |= {f"{escape(locale)}/{file}": text for file, text in part_files(parts).items()}
    return dict(sorted(files.items()))


def digest_of(kind: str, definition: Fields) -> str:
    """Return a value that two definitions share if their files are the same, but for blanks at the end."""
    files = {path: text.rstrip() for path, text in to_files(kind, definition).items()}
    return hashlib.sha256(json.dumps(files).encode()).hexdigest()[:32]


def is_part(name: str, value: object) -> bool:
    return name in EMAIL_FILES or name == "locales" or isinstance(value, dict)


def part_files(parts: Fields) -> Files:
    sources = {file: parts[part] for part, file in EMAIL_FILES.items() if part in parts}
    for channel, inner in parts.items():
        if channel != "locales" and isinstance(inner, dict):
            sources |= {escape(f"{channel}.{part}.txt"): source for part, source in inner.items()}
    # The line end that editors want at the end of a file is not a part of the message.
    return {file: LINE_END.sub("\n", source).lstrip(BOM) + "\n" for file, source in sources.items()}


def json_file(fields: Fields) -> str:
    return json_text(fields, indent=2).encode(errors="backslashreplace").decode() + "\n"


def decode(content: bytes) -> str:
    try:
        return LINE_END.sub("\n", content.decode()).lstrip(BOM)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise BadFile(f"line {line} is not UTF-8. Save the file as UTF-8") from None


def add_file(kind: str, definition: Fields, path: str, text: str) -> None:
    """Add what a file holds to its item's definition."""
    if kind not in SETTINGS_FILES:
        definition |= read_object(text)
    elif path == SETTINGS_FILES[kind]:
        settings = read_object(text)
        if misplaced := [name for name, value in settings.items() if is_part(name, value)]:
            raise BadFile(f"{misplaced[0]} does not belong here: each part has a file of its own, such as body.html")
        definition |= settings
    else:
        *parents, part = field_of(kind, path)
        parts = definition
        for name in parents:
            if not isinstance(parts := parts.setdefault(name, {}), dict):
                raise BadFile(f"{name} is also in {SETTINGS_FILES[kind]}")
        if part in parts:
            raise BadFile("holds the same part as another file")
        parts[part] = text.removesuffix("\n")


def field_of(kind: str, path: str) -> list[str]:
    """Return where a part's file goes in the definition, such as `locales`, `de`, `html`."""
    folder, _, file = path.rpartition("/")
    locale = ["locales", unescape(folder)] if folder else []
    if "/" not in folder and file in EMAIL_PARTS:
        return [*locale, EMAIL_PARTS[file]]
    if "/" not in folder and (found := CHANNEL_FILE.fullmatch(file)):
        return [*locale, found[1], found[2]]
    known = "body.html or body.txt"
    if kind == "templates":
        known = "template.json, subject.txt, body.html, body.txt, or a channel's part such as sms.text.txt"
    raise BadFile(f"is not a known file. Name it {known}, or move it away")


def locate(kind: str, paths: list[str], field: str) -> tuple[str, str]:
    """Return the file that one of the server's problems is about, and the field if that file does not tell it."""
    if kind not in SETTINGS_FILES or not field:
        return "", field

    def spelling(name: str) -> str:
        return name.lower().replace("_", "-")  # The server respells locales.

    parts = {spelling(".".join(field_of(kind, path))): path for path in paths if path != SETTINGS_FILES[kind]}
    if path := parts.get(spelling(field)) or EMAIL_FILES.get(field):
        return path, ""
    if field == "locales":
        return "", field
    inside = (path for name, path in parts.items() if name.startswith(f"{spelling(field)}."))
    return next(inside, SETTINGS_FILES[kind]), field


def read_object(text: str) -> Fields:
    try:
        value = json.loads(text, object_pairs_hook=without_repeats, parse_float=Number, parse_constant=reject_constant)
    except json.JSONDecodeError as error:
        raise BadFile(f"line {error.lineno}, column {error.colno}: is not valid JSON: {error.msg}") from None
    except RecursionError:
        raise BadFile("is nested too deeply") from None
    except (ArithmeticError, ValueError):
        raise BadFile("has a number that is too large") from None
    if not isinstance(value, dict):
        raise BadFile("must hold a JSON object")
    return value


def without_repeats(pairs: list[tuple[str, Any]]) -> Fields:
    if repeated := [name for name, count in Counter(name for name, _ in pairs).items() if count > 1]:
        raise BadFile(f'has the key "{repeated[0]}" twice')
    return dict(pairs)


def reject_constant(name: str) -> NoReturn:
    raise BadFile(f"{name} is not a JSON value")
