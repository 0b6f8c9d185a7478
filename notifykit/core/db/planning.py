"""Steers PostgreSQL's planner for one transaction. A queue fills and empties far faster than its statistics change."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections, transaction

from notifykit.core.db.sql import execute

# One plan for any values, so it must suit any tenant and any backlog.
BY_INDEX = """
    SELECT set_config('plan_cache_mode', 'force_generic_plan', TRUE), set_config('enable_seqscan', 'off', TRUE),
        set_config('enable_sort', %s, TRUE)
"""
REPLAN_AFTER_SECONDS = 2  # Of use, so that a plan which its table has outgrown does not last.


@contextmanager
def prepared_transaction(*, sorting: bool = True) -> Iterator[None]:
    """Run a transaction in which PostgreSQL keeps the plans of plain SQL, and reads only by index.

    Planning such a statement takes longer than running it. Without `sorting`, an ORDER BY picks the index to read.
    """
    database: Any = connections[DEFAULT_DB_ALIAS]
    with transaction.atomic():
        if database.vendor != "postgresql":
            yield
            return
        if database.seconds_on_kept_plans > REPLAN_AFTER_SECONDS:
            execute("DISCARD PLANS")
            database.seconds_on_kept_plans = 0
        started, database.keeps_plans = time.monotonic(), True
        try:
            execute(BY_INDEX, "on" if sorting else "off")
            yield
        finally:
            database.keeps_plans = False
            database.seconds_on_kept_plans += time.monotonic() - started


@contextmanager
def reading_in_index_order() -> Iterator[None]:
    """Have PostgreSQL read the index that an ORDER BY names, even while its statistics say that the table is empty."""
    with planning_with(BY_INDEX, "off"):
        yield


@contextmanager
def preferring_indexes() -> Iterator[None]:
    """Have PostgreSQL read a long range of an index that can answer alone, in place of its larger table.

    By default it prices a page of an index at four pages of a table, as on a spinning disk.
    """
    with planning_with("SET LOCAL random_page_cost = 1"):
        yield


@contextmanager
def planning_with(sql: str, *params: object) -> Iterator[None]:
    """Begin a transaction for reading with this statement. SQLite gets neither, since it would lock to write."""
    if connections[DEFAULT_DB_ALIAS].vendor != "postgresql":
        yield
        return
    with transaction.atomic():
        execute(sql, *params)
        yield
