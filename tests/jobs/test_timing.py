from datetime import UTC, datetime, timedelta, timezone

import pytest

from notifykit.core.api.envelope import iso_time

pytestmark = pytest.mark.both_setups


def soon(seconds):
    return datetime.now(UTC) + timedelta(seconds=seconds)


def test_a_job_leaves_at_its_time_in_whatever_zone_it_was_written(api, receiver, worker):
    moment = soon(1)
    zones = [timezone(timedelta(hours=5, minutes=30)), timezone(timedelta(hours=-8))]
    job_ids = [
        api.send_webhook(url=receiver.url, sendAt=moment.astimezone(zone).isoformat())["jobId"] for zone in zones
    ]
    worker.start()

    assert all(request.time >= moment.timestamp() for request in receiver.wait_for(2))
    assert {api.job(job_id)["sendAt"] for job_id in job_ids} == {iso_time(moment)}


def test_a_scheduled_job_says_until_when_it_waits(api, receiver):
    year = datetime.now(UTC).year + 2
    job_id = api.send_webhook(url=receiver.url, sendAt=f"{year}-01-01T05:30:00+05:30")["jobId"]

    assert api.job(job_id)["waiting"] == {"reason": "scheduled", "until": f"{year}-01-01T00:00:00.000Z"}


def test_a_job_expires_wherever_it_waits_and_a_retry_by_hand_clears_that(api, receiver, worker):
    api.post("/pauses", {"campaign": "held"})
    api.send_webhook(url=receiver.url, campaign="held", orderingKey="k")
    expiring = [{"expiresAt": soon(-1).isoformat()}, {"campaign": "held"}, {"orderingKey": "k"}]
    late, *held = (api.send_webhook(url=receiver.url, **{"expiresAt": soon(0.3).isoformat()} | one) for one in expiring)
    worker.start()

    assert {api.wait_for(job["jobId"], "failed")["errorCode"] for job in (late, *held)} == {"expired"}
    assert receiver.received == []

    api.post(f"/notifications/jobs/{late['jobId']}/retry")
    assert api.wait_for(late["jobId"])["expiresAt"] is None


def test_an_expiry_before_the_sending_time_is_refused(api, receiver):
    times = {"sendAt": soon(60).isoformat(), "expiresAt": soon(30).isoformat()}

    reply = api.post("/notifications/webhook", {"url": receiver.url, "payload": {}, **times})

    assert reply.body["error"] == "expiresAt: must be later than sendAt"


def test_at_most_once_retries_a_refusal_but_not_a_lost_reply(api, receiver, worker):
    receiver.reply_with(503, None, 200)
    job_id = api.send_webhook(url=receiver.url, atMostOnce=True, maxAttempts=5)["jobId"]
    worker.drain()

    job = api.job(job_id)
    assert (job["status"], job["errorCode"], len(receiver.received)) == ("failed", "unknown_outcome", 2)
    assert [log["possibleDuplicate"] for log in job["deliveryLogs"]] == [False, True]
