"""Limit the bytes of the large requests that this process is working on, in total and for each tenant."""

import threading
from uuid import UUID

from django.http import HttpRequest

from notifykit.core.errors import RateLimited

LARGE_BYTES = 2**20
MAX_TENANT_BYTES = 20 * 2**20  # For live and test each. Both together leave room for another tenant's largest request.
MAX_TOTAL_BYTES = 64 * 2**20

lock = threading.Lock()
# By the id of `META`, which DRF's request shares with Django's.
in_progress: dict[int, tuple[tuple[UUID | None, bool], int]] = {}


def body_size(request: HttpRequest) -> int:
    try:
        return max(0, int(request.META.get("CONTENT_LENGTH", "")))
    except ValueError:
        return 0  # Django then reads no body.


def admit(request: HttpRequest, tenant_id: UUID | None, *, test: bool = False) -> None:
    """Count a request until `release`, or raise `RateLimited`. Callers without a tenant share one allowance.

    It never waits, because a waiting request would hold one of the few threads.
    """
    if (size := body_size(request)) <= LARGE_BYTES:
        return
    caller = tenant_id, test
    with lock:
        if size + sum(held for owner, held in in_progress.values() if owner == caller) > MAX_TENANT_BYTES:
            message = "Your other large requests are still in progress. Try again shortly."
        elif size + sum(held for _, held in in_progress.values()) > MAX_TOTAL_BYTES:
            message = "The server is busy with other large requests. Try again shortly."
        else:
            in_progress[id(request.META)] = caller, size
            return
    raise RateLimited(message, code="too_many_large_requests", retryAfter=2)


def release(request: HttpRequest) -> None:
    with lock:
        in_progress.pop(id(request.META), None)
