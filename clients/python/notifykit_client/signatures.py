"""Verifies the webhooks that NotifyKit sends."""

import hmac
import re
import time
from base64 import b64decode, b64encode
from collections.abc import Iterable, Sequence
from typing import Protocol

from notifykit_client.errors import InvalidSignature

TOLERANCE_SECONDS = 300
SECRET = re.compile(r"whsec_[A-Za-z0-9+/]{32,}={0,2}")


class Headers(Protocol):
    def items(self) -> Iterable[tuple[str, str]]: ...


def verify_webhook(
    body: bytes, headers: Headers, secret: str | Sequence[str], *, tolerance: float = TOLERANCE_SECONDS
) -> None:
    """Raise `InvalidSignature` unless the raw body was signed recently with the secret, or with one of several."""
    secrets = [text.strip() for text in ([secret] if isinstance(secret, str) else secret)]
    if not secrets or not all(map(SECRET.fullmatch, secrets)):
        raise ValueError("A signing secret is whsec_ and then at least 24 bytes in base64")
    if not isinstance(body, bytes | bytearray):
        raise TypeError("body must be the request's raw bytes, not text or parsed JSON")
    by_name = {name.lower(): value for name, value in headers.items()}

    # Only the standard scheme covers webhook-id, so when it is there the other cannot stand in for it.
    if "webhook-signature" in by_name:
        timestamp = by_name.get("webhook-timestamp", "")
        signatures = [part[3:] for part in by_name["webhook-signature"].split() if part.startswith("v1,")]
        content = raw(f"{by_name.get('webhook-id', '')}.{timestamp}.") + body
        keys = [b64decode(text.removeprefix("whsec_") + "==") for text in secrets]
        expected = [b64encode(hmac.digest(key, content, "sha256")) for key in keys]
    elif "x-webhook-signature" in by_name:
        parts = [part.strip() for part in by_name["x-webhook-signature"].split(",")]
        timestamp = next((part[2:] for part in parts if part.startswith("t=")), "")
        signatures = [part[3:] for part in parts if part.startswith("v1=")]
        content = raw(f"{timestamp}.") + body
        expected = [raw(hmac.digest(raw(text), content, "sha256").hex()) for text in secrets]
    else:
        raise InvalidSignature("The request has no signature header")

    if not any(hmac.compare_digest(raw(theirs), ours) for theirs in signatures for ours in expected):
        raise InvalidSignature("No signature matches this body and secret")
    if not re.fullmatch(r"[0-9]{1,12}", timestamp) or abs(time.time() - int(timestamp)) > tolerance:
        raise InvalidSignature(f"The signature's time is not within {tolerance:g} seconds of this machine's")


def raw(text: str) -> bytes:
    return text.encode(errors="replace")
