from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from jobs import listeners
from sms import cap
from sms.models import DailyUse, Reservation
from tests.sms.conftest import ADA, connect, offer, queue

pytestmark = pytest.mark.both_setups
SMS = {"type": "sms", "to": ADA, "text": "Hello"}


@pytest.fixture(autouse=True)
def cap_of_three(api, twilio):
    connect(api, twilio)
    assert api.get("/settings").data["smsDailyCap"] == 1000
    assert api.patch("/settings", {"smsDailyCap": 3}).data["smsDailyCap"] == 3


def used(api):
    return cap.use_today(api.tenant.id).used


def tomorrow():
    return (timezone.now() + timedelta(days=1)).isoformat()


def test_a_batch_that_does_not_fit_is_refused_whole_and_owners_are_told_once(api, notices):
    queue(api, text="a" * 161)

    for _ in range(2):
        refused = api.post("/notifications/batch", {"notifications": [SMS, SMS]})
        listeners.flush()

    assert (refused.status_code, refused.body["code"], used(api)) == (403, "sms_cap_reached", 2)
    assert "cap of 3 SMS segments has 1 left" in refused.body["error"]
    assert f"resets at {tomorrow()[:10]}T00:00:00" in refused.body["error"]
    assert len(api.get("/notifications/jobs").data["data"]) == 1
    assert [notice.subject for notice in notices()] == ["Acme has reached its daily SMS cap"]


def test_simultaneous_requests_do_not_pass_it(api):
    def status(_):
        try:
            return offer(api).status_code
        finally:
            connection.close()

    with ThreadPoolExecutor(6) as pool:
        assert sorted(pool.map(status, range(6))) == [202] * 3 + [403] * 3


def test_repeats_test_keys_captured_jobs_and_other_days_use_none_of_today(api, test_api, send_batch, worker):
    for _ in range(2):
        send_batch(api, [SMS | {"idempotencyKey": "once"}])
    worker.drain()
    queue(test_api)
    queue(api, text="a" * 400, sendAt=tomorrow())
    assert offer(api, sendAt=tomorrow()).status_code == 403
    api.patch("/settings", {"onlyDeliverTo": []})
    queue(api)
    worker.drain()

    assert used(api) == 1


def test_what_no_provider_took_returns_its_room(api, twilio, send):
    assert api.post(f"/notifications/jobs/{queue(api)}/cancel").status_code == 200
    twilio.trouble[ADA] = "stop"
    send()
    send()

    assert used(api) == 0


@pytest.mark.parametrize("action", ["retry", "send-now"])
def test_a_retry_or_send_now_waits_for_room(api, twilio, send, worker, action):
    twilio.reply_with(*[400] * (action == "retry"), "ok")
    job_id = send(**{"sendAt": tomorrow()} if action == "send-now" else {})["id"]
    send(text="a" * 400)

    assert api.post(f"/notifications/jobs/{job_id}/{action}").status_code in (200, 202)
    worker.drain()
    assert (api.job(job_id)["status"], len(twilio.received)) == ("pending", 1)

    assert api.patch("/settings", {"smsDailyCap": None}).data["smsDailyCap"] == 1000
    worker.drain()
    assert (api.job(job_id)["status"], used(api)) == ("completed", 4)
    assert sum(DailyUse.objects.values_list("segments", flat=True)) == 4


def test_a_backlog_counts_on_the_day_that_it_leaves_and_old_days_are_purged(api, twilio, worker, send_batch):
    send_batch(api, [SMS] * 3)
    for model in DailyUse, Reservation:
        model.objects.update(day=cap.today() - timedelta(days=2))
    send_batch(api, [SMS] * 2)

    worker.drain()
    list(cap.purge_sms_use())

    assert (len(twilio.received), used(api)) == (3, 3)
    assert (DailyUse.objects.count(), Reservation.objects.count()) == (1, 3)
