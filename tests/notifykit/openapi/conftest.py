import socket
from urllib.parse import urlsplit

import pytest


@pytest.fixture
def no_way_out(monkeypatch, settings, nameserver, sendgrid, resend, postmark, twilio):
    """Refuses every look-up, connection and datagram, except to the test's own servers."""
    urls = (sendgrid.url, resend.url, postmark.url, twilio.url, settings.REDIS_URL)
    own = {(url.hostname, url.port) for url in map(urlsplit, urls)} | {nameserver.server_address}
    own.add((settings.DATABASES["default"].get("HOST"), int(settings.DATABASES["default"].get("PORT") or 0)))
    settings.ALLOWED_NETWORKS = []

    def resolve(host, port, *args, real=socket.getaddrinfo, **options):
        if (host, int(port or 0)) not in own:
            raise socket.gaierror(socket.EAI_NONAME, "Refused by the test's resolver")
        return real(host, port, *args, **options)

    def guarded(real):
        def method(self, *args):
            if self is not nameserver.socket and args[-1][:2] not in own:
                raise ConnectionRefusedError("Refused by the test")
            return real(self, *args)

        return method

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    for name in "connect", "connect_ex", "sendto":
        monkeypatch.setattr(socket.socket, name, guarded(getattr(socket.socket, name)))
