import pytest

from tests.support.dates import LATER

pytestmark = pytest.mark.both_setups

LONG_AGO = "2020-01-01T00:00:00Z"


def test_a_job_can_be_cancelled_until_it_is_being_sent(api, receiver, worker):
    receiver.hang()
    cancelled, sending = (api.send_webhook(url=receiver.url)["jobId"] for _ in range(2))
    assert api.post(f"/notifications/jobs/{cancelled}/cancel").data["status"] == "cancelled"
    worker.start()
    receiver.wait_for(1)

    assert [api.post(f"/notifications/jobs/{one}/cancel").status_code for one in (cancelled, sending)] == [409, 409]
    assert [request.headers["webhook-id"] for request in receiver.received] == [sending]


def test_a_campaign_is_counted_and_its_pending_jobs_are_cancelled(api, make_api, receiver, send_batch, worker):
    receiver.reply_with(200, 400, 200)
    item = {"url": receiver.url, "campaign": "Spring sale"}
    send_batch(api, [item] * 2)
    worker.drain()
    send_batch(api, [item, item | {"orderingKey": "k"}, item | {"sendAt": LATER}] * 300)
    bystander = api.send_webhook(url=receiver.url, orderingKey="k")["jobId"]
    assert make_api().post("/campaigns/Spring%20sale/cancel").status_code == 404

    assert api.post("/campaigns/Spring%20sale/cancel").data["count"] == 900
    later = api.send_webhook(**item)["jobId"]
    worker.drain()

    [campaign] = api.get("/campaigns").data["data"]
    assert campaign["counts"] == {"pending": 0, "processing": 0, "completed": 2, "failed": 1, "cancelled": 900}
    assert {api.job(job_id)["status"] for job_id in (bystander, later)} == {"completed"}


def test_bulk_retry_takes_what_matches_and_skips_what_is_not_safe(api, receiver, send_batch, worker):
    receiver.respond = lambda request: None if request.target == "/lost" else int(request.target[1:])
    send_batch(api, [{"url": f"{receiver.url}/404"}] * 260 + [{"url": f"{receiver.url}/400"}])
    api.send_webhook(url=f"{receiver.url}/lost", atMostOnce=True)
    api.send_webhook(url=f"{receiver.url}/200", expiresAt=LONG_AGO)
    worker.drain()

    def retry(**filters):
        return api.post("/notifications/jobs/retry", filters)

    assert retry(errorCode="http_404").status_code == 400
    assert retry(since=LONG_AGO, dryRun=True).data == {"count": 261}
    assert retry(since=LONG_AGO, errorCode="http_404").data == {"count": 260}
    assert api.get("/notifications/jobs?status=failed").data["pagination"]["total"] == 3
