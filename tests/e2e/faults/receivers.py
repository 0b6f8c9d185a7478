"""The servers that a ledger sends to. Each composes the jobs for its channel, and lists those that it has taken."""

import socket
import ssl
import threading
import time
from collections import Counter
from email.parser import BytesHeaderParser
from typing import NamedTuple

from tests.support.ports import free_port
from tests.support.receiver import Handler, Receiver, Reply
from tests.support.smtp import SmtpServer
from tests.support.waiting import wait_until

REGULARS = [f"{name}@example.com" for name in ("ada", "grace", "edsger", "barbara")]


class Arrival(NamedTuple):
    job_id: str
    name: str
    recipients: list[str]


def id_of(request):
    return request.headers["webhook-id"]


def arrival_of(mail):
    headers = BytesHeaderParser().parsebytes(mail.raw)  # Far quicker than `mail.message`, and tests poll this.
    job_id = headers["Message-ID"].strip("<>").partition("@")[0]
    return Arrival(job_id, headers["Subject"], mail.recipients)


class WebhookReceiver(Receiver):
    """An HTTPS receiver that can be switched off and on again."""

    channel = "webhook"

    def __init__(self, authority):
        self.connected, self.draining = set(), False
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(tls)
        super().__init__(tls, free_port())
        self.RequestHandlerClass = DrainingHandler

    def compose(self, name, dice):
        """Return the fields of a job for this receiver, and its recipients."""
        return {"url": self.url, "payload": {"name": name}}, [self.url]

    @property
    def arrivals(self):
        taken = [request for request in self.received if request.status in range(200, 300)]
        return [Arrival(id_of(request), request.json()["name"], [self.url]) for request in taken]

    def switch_off(self):
        """Stop listening, and wait for the open connections to end. Cutting one would leave its job in doubt."""
        self.draining = True
        self.shutdown()
        self.server_close()
        wait_until(lambda: not self.connected, describe=lambda: self.connected)

    def switch_on(self):
        self.draining = False
        self.socket = socket.create_server(self.server_address, backlog=self.request_queue_size)
        self.serve()

    def process_request(self, request, client_address):
        self.connected.add(request)
        super().process_request(request, client_address)

    def shutdown_request(self, request):
        super().shutdown_request(request)
        self.connected.discard(request)


class DrainingHandler(Handler):
    def end_headers(self):
        if self.server.draining:
            self.send_header("Connection", "close")
        super().end_headers()


class RateLimit:
    """A receiver's `respond` that takes `rate` requests in each second, and answers 429 to the rest."""

    def __init__(self, rate, headers):
        self.rate, self.refusal = rate, Reply(429, headers)
        self.start, self.lock = time.monotonic(), threading.Lock()
        self.requests, self.refusals = Counter(), Counter()  # By the second.

    def __call__(self, request):
        with self.lock:
            second = int(time.monotonic() - self.start)
            self.requests[second] += 1
            if self.requests[second] <= self.rate:
                return 200
            self.refusals[second] += 1
            return self.refusal


class GreylistingServer(SmtpServer):
    """An SMTP server that defers each recipient for `seconds` from when it first hears of them, as Postgrey does."""

    channel = "email"

    def __init__(self, authority, *, seconds):
        self.seconds, self.first_seen = seconds, {}
        super().__init__(authority, security="starttls")

    def compose(self, name, dice):
        """Return the fields of an email to three people, and their addresses. Some have never had one before."""
        strangers = [f"{field}.{name.replace('/', '.')}@example.com" for field in ("to", "cc", "bcc")]
        pairs = zip(strangers, dice.sample(REGULARS, 3), strict=True)
        to, cc, bcc = [stranger if dice.random() < 0.25 else regular for stranger, regular in pairs]
        return {"from": "shop@acme.test", "to": to, "cc": cc, "bcc": bcc, "subject": name, "text": "Hi"}, [to, cc, bcc]

    @property
    def arrivals(self):
        return [arrival_of(mail) for mail in self.received]

    async def handle_RCPT(self, server, session, envelope, address, options):
        now = time.monotonic()
        if now < self.first_seen.setdefault(address, now) + self.seconds:
            return f"450 4.2.0 <{address}>: Recipient address rejected: Greylisted"
        return await super().handle_RCPT(server, session, envelope, address, options)
