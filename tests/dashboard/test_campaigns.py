from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from jobs.campaign_counts import fold_campaign_tallies
from jobs.models import Campaign, CampaignTally, Heartbeat, Job, Window
from tenants.keys import clear_caches
from tenants.models import Tenant
from tests.support.campaigns import people, purge_history
from tests.support.client import Api
from tests.support.dates import LATER, LATER_YEAR

NO_OUTCOMES = dict.fromkeys(
    ("suppressed", "delivered", "bounced", "complained", "opened", "clicked", "unsubscribed"), 0
)


def detail(pages):
    return pages.get(f"campaigns/{Campaign.objects.get().id}/")


def status(pages):
    [row] = pages.get("campaigns/").context["rows"]
    assert row.status == detail(pages).context["progress"].status
    return row.status


@pytest.fixture
def idle_worker(tenant):
    Heartbeat.objects.create(id=tenant.id, queues=[], slots=1, in_flight=0, seen_at=timezone.now())


def test_a_campaign_is_paused_resumed_and_cancelled(pages, api, receiver, worker, idle_worker):
    assert "No campaigns yet" in pages.get("campaigns/").text
    api.send_webhook(url=receiver.url, campaign="<b>&sale")
    worker.drain()
    for _ in range(3):
        api.send_webhook(url=receiver.url, campaign="<b>&sale")
    path = f"campaigns/{Campaign.objects.get().id}/"

    listed = pages.get("campaigns/").text
    assert "&lt;b&gt;&amp;sale" in listed
    assert "25% sent" in listed
    assert "?campaign=%3Cb%3E%26sale" in pages.get(path).text
    assert pages.post(f"{path}pause/").context["progress"].status == "paused"
    assert [pause["campaign"] for pause in api.get("/pauses").data["data"]] == ["<b>&sale"]
    assert pages.post(f"{path}resume/").context["progress"].status == "active"
    page = pages.post(f"{path}cancel/")
    assert "Cancelled 3 jobs." in page.text
    assert "1 of 4 sent" in page.text
    assert "After sending" not in page.text


def test_another_tenants_campaign_is_not_found(pages, make_api, receiver):
    make_api().send_webhook(url=receiver.url, campaign="theirs")
    path = f"campaigns/{Campaign.objects.get().id}/"

    replies = [pages.get(path), *(pages.post(f"{path}{action}/") for action in ("pause", "resume", "cancel"))]
    assert {reply.status_code for reply in replies} == {404}


@pytest.mark.both_setups
def test_a_scheduled_campaign_says_when_its_first_job_is_due(pages, api, receiver):
    for send_at in f"{LATER_YEAR}-03-01T00:00:00Z", LATER:
        api.send_webhook(url=receiver.url, campaign="sale", sendAt=send_at)

    assert status(pages) == "scheduled"
    assert f'It is scheduled for <time datetime="{LATER_YEAR}-01-01' in detail(pages).text
    assert "Started" not in detail(pages).text + pages.get("campaigns/").text

    api.post("/pauses", {"campaign": "sale"})
    assert status(pages) == "paused"
    assert "It is scheduled for" not in detail(pages).text


def test_a_campaign_whose_jobs_failed_is_not_called_finished(pages, api, receiver, worker):
    receiver.reply_with(404, 200)
    api.send_webhook(url=receiver.url, campaign="sale")
    worker.drain()

    assert status(pages) == "failed"
    assert '"0% sent"' in pages.get("campaigns/").text

    api.send_webhook(url=receiver.url, campaign="sale")
    worker.drain()
    assert status(pages) == "partly_failed"


def test_the_page_says_why_a_campaign_waits(pages, make_pages, api, tenant):
    api.send_webhook(url="https://a.example", campaign="sale")
    assert (status(pages), "No worker is running" in detail(pages).text) == ("waiting", True)

    Heartbeat.objects.create(id=tenant.id, queues=[], slots=1, in_flight=0, seen_at=timezone.now())
    api.post("/pauses", {"channel": "email", "reason": "Not these"})
    assert (status(pages), "notice warn" in detail(pages).text) == ("active", False)

    pause = api.post("/pauses", {"channel": "webhook", "reason": "Moving house"}).data
    assert (status(pages), "A wider pause holds its jobs: “Moving house”" in detail(pages).text) == ("paused", True)
    api.delete(f"/pauses/{pause['id']}")

    held = {"held_until": timezone.now() + timedelta(hours=1), "closed": True, "last_error": "503 for code 1234"}
    Window.objects.create(tenant=tenant, channel="webhook", key=Job.objects.get().window_key, size=1, **held)
    assert (status(pages), "503 for code 1234" in detail(pages).text) == ("waiting", True)
    members = detail(make_pages("member@example.com", role="member")).text
    assert ("jobs are held until" in members, "code 1234" in members) == (True, False)

    Tenant.objects.filter(id=tenant.id).update(suspended=True)
    clear_caches()
    assert status(pages) == "paused"


@pytest.mark.both_setups
def test_what_became_of_the_emails_is_counted_once_and_outlasts_the_purge(pages, api, upload, mailer, worker, tenant):
    def report(kind, email):
        headers, body = mailer.event(kind, email)
        assert Api(None).post(f"/webhooks/sendgrid/{tenant.id}", raw=body, headers=headers).status_code == 200

    api.patch("/providers/sendgrid", {"eventSecret": mailer.event_secret})
    upload(people(4))
    api.post("/suppressions", {"email": "p3@example.com", "reason": "unsubscribe"})
    worker.drain()
    reader, other, gone = mailer.received
    for kind, email in ("delivered", reader), ("open", reader), ("open", reader), ("hard_bounce", gone):
        report(kind, email)
    list(fold_campaign_tallies())
    report("delivered", other)
    link = reader.headers["List-Unsubscribe"].strip("<>").removeprefix("https://notify.example")
    for _ in range(2):
        assert pages.client.post(link).status_code == 200

    shown = api.get("/campaigns/sale").data
    outcomes = {"suppressed": 1, "delivered": 2, "bounced": 1, "opened": 1, "unsubscribed": 1}
    assert shown["outcomes"] == NO_OUTCOMES | outcomes
    assert shown["counts"] == {"pending": 0, "processing": 0, "completed": 3, "failed": 1, "cancelled": 0}

    purge_history(tenant)
    list(fold_campaign_tallies())

    assert Job.objects.filter(tenant=tenant).count() == 0
    assert CampaignTally.objects.filter(measure="delivered").count() == 1
    assert api.get("/campaigns").data["data"] == [shown]
    page = detail(pages).text
    assert status(pages) == "finished"
    for label, count in {"Completed": 3, "Failed": 0, "Stopped": 1, "Delivered": 2, "Unsubscribed": 1}.items():
        assert f'<dt>{label}</dt><dd class="figure">{count}</dd>' in page


@pytest.mark.both_setups
def test_more_waiting_campaigns_take_no_more_queries(pages, api):
    def queries():
        pages.get("campaigns/")
        with CaptureQueriesContext(connection) as made:
            pages.get("campaigns/")
        return len(made)

    api.send_webhook(url="https://a.example", campaign="first")
    for_one = queries()
    for name in "second", "third", "fourth":
        api.send_webhook(url=f"https://{name}.example", campaign=name)

    assert queries() <= for_one + 1  # A cached tenant may have lapsed.


@pytest.mark.only_on("embedded")
def test_a_campaigns_page_does_not_read_other_campaigns_jobs(pages, api, send_batch):
    def steps():
        counted = []
        pages.get(path)
        connection.connection.set_progress_handler(lambda: counted.append(1), 100)
        try:
            pages.get(path)
        finally:
            connection.connection.set_progress_handler(None, 0)
        return len(counted)

    api.send_webhook(url="https://a.example", campaign="small")
    path = f"campaigns/{Campaign.objects.get().id}/"
    alone = steps()
    send_batch(api, [{"url": "https://a.example", "campaign": "large"}] * 500)

    assert steps() < alone + 10
