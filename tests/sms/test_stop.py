from datetime import timedelta

import pytest
from django.utils import timezone

from recipients.models import PreferenceChange, Subscriber, Suppression
from tests.sms.conftest import ADA, PUBLIC_URL, blocks, connect, post
from tests.support.receiver import Reply


@pytest.fixture
def reply(api, carrier):
    """Connect the provider, and return a function that makes Ada's reply of some minutes ago."""
    connect(api, carrier)
    url = f"{PUBLIC_URL}/api/v1/webhooks/{carrier.type.lower()}/{api.tenant.id}"
    return lambda text, ago=0: carrier.inbound(url, ADA, text, timezone.now() - timedelta(minutes=ago))


@pytest.mark.both_setups
def test_stop_blocks_every_text_until_start(api, carrier, reply, send, pages):
    api.put("/subscribers/ada", {"phone": ADA})

    answer = post(reply(" Stop. ", ago=2))
    stopped, page = send(subscriber="ada"), pages.get(f"subscribers/{Subscriber.objects.get().id}/").text
    post(reply("start", ago=1))

    assert (answer.status_code, answer.content == b"<Response/>") == (200, carrier.type == "TWILIO")
    assert (stopped["errorCode"], "Replied STOP" in page, "spam" in page) == ("suppressed", True, False)
    assert (send()["status"], len(carrier.received)) == ("completed", 1)
    changes = api.get("/subscribers/ada/preferences/changes").data["data"]
    assert [(change["kind"], change["value"]) for change in changes] == [("keyword", "START"), ("keyword", "STOP")]


def test_other_replies_change_nothing(api, reply):
    for text in "Please don't stop", "HELP", "", "\x00🚚":
        assert post(reply(text)).status_code == 200

    assert blocks(api) == []


def test_start_lifts_no_other_block_and_stop_touches_no_other_tenant(api, make_api, carrier, reply):
    connect(other := make_api(), carrier)
    api.post("/suppressions", {"channel": "sms", "address": ADA})

    post(reply("STOP", ago=1))
    assert (blocks(api), blocks(other)) == (["manual", "replied_stop"], [])
    post(reply("START"))
    assert blocks(api) == ["manual"]


def test_a_late_or_repeated_keyword_does_not_undo_a_newer_one(api, reply):
    for callback, expected in [
        (start := reply("START", ago=5), []),
        (reply("STOP", ago=6), []),
        (stop := reply("STOP", ago=3), ["replied_stop"]),
        (start, ["replied_stop"]),
        (reply("START", ago=4), ["replied_stop"]),
        (reply("START", ago=2), []),
        (stop, []),
    ]:
        assert (post(callback).status_code, blocks(api)) == (200, expected)


def test_a_repeated_stop_does_not_undo_the_tenants_removal(api, reply):
    post(stop := reply("STOP"))
    assert api.delete(f"/suppressions/{ADA}?channel=sms").status_code == 200

    post(stop)

    assert blocks(api) == []


def test_a_late_report_of_a_refused_send_does_not_undo_a_start(api, carrier, reply, send):
    send()
    post(reply("START", ago=-0.05))

    post(carrier.status(carrier.received[0], "unsent", "stop"))

    assert blocks(api) == []


@pytest.mark.parametrize("look_up", [None, Reply(503), Reply(404), Reply(200, body='{"date_created": "soon"}')])
def test_keywords_act_as_they_arrive_when_twilio_does_not_say_their_time(api, twilio, look_up):
    connect(api, twilio)
    url = f"{PUBLIC_URL}/api/v1/webhooks/twilio/{api.tenant.id}"
    twilio.get_message = lambda request, sid: look_up

    for text, expected in [("STOP", ["replied_stop"]), ("START", []), ("STOP", ["replied_stop"])]:
        assert (post(twilio.inbound(url, ADA, text)).status_code, blocks(api)) == (200, expected)


def test_a_start_just_after_a_refused_send_lifts_the_block(api, carrier, reply, send):
    carrier.trouble[ADA] = "stop"
    send()
    assert blocks(api) == ["replied_stop"]

    post(reply("START"))

    assert blocks(api) == []


def test_an_erased_number_stays_blocked_as_a_hash_and_can_start_again(api, reply, send):
    post(reply("STOP", ago=2))
    assert api.post("/erasures", {"channel": "sms", "address": ADA}).status_code == 200

    assert send()["errorCode"] == "suppressed"
    assert not Suppression.objects.filter(address=ADA).exists()
    post(reply("START", ago=1))
    assert (blocks(api), PreferenceChange.objects.filter(address=ADA).exists()) == ([], False)


def test_the_dashboard_says_where_incoming_messages_go(carrier, reply, pages):
    for path in "providers/", f"providers/{carrier.type}/events/":
        assert reply("STOP").url in pages.get(path).text


def test_only_a_number_can_be_listed_as_having_replied_stop(api):
    assert api.post("/suppressions", {"email": "ada@example.com", "reason": "replied_stop"}).status_code == 400
    api.post("/suppressions", {"channel": "sms", "address": ADA, "reason": "replied_stop"})

    assert blocks(api) == ["replied_stop"]
