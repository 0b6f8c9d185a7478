"""A real HTTP server on loopback that records what it is sent and answers as it is told."""

import json
import socket
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.waiting import wait_until


@dataclass
class Request:
    method: str
    target: str
    headers: Message  # Names ignore case.
    body: bytes
    time: float
    connection: socket.socket = field(repr=False)
    status: int | None = None  # Of its reply, once there is one.

    def json(self):
        return json.loads(self.body)


@dataclass
class Reply:
    status: int = 200
    headers: dict = field(default_factory=dict)
    body: bytes | str = b""


class Receiver(ThreadingHTTPServer):
    """A server that answers 200 until a test says otherwise.

    `respond` may be replaced by any function of a Request. It returns a status, a Reply, or None to close the
    connection, perhaps after writing to `request.connection` itself.
    """

    request_queue_size = 512

    def __init__(self, tls=None, port=0):
        super().__init__(("127.0.0.1", port), Handler)
        self.tls = tls
        self.port = self.server_address[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.received = []
        self.connections = []
        self.released = threading.Event()
        self.release()
        self.reply_with(200)
        self.serve()

    def serve(self):
        if self.tls:
            self.socket = self.tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def reply_with(self, *replies):
        """Send these replies in order, and then repeat the last."""
        remaining = iter(replies)
        self.respond = lambda request: next(remaining, replies[-1])

    def hang(self):
        """Record requests, but answer none until `release`."""
        self.released.clear()

    def release(self):
        self.released.set()

    def wait_for(self, count=1, *, timeout=20):
        wait_until(lambda: len(self.received) >= count, timeout=timeout, describe=lambda: f"Got {len(self.received)}.")
        return self.received

    def close(self):
        self.release()
        self.shutdown()
        self.server_close()
        for connection in self.connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):  # A sender may hang up at any time.
            super().handle_error(request, client_address)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.server.connections.append(self.connection)

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        target = self.requestline.split(" ")[1]  # `self.path` has lost its repeated slashes.
        request = Request(self.command, target, self.headers, body, time.time(), self.connection)
        self.server.received.append(request)
        self.server.released.wait()
        reply = self.server.respond(request)
        if reply is None:
            self.close_connection = True
        else:
            reply = reply if isinstance(reply, Reply) else Reply(reply)
            request.status = reply.status
            self.write(reply)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def write(self, reply):
        body = reply.body.encode() if isinstance(reply.body, str) else reply.body
        self.send_response_only(reply.status)
        for name, value in ({"Content-Length": len(body)} | reply.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)
