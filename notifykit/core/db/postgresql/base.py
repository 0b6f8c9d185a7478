"""Django's PostgreSQL backend, with a cursor for prepared statements and a health check that sends nothing."""

import re
from functools import lru_cache
from itertools import count
from typing import Any, Self

from django.db.backends.postgresql import base, operations
from django.db.backends.utils import CursorWrapper
from psycopg import RawCursor

from notifykit.core.net.keepalive import is_quiet

PREPARE_AFTER = 2  # Runs of one statement on one connection.


class PreparingCursor(RawCursor[Any]):
    """Sends parameters apart from their statement, which the server then prepares. Django's cursors quote them."""

    def execute(self, query: Any, params: Any = None, **options: Any) -> Self:
        # Only meanwhile, because psycopg remembers the statements that it counts, and Django's hold their values.
        self.connection.prepare_threshold = PREPARE_AFTER
        try:
            return super().execute(numbered(query), params, **options)
        finally:
            self.connection.prepare_threshold = None


@lru_cache(maxsize=500)
def numbered(query: str) -> str:
    numbers = count(1)
    return re.sub("%s", lambda _: f"${next(numbers)}", query)


class DatabaseOperations(operations.DatabaseOperations):
    def last_executed_query(self, cursor: Any, sql: str, params: Any) -> str:
        return sql if isinstance(cursor, PreparingCursor) else super().last_executed_query(cursor, sql, params)


class DatabaseWrapper(base.DatabaseWrapper):
    ops_class = DatabaseOperations
    wants_preparing = False
    # For `planning.prepared_transaction`.
    keeps_plans = False
    seconds_on_kept_plans = 0.0

    def preparing_cursor(self) -> CursorWrapper:
        self.wants_preparing = True
        try:
            return self.cursor()
        finally:
            self.wants_preparing = False

    def create_cursor(self, name: str | None = None) -> Any:
        return PreparingCursor(self.connection) if self.wants_preparing else super().create_cursor(name)

    def is_usable(self) -> bool:
        """Return whether the connection works. A server that closes one says so, and keepalives find a lost one."""
        is_open = self.connection is not None and not self.connection.closed
        return (is_open and not self.errors_occurred and is_quiet(self.connection)) or super().is_usable()
