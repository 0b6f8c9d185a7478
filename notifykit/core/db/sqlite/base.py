"""Django's SQLite backend, with this process's writers standing in line.

SQLite has one writer, and those who wait for it poll ever more slowly. Under load, a request that has just arrived
would go ahead of a worker that has waited for seconds.
"""

import threading
from collections import deque

from django.db.backends.sqlite3 import base


class Queue:
    """A lock that is handed on in the order in which it was asked for."""

    def __init__(self) -> None:
        self.guard = threading.Lock()
        self.line: deque[threading.Lock] = deque()

    def join(self) -> None:
        place = threading.Lock()
        with self.guard:
            if self.line:
                place.acquire()
            self.line.append(place)
        place.acquire()

    def leave(self) -> None:
        with self.guard:
            self.line.popleft()
            if self.line:
                self.line[0].release()


writers = Queue()


class DatabaseWrapper(base.DatabaseWrapper):
    writing = False

    def _start_transaction_under_autocommit(self) -> None:
        writers.join()
        self.writing = True
        try:
            super()._start_transaction_under_autocommit()  # type: ignore[misc]
        except BaseException:
            self.stop_writing()
            raise

    def _commit(self) -> None:
        super()._commit()  # type: ignore[misc]
        self.stop_writing()  # A commit that fails is followed by a rollback.

    def _rollback(self) -> None:
        try:
            super()._rollback()  # type: ignore[misc]
        finally:
            self.stop_writing()

    def _close(self) -> None:
        try:
            super()._close()  # type: ignore[misc]
        finally:
            self.stop_writing()

    def stop_writing(self) -> None:
        if self.writing:
            self.writing = False
            writers.leave()
