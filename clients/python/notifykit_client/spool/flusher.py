import logging
import os
import threading
from collections.abc import Callable

logger = logging.getLogger("notifykit_client")
IDLE_SECONDS = 1  # How soon it notices what a dead process left in the file.


class Flusher:
    """A thread that calls `step` until it is stopped. `step` returns how long to wait, or None if nothing is left."""

    def __init__(self, step: Callable[[], float | None]) -> None:
        self.step, self.pid = step, os.getpid()
        self.woken, self.stopping, self.abandoned = threading.Event(), threading.Event(), False
        self.thread = threading.Thread(target=self.run, name="notifykit-spool", daemon=True)
        self.thread.start()

    def run(self) -> None:
        while not self.abandoned:
            self.woken.clear()
            is_last_try = self.stopping.is_set()
            try:
                wait = self.step()
            except Exception:
                logger.warning("The spool could not be flushed, and will be tried again", exc_info=True)
                wait = 5
            if is_last_try and wait != 0:
                return
            if wait is None:
                self.woken.wait(0 if self.stopping.is_set() else IDLE_SECONDS)
            else:
                self.stopping.wait(wait)  # A new message does not cut a backoff short.

    def stop(self, timeout: float) -> None:
        """Stop the thread, once it has sent what it can without waiting."""
        self.stopping.set()
        self.woken.set()
        self.thread.join(timeout)
        self.abandoned = True
