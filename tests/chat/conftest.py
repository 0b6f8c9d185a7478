import socket

import pytest

from tests.support.chat import FAKE_CHATS


@pytest.fixture(autouse=True)
def hosts(monkeypatch):
    """Lead the services' hosts to this machine, and resolve no others."""
    known, resolve = {"127.0.0.1", *(fake.host for fake in FAKE_CHATS.values())}, socket.getaddrinfo

    def getaddrinfo(host, *rest, **options):
        if host not in known:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return resolve("127.0.0.1", *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)


@pytest.fixture
def fake(make_chat):
    return make_chat("slack")


@pytest.fixture
def url(fake):
    return fake.add_room(fake.host)


@pytest.fixture
def send(api):
    """Return a function that sends a chat message and returns its job's id."""

    def send(url=None, client=api, **fields):
        usual = {"url": url, "text": None if "template" in fields else "Hello"}
        reply = client.post("/notifications/chat", usual | fields)
        assert reply.status_code == 202, reply
        return reply.data["jobId"]

    return send
