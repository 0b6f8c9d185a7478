import re

import pytest

from jobs.events import receive_events
from jobs.models import Job
from jobs.outcomes import Event
from tenants.lifecycle import platform
from tests.support.receiver import Reply


def test_a_failed_job_shows_its_reply_as_text_and_can_be_dismissed_and_retried(pages, api, receiver, worker):
    receiver.reply_with(Reply(400, body="<script>no</script>"))
    job_id = api.send_webhook(url=receiver.url, payload={"note": "<b>"}, headers={"items": "hush"}, maxAttempts=1)[
        "jobId"
    ]
    worker.drain()

    page = pages.get(f"jobs/{job_id}/").text

    assert (
        page.index("Accepted")
        < page.index("Attempt 1")
        < page.index("&lt;script&gt;no")
        < page.index(">Failed</strong>")
    )
    assert "&lt;b&gt;" in page
    assert "items: " in page
    assert "hush" not in page
    pages.post(f"jobs/{job_id}/dismiss/")
    assert api.job(job_id)["dismissed"]
    assert "data-live" in pages.post(f"jobs/{job_id}/retry/").text
    assert api.job(job_id)["status"] == "pending"


def test_the_timeline_has_what_the_provider_reported_later(pages, test_api, worker):
    job_id = test_api.send_email(to="bounce@notifykit.test")["jobId"]
    worker.drain()

    page = pages.get(f"jobs/{job_id}/").text

    assert page.index("Attempt 1") < page.index("550 5.1.1 No such mailbox")
    assert "Only a pending job can be cancelled" in pages.post(f"jobs/{job_id}/cancel/").text


def test_a_waiting_job_points_to_what_holds_it(pages, api, receiver):
    first, second = (api.send_webhook(url=receiver.url, orderingKey="order-1")["jobId"] for _ in range(2))
    assert f'/jobs/{first}/">See the job at the front' in pages.get(f"jobs/{second}/").text

    api.post("/pauses", {"channel": "webhook", "reason": "Moving house"})
    api.post("/pauses", {"channel": "email", "reason": "Unrelated"})

    assert "until you resume a pause: “Moving house”" in pages.get(f"jobs/{first}/").text


def test_the_platforms_mail_is_shown_only_in_its_inbox(make_pages, make_api, worker):
    pages = make_pages("operator@example.com", tenant=platform())
    job_id = make_api(tenant=platform(), test=True).send_email(body="<p>Code SESAME</p>")["jobId"]
    worker.drain()

    assert "SESAME" not in pages.get(f"jobs/{job_id}/").text
    assert pages.get(f"jobs/{job_id}/preview/").status_code == 404
    assert "SESAME" in pages.get(f"inbox/{job_id}/preview/").text


def test_it_shows_who_is_still_owed_an_email_and_can_send_it_now(pages, api, smtp, simulation):
    api.post("/providers", smtp.provider)
    smtp.refuse("al@example.com", "450 4.2.0 <b>Greylisted</b>")
    job_id = api.send_email(to="al@example.com", cc="bo@example.com", **{"from": "hi@shop.example"})["jobId"]
    simulation.work()

    page = pages.get(f"jobs/{job_id}/").text
    rows = page.partition("<h2>Recipients</h2>")[2].split("<tr>")[2:]
    assert all(word in rows[0] for word in ("al@example.com", "Pending", "&lt;b&gt;Greylisted"))
    assert all(word in rows[1] for word in ("bo@example.com", "Sent"))
    assert "Send now" in page

    smtp.refusals.clear()
    pages.post(f"jobs/{job_id}/send-now/")
    simulation.work()
    assert api.job(job_id)["status"] == "completed"
    assert "Send now" not in pages.get(f"jobs/{job_id}/").text


def test_an_outage_is_one_line_of_the_timeline_and_the_page_says_why_the_job_waits(pages, api, receiver, simulation):
    receiver.reply_with(503)
    job_id = api.send_webhook(url=receiver.url)["jobId"]
    simulation.run(minutes=2)

    page = pages.get(f"jobs/{job_id}/").text

    assert (len(receiver.received) > 5, page.count("Attempt 1"), page.count("Earlier tries failed")) == (True, 1, 1)
    assert "The last error there: The receiver answered 503" in page


def test_the_timeline_keeps_each_failure_and_retry(pages, api, receiver, worker):
    receiver.reply_with(400, 400, 200)
    job_id = api.send_webhook(url=receiver.url)["jobId"]
    worker.drain()
    for _ in range(2):
        pages.post(f"jobs/{job_id}/retry/")
        worker.drain()

    lines = re.findall(r"<strong>([^<]+)</strong>", pages.get(f"jobs/{job_id}/").text)

    assert lines == ["Accepted", *["Attempt 1", "Failed", "Retried"] * 2, "Attempt 1", "Completed"]


@pytest.mark.parametrize("sensitive", [False, True])
def test_content_and_what_may_echo_it_is_hidden(pages, make_pages, api, test_api, receiver, worker, sensitive):
    receiver.reply_with(Reply(400, body="SESAME"))
    webhook = api.send_webhook(url=f"{receiver.url}/SESAME-path", payload={"code": "SESAME"})["jobId"]
    email = test_api.send_email(subject="SESAME", body="<p>SESAME</p>")["jobId"]
    worker.drain()
    receive_events(
        [(Job.objects.get(id=email), Event("clicked", "ada@example.com", "key", "https://a.example/SESAME"))]
    )
    paths = "jobs/", "jobs/?test=1", f"jobs/{webhook}/", f"jobs/{email}/", f"jobs/{email}/preview/"
    assert [path for path in paths if "SESAME" not in pages.client.get(pages.url(path)).text] == []

    Job.objects.update(sensitive=sensitive)
    reader = pages if sensitive else make_pages("member@example.com", role="member")

    assert [path for path in paths if "SESAME" in reader.client.get(pages.url(path)).text] == []
    assert "Attempt 1" in reader.get(f"jobs/{webhook}/").text


def test_an_emails_route_is_in_words(pages, api, smtp):
    api.post("/providers", smtp.provider)
    job_id = api.send_email(**{"from": "hi@shop.example"})["jobId"]

    assert "<dt>Route</dt><dd>Your providers, in order</dd>" in pages.get(f"jobs/{job_id}/").text
