"""Fakes, on loopback, of the shop's mail server, its other providers and the receivers of its webhooks."""

import json
import random
import secrets
import time
from http.server import BaseHTTPRequestHandler
from socketserver import BaseRequestHandler, StreamRequestHandler, ThreadingTCPServer
from threading import Thread
from typing import Any, NamedTuple
from urllib.parse import parse_qs

HOST = "127.0.0.1"
STOPPED_NUMBER = "+12025550105"
DEAD_TOKEN = "an-app-that-was-uninstalled"

rng = random.Random(1)


class Fakes(NamedTuple):
    """The port of each fake."""

    mail: int
    warehouse: int
    accounting: int
    loyalty: int
    services: int

    @property
    def services_url(self) -> str:
        return f"http://{HOST}:{self.services}"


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


class Services(BaseHTTPRequestHandler):
    """Twilio, FCM with Google's tokens, a browser's push service and Slack, told apart by their paths."""

    def do_GET(self) -> None:
        self.reply(200, {"messages": []})  # Twilio's credentials are checked by listing.

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        time.sleep(rng.uniform(0.02, 0.15))
        match self.path.split("/")[1]:
            case "2010-04-01" if parse_qs(body.decode())["To"] == [STOPPED_NUMBER]:
                self.reply(400, {"code": 21610, "message": "The recipient has replied STOP"})
            case "2010-04-01":
                self.reply(201, {"sid": f"SM{secrets.token_hex(16)}", "status": "queued"})
            case "token":
                self.reply(200, {"access_token": secrets.token_hex(16), "token_type": "Bearer", "expires_in": 3600})
            case "v1" if json.loads(body)["message"].get("token") == DEAD_TOKEN:
                self.reply(404, {"error": {"message": "No such token", "details": [{"errorCode": "UNREGISTERED"}]}})
            case "v1":
                self.reply(200, {"name": f"projects/example-shop/messages/{secrets.token_hex(8)}"})
            case "push":
                self.reply(201, "")
            case "chat":
                self.reply(200, "ok")
            case _:
                self.reply(404, "")

    def reply(self, status: int, content: object) -> None:
        body = (content if isinstance(content, str) else json.dumps(content)).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


def service_settings(url: str) -> dict[str, str]:
    """Return the settings that point providers at `Services`."""
    return {"NOTIFYKIT_TWILIO_URL": url, "NOTIFYKIT_FCM_URL": url, "NOTIFYKIT_GOOGLE_TOKEN_URL": f"{url}/token"}


class Server(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128


def start_fakes() -> Fakes:
    return Fakes(start(MailServer), start(Receiver), start(ReceiverThatIsDown), start(Receiver), start(Services))


def start(handler: type[BaseRequestHandler]) -> int:
    server = Server((HOST, 0), handler)
    Thread(target=server.serve_forever, daemon=True).start()
    return server.server_address[1]
