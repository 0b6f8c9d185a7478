"""Serves a message's HTML as a page of its own. Its headers sandbox it, so it is safe outside its frame too."""

from cryptography.fernet import Fernet, InvalidToken
from django.core.cache import cache
from django.http import HttpResponse

from jobs.channels import CHANNELS
from notifykit.core.errors import NotFound

HEADERS = {
    "Content-Security-Policy": (
        "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; font-src data:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'self'"
    ),
    "X-Frame-Options": "SAMEORIGIN",
    "X-DNS-Prefetch-Control": "off",
    "Referrer-Policy": "no-referrer",
}
CACHE_SECONDS = 300


def preview_response(channel: str, body: bytes) -> HttpResponse:
    html = CHANNELS[channel].preview(body)
    if html is None:
        raise NotFound("This message has no preview")
    return HttpResponse(html, headers=HEADERS)


def store_preview(editor: str, html: str) -> str:
    """Store an editor's latest preview, and return its key. It may name a person, so only that page gets the key."""
    key = Fernet.generate_key()
    cache.set(f"template-preview/{editor}", Fernet(key).encrypt(html.encode()), CACHE_SECONDS)
    return key.decode()


def load_preview(editor: str, key: str) -> str:
    """Return the stored preview, or an empty string once it has expired or been replaced."""
    try:
        return Fernet(key).decrypt(cache.get(f"template-preview/{editor}", b"")).decode()
    except (ValueError, InvalidToken):
        return ""
