"""UUIDs that sort by time (version 7), so that an index on them grows at one end and doubles as a time index."""

import os
import ssl
import time
from datetime import UTC, datetime
from uuid import UUID

VERSION_AND_VARIANT = 0x7 << 76 | 0b10 << 62

# Two children with one state would repeat each other's nonces. Not every build of OpenSSL notices a fork.
os.register_at_fork(after_in_child=lambda: ssl.RAND_add(os.urandom(32), 32))


def random_bytes(count: int) -> bytes:
    """Return secure random bytes. `os.urandom` would give up the GIL, which a busy process is slow to give back."""
    return ssl.RAND_bytes(count)


def new_id() -> UUID:
    milliseconds, nanoseconds = divmod(time.time_ns(), 1_000_000)
    fraction = nanoseconds * 4096 // 1_000_000
    return UUID(int=milliseconds << 80 | fraction << 64 | int.from_bytes(random_bytes(8)) >> 2 | VERSION_AND_VARIANT)


def first_id_at(moment: datetime) -> UUID:
    """Return a bound that is below every id made in or after this millisecond, and above all earlier ones."""
    return UUID(int=max(0, round(moment.timestamp() * 1_000_000) // 1000) << 80)


def time_of(id: UUID) -> datetime:
    return datetime.fromtimestamp((id.int >> 80) / 1000, UTC)


def parse_id(text: str) -> UUID | None:
    try:
        return UUID(text)
    except ValueError:
        return None
