"""Tells a database outage, which waiting can cure, from an error that would come back on every try."""

import logging
import sqlite3

from cachetools.func import ttl_cache
from django.db import DatabaseError, OperationalError

# https://www.sqlite.org/rescode.html
SQLITE_OUTAGES = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_PROTOCOL,  # A lost race for the write-ahead log's lock.
    sqlite3.SQLITE_READONLY,
}
# Whole classes and single codes, from https://www.postgresql.org/docs/current/errcodes-appendix.html
POSTGRESQL_OUTAGES = (
    "08",  # The connection failed.
    "25006",  # A failover left the server read-only.
    "25P03",  # The server ended a transaction that a frozen process left idle,
    "25P04",  # or one that outlasted transaction_timeout.
    "40001",  # Serialization failure.
    "40P01",  # Deadlock.
    "53000",  # Out of resources,
    "53100",  # disk,
    "53200",  # memory
    "53300",  # or connections.
    "55P03",  # A lock was not granted in time.
    "57",  # The server is stopping or starting, or cancelled the statement.
    "58030",  # I/O error.
)

logger = logging.getLogger(__name__)


def is_outage(error: Exception) -> bool:
    """Return whether the database raised `error` for a reason that can pass, such as a restart, a lock or a full disk.

    The driver's error code decides. OperationalError alone also covers permanent faults, such as an exceeded limit.
    """
    if not isinstance(error, DatabaseError):
        return False
    cause = error.__cause__  # Django wraps the driver's exception.
    if isinstance(cause, sqlite3.Error):
        primary_code = getattr(cause, "sqlite_errorcode", 0) & 0xFF
        return primary_code in SQLITE_OUTAGES
    if sqlstate := getattr(cause, "sqlstate", None):
        return str(sqlstate).startswith(POSTGRESQL_OUTAGES)
    return isinstance(error, OperationalError)  # There is no code when PostgreSQL could not be reached.


def log_outage(error: Exception) -> None:
    """Log the outage, at most once in 30 seconds for each cause."""
    _warn_once(str(error).partition("\n")[0])


@ttl_cache(ttl=30)
def _warn_once(cause: str) -> None:
    logger.warning("The database is unavailable: %s", cause)
