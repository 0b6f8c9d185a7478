from datetime import timedelta

import pytest
from django.db.models import F

from jobs.content import captured_parts
from jobs.engine.windows import forget_idle_windows
from jobs.models import CapturedMessage, Job, Window
from jobs.monitoring.backlog import backlog_by_lane
from jobs.time_limit import fail_held_jobs
from tenants.models import Member, User

pytestmark = pytest.mark.both_setups

OFF = {"reason": "destination_off", "until": None}


@pytest.fixture
def let_others_pass(api, make_receiver):
    """The lane has had a turn once a later job has been through it."""
    other = make_receiver()
    return lambda: api.wait_for(api.send_webhook(url=other.url)["jobId"])


def age(**time):
    Job.objects.update(due_at=F("due_at") - timedelta(**time))
    Window.objects.update(off_since=F("off_since") - timedelta(**time), changed_at=F("changed_at") - timedelta(**time))
    list(forget_idle_windows())
    list(fail_held_jobs())


def test_an_endpoint_that_is_off_holds_its_events(api, add, change, emit, receiver, worker, let_others_pass):
    endpoint = add()
    [before] = emit()
    assert change(endpoint, enabled=False)["disabledReason"] == "manual"
    change(endpoint, url=receiver.url + "/new")
    [after] = emit()
    worker.start()
    let_others_pass()

    assert [(api.job(one)["attempts"], api.job(one)["waiting"]) for one in (before, after)] == [(0, OFF)] * 2
    assert [(backlog.waiting, backlog.held) for backlog in backlog_by_lane().values()] == [(0, 2)]
    assert receiver.received == []

    change(endpoint, enabled=True)
    assert [api.wait_for(one)["attempts"] for one in (before, after)] == [1, 1]


def test_a_410_switches_it_off_and_emails_the_owners_once(api, tenant, add, change, emit, receiver, worker, wait_until):
    Member.objects.create(tenant=tenant, user=User.objects.create_user("owner@example.com"), role="owner")
    endpoint = add("/a-token-in-the-path")
    receiver.reply_with(410)
    job_ids = [emit()[0] for _ in range(8)]
    worker.start()

    wait_until(lambda: all(api.job(one)["waiting"] == OFF for one in job_ids) and CapturedMessage.objects.exists())
    assert api.get(f"/endpoints/{endpoint['id']}").data["disabledReason"] == "gone"
    assert {api.job(one)["attempts"] for one in job_ids} == {0}
    assert Job.objects.exclude(tenant=tenant).count() == 1
    notice = captured_parts(CapturedMessage.objects.get()).body
    assert b"410 Gone" in notice
    assert b"a-token-in-the-path" not in notice

    receiver.reply_with(200)
    change(endpoint, enabled=True)
    assert {api.wait_for(one)["attempts"] for one in job_ids} == {1}


def test_a_410_from_its_old_url_does_not_switch_it_off(api, add, change, emit, receiver, worker):
    endpoint = add("/old")
    receiver.respond = lambda request: 410 if request.target == "/old" else 200
    receiver.hang()
    [job_id] = emit()
    worker.start()
    receiver.wait_for(1)
    change(endpoint, url=receiver.url + "/new")
    receiver.release()

    assert [log["statusCode"] for log in api.wait_for(job_id)["deliveryLogs"]] == [410, 200]


def test_held_events_expire_after_72_hours_and_can_be_replayed(api, add, change, emit, receiver, worker):
    endpoint = change(add(), enabled=False)
    job_ids = [emit(orderingKey="order-1")[0] for _ in range(3)]

    age(hours=71)
    assert {api.job(one)["status"] for one in job_ids} == {"pending"}
    age(days=40)
    assert {api.job(one)["errorCode"] for one in job_ids} == {"expired"}
    assert "switched off for 72 hours" in api.job(job_ids[0])["errorMessage"]

    assert api.post(f"/endpoints/{endpoint['id']}/replay", {"since": "2020-01-01T00:00:00Z"}).data == {"count": 3}
    assert api.job(job_ids[0])["waiting"] == OFF
    change(endpoint, enabled=True)
    worker.drain()
    assert [request.headers["webhook-id"] for request in receiver.received] == job_ids


def test_a_pause_by_destination_holds_one_endpoint(api, add, emit, worker):
    endpoint, _ = add(), add()
    pause = api.post("/pauses", {"destination": endpoint["destination"]}).data
    paused, free = emit()
    worker.start()

    api.wait_for(free)
    assert api.job(paused)["waiting"]["reason"] == "paused"
    api.delete(f"/pauses/{pause['id']}")
    api.wait_for(paused)
