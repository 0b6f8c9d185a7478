import socket
from types import SimpleNamespace

import pytest

from jobs import chores


@pytest.fixture
def far_side(receiver, make_smtp, monkeypatch):
    """The stored hosts exist nowhere, and lead only to these fakes. Chores are off: they would call vendors."""
    smtp = make_smtp(names=("smtp.test",))
    ports = {8080: receiver.port, 8587: smtp.port}
    resolve, connect = socket.getaddrinfo, socket.socket.connect

    def fake_resolve(host, *arguments, **options):
        assert host in ("receiver.test", "smtp.test", "127.0.0.1"), f"{host} is not one of the fakes."
        return resolve("127.0.0.1", *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", fake_resolve)
    monkeypatch.setattr(socket.socket, "connect", lambda self, to: connect(self, (to[0], ports.get(to[1], to[1]))))
    monkeypatch.setattr(chores, "take_due", lambda *names: [])
    provider = smtp.provider | {"host": "smtp.test", "port": 8587}
    return SimpleNamespace(receiver=receiver, smtp=smtp, url="http://receiver.test:8080", provider=provider)
