"""The server's address, for commands that print links. Without NOTIFYKIT_URL, only the server knows its port."""

from django.conf import settings
from django.core.cache import cache
from django.db import transaction

CACHE_KEY = "public-url"


@transaction.atomic  # SQLite's writers queue only for transactions.
def record_public_url() -> None:
    cache.set(CACHE_KEY, settings.PUBLIC_URL, timeout=None)


def public_url() -> str:
    """Return NOTIFYKIT_URL, or else the address of the server that started last."""
    url: str = settings.CONFIGURED_URL or cache.get(CACHE_KEY, settings.PUBLIC_URL)
    return url
