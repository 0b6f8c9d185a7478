"""Fakes, on loopback, of the shop's mail server and of the receivers of its webhooks."""

import random
import time
from http.server import BaseHTTPRequestHandler
from socketserver import BaseRequestHandler, StreamRequestHandler, ThreadingTCPServer
from threading import Thread
from typing import Any, NamedTuple

HOST = "127.0.0.1"

rng = random.Random(1)


class Fakes(NamedTuple):
    """The port of each fake."""

    mail: int
    warehouse: int
    accounting: int
    loyalty: int


class MailServer(StreamRequestHandler):
    """Accepts and discards mail. It rejects mailboxes whose number ends in 13 or 77, and defers a few others."""

    def handle(self) -> None:
        self.say("220 mail.shop.example ESMTP")
        for line in self.rfile:
            command = line[:4].upper()
            if command == b"QUIT":
                return
            self.say(self.take_recipient(line) if command == b"RCPT" else self.answer(command))

    def take_recipient(self, line: bytes) -> str:
        if b"13@" in line or b"77@" in line:
            return "550 5.1.1 No such mailbox"
        return "451 4.7.1 Greylisted, try again shortly" if rng.random() < 0.03 else "250 2.1.5 OK"

    def answer(self, command: bytes) -> str:
        if command != b"DATA":
            return "250 OK"
        self.say("354 Go ahead")
        while self.rfile.readline() not in (b".\r\n", b""):
            pass
        time.sleep(rng.uniform(0.04, 0.25))
        return "250 2.0.0 Queued"

    def say(self, reply: str) -> None:
        self.wfile.write(f"{reply}\r\n".encode())


class Receiver(BaseHTTPRequestHandler):
    odds = {200: 92, 502: 6, 422: 2}
    bodies = {
        200: b'{"received": true}',
        422: b'{"error": "Unknown SKU"}',
        502: b"Bad gateway",
        503: b"Down for maintenance",
    }

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        time.sleep(rng.uniform(0.01, 0.12))
        [status] = rng.choices(list(self.odds), list(self.odds.values()))
        self.send_response(status)
        self.send_header("Content-Length", str(len(self.bodies[status])))
        self.end_headers()
        self.wfile.write(self.bodies[status])

    def log_message(self, format: str, *args: Any) -> None:
        pass


class ReceiverThatIsDown(Receiver):
    odds = {503: 1}


class Server(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128


def start_fakes() -> Fakes:
    return Fakes(start(MailServer), start(Receiver), start(ReceiverThatIsDown), start(Receiver))


def start(handler: type[BaseRequestHandler]) -> int:
    server = Server((HOST, 0), handler)
    Thread(target=server.serve_forever, daemon=True).start()
    return server.server_address[1]
