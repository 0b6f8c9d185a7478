"""Calls a gateway's API, and reads values out of its replies."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlsplit

from billing.gateways.base import GatewayFailed
from notifykit.core.net.services import CallFailed, call_json

TIMEOUT_SECONDS = 10  # Someone may be waiting for a page.
MAX_PAGES = 20
WORD = re.compile(r"[!-~]{1,100}")


def call(label: str, method: str, url: str, headers: Mapping[str, str], payload: object) -> tuple[int, Any]:
    """Call a gateway's API, and return the status and the reply's JSON."""
    try:
        return call_json(method, url, payload, headers=headers, timeout=TIMEOUT_SECONDS)
    except CallFailed as error:
        raise GatewayFailed(f"{label} could not be reached. Try again in a few minutes. ({error})") from None


def refused(label: str, status: int, code: str) -> GatewayFailed:
    """Return the error for a refused call. It omits the gateway's own message, which may repeat a token."""
    cause = f"{status}, {code}" if code else status
    advice = "Try again in a few minutes." if status == 429 or status >= 500 else "Tell the operator if it goes on."
    return GatewayFailed(f"{label} refused the request ({cause}). {advice}")


@contextmanager
def checking_replies(label: str) -> Iterator[None]:
    """Raise `GatewayFailed` if the decorated function meets a reply of an unexpected shape."""
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError):
        raise GatewayFailed(f"{label} returned a reply that its API does not describe.") from None


def word_at(data: object, *path: str) -> str:
    """Return the id, name or number at `path` as text that is safe to store, or "" if anything else is there."""
    for name in path:
        data = data.get(name) if isinstance(data, dict) else None
    return str(data) if type(data) in (str, int) and WORD.fullmatch(str(data)) else ""


def parse_time(text: str) -> datetime:
    parsed = datetime.fromisoformat(text)
    return parsed.replace(tzinfo=parsed.tzinfo or UTC)


def web_url(text: str) -> str:
    if urlsplit(text).scheme not in ("http", "https") or not text.isprintable():
        raise ValueError("not a page")
    return text
