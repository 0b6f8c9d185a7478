"""Redis speeds things up and holds nothing that matters, so no caller waits for it twice."""

import logging
import time
from collections.abc import Callable
from functools import cache
from typing import TypeVar

from cachetools.func import ttl_cache
from django.conf import settings
from kombu.exceptions import KombuError
from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry

from notifykit.redis_urls import tls_options

REST_SECONDS = 2

Result = TypeVar("Result")
logger = logging.getLogger(__name__)
failed_at = float("-inf")


@cache
def connect(url: str) -> Redis:
    timeout = settings.REDIS_TIMEOUT_SECONDS
    return Redis.from_url(
        url, socket_timeout=timeout, socket_connect_timeout=timeout, retry=Retry(NoBackoff(), 0), **tls_options(url)
    )


def client() -> Redis:
    return connect(settings.REDIS_URL)


def attempt(call: Callable[[], Result]) -> Result | None:
    """Make a call that needs Redis. Gives None if it fails, and for a moment after any failure."""
    global failed_at
    if time.monotonic() - failed_at < REST_SECONDS:
        return None
    try:
        return call()
    except (RedisError, KombuError, OSError) as error:
        failed_at = time.monotonic()
        warn_now_and_then(type(error).__name__)
        return None


@ttl_cache(ttl=30)
def warn_now_and_then(cause: str) -> None:
    logger.warning("Redis is not answering, so we go on without it: %s", cause)
