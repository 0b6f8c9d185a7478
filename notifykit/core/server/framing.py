"""Checks what a client sends before uvicorn sees it. uvicorn's fast parser limits neither headers nor pipelining."""

import re

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser

from notifykit.core.errors import Invalid, TooLarge

MAX_HEADER_BYTES = 64 * 1024
MAX_HEADERS = 200
MAX_PIPELINED_REQUESTS = 16
MAX_PIPELINED_BYTES = 1024 * 1024
UPGRADE_HEADER = re.compile(rb"(?im)^upgrade:.*\n")


class HeadersTooLarge(TooLarge):
    status = 431


class Framing:
    """Follows the requests on one connection, with the parser that uvicorn uses."""

    def __init__(self) -> None:
        self.held_back = bytearray()
        self.unanswered = self.headers = self.header_bytes = self.pipelined_bytes = self.bytes_without_body = 0
        self.has_headers = self.has_trailers = False
        self.parser: HttpRequestParser | None = None

    @property
    def size(self) -> int:
        """Return about how much memory the connection holds, besides the body and the reply that are in progress."""
        return max(len(self.held_back), self.header_bytes) + self.pipelined_bytes

    def check(self, data: bytes) -> bytes:
        """Return what uvicorn may read now. Raises a `Refusal` if the connection cannot go on."""
        if self.parser is None:
            self.parser = HttpRequestParser(self)
            self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # As uvicorn does: it is ignored.
        starts_request = not self.unanswered or bool(self.held_back)
        self.bytes_without_body += len(data)
        try:
            self.parser.feed_data(data)
        except HttpParserUpgrade as upgrade:
            if not starts_request or self.unanswered > 1:
                raise Invalid("A pipelined request cannot ask for an upgrade.") from None
            return self.without_upgrade(data, end_of_headers=upgrade.args[0])
        except HttpParserError:
            raise Invalid("The request is not valid HTTP.") from None
        self.pipelined_bytes += len(data) if self.unanswered > 1 else 0
        self.check_limits()
        if starts_request and self.unanswered == 1 and not self.has_headers:
            self.held_back += data
            return b""
        data, self.held_back = bytes(self.held_back) + data, bytearray()
        return data

    def check_limits(self) -> None:
        if max(self.header_bytes, self.bytes_without_body) > MAX_HEADER_BYTES or self.headers > MAX_HEADERS:
            raise HeadersTooLarge(f"A request may have at most {MAX_HEADERS} headers, of {MAX_HEADER_BYTES >> 10} KB.")
        if self.unanswered > MAX_PIPELINED_REQUESTS or self.pipelined_bytes > MAX_PIPELINED_BYTES:
            raise Invalid("Too many requests were sent without waiting for a reply.")
        if self.has_trailers:  # uvicorn would add them to the headers, and a proxy in front has not checked them.
            raise Invalid("A request may not have trailers.")

    def without_upgrade(self, data: bytes, end_of_headers: int) -> bytes:
        """Read the request again as a plain one. Java's client offers HTTP/2, and uvicorn would lose its body."""
        headers, removed = UPGRADE_HEADER.subn(b"", bytes(self.held_back) + data[:end_of_headers])
        if not removed:
            raise Invalid("This server is not a proxy.")
        self.close()
        self.unanswered = 0
        return self.check(headers + data[end_of_headers:])

    def mark_answered(self) -> None:
        self.unanswered -= 1
        if not self.unanswered:
            self.pipelined_bytes = 0

    def close(self) -> None:
        self.parser, self.held_back = None, bytearray()  # The parser refers to us, and that cycle would linger.

    # What the parser calls

    def on_message_begin(self) -> None:
        self.unanswered += 1
        self.has_headers = False
        if self.unanswered == 1:  # Pipelined requests share the limits.
            self.headers = self.header_bytes = 0

    def on_url(self, url: bytes) -> None:
        self.header_bytes += len(url)

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers += 1
        self.header_bytes += len(name) + len(value)
        self.has_trailers |= self.has_headers

    def on_headers_complete(self) -> None:
        self.has_headers = True

    def on_body(self, body: bytes) -> None:
        self.bytes_without_body = 0

    def on_message_complete(self) -> None:
        self.bytes_without_body = 0
