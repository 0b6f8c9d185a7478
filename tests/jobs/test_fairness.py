from collections import Counter

import pytest

from jobs.engine import scheduler
from jobs.models import Job, Window

pytestmark = pytest.mark.both_setups

WIDE_OPEN = {"size": 128, "answering": True}


def targets(requests):
    return [request.target for request in requests]


def test_tenants_share_evenly_however_many_campaigns_and_destinations_they_have(
    api, make_api, make_receiver, send_batch, worker
):
    receivers = [make_receiver() for _ in range(4)]
    send_batch(api, [{"url": f"{receivers[n % 4].url}/many", "campaign": f"c{n % 5}"} for n in range(60)])
    send_batch(make_api(), [{"url": f"{receivers[0].url}/one"}] * 60)

    worker.drain(slots=2)

    in_order = sorted((request for one in receivers for request in one.received), key=lambda request: request.time)
    assert 24 <= Counter(targets(in_order[:60]))["/one"] <= 36


def test_a_small_campaign_does_not_wait_for_a_large_one(api, receiver, send_batch, worker):
    send_batch(api, [{"url": f"{receiver.url}/large", "campaign": "a"}] * 300)
    send_batch(api, [{"url": f"{receiver.url}/small", "campaign": "b"}] * 20)

    worker.drain(slots=8)

    assert Counter(targets(receiver.received[:60]))["/small"] == 20


def test_a_campaign_to_many_destinations_gets_no_more_than_one_to_few(api, make_receiver, send_batch, worker):
    receivers = [make_receiver() for _ in range(6)]
    send_batch(api, [{"url": f"{receivers[n % 6].url}/wide", "campaign": "a"} for n in range(30)])
    send_batch(api, [{"url": f"{receivers[0].url}/narrow", "campaign": "b"}] * 30)

    worker.drain(slots=1)

    in_order = sorted((request for one in receivers for request in one.received), key=lambda request: request.time)
    assert Counter(targets(in_order[:30])) == {"/wide": 15, "/narrow": 15}


def test_more_campaigns_than_one_look_finds_all_take_turns(api, receiver, send_batch, worker):
    send_batch(api, [{"url": f"{receiver.url}/{n}", "campaign": f"c{n}"} for n in range(60)] * 2)

    worker.drain(slots=1)

    assert len(set(targets(receiver.received[:60]))) == 60


def test_higher_priority_goes_first_past_the_tenants_own_backlog(api, receiver, send_batch, worker):
    for priority in "low", "normal", "critical":
        send_batch(api, [{"url": f"{receiver.url}/{priority}", "priority": priority}] * 5)

    worker.drain(slots=1)

    assert targets(receiver.received) == ["/critical"] * 5 + ["/normal"] * 5 + ["/low"] * 5


def test_a_lane_that_has_gone_unserved_goes_before_higher_priority(api, receiver, send_batch, worker, monkeypatch):
    monkeypatch.setattr(scheduler, "STARVING_SECONDS", 0.05)
    send_batch(api, [{"url": f"{receiver.url}/critical", "priority": 1}] * 100)
    api.send_webhook(url=f"{receiver.url}/low", priority=10)

    worker.drain(slots=1)

    assert "/low" in targets(receiver.received[:-1])


def test_slots_are_kept_for_others_when_a_healthy_destination_starts_to_hang(
    api, make_api, make_receiver, send_batch, worker, wait_until
):
    hanging, healthy = make_receiver(), make_receiver()
    send_batch(api, [{"url": hanging.url}] * 60)
    worker.drain(slots=16)
    hanging.hang()
    send_batch(api, [{"url": hanging.url, "priority": 1}] * 60)
    worker.start(slots=16)
    hanging.wait_for(60 + 12)

    for client in api, make_api():
        client.wait_for(client.send_webhook(url=healthy.url, priority=10)["jobId"])
    assert len(hanging.received) <= 60 + 13


def test_a_quiet_tenants_next_job_does_not_wait_until_its_last_is_recorded(
    api, make_api, make_receiver, send_batch, worker, monkeypatch
):
    hanging, healthy, quiet = make_receiver(), make_receiver(), make_api()
    hanging.hang()
    send_batch(api, [{"url": hanging.url}] * 72)
    Window.objects.create(tenant=api.tenant, channel="webhook", key=Job.objects.first().destination, **WIDE_OPEN)
    monkeypatch.setattr(scheduler, "SLOW_SECONDS", 3600)
    monkeypatch.setattr("jobs.engine.worker.GATHER_SECONDS", 3600)  # Nothing is recorded while any send hangs.
    worker.start(slots=96)
    hanging.wait_for(72)

    for count in 1, 2:
        quiet.send_webhook(url=healthy.url)
        healthy.wait_for(count)

    assert not Job.objects.filter(state="completed").exists()
    hanging.release()


def test_a_worker_takes_only_its_channels_and_priorities(test_api, worker):
    others = [test_api.send_email(priority=1), test_api.send_webhook(url="https://hooks.example", priority=5)]
    wanted = test_api.send_webhook(url="https://hooks.example", priority=1)

    worker.start(channels=["webhook"], priorities=[1])
    test_api.wait_for(wanted["jobId"])
    worker.stop()

    assert [test_api.job(job["jobId"])["status"] for job in others] == ["pending", "pending"]


def test_a_hanging_destination_cannot_take_the_reserve_through_another_priority(api, make_receiver, send_batch, worker):
    hanging, healthy = make_receiver(), make_receiver()
    hanging.hang()
    send_batch(api, [{"url": hanging.url}] * 3)
    worker.start(slots=4)
    hanging.wait_for(3)

    api.send_webhook(url=hanging.url, priority=1)
    api.send_webhook(url=healthy.url)

    healthy.wait_for(1)
    assert len(hanging.received) == 3


def test_a_tenants_hanging_webhooks_leave_room_for_its_email(api, test_api, make_receiver, send_batch, worker):
    hanging = [make_receiver() for _ in range(3)]
    worker.start(slots=8)
    for receiver, count in zip(hanging, (4, 2, 1), strict=True):
        receiver.hang()
        send_batch(api, [{"url": receiver.url}] * count)
        receiver.wait_for(count)

    test_api.wait_for(test_api.send_email()["jobId"])

    assert api.get("/notifications/jobs?status=processing").data["pagination"]["total"] == 7


def test_a_campaign_behind_many_that_are_blocked_is_served(api, make_receiver, send_batch, worker):
    hanging, healthy = make_receiver(), make_receiver()
    hanging.hang()
    send_batch(api, [{"url": hanging.url, "campaign": f"c{n}"} for n in range(120)])
    job_id = api.send_webhook(url=healthy.url, campaign="z")["jobId"]
    worker.start()

    assert api.wait_for(job_id)["status"] == "completed"
    assert len(hanging.received) <= 4
