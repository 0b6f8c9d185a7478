from datetime import timedelta
from uuid import UUID

import pytest
from django.utils import timezone

from jobs import retention
from jobs.models import IdempotencyKey, Job, RetryRule, State
from notifykit.core.ids import first_id_at
from tests.support.receiver import Reply

pytestmark = pytest.mark.both_setups


def days_ago(days):
    return timezone.now() - timedelta(days=days)


def test_content_is_erased_a_week_after_a_job_completes_or_is_cancelled(api, receiver, worker):
    receiver.respond = lambda request: Reply(400 if request.target == "/bad" else 200, body=request.body)
    paths = ("ok", "ok", "bad", "ok")
    done, cancelled, failed, recent = (api.send_webhook(url=f"{receiver.url}/{path}")["jobId"] for path in paths)
    api.post(f"/notifications/jobs/{cancelled}/cancel")
    worker.drain()
    Job.objects.update(finished_at=days_ago(7.1))
    Job.objects.filter(id=recent).update(finished_at=days_ago(6.9))

    list(retention.erase_old_content())

    assert [api.job(one)["payload"] is None for one in (done, cancelled, failed, recent)] == [True, True, False, False]
    assert [(log["status"], log["response"]) for log in api.job(done)["deliveryLogs"]] == [("success", None)]


def test_an_erased_job_keeps_nothing_that_only_another_try_would_need(api, receiver, worker):
    plain, by_time = (api.send_webhook(url=receiver.url)["jobId"] for _ in range(2))
    worker.drain()
    Job.objects.filter(id=by_time).update(retry_rule=RetryRule.TIME)
    Job.objects.update(finished_at=days_ago(7.1))
    shown = api.job(plain)

    list(retention.erase_old_content())

    assert list(Job.objects.order_by("id").values_list("window_key", "retry_rule")) == [("", ""), ("", "time")]
    assert api.job(plain) == shown | {"payload": None}


def test_a_tenant_can_have_content_erased_at_once_and_its_idempotency_keys_outlive_that(api, receiver, worker):
    api.patch("/settings", {"contentRetentionDays": 0})
    webhook = {"url": receiver.url, "payload": {}, "idempotencyKey": "a"}
    job_id = api.send_webhook(**webhook)["jobId"]
    worker.drain()

    assert api.get("/settings").data["contentRetentionDays"] == 0
    assert api.job(job_id)["payload"] is None
    assert api.post("/notifications/webhook", webhook).body["jobId"] == job_id

    IdempotencyKey.objects.update(created_at=days_ago(14.1))
    list(retention.purge_leftovers())
    assert api.post("/notifications/webhook", webhook).status_code == 202


def old_job(tenant, state, *, ended=20):
    created_at, ended_at = days_ago(100), None if state in ("ready", "scheduled") else days_ago(ended)
    job_id = UUID(int=first_id_at(created_at).int + Job.objects.count())
    fields = {"channel": "webhook", "priority": 5, "size": 0, "created_at": created_at, "due_at": created_at}
    return str(Job.objects.create(id=job_id, tenant=tenant, state=state, finished_at=ended_at, **fields).id)


def test_history_is_purged_by_plan_but_never_what_is_unfinished_or_undismissed(make_api, make_tenant):
    api = make_api(plan="free")
    kept = [old_job(api.tenant, state) for state in (State.READY, State.SCHEDULED, State.FAILED)]
    kept += [old_job(api.tenant, State.COMPLETED, ended=13), old_job(make_tenant(plan="indie"), State.COMPLETED)]
    kept += [old_job(make_tenant(plan="startup"), State.COMPLETED, ended=99)]
    old_job(api.tenant, State.COMPLETED), old_job(api.tenant, State.CANCELLED)
    assert api.post(f"/notifications/jobs/{old_job(api.tenant, State.FAILED)}/dismiss").status_code == 200

    list(retention.purge_history())

    assert {str(job.id) for job in Job.objects.all()} == set(kept)
