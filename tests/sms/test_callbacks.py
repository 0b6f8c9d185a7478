from itertools import permutations
from urllib.parse import urlencode

import pytest
from django.db import connection
from django.http import QueryDict
from twilio.request_validator import RequestValidator

from providers.base import ADAPTERS
from providers.events.base import Post
from tests.sms.conftest import blocks, connect, post, queue


def test_statuses_are_recorded_in_any_order_and_once(api, carrier, send):
    connect(api, carrier)
    for order in permutations(["sent", "delivered"]):
        job_id = send()["id"]
        for status in order * 2:
            assert post(carrier.status(carrier.received[-1], status)).status_code == 200

        job = api.job(job_id)
        assert sorted(event["type"] for event in job["events"]) == ["accepted", "delivered"]
        assert job["recipients"][0]["status"] == "delivered"


def test_a_callback_before_a_reply_that_is_lost_prevents_a_second_text(api, carrier, send):
    connect(api, carrier)
    take = carrier.send

    def call_back_first(request, key):
        take(request, key)
        assert post(carrier.status(carrier.received[-1], "delivered")).status_code == 200
        connection.close()

    carrier.send = call_back_first
    job = send()

    assert (job["status"], job["recipients"][0]["status"], len(carrier.received)) == ("completed", "delivered", 1)


@pytest.mark.parametrize(
    ("status", "trouble", "ending", "listed"),
    [
        ("undelivered", "unreachable", ("completed", "failed"), []),
        ("undelivered", "landline", ("completed", "bounced"), ["hard_bounce"]),
        ("unsent", "queue", ("failed", "failed"), []),
        ("unsent", "stop", ("failed", "suppressed"), ["replied_stop"]),
    ],
)
def test_a_later_failure_is_recorded(api, carrier, send, status, trouble, ending, listed):
    connect(api, carrier)
    job_id = send()["id"]

    post(carrier.status(carrier.received[0], status, trouble))
    post(carrier.status(carrier.received[0], "sent"))

    job = api.job(job_id)
    assert ((job["status"], job["recipients"][0]["status"]), blocks(api)) == (ending, listed)


def test_a_changed_callback_is_refused(api, carrier, send):
    connect(api, carrier)
    sent, other = send()["id"], queue(api)
    callback = carrier.status(carrier.received[0], "delivered")
    assert post(callback).status_code == 200

    for changed in (
        callback._replace(body=callback.body.replace(b"delivered", b"sent")),
        callback._replace(body=b"\xff"),
        callback._replace(headers={}),
        callback._replace(headers=dict.fromkeys(callback.headers, "é")),
        callback._replace(url=callback.url.replace(sent, other)),
    ):
        assert post(changed).status_code == 401
    assert api.job(other)["events"] == []


def test_callbacks_are_asked_for_only_at_a_public_address(api, twilio, send, settings):
    connect(api, twilio)
    send()
    settings.PUBLIC_URL = settings.CONFIGURED_URL = "http://localhost:8000"
    send()

    assert twilio.received[0].callback_url.endswith("#rc=3&rp=ct,rt,5xx")
    assert twilio.received[1].callback_url == ""


def test_telnyx_posts_must_be_recent(api, telnyx, send):
    connect(api, telnyx)
    send()
    url, _, body = telnyx.status(telnyx.received[0], "delivered")

    assert [post(telnyx.signed(url, body, age)).status_code for age in (400, -400, 200)] == [401, 401, 200]


@pytest.mark.parametrize("ours", ["https://n.example/in", "https://n.example:443/in", "https://n.example:8443/in"])
@pytest.mark.parametrize("signed", ["n.example", "n.example:443", "n.example:8443", "other.example"])
def test_twilio_signatures_are_judged_as_its_library_judges_them(ours, signed):
    body = urlencode([("b", "2"), ("b", "1"), ("b", "2"), ("Body", "Grüße 🚚 a+b&c"), ("Empty", ""), ("東", "京")])
    library, form = RequestValidator("12345"), QueryDict(body)
    signature = library.compute_signature(f"https://{signed}/in?d=a%20b", form)
    request = Post({"X-Twilio-Signature": signature}, body.encode(), ours, "d=a%20b")

    verdict = ADAPTERS["TWILIO"].is_genuine({"authToken": "12345"}, request)

    assert verdict == library.validate(f"{ours}?d=a%20b", form, signature)
    assert verdict or signed != "n.example"
