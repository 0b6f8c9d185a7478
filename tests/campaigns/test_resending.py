import pytest

from jobs.models import Job
from tenants.keys import clear_caches
from tenants.models import Tenant
from tests.support.campaigns import check_file, people, purge_history

pytestmark = pytest.mark.both_setups


def job_of(number):
    return Job.objects.filter(recipients__key=f"p{number}@example.com").latest("id").id


def recipients(mailer):
    return sorted(email.to[0].partition("@")[0] for email in mailer.received)


@pytest.fixture
def history(api, upload, mailer, worker):
    """p0's email was sent, p1's failed and p2's was cancelled. p3's was taken with no reply, and then failed."""
    for number, replies in (0, ["ok"]), (1, [400]), (3, [None]):
        mailer.reply_with(*replies)
        upload(people(1, start=number))
        Job.objects.filter(id=job_of(number)).update(max_attempts=1)
        worker.drain()
    mailer.recover()
    upload(people(1, start=2))
    api.post("/campaigns/sale/cancel")
    assert [api.job(job_of(n))["status"] for n in range(4)] == ["completed", "failed", "cancelled", "failed"]
    assert recipients(mailer) == ["p0", "p3"]


@pytest.mark.parametrize("purged", [False, True])
def test_only_those_who_cannot_have_received_it_are_sent_it_again(history, upload, mailer, worker, tenant, purged):
    if purged:
        purge_history(tenant)

    skipped = upload(people(4)).data
    assert (skipped["queued"], skipped["alreadyMailed"], skipped["unreceived"], skipped["preview"]) == (0, 4, 2, None)
    endings = ["email failed", "email was cancelled", "may have arrived"]
    assert all(map(str.endswith, [note["message"] for note in skipped["skipped"][1:]], endings))

    resent = upload(people(4), resend="true").data
    assert (resent["queued"], resent["alreadyMailed"]) == (2, 2)
    assert upload(people(4), resend="true").data["queued"] == 0
    worker.drain()
    assert recipients(mailer) == ["p0", "p1", "p2", "p3"]

    purge_history(tenant)
    assert upload(people(4), resend="true").data["queued"] == 0


def test_the_review_says_what_happened_and_offers_to_send_to_them(history, pages, api, mailer, worker, tenant):
    Tenant.objects.filter(id=tenant.id).update(jobs_per_month=100)
    clear_caches()
    review = check_file(pages, people(5))
    assert review.context["fates"] == [
        ("Failed", 1),
        ("Failed or was cancelled, but may have arrived", 1),
        ("Was cancelled", 1),
        ("Was sent", 1),
    ]
    assert "Send to these 2 too" in review.text
    used = api.get("/usage").data["used"]

    assert "Queued 1 email." in pages.post(review.request["PATH_INFO"]).text
    assert api.get("/usage").data["used"] == used + 1

    failed = job_of(1)
    assert "Queued 2 emails." in pages.post(check_file(pages, people(5)).request["PATH_INFO"], resend="1").text
    assert api.post(f"/notifications/jobs/{failed}/retry").body["code"] == "erased"
    worker.drain()
    assert recipients(mailer) == ["p0", "p1", "p2", "p3", "p4"]
    [progress] = pages.get("campaigns/").context["rows"]
    assert (progress.total, progress.counts["completed"], progress.counts["failed"]) == (5, 4, 1)


def test_someone_whose_job_was_retried_since_the_review_is_not_sent_it_twice(history, pages, api, mailer, worker):
    first, second = (check_file(pages, people(4)).request["PATH_INFO"] for _ in range(2))
    assert api.post(f"/notifications/jobs/{job_of(1)}/retry").status_code < 300

    assert "Queued 1 email." in pages.post(first, resend="1").text
    assert "Queued 0 emails." in pages.post(second, resend="1").text
    worker.drain()
    assert recipients(mailer) == ["p0", "p1", "p2", "p3"]


def test_nobody_who_has_unsubscribed_or_been_erased_is_offered(upload, api):
    upload(people(2))
    api.post("/erasures", {"email": "p0@example.com"})
    api.post("/campaigns/sale/cancel")
    api.post("/suppressions", {"email": "p1@example.com", "reason": "unsubscribe"})

    report = upload(people(2), resend="true").data

    assert (report["queued"], report["unreceived"], report["alreadyMailed"]) == (0, 0, 2)
    assert report["skipped"][1]["message"].endswith("is suppressed: unsubscribe")
