import json
import time
from uuid import uuid4

import pytest

from notifykit.core.errors import Invalid
from providers.base import ADAPTERS

FAILED, HARD, DEFERRED = ("failed", ""), ("bounced", "hard_bounce"), ("deferred", "")
COMPLAINT, OPT_OUT = ("complained", "complaint"), ("unsubscribed", "unsubscribe")
COMMON = [
    ("delivered", {}, ("delivered", "")),
    ("deferred", {}, DEFERRED),
    ("hard_bounce", {}, HARD),
    ("soft_bounce", {}, FAILED),
    ("dropped", {}, FAILED),
    ("complaint", {}, COMPLAINT),
    ("open", {}, ("opened", "")),
    ("click", {}, ("clicked", "")),
]
SOFT = "SpamNotification VirusNotification Blocked DMARCPolicy TemplateRenderingFailed"
IGNORED = "Subscribe AutoResponder AddressChange OpenRelayTest ChallengeVerification Unconfirmed Unknown"
OWN = {
    "SENDGRID": [
        ("open", {"event": "processed"}, ("accepted", "")),
        ("soft_bounce", {"type": "expired"}, FAILED),
        *(("dropped", {"reason": reason}, ("failed", "hard_bounce")) for reason in ("Bounced Address", "INVALID")),
        ("dropped", {"reason": "Spam Reporting Address"}, ("failed", "complaint")),
        ("dropped", {"reason": "Unsubscribed Address"}, ("failed", "unsubscribe")),
        ("dropped", {"reason": "Recipient List over Package Quota"}, FAILED),
        *(("open", {"event": name}, OPT_OUT) for name in ("unsubscribe", "group_unsubscribe")),
        *(("open", {"event": name}, None) for name in ("group_resubscribe", "account_status_change")),
    ],
    "RESEND": [
        ("open", {"type": "email.sent"}, ("accepted", "")),
        ("soft_bounce", {"bounce": {"type": "Undetermined"}}, FAILED),
        ("open", {"type": "email.suppressed", "suppressed": {"reason": "previous_bounce"}}, ("failed", "hard_bounce")),
        ("open", {"type": "email.suppressed", "suppressed": {"reason": "previous_complaint"}}, ("failed", "complaint")),
        *(("open", {"type": name}, None) for name in ("email.scheduled", "email.received", "domain.updated")),
    ],
    "POSTMARK": [
        ("soft_bounce", {"Type": "DnsError"}, DEFERRED),
        ("soft_bounce", {"Type": "BadEmailAddress"}, HARD),
        ("soft_bounce", {"Inactive": True}, HARD),
        *(("soft_bounce", {"Type": name}, FAILED) for name in SOFT.split()),
        *(("soft_bounce", {"Type": name}, None) for name in IGNORED.split()),
        *(("hard_bounce", {"Type": name}, OPT_OUT) for name in ("Unsubscribe", "ManuallyDeactivated")),
        ("unsubscribe", {"MessageID": None}, OPT_OUT),
        ("unsubscribe", {"SuppressionReason": "HardBounce"}, HARD),
        ("unsubscribe", {"SuppressionReason": "SpamComplaint"}, COMPLAINT),
        ("unsubscribe", {"SuppressSending": False}, None),
    ],
}


def test_each_documented_event_has_its_meaning(vendor, adapter):
    for kind, overrides, meaning in COMMON + OWN[vendor.type]:
        events = adapter.parse_events(*vendor.event(kind, None, "ada@example.com", **overrides))
        assert [(event.type, event.suppress) for event in events] == [meaning] * bool(meaning), (kind, overrides)


def test_an_event_names_its_job_its_message_and_one_recipient(vendor, adapter, send):
    accepted = send(vendor, job_id=(job_id := uuid4())).outcome
    posted = vendor.event("hard_bounce", vendor.received[0], "Ada@Example.com")

    (event,) = adapter.parse_events(*posted)

    assert (event.job_id, event.message_id, event.recipient) == (job_id, accepted.message_id, "ada@example.com")
    assert event.detail == "550 no such user"
    assert adapter.parse_events(*posted) == [event]
    assert adapter.parse_events(*vendor.event("delivered", vendor.received[0]))[0].key != event.key


def test_a_resend_bounce_that_lists_several_recipients_suppresses_none(resend):
    posted = resend.event("hard_bounce", to=["a@example.com", "b@example.com"])

    assert [event.suppress for event in ADAPTERS["RESEND"].parse_events(*posted)] == ["", ""]


def test_a_field_of_the_wrong_type_never_raises(vendor, adapter):
    headers, body = vendor.event("hard_bounce")
    whole = json.loads(body)
    item = whole[0] if isinstance(whole, list) else whole
    for holder in (item, item.get("data", {})):
        for name, right in list(holder.items()):
            for holder[name] in (None, 1e300, float("nan"), [[]], {}, "\0\ud800", "0001-01-01T00:00+05:00", right):
                for event in adapter.parse_events(headers, json.dumps(whole).encode()):
                    assert b"\0" not in (event.recipient + event.detail + event.message_id).encode()
    for body in (b"", b"<html>", b"7", b"[" * 5000):
        with pytest.raises(Invalid):
            adapter.parse_events(headers, body)


def test_only_the_right_secret_and_headers_are_genuine(vendor, adapter):
    secret, (headers, body) = vendor.event_secret, vendor.event("delivered")

    assert adapter.is_genuine(secret, headers, body)
    assert adapter.is_genuine(secret, vendor.sign(b"not JSON"), b"not JSON")
    for other in ("", vendor.new_event_secret()):
        assert not adapter.is_genuine(other, headers, body)
    for name in headers:
        for value in ("", "é", "Basic é", "Basic Og==", "v1,AAAA", "9" * 400):
            assert not adapter.is_genuine(secret, headers | {name: value}, body)


@pytest.mark.parametrize(("name", "allowed"), [("sendgrid", 25 * 3600), ("resend", 300)])
def test_a_changed_or_stale_body_is_not_genuine(request, name, allowed):
    fake = request.getfixturevalue(name)
    is_genuine, (headers, body) = ADAPTERS[fake.type].is_genuine, fake.event("delivered")

    assert not any(is_genuine(fake.event_secret, headers, body + extra) for extra in (b" ", b"\xff"))
    assert is_genuine(fake.event_secret, fake.sign(body, at=time.time() - allowed + 60), body)
    assert not is_genuine(fake.event_secret, fake.sign(body, at=time.time() - allowed - 60), body)


def test_registering_twice_makes_one_webhook_whose_events_are_genuine(vendor, adapter, credentials, receiver):
    keys = credentials(vendor) | {"eventSecret": adapter.new_event_secret()}

    first, second = (adapter.register_events(keys, receiver.url) for _ in range(2))

    streams = 2 if vendor.type == "POSTMARK" else 1
    assert (vendor.webhooks, first) == ([receiver.url] * streams, second)
    assert adapter.is_genuine(first, *vendor.event("delivered"))
