"""Read one HTTP reply in bounded memory. Once its status is known, whatever follows can only cut it short."""

from dataclasses import dataclass, field

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

from notifykit.core.sockets import Socket

CHUNK_BYTES = 32 * 1024  # More than a TLS record, so that none of one stays behind in the connection.
MAX_FRAMING_BYTES = 128 * 1024


@dataclass(frozen=True, slots=True)
class Reply:
    """Header names are in lower case. The body is as it was sent, and may be only its beginning."""

    status: int
    headers: dict[str, str] = field(repr=False)
    body: bytes = field(repr=False)


class ReplyReader:
    """The parser calls the `on_` methods."""

    parser: HttpResponseParser

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self.status = 0
        self.headers: dict[str, str] = {}
        self.body = bytearray()
        self.received = 0
        self.complete = False
        self.reusable = False

    def read(self, sock: Socket) -> Reply:
        """Raises OSError if no status arrives."""
        self.parser = HttpResponseParser(self)
        self.parser.set_dangerous_leniencies(lenient_optional_cr_before_lf=True)  # Dangerous only in a proxy.
        try:
            self.feed(sock)
            self.note_status()
        except OSError:
            self.reusable = False
            self.note_status()
            if not self.status:
                raise
        finally:
            del self.parser  # It refers back to us, and would leave every reply to the cycle collector.
        return Reply(self.status, self.headers, bytes(self.body[: self.max_bytes]))

    def feed(self, sock: Socket) -> None:
        while not self.complete and len(self.body) <= self.max_bytes:
            if self.received - len(self.body) > MAX_FRAMING_BYTES + self.max_bytes:
                raise ConnectionError("the reply's headers are too long")
            if not (chunk := sock.recv(CHUNK_BYTES)):
                raise ConnectionError("the connection was closed")
            self.received += len(chunk)
            try:
                self.parser.feed_data(chunk)
            except (HttpParserError, HttpParserUpgrade):
                raise ConnectionError("the reply is not HTTP") from None

    def note_status(self) -> None:
        if not self.status and (status := self.parser.get_status_code()) >= 200:  # A 1xx only precedes the reply.
            self.status = status

    def on_message_begin(self) -> None:
        if self.complete:
            raise ConnectionError("a second reply to one request")  # Stops the parser.
        self.headers.clear()

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.decode("latin-1").lower()] = value.decode("latin-1").strip()

    def on_body(self, chunk: bytes) -> None:
        self.body += chunk

    def on_message_complete(self) -> None:
        self.note_status()
        self.complete = self.status != 0
        self.reusable = self.complete and self.parser.should_keep_alive()
