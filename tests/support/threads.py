"""Make calls race each other."""

import threading
from concurrent.futures import ThreadPoolExecutor

from django.db import connection


def at_once(count, call):
    """Run `call(index)` in that many threads, each with a database connection of its own, and return the results."""
    ready = threading.Barrier(count)

    def run(index):
        try:
            connection.ensure_connection()
            ready.wait()
            return call(index)
        finally:
            connection.close()

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))
