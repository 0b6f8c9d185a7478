"""The standard library follows IDNA 2003, which turns straße into strasse: another owner's name."""

import socket

import pytest

from notifykit_client import NotifyKit


@pytest.mark.parametrize(
    ("written", "host"),
    [
        ("Straße.example", "xn--strae-oqa.example"),
        ("βόλος.example", "xn--nxasmm1c.example"),
        ("bücher.example", "xn--bcher-kva.example"),
        ("Mail_1.example", "mail_1.example"),
    ],
)
def test_an_smtp_host_is_spelled_as_in_a_url(api, make_smtp, monkeypatch, written, host):
    server, resolve = make_smtp(security="none", username=""), socket.getaddrinfo

    def getaddrinfo(name, *rest, **options):
        if name not in (host, "127.0.0.1"):
            raise socket.gaierror
        return resolve("127.0.0.1", *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)

    reply = api.post("/providers", server.provider | {"host": written})

    assert reply.status_code == 201, reply
    assert f'"{host}"'.encode() in reply.content


def test_the_client_does_not_take_its_key_to_another_host():
    with pytest.raises(ValueError, match="punycode"):
        NotifyKit("https://straße.example", "nh_" + "0" * 64)
