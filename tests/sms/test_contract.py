"""What every SMS provider must do."""

from io import StringIO
from uuid import uuid4

import pytest
from django.core.management import call_command

from jobs import outcomes
from providers.base import ADAPTERS, SendIds
from sms.message import Sms
from tests.sms.conftest import ADA, blocks, connect, offer
from tests.support import contracts
from tests.support.receiver import Reply
from tests.support.vendors.carrier import OWN_NUMBER


def outcome_at(carrier):
    return ADAPTERS[carrier.type].send(carrier.provider, Sms(ADA, "Hello"), SendIds(uuid4(), uuid4())).outcome


def test_every_field_arrives_as_written(api, carrier, send):
    connect(api, carrier)
    carrier.senders.add("+12025550199")
    text = f"{contracts.TEXT}\na+b&To=1 100%"

    job = send(to="0044 (0)7400 123-456", text=text, **{"from": "+1 (202) 555-0199"})

    [sms] = carrier.received
    assert (sms.to, sms.sender, sms.text) == (ADA, "+12025550199", text)
    assert (job["status"], job["deliveryLogs"][0]["providerMessageId"]) == ("completed", sms.message_id)
    assert (job["payload"]["segments"], job["payload"]["encoding"]) == (1, "UCS-2")


def test_a_wrong_key_is_refused(api, carrier):
    contracts.assert_key_is_refused(api, carrier.provider | {carrier.key_field: "0" * 32})


def test_each_reply_is_blamed_rightly_after_one_call(carrier):
    cases = [
        (carrier.error(400, carrier.codes["dead"]), outcomes.Rejected),
        (carrier.error(400, carrier.codes["stop"]), outcomes.Rejected),
        (carrier.error(400, carrier.codes["long"]), outcomes.Rejected),
        (carrier.error(400, carrier.codes["sender"]), outcomes.SenderFault),
        (carrier.error(400, carrier.codes["country"]), outcomes.Declined),
        (carrier.error(400, carrier.codes["queue"]), outcomes.Throttled),
        (carrier.error(400, 99999), outcomes.Declined),
        (401, outcomes.AccountFault),
        (429, outcomes.Throttled),
        (500, outcomes.TryLater),
        (503, outcomes.Outage),
        (Reply(200, body=b"\x1f\x8b\x00\xff"), outcomes.Unknown),
        (Reply(400, body='{"code": [], "errors": [7]}'), outcomes.Declined),
        (None, outcomes.Unknown),
    ]
    carrier.reply_with(*(reply for reply, _ in cases))

    assert [type(outcome_at(carrier)) for _ in cases] == [blame for _, blame in cases]
    assert len(carrier.sends) == len(cases)


def test_a_spending_limit_is_a_spent_quota(telnyx):
    telnyx.spend_quota()

    assert outcome_at(telnyx).code == "quota_spent"


@pytest.mark.parametrize("trouble", [503, 401, "sender", "country"])
def test_trouble_at_one_provider_fails_over(api, twilio, telnyx, send, trouble):
    connect(api, twilio, telnyx)
    twilio.reply_with(twilio.error(400, twilio.codes[trouble]) if trouble in twilio.codes else trouble)

    assert (send()["status"], len(telnyx.received), blocks(api)) == ("completed", 1, [])


@pytest.mark.parametrize(("trouble", "reason"), [("stop", "replied_stop"), ("dead", "hard_bounce")])
def test_a_stop_or_a_dead_number_is_suppressed_and_never_fails_over(api, carrier, send, trouble, reason):
    connect(api, carrier)
    assert api.post("/providers", carrier.provider | {"name": "backup"}).status_code == 201
    carrier.trouble[ADA] = trouble

    first, second = send(), send()

    assert (first["status"], second["errorCode"]) == ("failed", "suppressed")
    assert (len(carrier.sends), blocks(api)) == (1, [reason])


def test_a_text_never_goes_to_a_provider_that_it_is_too_long_for(api, twilio, telnyx, send):
    connect(api, telnyx, twilio)

    assert send(text="a" * 1531)["status"] == "completed"
    assert "at most 10 segments" in offer(api, text="a" * 1531, provider="telnyx").body["error"]
    assert offer(api, text="🚚" * 801).body["code"] == "too_long"
    assert (len(twilio.received), telnyx.sends) == (1, [])


def test_twilio_sends_from_a_number_or_a_service(api, twilio, send):
    assert api.post("/providers", twilio.provider | {"from": None}).status_code == 400
    assert api.post("/providers", twilio.provider | {"messagingServiceSid": twilio.service}).status_code == 400
    assert api.post("/providers", twilio.provider | {"accountSid": "AC/../x"}).status_code == 400
    connect(api, twilio)

    assert api.patch("/providers/twilio", {"messagingServiceSid": twilio.service}).status_code == 200
    assert send()["status"] == "completed"
    assert b"From=" not in twilio.sends[0].body


def test_telnyx_sends_from_a_name_once_it_has_a_profile(api, telnyx, send):
    telnyx.senders.add("Shop")
    for wrong in {"from": "Shop"}, {"messagingProfileId": "mine"}:
        assert "messagingProfileId" in api.post("/providers", telnyx.provider | wrong).body["error"]
    connect(api, telnyx)
    refused = send(**{"from": "Shop"})
    assert (refused["status"], "set messagingProfileId" in str(refused), telnyx.sends) == ("failed", True, [])

    assert api.patch("/providers/telnyx", {"messagingProfileId": telnyx.profile}).status_code == 200

    assert [send(**{"from": "Shop"})["status"], send()["status"]] == ["completed"] * 2
    assert [sms.sender for sms in telnyx.received] == ["Shop", OWN_NUMBER]
    assert "messaging_profile_id" not in telnyx.sends[1].json()


def test_the_check_command_sends_only_when_it_is_given_a_recipient(carrier, monkeypatch):
    monkeypatch.setenv("PROVIDER_KEY", carrier.provider[carrier.key_field])
    arguments = ["check", carrier.type, "--from", OWN_NUMBER]
    arguments += ["--account-sid", carrier.account] if carrier.type == "TWILIO" else []

    call_command("provider", *arguments, stdout=StringIO())
    call_command("provider", *arguments, "--to", "+44 7400 123456", stdout=(printed := StringIO()))

    [sms] = carrier.received
    assert (sms.to, sms.message_id in printed.getvalue()) == (ADA, True)
