import json

import pytest
from django.core import serializers

from billing import chores
from billing.models import Customer, Payment, PaymentEvent, Subscription
from tests.support.payments.polar import NEW_KEY, OLD_KEY

pytestmark = pytest.mark.both_setups


def test_a_worker_acts_on_a_stored_event(shop, gateway, worker, wait_until):
    gateway.pay(shop.checkout(gateway))
    gateway.deliver()
    worker.start()

    wait_until(lambda: not PaymentEvent.objects.filter(handled_at=None).exists())
    assert shop.status == ("indie", "active")


def test_paystacks_signature_is_a_hex_sha512_hmac(paystack, clean_slate):
    signature = (
        "08aac33baf91ad9c33613233318de75af5352dba46b4cf2d3137875e96b7a70d"
        "ad9539a579463bc29b772c9c5d5e04f797da0b90c40212f6e29e609c3c501200"
    )
    assert paystack.post(b'{"event":"charge.success"}', {"x-paystack-signature": signature}).status_code == 200


@pytest.mark.parametrize(
    ("key", "age", "status"), [(OLD_KEY, 0, 200), (NEW_KEY, 0, 200), (b"other", 0, 401), (NEW_KEY, 400, 401)]
)
def test_polar_signs_with_either_encoding_of_the_secret_and_a_fresh_time(polar, clean_slate, key, age, status):
    body = b'{"type":"order.paid"}'

    assert polar.post(body, polar.sign(body, key=key, age=age)).status_code == status


def test_an_old_polar_secret_need_not_be_base64(polar, clean_slate, settings):
    settings.POLAR_WEBHOOK_SECRET = "whsec_abcde"

    assert polar.post(b"{}", polar.sign(b"{}", key=b"whsec_abcde")).status_code == 200


def test_forged_events_are_refused_and_not_stored(shop, gateway):
    gateway.pay(shop.checkout(gateway))
    body = gateway.events[-1].body
    good = gateway.sign(body)
    junk = ("", "é", "v1", "v1,", "v1,!,!", "nan", "inf", "1e400", "9" * 5000)
    forgeries = [{}, gateway.sign(body + b" "), *(good | {name: text} for name in good for text in junk)]

    assert {gateway.post(body, headers).status_code for headers in forgeries} == {401}
    assert not PaymentEvent.objects.exists()


def test_with_no_secret_everything_is_refused(paystack, polar, clean_slate, settings):
    settings.PAYSTACK_SECRET_KEY = settings.POLAR_WEBHOOK_SECRET = ""

    assert paystack.post(b"{}", paystack.sign(b"{}", key="")).status_code == 401
    assert polar.post(b"{}", polar.sign(b"{}", key=b"")).status_code == 401


def test_signed_nonsense_changes_nothing_and_is_never_a_500(shop, gateway):
    shop.buy(gateway)
    odd = [None, 0, [], {}, "\0", "\ud800", "x" * 999, 10**30, True, "²"]
    fields = ("customer", "customer_id", "amount", "transaction", "transaction_reference", "refund_reference")
    kinds = ("refund.processed", "charge.dispute.create", "unknown")
    payloads = [*odd, *({"event": value, "type": value} for value in odd)]
    payloads += [{"event": kind, "type": kind, "data": dict.fromkeys(fields, value)} for kind in kinds for value in odd]
    payloads += [{"event": "unknown", "type": "unknown", "data": value} for value in odd]

    def post(body, number=0):
        return gateway.post(body, gateway.sign(body, f"evt_{number}")).status_code

    assert {post(json.dumps(payload).encode(), number) for number, payload in enumerate(payloads)} == {200}
    assert [post(body) for body in (b"", b"\xff", b"[" * 100_000, b" " * (2**20 + 1))] == [400, 400, 400, 413]
    shop.receive_events(gateway)
    assert shop.status == ("indie", "active")
    assert not PaymentEvent.objects.filter(handled_at=None).exists()


def test_an_event_is_stored_once_and_survives_a_crash(shop, gateway, clock, monkeypatch):
    gateway.pay(shop.checkout(gateway))
    gateway.deliver(gateway.events[-1], gateway.events[-1])
    with monkeypatch.context() as patch:
        patch.setattr("billing.reconcile.follow_payments", lambda *args, **kwargs: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            list(chores.handle_events())
    assert (shop.status, PaymentEvent.objects.get().handled_at) == (("free", "free"), None)

    clock.advance(minutes=3)
    list(chores.handle_events())
    assert shop.status == ("indie", "active")


def test_no_card_token_is_stored(shop, paystack):
    shop.buy(paystack, "startup")
    shop.change(paystack, "indie")

    rows = [row for model in (Customer, Payment, PaymentEvent, Subscription) for row in model.objects.all()]
    stored = serializers.serialize("json", rows)
    assert "subscription.create" in stored
    assert "AUTH_" not in stored
    assert "tok_" not in stored
