"""Runs background work in threads that survive a database outage."""

import logging
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from django.db import connection

from notifykit.core.db.outages import is_outage, log_outage

RETRY_SECONDS = 0.25
BRIEF_PAUSE_SECONDS = 0.01

Value = TypeVar("Value")
logger = logging.getLogger(__name__)


class Loop(threading.Thread):
    """Repeats a step until `stopping` is set. A step that returns True has more to do, and pauses only briefly."""

    def __init__(self, name: str, step: Callable[[], bool | None], *, pause: float = 0) -> None:
        super().__init__(name=name, daemon=True)
        self.step, self.pause = step, pause
        self.stopping = threading.Event()

    def run(self) -> None:
        while not self.stopping.is_set():
            try:
                pause = BRIEF_PAUSE_SECONDS if self.step() else self.pause
            except Exception as error:
                log_and_disconnect(error)
                pause = RETRY_SECONDS if is_outage(error) else self.pause
            if pause:
                self.stopping.wait(pause)
        connection.close()


def retry_during_outage(step: Callable[[], Value]) -> Value:
    """Return the step's result, retrying for as long as the database is unavailable."""
    while True:
        try:
            return step()
        except Exception as error:
            if not is_outage(error):
                raise
            log_and_disconnect(error)
            time.sleep(RETRY_SECONDS)


def run_once(step: Callable[[], object]) -> None:
    """Run a step, log any error instead of raising it, and close this thread's connection."""
    try:
        step()
    except Exception as error:
        log_and_disconnect(error)
    finally:
        connection.close()


def log_and_disconnect(error: Exception) -> None:
    if is_outage(error):
        log_outage(error)
    else:
        logger.error("Unexpected error in the %s thread", threading.current_thread().name, exc_info=error)
    connection.close()
