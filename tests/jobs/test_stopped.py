"""A job that a suppression or a preference stopped is failed in the API, and is no failure anywhere else."""

import logging
from datetime import timedelta
from importlib import import_module

import pytest
from django.apps import apps
from django.utils import timezone

from jobs import retention
from jobs.engine import transitions
from jobs.models import Job, Window
from jobs.monitoring.models import Tally
from jobs.outcomes import Failure
from tenants.lifecycle import set_plan
from tests.support.emails import server, set_up  # noqa: F401
from tests.support.people import add_subscriber, add_topic, choose
from tests.support.receiver import Reply

RETRY = "/notifications/jobs/retry"


@pytest.fixture
def stop(api, server, worker):  # noqa: F811
    add_topic(api)
    add_subscriber(api)
    choose(api, topics={"comments": {"email": False}})

    def stop():
        email = {"subscriber": "ada", "topic": "comments", "subject": "Hi", "text": "Hi", "campaign": "spring"}
        job_id = api.post("/notifications/email", email).data["jobId"]
        worker.drain()
        return job_id

    return stop


@pytest.fixture
def failed(api, receiver, worker):
    receiver.respond = lambda request: Reply(400)
    job_id = api.send_webhook(url=receiver.url, campaign="spring")["jobId"]
    worker.drain()
    return job_id


def listed(page):
    return [str(row.job.id) for row in page.context["rows"]]


def figures(pages):
    summary = pages.get().context["summary"]
    return summary.failed, summary.stopped


@pytest.mark.both_setups
def test_pages_tell_it_from_a_failure_and_the_api_does_not(api, pages, operator, failed, stop):
    stopped = stop()

    assert [job["id"] for job in api.get("/notifications/jobs?status=failed").data["data"]] == [stopped, failed]
    assert figures(pages) == (1, 1)
    assert "1 job failed in the last 24 hours" in pages.get().text
    for campaign in "", "spring":
        assert listed(pages.get("jobs/", status="failed", campaign=campaign)) == [failed]
        assert listed(page := pages.get("jobs/", status="stopped", campaign=campaign)) == [stopped]
    assert [badge.text for badge in page.context["rows"][0].badges] == ["stopped"]
    assert operator.get("/admin/").context["failed"] == 1
    assert [str(job.id) for job in operator.get("/admin/jobs/deadletter/").context["cl"].result_list] == [failed]
    assert "Only the content of a failed job" in operator.get(f"/admin/jobs/deadletter/{stopped}/change/").text


def test_its_page_gives_the_rule_the_topic_and_the_subscriber(api, pages, stop):
    page = pages.get(f"jobs/{stop()}/").text

    assert "The subscriber has turned off the topic comments by email" in page
    assert "<dt>Topic</dt><dd>comments</dd>" in page
    assert "<dt>Subscriber</dt>" in page
    assert [word for word in ("Failed", "Dismiss", "Attempt 1") if word in page] == []
    api.post("/suppressions", {"email": "ada@example.com", "reason": "hard_bounce"})
    assert "An earlier message found that the address is dead" in pages.get(f"jobs/{stop()}/").text


def test_monitoring_sees_no_failure(api, stop, settings, client, caplog):
    settings.METRICS_TOKEN = "token"
    with caplog.at_level(logging.INFO, "jobs.journal"):
        stop()

    metrics = client.get("/metrics", headers={"Authorization": "Bearer token"}).text
    assert 'notifykit_jobs_failed_total{channel="email",priority="normal"} 0.0' in metrics
    assert 'notifykit_jobs_stopped_total{channel="email",priority="normal"} 1.0' in metrics
    assert 'outcome="rejected"' not in metrics
    assert [(line.levelname, line.msg) for line in caplog.records if line.name == "jobs.journal"] == [
        ("INFO", "Job stopped")
    ]
    assert not Window.objects.exclude(failed_at=None).exists()


def test_the_dashboards_bulk_retry_takes_it_only_when_asked_to(api, pages, server, worker, failed, stop):  # noqa: F811
    stop()
    choose(api, topics={"comments": {"email": True}})

    assert pages.get("jobs/retry/").context["count"] == 1
    assert "Retry 1 stopped job?" in pages.get("jobs/retry/", status="stopped").text
    assert api.post(RETRY, {"campaign": "spring", "dryRun": True}).data["count"] == 2
    assert api.post(RETRY, {"campaign": "spring", "errorCode": "suppressed"}).data["count"] == 1
    worker.drain()
    assert (len(server.received), figures(pages)) == (1, (1, 0))


@pytest.mark.both_setups
def test_retention_erases_and_purges_it_unless_it_was_retried(api, tenant, failed, stop):
    stopped, retried = stop(), stop()
    api.post(f"/notifications/jobs/{retried}/retry")
    Job.objects.exclude(id=retried).update(finished_at=timezone.now() - timedelta(days=8))

    list(retention.erase_old_content())

    assert [api.job(each)["payload"] is None for each in (stopped, retried, failed)] == [True, False, False]
    assert api.post(f"/notifications/jobs/{stopped}/retry").body["code"] == "erased"
    set_plan(tenant, "free")
    type(tenant).objects.update(history_kept_until=None)
    with pytest.MonkeyPatch.context() as patch:
        later = timezone.now() + timedelta(days=15)
        patch.setattr(timezone, "now", lambda: later)
        list(retention.purge_history())
    assert {str(job.id) for job in Job.objects.all()} == {retried, failed}


def test_a_failure_that_is_revised_to_a_stop_is_counted_and_kept_as_one(pages, failed):
    transitions.revise({Job.objects.get(): Failure("suppressed", "The provider dropped it")})

    assert (figures(pages), Job.objects.get().erasable) == ((0, 1), True)


@pytest.mark.both_setups
def test_an_upgrade_recounts_stored_ones_and_keeps_them(api, tenant, pages, failed, stop):
    stopped, migration = stop(), import_module("jobs.migrations.0023_fill_stopped_jobs")
    Job.objects.update(erasable=False)
    Tally.objects.filter(measure="stopped").update(measure="failed")
    assert figures(pages) == (2, 0)

    for operation in migration.Migration.operations:
        operation.code(apps, None)

    assert figures(pages) == (1, 1)
    set_plan(tenant, "free")
    type(tenant).objects.update(history_kept_until=None)
    with pytest.MonkeyPatch.context() as patch:
        later = timezone.now() + timedelta(days=20)
        patch.setattr(timezone, "now", lambda: later)
        list(retention.erase_old_content())
        list(retention.purge_history())
    assert api.job(stopped)["payload"]
