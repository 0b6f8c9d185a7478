"""An installation whose workers name their channels needs none for a channel until it sends on it."""

from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from jobs.models import Job
from jobs.monitoring import health
from ops.console.home import sending_problems
from ops.doctor import check_workers

pytestmark = pytest.mark.both_setups


def said():
    """Return the doctor's failures, the console's problems, and the queues that the example rule alerts about."""
    metrics = Client().get("/metrics", headers={"Authorization": "Bearer token"}).text.splitlines()
    return (
        [finding.text for finding in check_workers() if finding.level == "FAIL"],
        [problem.title for problem in sending_problems(list(health.live_workers()), paused=False)],
        [
            line.split('"')[1]
            for line in metrics
            if line.startswith("notifykit_queue_workers") and line.endswith(" 0.0")
        ],
    )


def test_an_unserved_channel_is_reported_only_once_jobs_wait_on_it(test_api, worker, wait_until, settings, slack):
    settings.METRICS_TOKEN = "token"
    worker.start(channels=["email", "webhook"])
    wait_until(lambda: health.live_workers().exists())
    assert said() == ([], [], [])

    test_api.post("/notifications/sms", {"to": "+447400123456", "text": "Hi"})
    assert said() == (
        ["No worker serves sms.normal, so jobs there wait."],
        ["No worker serves sms.normal."],
        ["sms.normal"],
    )

    Job.objects.update(due_at=timezone.now() - timedelta(minutes=6))
    health.watch_backlog()
    assert "in sms.normal: 1 waiting. No worker serves that queue." in slack.wait_for()[0].json()["text"]
