"""The spool's SQLite file."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from notifykit_client.errors import SpoolError

APPLICATION_ID = int.from_bytes(b"NKsp")
SCHEMA = (
    f"PRAGMA application_id = {APPLICATION_ID}",
    # AUTOINCREMENT, so that a slow sender's late result cannot fall on a newer message with the same id.
    """CREATE TABLE messages (
        id INTEGER PRIMARY KEY AUTOINCREMENT, owner TEXT NOT NULL, stored_at REAL NOT NULL,
        held_from REAL NOT NULL DEFAULT 0, held_until REAL NOT NULL DEFAULT 0, refusal TEXT,
        path TEXT NOT NULL, idempotency_key TEXT NOT NULL, body BLOB NOT NULL
    )""",
    "CREATE INDEX line ON messages (owner, id) WHERE refusal IS NULL",
)

# A child that inherited an open connection would believe the file locked for ever, so a fork waits until none is open.
connection_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=connection_lock.acquire, after_in_parent=connection_lock.release, after_in_child=connection_lock.release
    )


@contextmanager
def transaction(file: Path) -> Iterator[sqlite3.Connection]:
    """Open a transaction. A missing file is created each time, so one that is deleted in use comes back owner-only."""
    try:
        with connection_lock:
            if not file.exists():
                file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                file.touch(mode=0o600)
            with closing(sqlite3.connect(file, timeout=30, isolation_level=None)) as db:
                db.execute("PRAGMA synchronous = EXTRA")
                db.execute("PRAGMA secure_delete = ON")  # What has been sent may hold a reset link.
                db.execute("BEGIN IMMEDIATE")
                prepare(db, file)
                yield db
                db.execute("COMMIT")
    except (OSError, sqlite3.Error) as error:
        raise SpoolError(f"Cannot use the spool at {file}: {error}") from error


def prepare(db: sqlite3.Connection, file: Path) -> None:
    is_new = db.execute("PRAGMA application_id").fetchone() != (APPLICATION_ID,)
    if is_new and db.execute("SELECT 1 FROM sqlite_master").fetchone():
        raise SpoolError(f"{file} is another program's database. Give the spool a file of its own")
    if file.stat().st_mode & 0o077:
        file.chmod(0o600)  # SQLite gives its journal the same mode.
    if is_new:
        for statement in SCHEMA:
            db.execute(statement)
