"""What is trusted does not depend on the version of Python."""

import ssl

import pytest
import trustme

from notifykit.core.net import http, sockets
from notifykit_client import NotifyKit
from tests.support.private_ca import STRICT_DEFAULTS, PrivateCa
from tests.support.receiver import Reply


@pytest.fixture(params=["this Python's defaults", "3.13's defaults"])
def trust(request, monkeypatch):
    if request.param == "3.13's defaults":
        monkeypatch.setattr(ssl, "create_default_context", ssl.create_default_context)  # To have it put back.
        exec(STRICT_DEFAULTS, {})
    sockets.tls_context.cache_clear()
    yield lambda path: monkeypatch.setenv("SSL_CERT_FILE", str(path))
    sockets.tls_context.cache_clear()


def get(receiver):
    return http.request("GET", receiver.url, headers={})


def test_an_authority_from_plain_openssl_is_trusted(trust, make_receiver, tmp_path):
    ca = PrivateCa(tmp_path / "ca")
    trust(ca.pem)

    assert get(make_receiver(ca.server_context())).status == 200


def test_the_client_trusts_it_too(trust, make_receiver, tmp_path):
    ca = PrivateCa(tmp_path / "ca")
    trust(ca.pem)
    receiver = make_receiver(ca.server_context())
    receiver.reply_with(Reply(body='{"success": true, "data": "pong"}'))

    reply = NotifyKit(receiver.url, "nh_" + "0" * 64, retries=0).transport.call("GET", "ping")

    assert reply.data == "pong"


def test_an_intermediate_authority_is_trusted_without_its_root(trust, make_receiver, tmp_path):
    intermediate, context = trustme.CA().create_child_ca(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    intermediate.issue_cert("127.0.0.1").configure_cert(context)
    intermediate.cert_pem.write_to_path(tmp_path / "ca.pem")
    trust(tmp_path / "ca.pem")

    assert get(make_receiver(context)).status == 200


def test_another_authority_or_another_name_is_still_refused(trust, make_receiver, tmp_path):
    ours, other = PrivateCa(tmp_path / "ours", address="127.0.0.2"), PrivateCa(tmp_path / "other")
    trust(ours.pem)

    with pytest.raises(http.BadCertificate, match="mismatch"):
        get(make_receiver(ours.server_context()))
    with pytest.raises(http.BadCertificate):
        get(make_receiver(other.server_context()))
