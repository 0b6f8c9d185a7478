"""Calls to the payment gateways and to Slack."""

import time
import traceback

import pytest

from notifykit.core.net import services, sockets
from notifykit.core.net.services import CallFailed, call_json
from tests.support.ports import free_port
from tests.support.private_ca import PrivateCa
from tests.support.receiver import Reply

pytestmark = pytest.mark.only_on("embedded")

SECRET = "hunter2"


def call(url, method="POST", token=SECRET, timeout=20):
    headers = {"Authorization": f"Bearer {token}"}
    return call_json(method, f"{url}/{SECRET}?a=%2F", {"text": "é"}, headers=headers, timeout=timeout)


def failure_of(url, **options):
    """Return the message of a call that fails, having checked that a log of it would hold no secret."""
    with pytest.raises(CallFailed) as raised:
        call(url, **options)
    assert SECRET not in "".join(traceback.format_exception(raised.value))
    return str(raised.value)


def test_a_call_sends_and_returns_json_even_to_a_network_that_tenants_may_not_reach(receiver, settings):
    settings.ALLOWED_NETWORKS = []
    receiver.reply_with(Reply(422, body='{"error": "no"}'))

    assert call(receiver.url) == (422, {"error": "no"})
    [request] = receiver.received
    assert (request.target, request.json()) == (f"/{SECRET}?a=%2F", {"text": "é"})
    assert request.headers.get_all("Host") == [f"127.0.0.1:{receiver.port}"]
    assert request.headers["Accept-Encoding"] == "identity"  # The body is not decompressed.


@pytest.mark.parametrize("location", ["/elsewhere", "http://["])
def test_a_redirect_is_not_followed(receiver, location):
    receiver.reply_with(Reply(307, {"Location": location}))

    assert call(receiver.url) == (307, None)
    assert len(receiver.received) == 1


def test_proxies_and_other_credentials_are_ignored(receiver, make_receiver, monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("default login ada password other")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("http_proxy", make_receiver().url)
    monkeypatch.setenv("no_proxy", "")

    call(receiver.url.replace("//", "//ada:other@"))

    assert [request.headers["Authorization"] for request in receiver.received] == [f"Bearer {SECRET}"]


@pytest.mark.parametrize("method", ["GET", "POST", "PATCH", "DELETE"])
def test_each_call_has_a_new_connection_and_is_never_repeated(receiver, method):
    receiver.reply_with(200, None)
    call(receiver.url, method)

    assert "No reply from 127.0.0.1" in failure_of(receiver.url, method=method)
    assert len(receiver.received) == len(receiver.connections) == 2


def test_the_timeout_covers_a_reply_that_trickles_in(receiver):
    def trickle(request):
        for byte in b"HTTP/1.1 200 OK\r\nX-Slow: " + b"a" * 100 + b"\r\n\r\n":
            request.connection.sendall(bytes([byte]))
            time.sleep(0.02)

    receiver.respond = trickle

    assert "Timeout" in failure_of(receiver.url, timeout=0.3)


def test_a_body_that_is_too_long_or_cut_short_leaves_the_status(receiver, monkeypatch):
    monkeypatch.setattr(services, "MAX_REPLY_BYTES", 10)
    receiver.reply_with(Reply(body='["0123456789"]'), Reply(headers={"Content-Length": 9, "Connection": "close"}))

    assert [call(receiver.url), call(receiver.url)] == [(200, None)] * 2


def test_no_error_or_log_holds_a_secret(receiver, caplog):
    assert "refused" in failure_of(f"http://127.0.0.1:{free_port()}")
    assert "InvalidHeader" in failure_of(receiver.url, token=f"{SECRET}\nX: y")
    assert "UnicodeEncodeError" in failure_of(receiver.url, token=f"{SECRET}…")

    receiver.respond = lambda request: request.connection.sendall(b"HTTP/1.1 200 OK\r\nnot a header\r\n\r\n")
    assert call(receiver.url) == (200, None)
    assert SECRET not in caplog.text


def test_only_the_authority_in_ssl_cert_file_is_trusted(make_receiver, monkeypatch, tmp_path, request):
    ours, other = PrivateCa(tmp_path / "ours"), PrivateCa(tmp_path / "other")
    monkeypatch.setenv("SSL_CERT_FILE", str(ours.pem))
    sockets.tls_context.cache_clear()
    request.addfinalizer(sockets.tls_context.cache_clear)
    trusted = make_receiver(ours.server_context())
    trusted.reply_with(Reply(body="[1]"))

    assert call(trusted.url) == (200, [1])
    assert "certificate" in failure_of(make_receiver(other.server_context()).url)
