"""The threads on which Django runs. Each keeps its database connection from one request to the next."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import TypeVar

from django.db import connections

# Enough to fill a group commit. More would only compete for the GIL, so one is added only for each that is stuck.
THREADS = 8
MAX_THREADS = 32
STUCK_SECONDS = 0.5

Result = TypeVar("Result")


class ThreadPool:
    """A pool that shrinks again, which ThreadPoolExecutor does not. Call its methods on the event loop."""

    def __init__(self) -> None:
        self.calls: SimpleQueue[Callable[[], None] | None] = SimpleQueue()  # None ends a thread.
        self.busy_since: dict[int, float] = {}
        self.count = 0

    def run(self, function: Callable[[], Result]) -> asyncio.Future[Result]:
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self.calls.put(partial(_call, function, future))
        return future

    def resize(self) -> None:
        """Start or end threads, so that `THREADS` of them are not stuck."""
        cutoff = time.monotonic() - STUCK_SECONDS
        stuck = sum(since < cutoff for since in self.busy_since.copy().values())
        wanted = min(THREADS + stuck, MAX_THREADS)
        while self.count < wanted:
            threading.Thread(target=self._work, name="request", daemon=True).start()
            self.count += 1
        if self.count > wanted and self.calls.empty():
            self.calls.put(None)
            self.count -= 1

    def close(self) -> None:
        """End the threads, once they have made the calls that are waiting."""
        for _ in range(self.count):
            self.calls.put(None)

    def _work(self) -> None:
        thread_id = threading.get_ident()
        while call := self.calls.get():
            self.busy_since[thread_id] = time.monotonic()
            call()
            del self.busy_since[thread_id], call  # An idle thread must not keep its last request and reply.
        connections.close_all()


def _call(function: Callable[[], Result], future: asyncio.Future[Result]) -> None:
    def finish(setter: Callable[[], None]) -> None:
        if not future.cancelled():
            setter()

    try:
        setter = partial(future.set_result, function())
    except BaseException as error:
        setter = partial(future.set_exception, error)
    with suppress(RuntimeError):  # The server has stopped without waiting for this call.
        future.get_loop().call_soon_threadsafe(finish, setter)
