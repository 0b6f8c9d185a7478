"""Stopping on a signal."""

import signal
from collections.abc import Callable


def catch_stop_signals() -> Callable[[], bool]:
    """Give a function that says whether SIGTERM or Ctrl-C has come. A second Ctrl-C ends the process at once."""
    caught = []

    def catch(number: int, frame: object) -> None:
        caught.append(number)
        if number == signal.SIGINT:
            signal.signal(signal.SIGINT, signal.SIG_DFL)

    signal.signal(signal.SIGINT, catch)
    signal.signal(signal.SIGTERM, catch)
    return lambda: bool(caught)
