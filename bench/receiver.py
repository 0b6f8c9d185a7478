"""The far side of the benchmark's messages. A webhook's path says how long it takes to answer."""

import asyncio
import json
import re
import ssl
import time
from collections import Counter
from contextlib import closing, suppress
from functools import partial

from bench import services

SECONDS_BY_PATH = {"/fast": 0, "/usual": 0.05, "/slow": 0.2, "/slower": 0.5, "/second": 1}
NEVER = "/never"
LIMITED, BROKEN = "/limited", "/broken"
REFUSALS = {LIMITED: b"429 Too Many Requests\r\nRetry-After: 3600", BROKEN: b"500 Internal Server Error"}


async def read_message(reader: asyncio.StreamReader) -> tuple[bytes, bytes]:
    """Read one HTTP request or reply, and return its head and its body."""
    head = await reader.readuntil(b"\r\n\r\n")
    if length := re.search(rb"(?im)^content-length: *(\d+)", head):
        return head, await reader.readexactly(int(length[1]))
    body = b""
    if re.search(rb"(?im)^transfer-encoding: *chunked", head):
        while size := int(await reader.readline(), 16):
            body += (await reader.readexactly(size + 2))[:-2]
        await reader.readline()
    return head, body


class Receiver:
    """Records when each webhook first arrives, and how often. One that is never answered has not arrived."""

    def __init__(self) -> None:
        self.arrived: dict[str, float] = {}
        self.copies: Counter[str] = Counter()
        self.seconds_by_path = dict(SECONDS_BY_PATH)
        self.refused = 0
        self.to_fail: set[str] = set()  # Each of these webhooks gets one 500.
        self.servers: list[asyncio.Server] = []

    async def listen(self, port: int = 0, tls: ssl.SSLContext | None = None) -> str:
        """Open another port, which NotifyKit takes for another destination, and return its URL."""
        server = await asyncio.start_server(self.serve, "127.0.0.1", port, backlog=1024, ssl=tls)
        self.servers.append(server)
        return f"{'https' if tls else 'http'}://127.0.0.1:{server.sockets[0].getsockname()[1]}"

    async def listen_for_smtp(self, tls: ssl.SSLContext | None = None) -> int:
        """Open a port for SMTP. With `tls`, it takes only signed mail, after STARTTLS and a login."""
        server = await asyncio.start_server(partial(self.serve_smtp, tls), "127.0.0.1", 0, backlog=1024)
        self.servers.append(server)
        return int(server.sockets[0].getsockname()[1])

    def record(self, mark: str) -> None:
        self.arrived.setdefault(mark, time.monotonic())
        self.copies[mark] += 1

    def stop_delaying(self) -> None:
        """Answer at once from now on, so that a backlog that has served its purpose drains."""
        self.seconds_by_path = dict.fromkeys(SECONDS_BY_PATH, 0)

    def close(self) -> None:
        for server in self.servers:
            server.close()

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                head, body = await read_message(reader)
                if (path := head.split()[1].decode()) == NEVER:
                    continue
                if path in REFUSALS:
                    self.refused += 1
                    writer.write(b"HTTP/1.1 %s\r\nContent-Length: 0\r\n\r\n" % REFUSALS[path])
                    continue
                if path not in SECONDS_BY_PATH:
                    writer.write(self.answer_as_service(path, body))
                    continue
                payload = json.loads(body)
                status = self.take_webhook(payload.get("data", payload)["mark"])  # An event wraps it.
                if seconds := self.seconds_by_path[path]:
                    await asyncio.sleep(seconds)
                writer.write(b"HTTP/1.1 %s\r\nContent-Length: 2\r\n\r\nok" % status)
        except (asyncio.IncompleteReadError, OSError, asyncio.CancelledError):
            writer.close()

    def take_webhook(self, mark: str) -> bytes:
        """Record a webhook's arrival or its failure, and return the status to answer with."""
        if mark in self.to_fail:
            self.to_fail.remove(mark)
            return REFUSALS[BROKEN]
        self.record(mark)
        return b"200 OK"

    def answer_as_service(self, path: str, body: bytes) -> bytes:
        status, reply, mark = services.answer(path, body)
        if mark:
            self.record(mark.decode())
        return b"HTTP/1.1 %s\r\nContent-Length: %d\r\n\r\n%s" % (status, len(reply), reply)

    async def serve_smtp(
        self, tls: ssl.SSLContext | None, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        needs_login = tls is not None
        with closing(writer), suppress(asyncio.IncompleteReadError, OSError, asyncio.CancelledError):
            writer.write(b"220 ready\r\n")
            while (commands := await reader.read(4096)) and not commands.startswith(b"QUIT"):
                if commands.startswith(b"EHLO"):
                    writer.write(b"250-bench\r\n250-PIPELINING\r\n250-STARTTLS\r\n250 AUTH PLAIN\r\n")
                elif commands.startswith(b"STARTTLS") and tls:
                    writer.write(b"220 go on\r\n")
                    await writer.start_tls(tls)
                elif commands.startswith(b"AUTH"):
                    needs_login = writer.get_extra_info("ssl_object") is None
                    writer.write(b"235 ok\r\n")
                elif commands.endswith(b"DATA\r\n"):
                    writer.write(b"250 ok\r\n" * (commands.count(b"\n") - 1) + b"354 go on\r\n")
                    message = await reader.readuntil(b"\r\n.\r\n")
                    if not (needs_login or (tls and not message.startswith(b"DKIM-Signature:"))):
                        self.record(re.findall(rb"Subject: (\w+)", message)[0].decode())
                    writer.write(b"250 ok\r\n")
                else:
                    writer.write(b"250 ok\r\n")
