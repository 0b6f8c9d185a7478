import json
from dataclasses import replace

import pytest

from jobs.models import Job
from tests.support.people import add_topic
from tests.support.suppressions import listed

pytestmark = pytest.mark.both_setups

ADA, BOB = "ada@example.com", "bob@example.com"


@pytest.mark.parametrize(
    ("kind", "shown", "suppressed"),
    [
        ("delivered", "delivered", {}),
        ("soft_bounce", "failed", {}),
        ("dropped", "failed", {}),
        ("hard_bounce", "bounced", {BOB: "hard_bounce"}),
        ("complaint", "complained", {BOB: "complaint"}),
    ],
)
def test_an_event_is_shown_and_suppresses_only_its_own_recipient(
    api, vendor, listen, send, post, events_of, kind, shown, suppressed
):
    email = send(listen(vendor), to=[ADA, "Bob@Example.com", "cy@example.com"])

    assert post(vendor, vendor.event(kind, email, "Bob@Example.com")).status_code == 200

    assert (events_of(email), listed(api)) == ([(shown, BOB)], suppressed)


def test_an_unsubscribe_at_the_provider_also_leaves_the_emails_topic(api, sendgrid, listen, send, post):
    add_topic(api)
    email = send(listen(sendgrid), topic="comments")

    assert post(sendgrid, sendgrid.event("open", email, event="unsubscribe")).status_code == 200

    assert {entry["topic"] for entry in api.get("/suppressions").data["data"]} == {None, "comments"}


def test_a_replay_does_not_put_back_an_address_that_was_removed(api, vendor, listen, send, post, events_of):
    email = send(listen(vendor))
    post(vendor, bounce := vendor.event("hard_bounce", email))
    assert api.delete(f"/suppressions/{ADA}").status_code == 200

    assert post(vendor, bounce).status_code == 200

    assert (events_of(email), listed(api)) == ([("bounced", ADA)], {})


def test_an_event_without_our_id_is_matched_by_the_providers(vendor, listen, send, post, events_of):
    email = send(listen(vendor))

    post(vendor, vendor.event("delivered", replace(email, job_id=None)))

    assert events_of(email) == [("delivered", ADA)]


def test_a_bounce_of_mail_that_we_did_not_send_changes_nothing(api, vendor, listen, send, post, events_of):
    email = send(listen(vendor))

    reply = post(vendor, vendor.event("hard_bounce", replace(email, job_id=None, message_id="other")))

    assert (reply.status_code, events_of(email), listed(api)) == (200, [], {})


def test_an_event_stops_the_retry_of_a_send_that_was_not_answered(api, sendgrid, listen, post, worker, settings):
    settings.RETRY_BASE_SECONDS = 600
    listen(sendgrid).reply_with(None)
    job_id = api.send_email()["jobId"]
    worker.drain()
    assert api.job(job_id)["status"] == "pending"

    post(sendgrid, sendgrid.event("delivered", sendgrid.received[0]))

    assert (api.job(job_id)["status"], len(sendgrid.received)) == ("completed", 1)


def test_a_long_post_is_stored_whole_and_shown_in_the_order_that_things_happened(api, sendgrid, listen, send, post):
    email = send(listen(sendgrid))
    times = range(1790000600, 1790000000, -1)
    events = [json.loads(sendgrid.event("open", email, timestamp=time)[1])[0] for time in times]
    body = json.dumps([*events, {"event": "novel"}, 7, *events[:5]]).encode()

    assert post(sendgrid, (sendgrid.sign(body), body)).status_code == 200

    stored = Job.objects.get().events.all()
    assert [event.occurred_at.timestamp() for event in stored] == sorted(times)


def test_text_that_a_database_refuses_does_not_fail_the_post(api, sendgrid, listen, send, post, events_of):
    email, odd = send(listen(sendgrid)), "a\0\ud800"

    reply = post(sendgrid, sendgrid.event("hard_bounce", email, f"{odd}@example.com", reason=odd, sg_message_id=odd))

    assert (reply.status_code, listed(api)) == (200, {})


def late_bounce(sendgrid, **fields):
    [event] = json.loads(sendgrid.event("hard_bounce", None, ADA, **fields)[1])
    event.pop("sg_message_id", None)
    body = json.dumps([event]).encode()
    return sendgrid.sign(body), body


def test_a_late_bounce_goes_once_to_the_last_email_for_its_address(api, sendgrid, listen, send, post, events_of):
    first, last = send(listen(sendgrid)), send(sendgrid)
    post(sendgrid, bounce := late_bounce(sendgrid))
    assert listed(api) == {ADA: "hard_bounce"}

    api.delete(f"/suppressions/{ADA}")
    later = send(sendgrid)
    post(sendgrid, bounce)

    assert [events_of(email) for email in (first, last, later)] == [[], [("bounced", ADA)], []]
    assert listed(api) == {}


def test_a_late_bounce_from_before_our_email_changes_nothing(api, sendgrid, listen, send, post):
    send(listen(sendgrid))

    assert post(sendgrid, late_bounce(sendgrid, timestamp=1600000000)).status_code == 200
    assert listed(api) == {}
