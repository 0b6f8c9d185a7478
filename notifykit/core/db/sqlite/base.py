"""Django's SQLite backend, with a queue for this process's transactions.

SQLite has one writer, and those who wait for it poll ever more slowly. Under load, a request that has just arrived
would go ahead of a worker that has waited for seconds. A write outside `atomic()` does not queue.
"""

import threading
from collections import deque

from django.db.backends.sqlite3 import base


class FairLock:
    """A lock that threads get in the order in which they asked for it."""

    def __init__(self) -> None:
        self.mutex = threading.Lock()
        self.queue: deque[threading.Lock] = deque()  # The first is the holder's.

    def acquire(self) -> None:
        waiter = threading.Lock()
        with self.mutex:
            if self.queue:
                waiter.acquire()  # So that the call below blocks until the thread ahead releases it.
            self.queue.append(waiter)
        waiter.acquire()

    def release(self) -> None:
        with self.mutex:
            self.queue.popleft()
            if self.queue:
                self.queue[0].release()


write_lock = FairLock()


class DatabaseWrapper(base.DatabaseWrapper):
    holds_write_lock = False

    def set_autocommit(self, autocommit: bool, force_begin_transaction_with_broken_autocommit: bool = False) -> None:
        """Hold the lock for an outermost `atomic()`, which turns autocommit off as it begins and on once it ends."""
        if autocommit:
            self.release_write_lock()  # First, because Django now runs the `on_commit` callbacks, which may write.
        elif force_begin_transaction_with_broken_autocommit:
            write_lock.acquire()
            self.holds_write_lock = True
        try:
            super().set_autocommit(autocommit, force_begin_transaction_with_broken_autocommit)
        except BaseException:
            self.release_write_lock()
            raise

    def close(self) -> None:
        try:
            super().close()
        finally:
            self.release_write_lock()

    def release_write_lock(self) -> None:
        if self.holds_write_lock:
            self.holds_write_lock = False
            write_lock.release()
