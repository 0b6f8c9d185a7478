"""The overview says "All is well" only when it is, and names a destination only while jobs wait for it."""

from datetime import timedelta
from uuid import uuid4

import pytest
from django.utils import timezone

from jobs.models import Heartbeat, Job
from jobs.monitoring.backlog import all_queues
from notifykit.core.ids import first_id_at
from tenants.models import Tenant
from tests.support.receiver import Reply

SLOW_DOWN = Reply(429, {"Retry-After": "600"})


@pytest.fixture
def concerns(pages):
    def concerns(queues=None):
        Heartbeat.objects.all().delete()
        Heartbeat.objects.create(
            id=uuid4(), queues=queues or all_queues(), slots=1, in_flight=0, seen_at=timezone.now()
        )
        page = pages.get()
        assert ("All is well" in page.text) == (not page.context["concerns"])
        return [concern.title for concern in page.context["concerns"]]

    return concerns


@pytest.fixture
def path(api, receiver):
    return f"endpoints/{api.post('/endpoints', {'url': receiver.url, 'eventTypes': ['*']}).data['id']}/"


def publish(api):
    return api.post("/events", {"type": "order.paid", "data": {}}).data["jobs"][0]["jobId"]


@pytest.mark.parametrize(
    ("reply", "title", "notice"),
    [
        (SLOW_DOWN, "has asked us to slow down", "so its events are waiting"),
        (503, "is down", "will be tried again"),
        (500, "is failing", "will be tried again"),
    ],
)
def test_an_endpoint_is_in_trouble_only_while_events_wait_for_it(
    simulation, pages, api, receiver, path, concerns, reply, title, notice
):
    receiver.reply_with(reply)
    job_id = publish(api)
    simulation.run(seconds=30)

    assert concerns() == [f"127.0.0.1:{receiver.port} {title}"]
    assert notice in pages.get(path).text

    api.post(f"/notifications/jobs/{job_id}/cancel")
    assert concerns() == []
    assert notice not in pages.get(path).text


def test_an_endpoint_that_is_off_is_listed_once_an_event_waits(simulation, pages, api, receiver, path, concerns):
    pages.post(f"{path}switch/", to="off")
    assert concerns() == []

    publish(api)
    simulation.work()
    assert concerns() == [f"127.0.0.1:{receiver.port} is switched off"]


def test_a_webhook_that_is_backing_off_is_listed(simulation, api, receiver, concerns):
    receiver.reply_with(500)
    api.send_webhook(url=f"{receiver.url}/in")
    simulation.work()

    assert concerns() == ["1 job did not get through, and will be tried again"]


@pytest.mark.both_setups
def test_a_failure_is_recent_by_when_it_failed(add_jobs, concerns):
    long_ago = timezone.now() - timedelta(days=3)
    add_jobs(id=first_id_at(long_ago), state="failed", finished_at=timezone.now())
    assert concerns() == ["1 job failed in the last 24 hours"]

    Job.objects.update(finished_at=long_ago)
    assert concerns() == []


def test_a_suspension_and_jobs_that_no_worker_takes_are_listed(add_jobs, concerns):
    only_email = [queue for queue in all_queues() if "email" in queue]
    assert concerns(only_email) == []

    add_jobs()
    assert concerns(only_email) == ["No worker takes some of your webhooks"]

    Tenant.objects.update(suspended=True)
    assert concerns() == ["This tenant is suspended"]
