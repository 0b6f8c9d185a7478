from datetime import timedelta

import pytest
from django.utils import timezone

from jobs.models import Alert, Job
from jobs.monitoring import health
from jobs.pauses import pause_whole, resume_whole
from tests.support.ports import free_port


def alerts():
    return list(Alert.objects.order_by("id").values_list("subject", flat=True))


@pytest.mark.both_setups
def test_an_old_backlog_is_told_once_and_so_is_its_end(api, receiver, slack, worker, monkeypatch):
    monkeypatch.setattr(health, "BACKLOG_STEADY_FOR", timedelta())
    api.send_webhook(url=receiver.url)
    health.watch_backlog()
    assert alerts() == []

    Job.objects.update(due_at=timezone.now() - timedelta(minutes=6))
    health.watch_backlog()
    health.watch_backlog()
    assert alerts() == ["Jobs have waited over 5 minutes in webhook.normal: 1 waiting."]

    worker.start()
    receiver.wait_for()
    health.watch_backlog()
    health.watch_backlog()
    worker_said = slack.wait_for()
    worker.stop()
    told = "".join([*(request.json()["text"] for request in worker_said), *alerts()])
    assert (told.count("Jobs have waited"), told.count("All clear: webhook.normal")) == (1, 1)


@pytest.mark.both_setups
def test_a_paused_backlog_is_no_alarm(api, receiver, slack):
    api.send_webhook(url=receiver.url, campaign="news")
    assert api.post("/pauses", {"campaign": "news"}).status_code == 201
    Job.objects.update(due_at=timezone.now() - timedelta(days=1))
    health.watch_backlog()
    assert alerts() == []


def test_a_pause_of_everything_that_lasts_is_told_once_and_so_is_its_end(tenant, slack, simulation):
    pause_whole(tenant)
    simulation.run(hours=1)
    pause_whole(None)
    simulation.run(minutes=14)
    assert alerts() == []

    simulation.run(hours=1)
    resume_whole(None)
    simulation.run(hours=1)

    assert [alert[:26] for alert in alerts()] == ["Everything has been paused", "All clear: sending is no l"]


def test_web_processes_tell_once_that_no_worker_is_alive_and_once_that_one_is(deployment, make_receiver):
    slack = make_receiver()
    deployment.env["NOTIFYKIT_SLACK_WEBHOOK_URL"] = slack.url
    deployment.migrate()
    deployment.add_web("--workers", 2)
    deployment.add_web(port=free_port())

    slack.wait_for(1, timeout=60)
    deployment.add_worker()
    slack.wait_for(2, timeout=60)

    assert [request.json()["text"].splitlines()[:-1] for request in slack.received] == [
        ["No worker is alive. Jobs are accepted, but none is sent."],
        ["All clear: a worker is alive again."],
    ]
