"""Holds a batch of runs or of jobs inside its transaction, so that a fault is sure to strike in the middle of it."""

import sqlite3
from contextlib import closing, contextmanager

from tests.e2e.faults.ledger import PATIENCE
from tests.support.waiting import wait_until

# A batch writes its counts after its jobs and runs. The first to count a status inserts its row, and the next is held.
WHEN = (
    "AFTER UPDATE ON workflows_stepcount FOR EACH ROW WHEN (NEW.name = '{}' AND NEW.step = '{}' AND NEW.status = '{}')"
)
WAIT_FOR_THE_TEST = """
    CREATE OR REPLACE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(7, 7); RETURN NULL; END'
"""
COUNT_FOR_EVER = f"SELECT COUNT(*) FROM {', '.join(f'django_migrations m{number}' for number in range(10))}"


def stalling_runs(site, workflow, step, status):
    """Hold a batch that gives a step this status, once another has."""
    return stalling(site, WHEN.format(workflow, step, status))


def stalling_jobs(site, ordering_key):
    """Hold a batch once it has inserted a job with this key."""
    return stalling(site, f"AFTER INSERT ON jobs_job FOR EACH ROW WHEN (NEW.ordering_key = '{ordering_key}')")


@contextmanager
def stalling(site, when):
    """Hold a transaction in a database trigger, and yield a function that waits for it.

    PostgreSQL lets the batch go on at the end of the block. On SQLite it never does, so the block must kill it.
    """
    try:
        with closing(site.connect("rw")) as database:
            if isinstance(database, sqlite3.Connection):
                database.execute(f"CREATE TRIGGER stall {when} BEGIN {COUNT_FOR_EVER}; END")
                database.execute("PRAGMA busy_timeout = 1000")
                yield lambda: wait_until(lambda: stays_locked(database), timeout=PATIENCE)
            else:
                database.execute("SELECT pg_advisory_lock(7, 7)")
                database.execute(WAIT_FOR_THE_TEST)
                database.execute(f"CREATE TRIGGER stall {when} EXECUTE FUNCTION stall()")
                waiters = "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND classid = 7 AND NOT granted"
                yield lambda: wait_until(lambda: database.execute(waiters).fetchall(), timeout=PATIENCE)
    finally:
        with closing(site.connect("rw")) as database:
            is_sqlite = isinstance(database, sqlite3.Connection)
            database.execute("DROP TRIGGER stall" if is_sqlite else "DROP FUNCTION stall CASCADE")


def stays_locked(database):
    """Return whether one transaction held SQLite's write lock for a whole second."""
    before = database.execute("PRAGMA data_version").fetchall()
    try:
        database.executescript("BEGIN IMMEDIATE; ROLLBACK")
    except sqlite3.OperationalError:
        return database.execute("PRAGMA data_version").fetchall() == before
    return False
