"""Wait for a condition."""

import time


def wait_until(predicate, *, timeout=20, describe=None):
    """Return the predicate's first true value. `describe()` adds to the failure what was seen instead."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while not (value := predicate()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Still waiting after {timeout} s. {describe() if describe else ''}")
        time.sleep(0.02)
    return value
