import pytest

from jobs.models import Job
from tenants.models import Tenant

pytestmark = pytest.mark.both_setups

BATCH = "/notifications/batch"
WEBHOOK = {"type": "webhook", "url": "https://hooks.example/in", "payload": {}}
EMAIL = {"type": "Email", "to": "ada@example.com", "subject": "Hi", "text": "Hello"}


def test_a_batch_mixes_channels_and_answers_in_order(test_api, worker):
    jobs = test_api.post(BATCH, {"notifications": [WEBHOOK, EMAIL] * 500}).data["jobs"]
    worker.drain()

    assert [job["type"] for job in jobs] == ["webhook", "email"] * 500
    assert test_api.job(jobs[-1]["jobId"])["type"] == "email"
    assert test_api.get("/inbox").data["pagination"]["total"] == 1000


def test_every_bad_item_is_named_and_nothing_is_stored(test_api):
    reply = test_api.post(BATCH, {"notifications": [WEBHOOK, EMAIL | {"to": "nobody"}, 7, {"type": "fax"}, None]})

    fields = [detail["field"].removeprefix("notifications.") for detail in reply.body["details"]]
    assert (reply.status_code, fields) == (400, ["1.to", "2", "3.type", "4"])
    assert not Job.objects.exists()


def test_a_batch_is_neither_empty_nor_past_its_limit(api):
    assert api.post(BATCH, {"notifications": []}).status_code == 400
    assert api.post(BATCH, {"notifications": [WEBHOOK] * 1001}).status_code == 413


def test_a_repeated_item_returns_its_first_job(api):
    a, b = WEBHOOK | {"idempotencyKey": "a"}, WEBHOOK | {"idempotencyKey": "b"}
    [first] = api.post(BATCH, {"notifications": [a]}).data["jobs"]

    jobs = api.post(BATCH, {"notifications": [b, a, b]}).data["jobs"]

    assert [job["jobId"] for job in jobs] == [jobs[0]["jobId"], first["jobId"], jobs[0]["jobId"]]
    assert [job.get("duplicate") for job in jobs] == [None, True, True]
    assert Job.objects.count() == 2


def test_a_batch_is_one_request_for_the_rate_and_all_or_none_for_the_quota(make_api):
    api = make_api(plan="free")

    statuses = [api.post(BATCH, {"notifications": [WEBHOOK] * count}).status_code for count in (60, 41, 40)]

    assert statuses == [202, 403, 202]
    assert Job.objects.count() == api.get("/usage").data["used"] == 100


def test_email_uses_none_of_a_paid_plans_quota(make_api, smtp):
    api = make_api(plan="indie")
    Tenant.objects.update(jobs_per_month=1)
    api.post("/providers", smtp.provider)
    email = EMAIL | {"from": "shop@example.com"}

    assert api.post(BATCH, {"notifications": [email, WEBHOOK, email]}).status_code == 202
    assert api.get("/usage").data["used"] == 1
