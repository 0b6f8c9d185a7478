"""An email's HTML as a page of its own. Its policy, not its frame, disarms it, so it is safe to open directly."""

import re
from urllib.parse import quote, unquote

from cryptography.fernet import Fernet, InvalidToken
from django.core.cache import cache
from django.http import HttpResponse

from emails.message import Email
from emails.rendering import whole_email

HEADERS = {
    "Content-Security-Policy": (
        "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; font-src data:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'self'"
    ),
    "X-Frame-Options": "SAMEORIGIN",
    "X-DNS-Prefetch-Control": "off",
    "Referrer-Policy": "no-referrer",
}
CID = re.compile(r"""\bcid:([^\s"'()<>]+)""", re.IGNORECASE)
MAX_INLINED = 20_000_000  # An email can name one large image thousands of times.


def preview_of(body: bytes) -> HttpResponse:
    return HttpResponse(with_inline_images(whole_email(body)), headers=HEADERS)


def with_inline_images(email: Email) -> str:
    images, room = {file.content_id: file for file in email.attachments}, MAX_INLINED

    def inline(reference: re.Match[str]) -> str:
        nonlocal room
        image = images.get(reference[1]) or images.get(unquote(reference[1]))
        if image is None or len(image.content) > room:
            return reference[0]
        url = f"data:{quote(image.content_type, safe='/+')};base64,{image.content}"
        room -= len(url)
        return url

    return CID.sub(inline, email.html)


# An editor's latest preview. It may name a person, so it is encrypted with a key that only the editor's page gets.

KEPT_SECONDS = 300


def keep_preview(editor: str, html: str) -> str:
    key = Fernet.generate_key()
    cache.set(f"template-preview/{editor}", Fernet(key).encrypt(html.encode()), KEPT_SECONDS)
    return key.decode()


def kept_preview(editor: str, key: str) -> str:
    """Empty once it has expired or been replaced."""
    try:
        return Fernet(key).decrypt(cache.get(f"template-preview/{editor}", b"")).decode()
    except (ValueError, InvalidToken):
        return ""
