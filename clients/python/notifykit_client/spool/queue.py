"""One API key's messages in a spool file.

Only the first waiting message is ever sent, and it is deleted only once NotifyKit has it. Two processes that send it
at once use one idempotency key, so neither order nor uniqueness rests on a lock. A hold just saves wasted calls, and
runs out by itself when its holder is killed or frozen.
"""

import json
import time
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from notifykit_client.errors import ApiError
from notifykit_client.sending import Request
from notifykit_client.spool.database import transaction

CLAIM_SECONDS = 3
ENTRY = "id, stored_at, refusal, body, path"
WAITING = "FROM messages WHERE owner = ? AND refusal IS NULL"
REFUSED = "FROM messages WHERE owner = ? AND refusal IS NOT NULL"


@dataclass(frozen=True)
class Entry:
    """A message that was refused. `fields` is the request's body, and a trigger's `path` names its workflow."""

    id: int
    stored_at: datetime
    error: ApiError
    fields: dict[str, Any] = field(repr=False)
    path: str = ""


class Claim(NamedTuple):
    id: int
    request: Request


def fingerprint(api_key: str) -> str:
    kind = "test" if api_key.startswith("nh_test_") else "live"
    return f"{kind}-{sha256(f'spool:{api_key}'.encode()).hexdigest()[:24]}"


class Queue:
    def __init__(self, file: Path, owner: str) -> None:
        self.file, self.owner = file, owner

    def add(self, request: Request) -> int:
        insert = "INSERT INTO messages (owner, stored_at, path, body, idempotency_key) VALUES (?, ?, ?, ?, ?)"
        with transaction(self.file) as db:
            return db.execute(insert, (self.owner, time.time(), *request)).lastrowid or 0

    def claim(self) -> Claim | float | None:
        """Return the first message, or the seconds for which it is still held, or None if there is no message."""
        with transaction(self.file) as db:
            first = db.execute(f"SELECT id, held_from, held_until {WAITING} ORDER BY id LIMIT 1", (self.owner,))
            if (row := first.fetchone()) is None:
                return None
            (entry_id, held_from, held_until), now = row, time.time()
            if held_from <= now < held_until:  # A clock that is set back ends the hold.
                return float(held_until - now)
            hold = "UPDATE messages SET held_from = ?, held_until = ? WHERE id = ?"
            db.execute(hold, (now, now + CLAIM_SECONDS, entry_id))
            request = db.execute("SELECT path, body, idempotency_key FROM messages WHERE id = ?", (entry_id,))
            return Claim(entry_id, Request(*request.fetchone()))

    def hold(self, entry_id: int, seconds: float) -> None:
        now = time.time()
        self.write("UPDATE messages SET held_from = ?, held_until = ? WHERE id = ?", now, now + seconds, entry_id)

    def remove(self, entry_id: int) -> None:
        self.write("DELETE FROM messages WHERE id = ?", entry_id)

    def mark_refused(self, entry_id: int, error: ApiError) -> Entry | None:
        """Set a message aside with its error, and return it. Return None if another process has dealt with it."""
        with transaction(self.file) as db:
            update = "UPDATE messages SET refusal = ? WHERE id = ? AND refusal IS NULL"
            updated = db.execute(update, (json.dumps(asdict(error)), entry_id)).rowcount
            if not updated:
                return None
            row = db.execute(f"SELECT {ENTRY} FROM messages WHERE id = ?", (entry_id,))
            return to_entry(*row.fetchone())

    def count_waiting(self) -> int:
        return int(self.read(f"SELECT count(*) {WAITING}")[0][0])

    def refused(self) -> list[Entry]:
        return [to_entry(*row) for row in self.read(f"SELECT {ENTRY} {REFUSED} ORDER BY id")]

    def requeue(self, entry_id: int) -> bool:
        columns = "owner, stored_at, path, body, idempotency_key"
        with transaction(self.file) as db:
            db.execute(
                f"INSERT INTO messages ({columns}) SELECT {columns} {REFUSED} AND id = ?", (self.owner, entry_id)
            )
            return bool(db.execute(f"DELETE {REFUSED} AND id = ?", (self.owner, entry_id)).rowcount)

    def drop(self, entry_id: int) -> bool:
        return bool(self.write(f"DELETE {REFUSED} AND id = ?", self.owner, entry_id))

    def other_owners(self) -> dict[str, int]:
        return dict(self.read("SELECT owner, count(*) FROM messages WHERE owner != ? GROUP BY owner"))

    def adopt(self, owner: str) -> int:
        return self.write("UPDATE messages SET owner = ?, held_until = 0 WHERE owner = ?", self.owner, owner)

    def read(self, query: str) -> list[Any]:
        with transaction(self.file) as db:
            return db.execute(query, (self.owner,)).fetchall()

    def write(self, statement: str, *values: object) -> int:
        with transaction(self.file) as db:
            return db.execute(statement, values).rowcount


def to_entry(entry_id: int, stored_at: float, refusal: str, body: bytes, path: str) -> Entry:
    error = ApiError(**json.loads(refusal))
    return Entry(entry_id, datetime.fromtimestamp(stored_at, UTC), error, json.loads(body), path)
