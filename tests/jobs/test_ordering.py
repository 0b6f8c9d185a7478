import itertools
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.threads import at_once

pytestmark = pytest.mark.both_setups


def arrivals(receiver):
    return [request.headers["webhook-id"] for request in receiver.received]


def test_a_key_keeps_its_order_through_retries_failures_and_priorities(api, receiver, send_batch, worker):
    receiver.reply_with(500, 200, 400, 200)
    a, b, c = send_batch(api, [{"url": receiver.url, "orderingKey": "k", "priority": n} for n in (10, 5, 1)])
    assert api.job(b)["waiting"] == {"reason": "ordering", "until": None}

    worker.drain()

    assert arrivals(receiver) == [a, a, b, c]


def test_different_keys_and_tenants_run_in_parallel(api, make_api, receiver, send_batch, worker):
    receiver.hang()
    own = send_batch(api, [{"url": receiver.url, "orderingKey": key} for key in "aabb"])
    other = send_batch(make_api(), [{"url": receiver.url, "orderingKey": "a"}])
    worker.start()

    receiver.wait_for(3)

    assert set(arrivals(receiver)) == {own[0], own[2], other[0]}


def test_concurrent_requests_keep_each_callers_order_and_never_overlap(api, receiver, send_batch, worker):
    def caller(index):
        keys = "ab" if index % 2 else "ba"
        return [send_batch(api, [{"url": receiver.url, "orderingKey": key} for key in keys])[0] for _ in range(5)]

    worker.start()
    sent = at_once(6, caller)
    receiver.wait_for(60)
    worker.drain()

    assert len(arrivals(receiver)) == 60
    for job_ids in sent:
        assert [job_id for job_id in arrivals(receiver) if job_id in job_ids] == job_ids
    jobs = [job for job in api.get("/notifications/jobs?limit=100").data["data"] if job["orderingKey"] == "a"]
    spans = sorted((job["completedAt"], job["startedAt"]) for job in jobs)
    assert all(done <= started for (done, _), (_, started) in itertools.pairwise(spans))


def test_a_scheduled_head_holds_its_key_across_channels_until_it_is_cancelled(test_api, worker):
    tomorrow = (datetime.now(UTC) + timedelta(days=1)).isoformat()
    head = test_api.send_email(orderingKey="k", sendAt=tomorrow)["jobId"]
    middle, last = (test_api.send_webhook(url="https://hooks.example", orderingKey="k")["jobId"] for _ in range(2))

    test_api.post(f"/notifications/jobs/{middle}/cancel")
    worker.drain()
    assert test_api.job(last)["waiting"]["reason"] == "ordering"

    test_api.post(f"/notifications/jobs/{head}/cancel")
    worker.drain()
    assert [message["jobId"] for message in test_api.get("/inbox").data["data"]] == [last]


def test_jobs_retried_by_hand_join_the_back_in_their_first_order(api, receiver, send_batch, worker):
    receiver.reply_with(400, 400, 200)
    item = {"url": receiver.url, "orderingKey": "k", "campaign": "c"}
    failed = send_batch(api, [item] * 2)
    worker.drain()
    newer = send_batch(api, [item] * 2)

    api.post("/notifications/jobs/retry", {"campaign": "c"})
    worker.drain()

    assert arrivals(receiver)[2:] == newer + failed
