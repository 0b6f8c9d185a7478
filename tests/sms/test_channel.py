"""What SMS has in common with every channel, and whom it may go to."""

from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from jobs.channels import CHANNELS
from jobs.options import Priority
from tests.ops.monitoring.test_metrics import BEARER, TOKEN, Scrape
from tests.sms.conftest import ADA, blocks, connect, offer, post, queue


def test_bad_input_is_refused_with_its_cause(test_api):
    for fields, cause in [
        ({"to": "07400 123456"}, "country code"),
        ({"to": "+1 555 0123"}, "digits"),
        ({"to": "+49 15O 12345678"}, "letters"),
        ({"to": "+44 909 879 0123"}, "premium-rate"),
        ({"to": "+1 900 555 0123"}, "premium-rate"),
        ({"to": "+881 6 1234 5678"}, "satellite"),
        ({"text": "a\x00b"}, "U+0000"),
        ({"text": " "}, "empty"),
        ({"text": "a" * 1601}, "1600"),
        ({"from": "A name that is long"}, "11"),
        ({"from": "Shop\r\nTo: 1"}, "line break"),
    ]:
        reply = offer(test_api, **fields)
        assert (reply.status_code, cause in reply.body.get("error", "")) == (400, True), (fields, reply)


def test_countries_that_share_a_calling_code_are_told_apart(api, test_api):
    assert api.patch("/settings", {"smsCountries": ["UK"]}).status_code == 400
    assert api.patch("/settings", {"smsCountries": ["us", "GB", "KZ"]}).data["smsCountries"] == ["GB", "KZ", "US"]

    for number in "+1 202 555 0123", "+1 555 555 0123", "+44 7700 900123", "+7 771 000 9998":
        queue(test_api, to=number)
    elsewhere = {"CA": "+15062345678", "JM": "+18760000000", "JE": "+447797712345", "RU": "+79123456789"}
    for country, number in elsewhere.items():
        assert f"a number in {country}" in offer(test_api, to=number).body["error"]
    assert api.patch("/settings", {"smsCountries": None}).data["smsCountries"] is None
    queue(test_api, to=elsewhere["CA"])


def test_the_free_plan_sends_none(make_api):
    api = make_api(plan="free")

    assert (offer(api).status_code, offer(api).body["code"]) == (403, "not_in_plan")
    queue(make_api(tenant=api.tenant, test=True))


def test_a_test_key_reaches_the_inbox_and_its_numbers_stand_for_trouble(api, test_api, worker):
    ids = [queue(test_api, to=f"+1500555010{digit}", maxAttempts=2) for digit in range(7)]
    worker.drain()

    assert [(job["status"], job["recipients"][0]["status"]) for job in map(test_api.job, ids)] == [
        ("completed", "delivered"),
        ("failed", "bounced"),
        ("completed", "failed"),
        ("failed", "suppressed"),
        ("failed", "failed"),
        ("failed", "failed"),
        ("completed", "delivered"),
    ]
    assert (len(test_api.get("/inbox").data["data"]), blocks(api)) == (3, [])


@pytest.fixture
def connected(api, twilio):
    connect(api, twilio)
    api.put("/subscribers/ada", {"phone": "+44 7400 123456", "name": "Ada"})
    return twilio


def test_a_template_is_sent_to_a_subscriber_and_shown_as_text(api, connected, send, pages):
    api.put("/templates/hi", {"sms": {"text": "<b>Hi</b> {{ subscriber.name }}, {{ code }}"}})

    job = send(subscriber="ada", template="hi", variables={"code": "a&b"})

    assert connected.received[0].text == "<b>Hi</b> Ada, a&b"
    page = pages.get(f"jobs/{job['id']}/").text
    assert ("&lt;b&gt;Hi" in page, "<b>Hi" in page, "1 segment, GSM-7" in page) == (True, False, True)
    assert CHANNELS["sms"].describe_parts({"text": "🚚" * 36}) == {"segments": 2, "encoding": "UCS-2"}
    assert [found["id"] for found in api.get("/notifications/jobs?recipient=%2B44%207400%20123456").data["data"]] == [
        job["id"]
    ]


def test_preferences_and_quiet_hours_bind_optional_texts(api, connected, send):
    now = timezone.now()
    hours = {"from": f"{now - timedelta(hours=1):%H:%M}", "to": f"{now + timedelta(hours=1):%H:%M}"}
    api.patch("/subscribers/ada/preferences", {"quietHours": hours})
    assert (send(marketing=True)["status"], send()["status"]) == ("pending", "completed")

    api.patch("/subscribers/ada/preferences", {"channels": {"sms": False}})
    assert (send(marketing=True)["errorCode"], len(connected.received)) == ("suppressed", 1)


@pytest.mark.parametrize("scope", [{"channel": "sms"}, {"channel": "sms", "destination": "twilio"}])
def test_a_pause_holds_texts_of_every_priority(api, connected, worker, receiver, scope):
    pause = api.post("/pauses", scope).data
    for priority in "low", "critical":
        queue(api, text=priority, priority=priority, provider="twilio")
    worker.start()
    api.wait_for(api.send_webhook(url=receiver.url)["jobId"])
    assert connected.received == []

    api.delete(f"/pauses/{pause['id']}")
    worker.drain()
    assert sorted(sms.text for sms in connected.received) == ["critical", "low"]


def test_a_text_has_its_priority_and_is_counted_in_the_metrics(connected, send, settings):
    settings.METRICS_TOKEN = TOKEN

    assert send(priority="critical")["priority"] == Priority.CRITICAL
    assert Scrape(Client().get("/metrics", headers=BEARER).content)("jobs_completed_total", channel="sms") == 1


def test_only_listed_numbers_are_reached(api, connected, send):
    api.patch("/settings", {"onlyDeliverTo": ["+44 7400 123456"]})

    assert send(to="+12025550123")["recipients"][0]["status"] == "captured"
    send()
    assert [sms.to for sms in connected.received] == [ADA]


def test_a_sensitive_or_erased_text_is_not_shown(api, connected, send):
    secret, other = send(text="Code 481516", sensitive=True), send(subscriber="ada", text="Parcel")
    assert ("481516" in str(secret), "Parcel" in str(other)) == (False, True)

    assert api.delete("/subscribers/ada").status_code == 200

    shown = str(api.job(other["id"]))
    assert ("Parcel" in shown, ADA in shown) == (False, False)


def test_endpoints_hear_of_delivery(api, connected, send, worker, receiver):
    assert api.post("/endpoints", {"url": receiver.url, "eventTypes": ["sms.delivered"]}).status_code == 201
    send()

    post(connected.status(connected.received[0], "delivered"))
    worker.drain()

    assert [request.json()["type"] for request in receiver.received] == ["sms.delivered"]
