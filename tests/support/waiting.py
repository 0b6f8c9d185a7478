"""Wait for a condition."""

import time


def wait_until(predicate, *, timeout=20, describe=None):
    """Return the predicate's first true value. `describe()` adds to the failure what was seen instead."""
    __tracebackhide__ = True
    started = time.monotonic()
    while not (value := predicate()):
        waited = time.monotonic() - started
        if waited > timeout:
            raise AssertionError(f"Still waiting after {timeout} s. {describe() if describe else ''}")
        time.sleep(min(0.02 + waited / 10, 0.2))  # Asking often would take the CPU from what is awaited.
    return value
