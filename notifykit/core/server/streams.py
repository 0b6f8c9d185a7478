"""Replies that stay open. A view returns an `OpenResponse`, and the rest runs on the event loop, without a thread."""

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from contextlib import aclosing, contextmanager
from typing import Any, NamedTuple
from uuid import UUID

from django.http import HttpResponse

from notifykit.core.errors import RateLimited
from notifykit.core.server.clients import UNCOUNTED_BYTES, Connection, Phase

MAX_FOR_ONE_READER = 20
RETRY_SECONDS = 30
CLOSING_SECONDS = 1

Headers = list[tuple[bytes, bytes]]
Send = Callable[[dict[str, Any]], Awaitable[None]]


class Stream(NamedTuple):
    """What an open reply sends, and whose limits it counts against.

    `pieces` runs on the event loop, so it must not block or use the database. It is asked for a piece only when the
    client has taken the earlier ones, and is closed when the client leaves or the server stops.
    """

    pieces: Callable[[], AsyncGenerator[bytes, None]]
    tenant_id: UUID
    reader_id: UUID


class OpenResponse(HttpResponse):
    """A response whose body is `stream`. A plain WSGI server, where that would hold a thread, sends `content`."""

    def __init__(self, content: bytes, stream: Stream, **options: Any) -> None:
        super().__init__(content, **options)
        self.stream = stream


class Streams:
    """The open replies of one server. They get half of its descriptors, so the rest are always there for requests."""

    def __init__(self, descriptors: int) -> None:
        self.free = descriptors // 2
        self.held: Counter[UUID] = Counter()

    @contextmanager
    def place_for(self, stream: Stream) -> Iterator[None]:
        """Count a stream while it is open, or raise `RateLimited`."""
        if self.held[stream.reader_id] >= MAX_FOR_ONE_READER:
            raise too_many(f"One reader may have {MAX_FOR_ONE_READER} streams open")
        if self.held[stream.tenant_id] >= self.free:  # So each tenant leaves as many for others as it takes.
            raise too_many("This tenant has as many streams open as the server has room for")
        self.count(stream, 1)
        try:
            yield
        finally:
            self.count(stream, -1)

    def count(self, stream: Stream, change: int) -> None:
        self.free -= change
        for holder in stream.tenant_id, stream.reader_id:
            self.held[holder] += change
            if not self.held[holder]:
                del self.held[holder]


def too_many(reason: str) -> RateLimited:
    return RateLimited(f"{reason}. Try again later.", code="too_many_streams", retryAfter=RETRY_SECONDS)


async def send_stream(connection: Connection, stream: Stream, headers: Headers, send: Send) -> None:
    """Send a stream until it ends, its client leaves or the server stops. Then close the connection."""

    async def send_pieces() -> None:
        async with aclosing(stream.pieces()) as pieces:
            async for piece in pieces:
                await send({"type": "http.response.body", "body": piece, "more_body": True})

    connection.transport.set_write_buffer_limits(high=UNCOUNTED_BYTES)  # All that a stalled reader can make us keep.
    await send({"type": "http.response.start", "status": 200, "headers": [*headers, (b"Connection", b"close")]})
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(send_pieces()), group.create_task(connection.ending.wait())]
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            task.cancel()
    connection.enter(Phase.CLOSING, CLOSING_SECONDS)  # A client that does not take the end is dropped.
    await send({"type": "http.response.body", "body": b"", "more_body": False})
