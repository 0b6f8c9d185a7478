from datetime import timedelta

import pytest

from tests.support.receiver import Reply

pytestmark = pytest.mark.both_setups


@pytest.fixture
def send_now(api):
    return lambda job_id: api.post(f"/notifications/jobs/{job_id}/send-now")


@pytest.fixture
def later(simulation):
    return (simulation.time + timedelta(days=30)).isoformat()


def test_it_ends_a_schedule_and_a_back_off(api, receiver, simulation, send_now, later):
    receiver.reply_with(500, 200)
    job_id = api.send_webhook(url=receiver.url, sendAt=later)["jobId"]

    for status in "pending", "completed":
        assert send_now(job_id).data["status"] == "pending"
        simulation.work()
        assert api.job(job_id)["status"] == status

    assert (send_now(job_id).status_code, send_now(job_id).body["code"]) == (409, "not_pending")
    assert len(receiver.received) == 2


def test_it_makes_the_job_the_next_probe_of_a_destination_that_is_down(api, receiver, simulation, send_now, send_batch):
    receiver.reply_with(503)
    job_ids = send_batch(api, [{"url": receiver.url}] * 50)
    simulation.run(minutes=10)
    before = len(receiver.received) + 1
    while len(receiver.received) < before:  # Until just after a probe.
        simulation.run(seconds=2)
    simulation.run(seconds=2)

    send_now(job_ids[1])
    simulation.work()

    assert [request.headers["webhook-id"] for request in receiver.received[before:]] == [job_ids[1]]


def test_it_lifts_no_pause_no_ordering_and_no_retry_after(api, receiver, simulation, send_now, later):
    receiver.respond = lambda request: Reply(429, {"Retry-After": "600"}) if request.target == "/busy" else 200
    api.post("/pauses", {"campaign": "held"})
    paused = api.send_webhook(url=receiver.url, campaign="held", orderingKey="k", sendAt=later)["jobId"]
    behind = api.send_webhook(url=receiver.url, orderingKey="k", sendAt=later)["jobId"]
    limited = api.send_webhook(url=f"{receiver.url}/busy")["jobId"]
    simulation.run(seconds=10)

    for job_id in paused, behind, limited:
        assert send_now(job_id).status_code == 200
    simulation.run(seconds=10)

    reasons = [api.job(job_id)["waiting"]["reason"] for job_id in (paused, behind, limited)]
    assert (reasons, len(receiver.received)) == (["paused", "ordering", "destination_down"], 1)

    api.post(f"/notifications/jobs/{paused}/cancel")
    simulation.work()
    assert api.job(behind)["status"] == "completed"


@pytest.mark.parametrize("cause", ["pause", "retry_after"])
def test_a_job_that_is_parked_keeps_its_place_in_line(api, receiver, simulation, send_now, cause):
    if cause == "pause":
        pause_id = api.post("/pauses", {"destination": receiver.url}).data["id"]
    else:
        receiver.reply_with(Reply(429, {"Retry-After": "600"}), 200)
        api.send_webhook(url=receiver.url)
        simulation.work()
    first, second = (api.send_webhook(url=receiver.url)["jobId"] for _ in range(2))
    simulation.work()

    send_now(first)
    if cause == "pause":
        api.delete(f"/pauses/{pause_id}")
    simulation.run(minutes=11)

    assert [request.headers["webhook-id"] for request in receiver.received[-2:]] == [first, second]
