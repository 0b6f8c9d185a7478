"""Serves an ASGI request with Django's WSGI handler. All waiting for the client is done here, on the event loop.

Django's own ASGI handler starts a thread and a database connection for each request. The usual WSGI adapters hold a
thread while the client sends or reads.
"""

import logging
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from tempfile import SpooledTemporaryFile
from typing import IO, Any
from urllib.parse import unquote_to_bytes

from django.conf import settings
from django.core.handlers.wsgi import WSGIHandler, WSGIRequest
from django.http import HttpResponseBase

from notifykit.core.api.envelope import error_response
from notifykit.core.errors import Invalid, RateLimited, Refusal, TooLarge, Unavailable
from notifykit.core.middleware import ESCAPED_SLASHES
from notifykit.core.server.clients import Connection
from notifykit.core.server.streams import Headers, OpenResponse, Stream, Streams, send_stream
from notifykit.core.server.threads import ThreadPool

BODY_IN_MEMORY_BYTES = 256 * 1024
PIECE_BYTES = 64 * 1024

logger = logging.getLogger(__name__)

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]


class Request(WSGIRequest):
    """A request that is always read as UTF-8. Django would use any charset in Content-Type, and crash on `hex`."""

    def __init__(self, environ: dict[str, Any]) -> None:
        media_type, *parameters = environ.get("CONTENT_TYPE", "").split(";")
        boundary = [parameter for parameter in parameters if parameter.strip().lower().startswith("boundary=")]
        environ["CONTENT_TYPE"] = ";".join([media_type, *boundary])
        super().__init__(environ)


class Application(WSGIHandler):
    request_class = Request


class Bridge:
    def __init__(self, threads: ThreadPool, streams: Streams) -> None:
        self.django, self.threads, self.streams = Application(), threads, streams

    async def serve(self, connection: Connection, scope: Message, receive: Receive, send: Send) -> None:
        environ, reply = wsgi_environ(scope), Reply()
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
        if reply.stream and connection.is_open and scope["method"] != "HEAD":
            try:
                with self.streams.place_for(reply.stream):
                    await send_stream(connection, reply.stream, reply.headers_without(b"content-length"), send)
                return
            except RateLimited as refusal:
                reply.replace_with(refusal)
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
    headers: Headers
    pieces: Iterator[bytes]
    content = b""
    unfinished: HttpResponseBase | None = None
    stream: Stream | None = None

    def start_response(self, status: str, headers: list[tuple[str, str]], exc_info: object = None) -> Any:
        self.status = int(status[:3])
        self.headers = [(name.encode("latin-1"), value.strip().encode("latin-1")) for name, value in headers]

    def begin(self, response: Any) -> None:
        self.unfinished, self.pieces = response, iter(response)
        self.stream = response.stream if isinstance(response, OpenResponse) else None
        self.read()

    def headers_without(self, *names: bytes) -> Headers:
        return [(name, value) for name, value in self.headers if name.lower() not in names]

    def replace_with(self, refusal: Refusal) -> None:
        """Become an error, and keep the headers that middleware has added, such as those of CORS."""
        error, kept = error_response(refusal), self.headers_without(b"content-length", b"content-type")
        self.start_response(str(error.status_code), [*error.items(), ("Content-Length", str(len(error.content)))])
        self.headers, self.content = self.headers + kept, error.content

    def read(self) -> None:
        """Put the next part in `content`, and close the response after its last."""
        pieces, size = [], 0
        try:
            for piece in self.pieces:
                pieces.append(piece)
                size += len(piece)
                if size >= PIECE_BYTES and self.unfinished is not None and self.unfinished.streaming:
                    break
            else:
                self.close()
        except Exception:
            self.close()
            raise
        self.content = b"".join(pieces)

    def close(self) -> None:
        response, self.unfinished, self.pieces = self.unfinished, None, iter(())
        if response is not None:
            response.close()


def too_large() -> TooLarge:
    return TooLarge(f"A request may be at most {settings.MAX_REQUEST_BYTES >> 20} MB.")


async def receive_body(connection: Connection, receive: Receive, body: IO[bytes]) -> int:
    """Write the whole body to `body`, and return its size. Raises a `Refusal` if it cannot be received or stored."""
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


def wsgi_environ(scope: Message) -> dict[str, Any]:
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
        ESCAPED_SLASHES: scope["raw_path"].lower().count(b"%2f"),
    }
    for raw_name, raw_value in scope["headers"]:
        if b"_" in raw_name:  # X_Forwarded_For would pass a proxy untouched, and be read as X-Forwarded-For.
            continue
        name, value = raw_name.decode("latin-1").upper().replace("-", "_"), raw_value.decode("latin-1")
        key = name if name in ("CONTENT_TYPE", "CONTENT_LENGTH") else f"HTTP_{name}"
        separator = "; " if name == "COOKIE" else ", "
        environ[key] = environ[key] + separator + value if key in environ else value
    return environ
