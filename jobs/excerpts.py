"""Makes the excerpt of a reply that is logged. It is masked, because error pages can quote the request's secrets."""

import html
import json
import re
from base64 import b64decode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from urllib.parse import quote, quote_plus, unquote

from notifykit.core.api.fields import storable
from notifykit.core.net.guard import parse_url

EXCERPT_BYTES = 1000
MASK = "********"
WORD = re.compile(r'[^\s,;="]{6,}')
SHORTEST_FRAGMENT = 4
URL_TOKEN = re.compile(r"[^/?&=]{12,}")
SHORTEST_SECRET_PATH = 8


def secrets_in(url: str) -> set[str]:
    """Return the parts of a URL to mask. A short word is ordinary text, so it is masked only within its whole path."""
    target = parse_url(url).path
    path, _, query = target.partition("?")
    found = [part for part in (path.strip("/"), query) if len(part) >= SHORTEST_SECRET_PATH]
    return {spelling for part in found + URL_TOKEN.findall(target) for spelling in (part, unquote(part))}


def masked_url(url: str) -> str:
    """Return a URL without its query, or any part of its path that is long enough to be a token."""
    target = parse_url(url)
    path, has_query, _ = target.path.partition("?")
    return url.removesuffix(target.path) + URL_TOKEN.sub(MASK, path) + (f"?{MASK}" if has_query else "")


def excerpt(reply: bytes, *, hiding: Iterable[str]) -> str:
    """Return the start of a reply, as text. Secrets are found before it is cut, so that none is left half shown."""
    if not reply:
        return ""
    shown = bytearray(reply[:EXCERPT_BYTES])
    secrets = {spelling for value in hiding for part in parts(value) if part for spelling in spellings(part)}
    for secret in secrets:
        for start in occurrences(secret, reply):
            shown[start : start + len(secret)] = b"*" * min(len(secret), len(shown) - start)
    text = shown.decode(errors="replace")
    return storable(re.sub(r"\*{4,}", MASK, text) if secrets else text, EXCERPT_BYTES)


def occurrences(secret: bytes, reply: bytes) -> Iterator[int]:
    """Yield each position in the excerpt at which the secret starts, even if the reply ends in the middle of it."""
    after = 0
    while (start := reply.find(secret, after, EXCERPT_BYTES - 1 + len(secret))) >= 0:
        yield start
        after = start + len(secret)
    for start in range(max(0, len(reply) - len(secret) + 1), min(EXCERPT_BYTES, len(reply) - SHORTEST_FRAGMENT + 1)):
        if secret.startswith(reply[start:]):
            yield start
            break


def parts(value: str) -> list[str]:
    """Return the parts of a value that a receiver may quote alone: a bearer token, one cookie or a decoded login."""
    scheme, _, credentials = value.partition(" ")
    found = [value, credentials, *WORD.findall(value)]
    if scheme.lower() == "basic":
        with suppress(ValueError):
            user, _, password = b64decode(credentials).decode().partition(":")
            found.append(password or user)
    return found


def spellings(text: str) -> set[bytes]:
    in_json = json.dumps(text)[1:-1]
    in_urls = quote(text), quote(text, safe=""), quote_plus(text)
    return {spelling.encode() for spelling in (text, in_json, in_json.replace("/", r"\/"), html.escape(text), *in_urls)}
