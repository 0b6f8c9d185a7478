import base64
import os
import time

import pytest

from notifykit_client import InvalidSignature, Webhook, verify_webhook
from webhooks.signing import signature_headers

pytestmark = pytest.mark.only_on("embedded")
schemes = pytest.mark.parametrize("scheme", ["webhook-", "x-webhook-"])


def new_secret():
    return "whsec_" + base64.b64encode(os.urandom(32)).decode()


def only(scheme, headers):
    return {name: value for name, value in headers.items() if name.lower().startswith(scheme)}


@schemes
def test_both_secrets_verify_a_real_webhook_during_a_rotation(live, receiver, scheme):
    old, new = live.signing_secret.rotate("whsec_" + "0f" * 32, immediately=True), live.signing_secret.rotate()
    live.send(Webhook(url=receiver.url, payload={"text": "Grüße"}))
    [request] = receiver.wait_for()
    headers = only(scheme, request.headers)

    for secret in (old, new, [new_secret(), new]):
        verify_webhook(request.body, headers, secret)
    for body, secret in ((request.body + b" ", new), (request.body, new_secret())):
        with pytest.raises(InvalidSignature, match="No signature matches"):
            verify_webhook(body, headers, secret)


@schemes
@pytest.mark.parametrize("sign", [1, -1])
def test_the_tolerance_is_five_minutes_either_way(scheme, sign):
    secret, now = new_secret(), int(time.time())
    verify_webhook(b"{}", only(scheme, signature_headers("1", now + sign * 280, b"{}", [secret])), secret)
    with pytest.raises(InvalidSignature, match="300 seconds"):
        verify_webhook(b"{}", only(scheme, signature_headers("1", now + sign * 320, b"{}", [secret])), secret)


@pytest.mark.parametrize("headers", [{}, {"webhook-signature": "v1,é v1"}, {"X-Webhook-Signature": "t=²,v1=\udc80"}])
def test_missing_and_garbled_signatures_are_invalid(headers):
    with pytest.raises(InvalidSignature):
        verify_webhook(b"{}", headers, new_secret())


def test_an_unset_secret_verifies_nothing():
    with pytest.raises(ValueError, match="whsec_"):
        verify_webhook(b"{}", {}, "")
