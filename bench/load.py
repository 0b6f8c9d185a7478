"""Load on a running server, measured at the receiving end. Each webhook carries a mark that tells it from the rest."""

import asyncio
import json
import re
import ssl
import time
import uuid
from base64 import b64encode
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Sequence
from contextlib import asynccontextmanager
from itertools import cycle
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from bench.receiver import Receiver, read_message
from bench.registry import Broken

BATCH = 500
BATCH_CALL = "notifications/batch"
EMAIL = "email"  # In place of a path.
TIMEOUT_SECONDS = 60
STRAGGLER_SECONDS = 0.4
SUBMITTED = (
    "From: Shop <shop@shop.example>\r\nTo: {mark}@mail.example\r\nSubject: {mark}\r\n"
    "Date: Mon, 4 Jan 2027 10:00:00 +0000\r\nMessage-ID: <{mark}@shop.example>\r\nMIME-Version: 1.0\r\n"
    f"Content-Type: text/html; charset=utf-8\r\n\r\n<p>{'word ' * 180}</p>\r\n."
)


class Request(NamedTuple):
    key: str
    call: str
    marks: list[str]
    document: dict[str, Any]


def new_marks(count: int) -> list[str]:
    return [uuid.uuid4().hex for _ in range(count)]


def webhook(mark: str, url: str) -> dict[str, Any]:
    return {"url": url, "payload": {"mark": mark, "text": "x" * 900}}


def email(mark: str) -> dict[str, Any]:
    return {
        "from": "shop@shop.example",
        "to": f"{mark}@mail.example",
        "subject": mark,
        "body": f"<p>{'word ' * 180}</p>",
    }


class Load:
    """A client of the server that sends to the receiver at `url`. Every mark in `expected` must arrive, once."""

    def __init__(self, server_url: str, receiver: Receiver, url: str) -> None:
        self.server, self.receiver, self.url = urlsplit(server_url), receiver, url
        self.sent: dict[str, float] = {}
        self.expected: set[str] = set()

    async def send(
        self,
        keys: str | Sequence[str],
        count: int,
        path: str,
        *,
        per_request: int = 1,
        connections: int = 1,
        pause: float = 0,
        fields: Sequence[dict[str, str]] = ({},),
        build: Callable[[str], dict[str, Any]] | None = None,
        call: str = "notifications/webhook",
    ) -> list[str]:
        """Send webhooks of about 1 KB, and return their marks.

        Webhooks cycle through `fields`, and requests through `keys`. `build` makes a batch's items from their marks,
        in place of webhooks. With one a request, it makes the body that is posted to `call`.
        """
        marks = new_marks(count)
        extras, api_keys = cycle(fields), cycle([keys] if isinstance(keys, str) else keys)

        def message(mark: str) -> dict[str, Any]:
            return email(mark) if path == EMAIL else webhook(mark, self.url + path) | next(extras)

        def item(mark: str) -> dict[str, Any]:
            return {"type": EMAIL if path == EMAIL else "webhook", **message(mark)}

        def request(group: list[str]) -> Request:
            if per_request == 1:
                return Request(next(api_keys), call, group, (build or message)(group[0]))
            return Request(next(api_keys), BATCH_CALL, group, {"notifications": list(map(build or item, group))})

        groups = (marks[start : start + per_request] for start in range(0, count, per_request))
        await self.post(map(request, groups), connections=connections, pause=pause)
        return marks

    async def post(self, requests: Iterator[Request], *, connections: int, pause: float = 0) -> None:
        """Make the requests, each on the first connection that is free."""

        async def connection() -> None:
            writer = None
            for key, call, marks, document in requests:
                if writer is None:
                    reader, writer = await asyncio.open_connection(self.server.hostname, self.server.port)
                self.sent.update(dict.fromkeys(marks, time.monotonic()))
                writer.write(self.request(key, "POST", call, document))
                head, _ = await read_reply(reader, b"202")
                self.expected.update(marks)
                if re.search(rb"(?im)^connection: *close", head):
                    writer.close()
                    writer = None
                await asyncio.sleep(pause)
            if writer:
                writer.close()

        await asyncio.gather(*(connection() for _ in range(connections)))

    async def submit(self, key: str, port: int, count: int, *, connections: int) -> list[str]:
        """Send emails of about 1 KB by SMTP, and return their marks."""
        marks = new_marks(count)
        waiting = iter(marks)

        async def connection() -> None:
            reader, writer = await asyncio.open_connection(self.server.hostname, port)

            async def say(text: str) -> None:
                writer.write(f"{text}\r\n".encode())
                while (reply := await reader.readline())[3:4] == b"-":
                    pass
                if not reply.startswith((b"2", b"3")):
                    raise Broken(f"SMTP answered {reply!r}")

            await reader.readline()
            await say("EHLO bench")
            await say("AUTH PLAIN " + b64encode(f"\0bench\0{key}".encode()).decode())
            for mark in waiting:
                for command in "MAIL FROM:<shop@shop.example>", f"RCPT TO:<{mark}@mail.example>", "DATA":
                    await say(command)
                await say(SUBMITTED.format(mark=mark))
            writer.close()

        await asyncio.gather(*(connection() for _ in range(connections)))
        self.expected.update(marks)
        return marks

    async def backlog(self, key: str, count: int, path: str, fields: Sequence[dict[str, str]] = ({},)) -> list[str]:
        return await self.send(key, count, path, per_request=BATCH, connections=2, fields=fields)

    async def warm_up(self, key: str) -> None:
        await self.wait(await self.send(key, 20, "/fast", connections=4))

    async def call(self, key: str, method: str, path: str, document: object = None) -> Any:
        """Make any other call to the API, and return the reply's `data`."""
        reader, writer = await asyncio.open_connection(self.server.hostname, self.server.port)
        writer.write(self.request(key, method, path, document))
        _, body = await read_reply(reader, b"2")
        writer.close()
        return json.loads(body)["data"] if body else None

    def request(self, key: str, method: str, path: str, document: object) -> bytes:
        body = b"" if document is None else json.dumps(document).encode()
        return (
            f"{method} /api/v1/{path} HTTP/1.1\r\nHost: {self.server.netloc}\r\nX-API-Key: {key}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
        ).encode() + body

    async def wait(self, marks: Collection[str], *, timeout: float = TIMEOUT_SECONDS) -> None:
        def describe() -> str:
            return f"{len(self.outstanding(marks))} of {len(marks)} webhooks are missing"

        for mark in marks:
            while mark not in self.receiver.arrived:
                await self.wait_for_more(describe, timeout=timeout)

    async def wait_for_more(self, describe: Callable[[], str], *, timeout: float = TIMEOUT_SECONDS) -> None:
        before, deadline = len(self.receiver.arrived), time.monotonic() + timeout
        while len(self.receiver.arrived) == before:
            if time.monotonic() > deadline:
                raise Broken(describe())
            await asyncio.sleep(0.02)

    def outstanding(self, marks: Collection[str]) -> list[str]:
        return [mark for mark in marks if mark not in self.receiver.arrived]

    def require_backlog(self, marks: Collection[str]) -> None:
        if not self.outstanding(marks):
            raise Broken("The backlog ran out before the measurement ended. Use a larger --scale")

    async def percentiles(self, marks: Collection[str]) -> tuple[float, float]:
        """Return the median and the 99th percentile of the milliseconds from request to arrival."""
        await self.wait(marks)
        waits = sorted(1000 * (self.receiver.arrived[mark] - self.sent[mark]) for mark in marks)
        return waits[len(waits) // 2], waits[int((len(waits) - 1) * 0.99)]


async def read_reply(reader: asyncio.StreamReader, status: bytes) -> tuple[bytes, bytes]:
    head, body = await asyncio.wait_for(read_message(reader), 5 * TIMEOUT_SECONDS)
    if not head.split()[1].startswith(status):
        raise Broken(f"A request was refused with {head.split()[1].decode()}: {body[:300].decode(errors='replace')}")
    return head, body


@asynccontextmanager
async def load_on(server_url: str, tls: ssl.SSLContext | None = None) -> AsyncIterator[Load]:
    """Yield a `Load`, and afterwards check that everything that was accepted has arrived exactly once."""
    receiver = Receiver()
    load = Load(server_url, receiver, await receiver.listen(tls=tls))
    try:
        yield load
        receiver.stop_delaying()
        await load.wait(load.expected)
        await asyncio.sleep(STRAGGLER_SECONDS)
        if duplicates := receiver.copies.total() - len(receiver.copies):
            raise Broken(f"{duplicates} webhooks were duplicates")
    finally:
        receiver.close()
