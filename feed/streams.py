"""Tells open streams when their feeds change.

While a process has streams, one thread asks the database which of their feeds differ from what they last said. That
compares versions and keeps no place in a log, so no change is lost to an outage, or to commits that land out of order.
"""

import asyncio
import json
import random
from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from uuid import UUID

from django.db import connection
from django.utils import timezone

from feed.items import FeedState
from notifykit.core.db.sql import fetch
from notifykit.core.db.threads import Loop

POLL_SECONDS = 0.5
GAP_SECONDS = 1  # After a change. A page reloads its list for each, so this bounds its requests.
HEARTBEAT_SECONDS = 25  # Proxies close a connection that is silent for 60 s, and some for 30.
RECONNECT_MS = (3000, 6000)  # Spread out, so that pages do not all return at once after a restart.
HEARTBEAT = b":\n\n"

# The versions go in as one JSON object and only differences come back, so Python does little for a quiet feed.
KNOWN_VERSIONS = {
    "postgresql": "SELECT key, key::uuid AS id, value::bigint AS version FROM json_each_text(%s::json)",
    "sqlite": "SELECT key, key AS id, value AS version FROM json_each(%s)",
}
CHANGES = """
    SELECT known.key, tenant.id IS NULL, COALESCE(feed.unread, 0), COALESCE(feed.version, 0)
    FROM ({known}) AS known
    LEFT JOIN recipients_subscriber AS subscriber ON subscriber.id = known.id AND subscriber.erasing_since IS NULL
    LEFT JOIN tenants_tenant AS tenant ON tenant.id = subscriber.tenant_id AND NOT tenant.suspended
    LEFT JOIN feed_feed AS feed ON feed.subscriber_id = known.id
    WHERE tenant.id IS NULL OR COALESCE(feed.version, 0) <> known.version
"""


def changes_since(versions: Mapping[str, int]) -> dict[str, FeedState | None]:
    """Return the state of each feed that has another version now, or None if it may no longer be read."""
    rows = fetch(CHANGES.format(known=KNOWN_VERSIONS[connection.vendor]), json.dumps(versions))
    return {key: None if ended else FeedState(unread, version) for key, ended, unread, version in rows}


@dataclass(eq=False, slots=True)
class Listener:
    """One stream. It holds only the newest state, so nothing piles up for a reader that is slow."""

    state: FeedState | None
    changed: asyncio.Event = field(default_factory=asyncio.Event)


class Watcher:
    """The feeds that this process has streams for, by their ids in hex. All but `poll` runs on the event loop."""

    def __init__(self) -> None:
        self.listeners: dict[str, set[Listener]] = {}
        self.versions: dict[str, int] = {}  # The oldest that any of a feed's listeners has.
        self.thread: Loop

    @contextmanager
    def listening(self, key: str, state: FeedState) -> Iterator[Listener]:
        if not self.listeners:
            self.thread = Loop("feeds", partial(self.poll, asyncio.get_running_loop()), pause=POLL_SECONDS)
            self.thread.start()
        listener = Listener(state)
        self.listeners.setdefault(key, set()).add(listener)
        self.versions[key] = min(state.version, self.versions.get(key, state.version))
        try:
            yield listener
        finally:
            self.listeners[key].remove(listener)
            if not self.listeners[key]:
                del self.listeners[key], self.versions[key]
            if not self.listeners:
                self.thread.stopping.set()

    def poll(self, loop: asyncio.AbstractEventLoop) -> None:
        if changes := changes_since(self.versions.copy()):
            with suppress(RuntimeError):  # The server has stopped meanwhile.
                loop.call_soon_threadsafe(self.announce, changes)

    def announce(self, changes: Mapping[str, FeedState | None]) -> None:
        for key in changes.keys() & self.listeners.keys():
            state = changes[key]
            if state:
                self.versions[key] = state.version
            for listener in self.listeners[key]:
                # A stream that opened during the query may already have a later state.
                if listener.state and (state is None or state.version > listener.state.version):
                    listener.state = state
                    listener.changed.set()


watcher = Watcher()


def event_for(state: FeedState) -> bytes:
    return f"data: {json.dumps(state._asdict(), separators=(',', ':'))}\n\n".encode()


def opening(state: FeedState) -> bytes:
    return f"retry: {random.randint(*RECONNECT_MS)}\n\n".encode() + event_for(state)


async def events(subscriber_id: UUID, state: FeedState, until: datetime) -> AsyncGenerator[bytes, None]:
    """Yield a feed's state now and after each change, until its token expires or it may no longer be read."""

    def at_most(seconds: float) -> float:
        return min(seconds, (until - timezone.now()).total_seconds())

    with watcher.listening(subscriber_id.hex, state) as listener:
        yield opening(state)
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(at_most(HEARTBEAT_SECONDS)):
                    await listener.changed.wait()
            if listener.state is None or timezone.now() >= until:
                return
            if listener.changed.is_set():
                listener.changed.clear()
                yield event_for(listener.state)
                await asyncio.sleep(at_most(GAP_SECONDS))
            else:
                yield HEARTBEAT
