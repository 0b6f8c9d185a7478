import re

import pytest

from tests.support.people import add_topic
from tests.support.vendors import connect

LINK = re.compile(r"<https://notify\.example\.com/u/[\w-]+>")
EMAIL = {"to": "ada@example.com", "from": "news@shop.example", "marketing": True}


def test_only_marketing_mail_has_the_one_click_headers_and_the_broadcast_stream(api, vendor, deliver):
    connect(api, vendor)
    deliver()
    deliver(marketing=False)

    offer, receipt = vendor.received
    assert LINK.fullmatch(offer.headers["List-Unsubscribe"])
    assert offer.headers["List-Unsubscribe-Post"] == "List-Unsubscribe=One-Click"
    assert not receipt.headers
    stream = "broadcast" if vendor.type == "POSTMARK" else None
    assert (offer.raw.get("MessageStream"), receipt.raw.get("MessageStream")) == (stream, None)


def test_the_link_of_a_long_address_stays_whole_over_smtp(api, smtp, deliver):
    api.post("/providers", smtp.provider)
    deliver(to=f"{'a' * 64}@{'b' * 60}.{'c' * 60}.{'d' * 50}.example")

    headers = dict(smtp.received[0].message.raw_items())
    assert LINK.fullmatch(headers["List-Unsubscribe"])
    assert headers["List-Unsubscribe-Post"] == "List-Unsubscribe=One-Click"


def test_every_attempt_has_the_same_bytes_and_the_template_has_the_headers_link(api, resend, worker, settings):
    settings.RETRY_BASE_SECONDS = 0.01
    connect(api, resend).down = True
    api.put("/templates/offer", {"subject": "Hi", "text": "<{{ unsubscribe_url }}> {{ now | date: '%S.%f' }}"})
    variables = {"unsubscribe_url": "https://elsewhere.example"}
    job_id = api.post(
        "/notifications/email", EMAIL | {"template": "offer", "variables": variables, "maxAttempts": 3}
    ).data["jobId"]
    worker.drain()
    resend.recover()
    api.post(f"/notifications/jobs/{job_id}/retry")
    worker.drain()

    [sent] = resend.received
    assert len(resend.sends) == 4
    assert len({request.body for request in resend.sends}) == 1
    assert sent.text.startswith(sent.headers["List-Unsubscribe"])
    token = sent.headers["List-Unsubscribe"].strip("<>").rpartition("/")[2]
    assert api.job(job_id)["payload"]["text"] == sent.text.replace(token, "x" * len(token))
    refused = api.post("/notifications/email", EMAIL | {"template": "offer", "marketing": False})
    assert refused.body["error"].startswith("marketing: must be true, because the template uses unsubscribe_url")


@pytest.mark.parametrize("topic", [{}, {"topic": "news"}], ids=["no topic", "topic"])
def test_the_link_that_is_checked_and_shown_is_as_long_as_the_one_that_is_sent(api, resend, deliver, topic):
    connect(api, resend)
    add_topic(api, "news")

    # Base64 ends in one of three ways.
    jobs = [deliver(to=f"{name}@example.com", text="{{ unsubscribe_url }}", **topic) for name in ("a", "ab", "abc")]

    assert [len(job["payload"]["text"]) for job in jobs] == [len(sent.text) for sent in resend.received]


def test_it_fails_over_like_other_mail(api, sendgrid, resend, deliver):
    connect(api, sendgrid).down = True
    connect(api, resend)

    job = deliver()

    assert (job["status"], job["payload"]["provider"], len(resend.received)) == ("completed", None, 1)


def test_a_provider_can_be_kept_from_it_without_holding_other_mail(api, sendgrid, resend, simulation):
    connect(api, sendgrid).down = True
    connect(api, resend).down = True
    assert api.patch("/providers/RESEND", {"marketing": False}).data["marketing"] is False
    resend.recover()

    offers = [api.send_email(**EMAIL)["jobId"] for _ in range(10)]
    simulation.run(minutes=10)
    api.send_email(**EMAIL | {"marketing": False, "subject": "Receipt"})
    api.send_email(**EMAIL | {"provider": "RESEND", "subject": "Named"})
    simulation.work()
    assert sorted(sent.subject for sent in resend.received) == ["Named", "Receipt"]
    assert {api.job(job_id)["waiting"]["reason"] for job_id in offers} == {"destination_down"}

    api.patch("/providers/RESEND", {"marketing": True})
    simulation.work()
    assert {api.job(job_id)["status"] for job_id in offers} == {"completed"}


def test_it_is_refused_when_no_provider_takes_it(api, smtp):
    api.post("/providers", smtp.provider | {"marketing": False})

    reply = api.post("/notifications/email", EMAIL | {"subject": "Hi", "text": "Hi"})

    assert (reply.status_code, reply.body["code"]) == (400, "no_provider")


def test_its_pin_is_dropped_when_that_provider_is_gone(api, sendgrid, resend, simulation):
    connect(api, sendgrid).down = True
    offer, receipt = (
        api.send_email(**EMAIL | {"provider": "SENDGRID", "marketing": m})["jobId"] for m in (True, False)
    )
    simulation.run(minutes=10)
    connect(api, resend)

    api.delete("/providers/SENDGRID")
    simulation.work()

    assert (api.job(offer)["status"], api.job(receipt)["errorCode"]) == ("completed", "no_provider")


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"to": ["ada@example.com", "kim@example.com"]}, "to"),
        ({"bcc": "kim@example.com"}, "to"),
        ({"headers": {"list-unsubscribe": "<https://shop.example/u>"}}, "headers.list-unsubscribe"),
    ],
)
def test_it_takes_one_recipient_and_no_unsubscribe_header_of_the_callers(test_api, fields, field):
    reply = test_api.post("/notifications/email", EMAIL | {"subject": "Hi", "text": "Hi"} | fields)

    assert (reply.status_code, reply.body["details"][0]["field"]) == (400, field)


def test_live_marketing_mail_is_refused_until_the_address_is_https(api, test_api, resend, settings):
    connect(api, resend)
    settings.PUBLIC_URL = "http://127.0.0.1:8000"
    email = EMAIL | {"subject": "Hi", "text": "Hi"}

    reply = api.post("/notifications/email", email)

    assert reply.status_code == 403
    assert "NOTIFYKIT_URL" in reply.body["error"]
    assert test_api.post("/notifications/email", email).status_code == 202


@pytest.mark.parametrize("streams", [{"outbound", "broadcast"}, {"outbound"}])
def test_postmark_is_asked_for_the_events_of_each_stream_that_it_has(api, postmark, settings, streams):
    settings.CONFIGURED_URL = settings.PUBLIC_URL
    postmark.streams, postmark.post_event = streams, lambda *_: 200

    assert api.post("/providers", postmark.provider).data["events"]["problem"] is None
    assert sorted(postmark.hook_streams.values()) == sorted(streams)


def test_the_link_is_filled_into_inline_content_and_nothing_else_is(api, resend, deliver):
    connect(api, resend)
    body = "<style>a{top:0}</style><a href='{{ unsubscribe_url }}'>{{ name }} {% if %}"

    job = deliver(body=body, text="{{unsubscribe_url}} {{")
    deliver(body=body, marketing=False)

    marketing, other = resend.received
    url = marketing.headers["List-Unsubscribe"].strip("<>")
    assert (marketing.html, marketing.text) == (body.replace("{{ unsubscribe_url }}", url), url + " {{")
    assert other.html == body
    assert url not in str(job)


def test_filled_in_links_count_towards_an_emails_size(test_api):
    reply = test_api.post("/notifications/email", EMAIL | {"subject": "Hi", "text": "{{unsubscribe_url}}" * 150_000})

    assert reply.status_code == 413
