"""Drops slow and idle clients, and bounds what all clients together can hold.

uvicorn has no deadline for a request or a reply, and no limit on connections that send nothing. So its `http` option
gets `Connection`, an asyncio protocol that watches each connection and passes every event on to uvicorn's own.
"""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from email.utils import formatdate
from enum import Enum, auto
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from notifykit.core.api.envelope import error_response
from notifykit.core.errors import Refusal, Unavailable
from notifykit.core.server.framing import Framing

CLIENT_TIMEOUT_SECONDS = 20
IDLE_SECONDS = 75  # Longer than proxies keep a connection (60 s), so that they are the ones to close it.
LINGER_SECONDS = 10
MIN_BYTES_PER_SECOND = 8 * 1024
MEMORY_BYTES = 64 * 1024 * 1024
DISK_BYTES = 512 * 1024 * 1024
UNCOUNTED_BYTES = 4096  # A request this small, such as a health check, is served even when memory is full.

current: ContextVar["Connection"] = ContextVar("connection")


class TooSlow(Refusal):
    status = 408
    code = "too_slow"


class Phase(Enum):
    HEADERS = auto()
    BODY = auto()
    SERVING = auto()
    IDLE = auto()
    CLOSING = auto()


class Budget:
    """A resource that all connections share. When it runs out, those that have kept us waiting longest are dropped."""

    def __init__(self, size: int, *, grace_seconds: float) -> None:
        self.size, self.grace_seconds = size, grace_seconds
        self.held: dict[Connection, int] = {}
        self.total = 0

    def hold(self, connection: "Connection", amount: int) -> None:
        """Record how much the connection holds now."""
        self.total += amount - self.held.pop(connection, 0)
        if amount:
            self.held[connection] = amount

    def require(self, connection: "Connection", amount: int) -> None:
        """Hold that much, making room if need be. Raises `Unavailable` if there is none."""
        self.hold(connection, amount)
        self.make_room(spare=connection)
        if self.total > self.size:
            raise too_busy()

    def make_room(self, spare: "Connection | None" = None) -> None:
        if self.total <= self.size:
            return
        cutoff = time.monotonic() - self.grace_seconds
        waiting = [holder for holder in self.held if holder.waiting_since <= cutoff and holder is not spare]
        for connection in sorted(waiting, key=lambda holder: holder.waiting_since):
            connection.drop(too_busy())
            if self.total <= self.size * 0.95:  # A little more than needed, so that a flood is not sorted every time.
                return


class Clients:
    """The connections of one server."""

    def __init__(self, descriptors: int) -> None:
        self.connections: set[Connection] = set()
        self.descriptors = Budget(descriptors, grace_seconds=0)
        self.memory = Budget(MEMORY_BYTES, grace_seconds=1)
        self.disk = Budget(DISK_BYTES, grace_seconds=2)
        self.budgets = self.descriptors, self.memory, self.disk

    def drop_slow(self) -> None:
        now = time.monotonic()
        overdue = [connection for connection in self.connections if connection.is_overdue(now)]
        for connection in overdue:
            connection.drop(TooSlow("The request arrived too slowly."))
        for budget in self.budgets:
            budget.make_room()


class Http(HttpToolsProtocol):
    """uvicorn's protocol, which also reports that the server is stopping. uvicorn only waits for replies to end."""

    def __init__(self, on_shutdown: Callable[[], None], **arguments: Any) -> None:
        super().__init__(**arguments)
        self.on_shutdown = on_shutdown

    def shutdown(self) -> None:
        super().shutdown()
        self.on_shutdown()


class Connection(asyncio.Protocol):
    clients: Clients  # Set when the server starts. A process runs one.

    def __init__(self, **arguments: Any) -> None:
        self.ending = asyncio.Event()  # The client has gone, or the server is stopping.
        self.http: asyncio.Protocol = Http(self.ending.set, **arguments)
        self.framing = Framing()
        self.closed = asyncio.Event()
        self.blocked_since = math.inf  # Since when the client has not been reading.
        self.in_request = False
        self.content_bytes = 0  # Of the body or the reply that is in memory.

    @property
    def is_open(self) -> bool:
        return self.phase is not Phase.CLOSING

    @property
    def waiting_since(self) -> float:
        """Return when we began to wait for the client, or infinity while the client is waiting for us."""
        is_our_turn = self.phase is Phase.SERVING and self.blocked_since == math.inf
        return math.inf if is_our_turn or self.closed.is_set() else self.since

    def is_overdue(self, now: float) -> bool:
        return now > self.deadline or now > self.blocked_since + CLIENT_TIMEOUT_SECONDS

    def enter(self, phase: Phase, seconds: float = math.inf) -> None:
        self.phase, self.since = phase, time.monotonic()
        self.deadline = self.since + seconds

    # What the application calls

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        """Track a request from its headers to the end of its reply."""
        self.in_request = True
        if self.is_open:
            self.enter(Phase.SERVING)
        try:
            yield
        finally:
            self.in_request = False
            self.framing.mark_answered()
            self.release()
            if self.is_open:
                self.enter(Phase.IDLE, IDLE_SECONDS)
                self.hold_memory(self.transport.get_write_buffer_size())
        if not self.is_open:
            await self.closed.wait()  # Until uvicorn knows that the client has gone, it expects a reply.

    @contextmanager
    def receiving(self) -> Iterator[None]:
        """Put a deadline on the wait for a request's body."""
        if self.is_open:
            self.enter(Phase.BODY, CLIENT_TIMEOUT_SECONDS)
        yield
        if self.is_open:
            self.enter(Phase.SERVING)

    def hold_memory(self, content_bytes: int) -> int:
        """Record the memory that the connection holds, and return how much of it counts."""
        self.content_bytes = content_bytes
        size = min(content_bytes, MEMORY_BYTES // 4) + self.framing.size  # No reply is too large to be sent at all.
        counted = size if size > UNCOUNTED_BYTES else 0
        self.clients.memory.hold(self, counted)
        return counted

    def require_memory(self, content_bytes: int) -> None:
        counted = self.hold_memory(content_bytes)
        if counted:
            self.clients.memory.require(self, counted)

    def refuse(self, refusal: Refusal) -> None:
        """Answer a request that will not be read to its end, and discard the rest of it."""
        if not self.is_open or self.transport.is_closing():
            return
        self.transport.write(as_http(refusal))
        # Closing on a client that is still sending resets the connection, and it would never read our refusal.
        self.transport.write_eof()
        self.transport.resume_reading()
        self.enter(Phase.CLOSING, LINGER_SECONDS)

    def drop(self, reason: Refusal) -> None:
        """Close the connection now. A client that is sending a request is told why."""
        can_write = not self.transport.is_closing() and not self.transport.get_write_buffer_size()
        if self.phase in (Phase.HEADERS, Phase.BODY) and can_write:
            self.transport.write(as_http(reason))
            self.transport.close()
        else:
            self.transport.abort()
        self.enter(Phase.CLOSING, 1)
        for budget in self.clients.budgets:
            budget.hold(self, 0)

    def release(self) -> None:
        self.content_bytes = 0
        self.clients.descriptors.hold(self, 0 if self.transport.is_closing() else 1)
        self.clients.memory.hold(self, 0)
        self.clients.disk.hold(self, 0)

    # What the event loop calls

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.enter(Phase.HEADERS, CLIENT_TIMEOUT_SECONDS)
        self.clients.connections.add(self)
        self.http.connection_made(transport)
        try:
            self.clients.descriptors.require(self, 1)
        except Unavailable as refusal:
            self.drop(refusal)

    def data_received(self, data: bytes) -> None:
        if self.phase is Phase.CLOSING:
            return
        if self.phase is Phase.IDLE:
            self.content_bytes = 0
            self.enter(Phase.HEADERS, CLIENT_TIMEOUT_SECONDS)
        elif self.phase is Phase.BODY:
            extended = self.deadline + len(data) / MIN_BYTES_PER_SECOND
            self.deadline = min(extended, time.monotonic() + CLIENT_TIMEOUT_SECONDS)
        try:
            data = self.framing.check(data)
            self.require_memory(self.content_bytes)
        except Refusal as refusal:
            if self.phase is Phase.SERVING:  # It would be taken for the reply to an earlier request.
                self.drop(refusal)
            else:
                self.refuse(refusal)
            return
        if data:
            token = current.set(self)  # The task that uvicorn starts for a request inherits it.
            self.http.data_received(data)
            current.reset(token)

    def pause_writing(self) -> None:
        self.blocked_since = time.monotonic()
        self.http.pause_writing()

    def resume_writing(self) -> None:
        self.blocked_since = math.inf
        self.http.resume_writing()

    def connection_lost(self, error: Exception | None) -> None:
        self.clients.connections.discard(self)
        self.enter(Phase.CLOSING)
        self.closed.set()
        self.ending.set()
        self.framing.close()
        self.http.connection_lost(None)  # Given an error, uvicorn keeps the connection until its idle timer fires.
        if not self.in_request:  # A request that waits for a thread still holds its share.
            self.release()


def too_busy() -> Unavailable:
    return Unavailable("The server has too many requests in progress. Try again shortly.", retryAfter=2)


def as_http(refusal: Refusal) -> bytes:
    response = error_response(refusal)
    response["Content-Length"] = len(response.content)
    response["Connection"] = "close"
    response["Date"] = formatdate(usegmt=True)
    return f"HTTP/1.1 {response.status_code} {response.reason_phrase}\r\n".encode() + response.serialize()
