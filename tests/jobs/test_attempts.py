from datetime import datetime

import pytest

from jobs.models import Job

pytestmark = pytest.mark.both_setups


def test_a_job_fails_after_three_attempts_and_a_retry_gives_it_three_more(api, receiver, worker):
    receiver.reply_with(500, 500, 500, 500, 200)
    job_id = api.send_webhook(url=receiver.url)["jobId"]
    worker.drain()

    job = api.job(job_id)
    assert (job["status"], job["attempts"], job["waiting"]) == ("failed", 3, None)
    assert "500" in job["errorMessage"]
    assert [(log["attempt"], log["status"]) for log in job["deliveryLogs"]] == [(n, "failed") for n in (1, 2, 3)]

    assert api.post(f"/notifications/jobs/{job_id}/retry").data["status"] == "pending"
    worker.drain()

    job = api.job(job_id)
    assert (job["status"], job["attempts"], job["errorMessage"]) == ("completed", 2, None)
    assert job["createdAt"] <= job["startedAt"] <= job["completedAt"]
    assert {request.headers["webhook-id"] for request in receiver.received} == {job_id}


def test_only_a_failed_job_can_be_retried(api, receiver):
    job_id = api.send_webhook(url=receiver.url)["jobId"]

    assert api.post(f"/notifications/jobs/{job_id}/retry").status_code == 404


@pytest.mark.parametrize(("priority", "spent", "wait"), [(5, 0, 120), (1, 0, 15), (5, 2, 1920), (5, 13, 21600)])
def test_each_wait_is_four_times_the_last(api, receiver, worker, settings, priority, spent, wait):
    settings.RETRY_BASE_SECONDS = 120
    receiver.reply_with(500)
    job_id = api.send_webhook(url=receiver.url, priority=priority, maxAttempts=15)["jobId"]
    Job.objects.update(attempts=spent)
    worker.drain()

    job = api.job(job_id)
    waits = datetime.fromisoformat(job["waiting"]["until"]) - datetime.fromisoformat(
        job["deliveryLogs"][0]["createdAt"]
    )
    assert (job["status"], job["waiting"]["reason"]) == ("pending", "retry")
    assert wait - 0.01 <= waits.total_seconds() <= wait * 1.2 + 10


def test_a_job_is_processing_while_it_is_sent(api, receiver, worker):
    receiver.hang()
    job_id = api.send_webhook(url=receiver.url)["jobId"]
    assert api.job(job_id)["waiting"] == {"reason": "turn", "until": None}

    worker.start()
    receiver.wait_for(1)

    assert api.job(job_id)["status"] == "processing"
