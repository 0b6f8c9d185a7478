"""The Redis client. Redis holds nothing that must survive, so callers carry on without it when it fails.

redis-py is imported late, so that the embedded set-up never pays for it.
"""

import logging
import time
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from cachetools.func import ttl_cache
from django.conf import settings
from kombu.exceptions import KombuError

from notifykit.redis_urls import tls_options

if TYPE_CHECKING:
    from redis import Redis

SKIP_SECONDS = 2

Result = TypeVar("Result")
logger = logging.getLogger(__name__)
failed_at = float("-inf")


@cache
def connect(url: str) -> "Redis":
    from redis import Redis
    from redis.backoff import NoBackoff
    from redis.retry import Retry

    timeout = settings.REDIS_TIMEOUT_SECONDS
    return Redis.from_url(
        url, socket_timeout=timeout, socket_connect_timeout=timeout, retry=Retry(NoBackoff(), 0), **tls_options(url)
    )


def client() -> "Redis":
    return connect(settings.REDIS_URL)


def attempt(call: Callable[[], Result]) -> Result | None:
    """Return the result of a call to Redis, or None if it fails. After a failure, calls are skipped for a moment."""
    global failed_at
    if time.monotonic() - failed_at < SKIP_SECONDS:
        return None
    try:
        return call()
    except Exception as error:
        from redis import RedisError

        if not isinstance(error, RedisError | KombuError | OSError):
            raise
        failed_at = time.monotonic()
        log_failure(type(error).__name__)
        return None


def may_subscribe() -> bool:
    """Return False if there is no Redis, or its user may not use channels, which is the default for a new user."""
    if not settings.REDIS_URL:
        return False
    from redis.exceptions import NoPermissionError, RedisError

    try:
        with client().pubsub() as subscriber:
            subscriber.psubscribe(f"{settings.REDIS_PREFIX}probe")
            subscriber.get_message(timeout=settings.REDIS_TIMEOUT_SECONDS)
    except (RedisError, OSError) as error:
        return not isinstance(error, NoPermissionError)
    return True


@ttl_cache(ttl=30)  # Each cause is logged once in that time.
def log_failure(cause: str) -> None:
    logger.warning("Redis is not answering, so we go on without it: %s", cause)
