import hashlib
import re

import pytest

from tenants.keys import revoke_key
from tenants.models import ApiKey, Tenant

URL = "https://hooks.example/in"


@pytest.mark.both_setups
def test_a_key_is_stored_only_as_its_sha256(api, test_api):
    assert re.fullmatch("nh_[0-9a-f]{64}", api.key)
    assert re.fullmatch("nh_test_[0-9a-f]{64}", test_api.key)
    assert ApiKey.objects.get(test=False).digest == hashlib.sha256(api.key.encode()).hexdigest()
    assert api.key[3:20] not in str(list(ApiKey.objects.values()))


def test_a_key_may_be_a_bearer_token(api):
    assert api.get("/usage", headers={"X-API-Key": None, "Authorization": f"Bearer {api.key}"}).status_code == 200


@pytest.mark.parametrize(("key", "cause"), [(None, "X-API-Key"), ("nh_é", "malformed"), ("nh_" + "0" * 64, "unknown")])
def test_a_call_without_a_valid_key_is_told_why(api, key, cause):
    reply = api.get("/usage", headers={"X-API-Key": key})

    assert reply.status_code == 401
    assert cause in reply.body["error"]


def test_a_revoked_key_is_refused(api):
    assert api.get("/usage").status_code == 200

    revoke_key(ApiKey.objects.get())

    assert api.get("/usage").status_code == 401


def test_a_suspension_made_by_another_process_takes_hold(api, wait_until):
    assert api.get("/usage").status_code == 200

    Tenant.objects.update(suspended=True)

    wait_until(lambda: api.get("/usage").status_code == 403)
    assert api.post("/notifications/webhook", {"url": URL, "payload": {}}).body["code"] == "tenant_suspended"


def test_a_send_key_sends_and_reads_jobs_but_manages_nothing(make_api):
    api = make_api(scope="send")

    assert api.job(api.send_webhook(url=URL)["jobId"])["payload"]["url"] == URL
    assert [api.get(path).status_code for path in ("/usage", "/providers", "/signing-secret", "/inbox")] == [403] * 4


def test_a_send_key_cannot_read_what_has_been_delivered(api, make_api, receiver, worker):
    send_only = make_api(tenant=api.tenant, scope="send")
    job_id = send_only.send_webhook(url=receiver.url, payload={"reset": "link"})["jobId"]
    worker.drain()

    assert send_only.job(job_id)["payload"] is None
    assert api.job(job_id)["payload"]["payload"] == {"reset": "link"}


def test_jobs_are_hidden_from_other_tenants_and_between_live_and_test(api, test_api, make_api):
    live, test = api.send_webhook(url=URL)["jobId"], test_api.send_webhook(url=URL)["jobId"]

    for stranger, job_id in (make_api(), live), (test_api, live), (api, test):
        assert stranger.get(f"/notifications/jobs/{job_id}").status_code == 404
        assert job_id not in [job["id"] for job in stranger.get("/notifications/jobs").data["data"]]


def test_what_a_test_key_sends_goes_to_its_tenants_inbox_and_nowhere_else(api, test_api, make_api, receiver, worker):
    job_id = test_api.send_webhook(url=receiver.url, payload={"n": 1}, headers={"X-Token": "hunter2"})["jobId"]
    worker.drain()

    [message] = api.get("/inbox").data["data"]
    assert (message["jobId"], message["type"], message["payload"]["payload"]) == (job_id, "webhook", {"n": 1})
    assert "hunter2" not in str(message)
    assert test_api.job(job_id)["status"] == "completed"
    assert receiver.received == []
    assert make_api().get("/inbox").data["data"] == []
