import re
from datetime import UTC, datetime, timedelta

import pytest
from django.db.models import F, Sum
from django.utils import timezone

from dashboard.views.overview.figures import RANGES
from jobs.events import receive_events
from jobs.models import Job
from jobs.monitoring import counters, samples
from jobs.monitoring.counters import band_of, in_words, percentile
from jobs.monitoring.models import EVERYONE, Backlog, Tally
from jobs.outcomes import Event, Unsent

pytestmark = pytest.mark.both_setups


def figures(pages, period="1h"):
    summary = pages.get(range=period).context["summary"]
    assert summary.completed == sum(bar.completed for bar in summary.bars)
    return summary


def test_finished_live_jobs_are_counted_and_charted(pages, api, test_api, receiver, make_receiver, make_api, worker):
    refusing = make_receiver()
    refusing.reply_with(400)
    for caller in api, api, test_api, make_api():
        caller.send_webhook(url=receiver.url)
    api.send_webhook(url=refusing.url)
    api.post(f"/notifications/jobs/{api.send_webhook(url=receiver.url)['jobId']}/cancel")
    worker.drain()

    assert {(summary.completed, summary.failed) for summary in (figures(pages, name) for name in RANGES)} == {(2, 1)}
    page = pages.get().text
    assert sum(map(int, re.findall(r"<title>[\d:]+: (\d) completed", page))) == 2
    assert "1 job failed in the last 24 hours" in page
    assert "Send your first message" not in page


def test_time_to_deliver_runs_from_when_a_job_was_first_due(pages, api, receiver, worker):
    api.send_webhook(url=receiver.url)
    Job.objects.update(created_at=F("created_at") - timedelta(hours=5), send_at=timezone.now() - timedelta(minutes=6))
    worker.drain()

    assert 300 < figures(pages).median <= 600


def test_percentiles_are_placed_within_their_band():
    counts = {band_of(0.07): 90, band_of(45): 10}
    assert [in_words(percentile(counts, share)) for share in (0.5, 0.95)] == ["78 ms", "45 s"]
    assert in_words(percentile({band_of(10**6): 1}, 0.5)) == "Over a day"


def test_an_email_bounces_once_however_many_of_its_recipients_do(pages, api, smtp, worker):
    api.post("/providers", smtp.provider)
    gone = ["gone-1@example.com", "gone-2@example.com"]
    for address in gone:
        smtp.refuse(address)
    for to in gone, "here@example.com":
        api.send_email(to=to, **{"from": "shop@example.com"})
    worker.drain()

    assert (figures(pages).bounce_percent, figures(pages).complaint_percent) == (50, 0)


def test_old_counts_are_folded_and_none_is_lost(pages, api, receiver, worker):
    for _ in range(3):
        api.send_webhook(url=receiver.url)
    worker.drain()

    for hours, shown in (3, {"24h", "7d", "30d"}), (24 * 40, set()):
        Tally.objects.exclude(span=0).update(start=F("start") - hours * 3600)
        list(counters.fold_tallies())
        assert {name for name in RANGES if figures(pages, name).completed} == shown
        assert Tally.objects.exclude(tenant=EVERYONE).aggregate(total=Sum("count")) == {"total": 3}
    assert set(Tally.objects.values_list("span", "start")) == {(0, 0)}
    assert pages.get().context["checklist"] is None


def test_the_backlog_holds_live_jobs_that_are_due(pages, api, test_api, receiver):
    for caller in api, api, test_api:
        caller.send_webhook(url=receiver.url, orderingKey="one")
    api.send_webhook(url=receiver.url, sendAt=(timezone.now() + timedelta(hours=1)).isoformat())
    samples.sample_backlog()

    assert pages.get().context["waiting"] == max(bar.waiting for bar in figures(pages).bars) == 2
    Backlog.objects.update(start=F("start") - 86_400)
    list(samples.purge_samples())
    assert list(Backlog.objects.values_list("span", flat=True)) == [3600]


@pytest.mark.parametrize(("zone", "lengths"), [("Europe/Berlin", {24, 25}), ("Asia/Kolkata", {24})])
def test_days_follow_the_readers_clock(zone, lengths, monkeypatch):
    monkeypatch.setattr(timezone, "now", lambda: datetime(2026, 11, 1, 12, tzinfo=UTC))
    with timezone.override(zone):
        edges = RANGES["30d"].edges()
        assert {timezone.localtime(datetime.fromtimestamp(edge, UTC)).hour for edge in edges} == {0}
    assert {(edges[day + 1] - edges[day]) / 3600 for day in range(29)} == lengths


def test_what_needs_attention_is_listed(pages, api):
    api.post("/pauses", {})
    api.post("/domains", {"domain": "shop.example"})

    titles = [concern.title for concern in pages.get().context["concerns"]]
    assert titles == ["No worker is running", "shop.example is not verified", "1 pause is in place"]


def everyones(measure):
    return Tally.objects.filter(tenant=EVERYONE, measure=measure).aggregate(total=Sum("count"))["total"]


def test_a_job_counts_once_however_often_it_is_retried_and_the_metrics_count_every_failure(
    pages, api, receiver, worker
):
    receiver.reply_with(400, 400, 200)
    job_id, shown = api.send_webhook(url=receiver.url)["jobId"], []
    for _ in range(3):
        worker.drain()
        shown.append((figures(pages).completed, figures(pages).failed))
        api.post(f"/notifications/jobs/{job_id}/retry")

    assert shown == [(0, 1), (0, 1), (1, 0)]
    assert everyones("failed") == 2


def test_a_job_that_a_later_event_fails_is_no_longer_counted_as_completed(pages, api, smtp, worker):
    api.post("/providers", smtp.provider)
    api.send_email(**{"from": "shop@example.com"})
    worker.drain()

    receive_events([(Job.objects.get(), Event("failed", "ada@example.com", "key", unsent=Unsent.ERROR))])

    summary = figures(pages)
    assert (summary.completed, summary.failed, summary.median, everyones("completed")) == (0, 1, None, 1)


def test_suppressed_mail_does_not_lower_the_bounce_rate(pages, api, smtp, worker):
    api.post("/providers", smtp.provider)
    smtp.refuse("gone@example.com")
    api.post("/suppressions", {"email": "blocked@example.com"})
    for name in "gone", "here", "blocked", "blocked":
        api.send_email(to=f"{name}@example.com", **{"from": "shop@example.com"})
    worker.drain()

    assert figures(pages).bounce_percent == 50
