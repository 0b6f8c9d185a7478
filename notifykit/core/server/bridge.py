"""Serves an ASGI request with Django's WSGI handler. All waiting for the client is done here, on the event loop.

Django's own ASGI handler starts a thread and a database connection for each request. The usual WSGI adapters hold a
thread while the client sends or reads.
"""

import asyncio
import logging
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from tempfile import SpooledTemporaryFile
from typing import IO, Any, TypeVar
from urllib.parse import unquote_to_bytes

from django.conf import settings
from django.core.handlers.wsgi import WSGIHandler, WSGIRequest
from django.db import connections
from django.http import HttpResponseBase

from notifykit.core.errors import Invalid, Refusal, TooLarge, Unavailable
from notifykit.core.server.clients import Connection

# The threads on which Django runs. Each keeps its database connection from one request to the next.

# A few threads are fastest, because they share the GIL. Each one that is stuck, say on an SMTP login, gets a stand-in.
THREADS = 4
MAX_THREADS = 32
STUCK_SECONDS = 0.5

Result = TypeVar("Result")


class Threads:
    """A pool that shrinks again, which ThreadPoolExecutor does not. Call its methods on the event loop."""

    def __init__(self) -> None:
        self.calls: SimpleQueue[Callable[[], None] | None] = SimpleQueue()  # None ends a thread.
        self.busy_since: dict[int, float] = {}
        self.count = 0

    def run(self, function: Callable[[], Result]) -> asyncio.Future[Result]:
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self.calls.put(partial(_call, function, future))
        return future

    def resize(self) -> None:
        """Start or end threads, so that `THREADS` of them are not stuck."""
        long_ago = time.monotonic() - STUCK_SECONDS
        stuck = sum(since < long_ago for since in self.busy_since.copy().values())
        wanted = min(THREADS + stuck, MAX_THREADS)
        while self.count < wanted:
            threading.Thread(target=self._work, name="request", daemon=True).start()
            self.count += 1
        if self.count > wanted and self.calls.empty():
            self.calls.put(None)
            self.count -= 1

    def _work(self) -> None:
        me = threading.get_ident()
        while call := self.calls.get():
            self.busy_since[me] = time.monotonic()
            call()
            del self.busy_since[me], call  # An idle thread must not keep its last request and reply.
        connections.close_all()


def _call(function: Callable[[], Result], future: asyncio.Future[Result]) -> None:
    def settle(setter: Callable[[], None]) -> None:
        if not future.cancelled():
            setter()

    try:
        setter = partial(future.set_result, function())
    except BaseException as error:
        setter = partial(future.set_exception, error)
    with suppress(RuntimeError):  # The server has stopped without waiting for this call.
        future.get_loop().call_soon_threadsafe(settle, setter)


class Request(WSGIRequest):
    """Always read as UTF-8. Django would use any codec that Content-Type names, and crash on one such as `hex`."""

    def __init__(self, environ: dict[str, Any]) -> None:
        media_type, *parameters = environ.get("CONTENT_TYPE", "").split(";")
        boundary = [each for each in parameters if each.strip().lower().startswith("boundary=")]
        environ["CONTENT_TYPE"] = ";".join([media_type, *boundary])
        super().__init__(environ)


class Application(WSGIHandler):
    request_class = Request


BODY_IN_MEMORY_BYTES = 256 * 1024
PIECE_BYTES = 64 * 1024

logger = logging.getLogger(__name__)

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]


class Bridge:
    def __init__(self, threads: Threads) -> None:
        self.django, self.threads = Application(), threads

    async def serve(self, connection: Connection, scope: Message, receive: Receive, send: Send) -> None:
        environ, reply = environ_of(scope), Reply()
        body = environ["wsgi.input"] = SpooledTemporaryFile(BODY_IN_MEMORY_BYTES)  # noqa: SIM115

        def call_django() -> None:
            if connection.is_open:  # The client may have gone while the request waited for a thread.
                reply.begin(self.django(environ, reply.start_response))

        try:
            if float(environ.get("CONTENT_LENGTH", 0)) > settings.MAX_REQUEST_BYTES:  # `int` limits leading zeros.
                raise too_large()
            if environ.pop("HTTP_TRANSFER_ENCODING", None) or "CONTENT_LENGTH" in environ:
                with connection.receiving():
                    environ["CONTENT_LENGTH"] = str(await receive_body(connection, receive, body))
            await self.threads.run(call_django)
        except Refusal as refusal:
            connection.refuse(refusal)
        finally:
            with suppress(OSError):  # Closing writes what is buffered, and the disk may be full.
                body.close()
        try:
            await self.send_reply(connection, reply, send)
        finally:
            if reply.unfinished is not None:
                await self.threads.run(reply.close)

    async def send_reply(self, connection: Connection, reply: "Reply", send: Send) -> None:
        if not connection.is_open:
            return
        connection.clients.disk.hold(connection, 0)
        connection.clients.descriptors.hold(connection, 1 if reply.unfinished is None else 2)  # It may be a file.
        connection.clients.descriptors.make_room(spare=connection)
        await send({"type": "http.response.start", "status": reply.status, "headers": reply.headers})
        while connection.is_open:
            content, reply.content = reply.content, b""
            connection.hold_memory(len(content))
            for start in range(0, len(content) or 1, PIECE_BYTES):
                if not connection.is_open:
                    return
                end = start + PIECE_BYTES
                more = end < len(content) or reply.unfinished is not None
                await send({"type": "http.response.body", "body": content[start:end], "more_body": more})
            if reply.unfinished is None:
                return
            await self.threads.run(reply.read)


class Reply:
    """Django's response, read a piece at a time. Call its methods on a request thread, which need not be the same."""

    status: int
    headers: list[tuple[bytes, bytes]]
    pieces: Iterator[bytes]
    content = b""
    unfinished: HttpResponseBase | None = None

    def start_response(self, status: str, headers: list[tuple[str, str]], exc_info: object = None) -> Any:
        self.status = int(status[:3])
        self.headers = [(name.encode("latin-1"), value.strip().encode("latin-1")) for name, value in headers]

    def begin(self, response: Any) -> None:
        self.unfinished, self.pieces = response, iter(response)
        self.read()

    def read(self) -> None:
        """Put the next part in `content`, and close the response after its last."""
        taken, size = [], 0
        try:
            for piece in self.pieces:
                taken.append(piece)
                size += len(piece)
                if size >= PIECE_BYTES and self.unfinished is not None and self.unfinished.streaming:
                    break
            else:
                self.close()
        except Exception:
            self.close()
            raise
        self.content = b"".join(taken)

    def close(self) -> None:
        response, self.unfinished, self.pieces = self.unfinished, None, iter(())
        if response is not None:
            response.close()


def too_large() -> TooLarge:
    return TooLarge(f"A request may be at most {settings.MAX_REQUEST_BYTES >> 20} MB.")


async def receive_body(connection: Connection, receive: Receive, body: IO[bytes]) -> int:
    """Write the whole body to `body`, and return its size. Raises a `Refusal` if it cannot be had or kept."""
    size, more = 0, True
    try:
        while more:
            message = await receive()
            if not connection.is_open or message["type"] == "http.disconnect":
                raise Invalid("The request's body is incomplete.")
            size, more = size + len(message["body"]), message["more_body"]
            if size > settings.MAX_REQUEST_BYTES:
                raise too_large()
            if size <= BODY_IN_MEMORY_BYTES:
                connection.require_memory(size)
            else:
                connection.hold_memory(0)
                connection.clients.descriptors.require(connection, 2)
                connection.clients.disk.require(connection, size)
            body.write(message.pop("body"))
        body.seek(0)
    except OSError as error:
        logger.error("A request's body cannot be kept in the temporary folder: %s", error.strerror)
        raise Unavailable("The server has no room for this request. Try again shortly.", retryAfter=2) from None
    return size


def environ_of(scope: Message) -> dict[str, Any]:
    host, port = scope["server"] or ("localhost", 0)
    environ = {
        "REQUEST_METHOD": scope["method"],
        "SCRIPT_NAME": "",
        "PATH_INFO": "/" + unquote_to_bytes(scope["raw_path"]).decode("latin-1").lstrip("/"),
        "QUERY_STRING": scope["query_string"].decode("latin-1"),
        "SERVER_NAME": host,
        "SERVER_PORT": str(port),
        "SERVER_PROTOCOL": f"HTTP/{scope['http_version']}",
        "REMOTE_ADDR": scope["client"][0] if scope["client"] else "",
        "wsgi.url_scheme": "http",
        "wsgi.errors": sys.stderr,
    }
    for raw_name, raw_value in scope["headers"]:
        if b"_" in raw_name:  # X_Forwarded_For would pass a proxy untouched, and be read as X-Forwarded-For.
            continue
        name, value = raw_name.decode("latin-1").upper().replace("-", "_"), raw_value.decode("latin-1")
        key = name if name in ("CONTENT_TYPE", "CONTENT_LENGTH") else f"HTTP_{name}"
        separator = "; " if name == "COOKIE" else ", "
        environ[key] = environ[key] + separator + value if key in environ else value
    return environ
