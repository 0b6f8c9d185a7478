from datetime import UTC, datetime, timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from jobs import retention, sandbox
from jobs.models import CapturedMessage, Content, IdempotencyKey, Job
from tenants.models import SandboxJob, SandboxUsage
from tests.support.dates import LATER

pytestmark = pytest.mark.both_setups

MAIL = {"to": "ada@example.com", "subject": "Hi", "text": "x"}


def stored_ids():
    return [str(job_id) for job_id in Job.objects.order_by("id").values_list("id", flat=True)]


@pytest.mark.parametrize(("days", "status"), [(5 * 365, 202), (5 * 366, 400)])
def test_send_at_is_at_most_five_years_ahead(test_api, days, status):
    mail = MAIL | {"sendAt": (datetime.now(UTC) + timedelta(days=days)).isoformat()}

    one = test_api.post("/notifications/email", mail)
    batch = test_api.post("/notifications/batch", {"notifications": [{"type": "email", **mail}]})

    assert (one.status_code, batch.status_code) == (status, status)
    assert status == 202 or one.body["error"] == "sendAt: must be at most 5 years from now"


def test_the_oldest_finished_test_jobs_make_room_for_new_ones(api, test_api, make_api, receiver, worker, monkeypatch):
    monkeypatch.setattr(sandbox, "MAX_JOBS", 4)
    others = [api.send_webhook(url=receiver.url)["jobId"], make_api(test=True).send_email()["jobId"]]
    waiting = test_api.send_email(sendAt=LATER)["jobId"]
    test_api.send_email(to="fail@notifykit.test")
    test_api.send_email()
    newest = test_api.send_email()["jobId"]
    worker.drain()

    added = [test_api.send_email()["jobId"] for _ in range(2)]

    assert stored_ids() == [*others, waiting, newest, *added]
    assert [str(one.pk) for one in CapturedMessage.objects.filter(tenant=test_api.tenant)] == [newest]


def test_stored_bytes_stay_within_the_limit_with_their_inbox_copies(test_api, worker, monkeypatch):
    monkeypatch.setattr(sandbox, "MAX_BYTES", 100_000)
    worker.start()

    for _ in range(8):
        test_api.wait_for(test_api.send_email(text="x" * 15_000)["jobId"])

    stored = sum(len(row.body) for model in (Content, CapturedMessage) for row in model.objects.all())
    assert 60_000 < stored <= 100_000


def test_only_waiting_jobs_fill_the_room_and_cancelling_frees_it(api, test_api, receiver, monkeypatch):
    monkeypatch.setattr(sandbox, "MAX_BYTES", 100_000)
    large = MAIL | {"text": "x" * 20_000, "sendAt": LATER}
    first, second = (test_api.send_email(**large)["jobId"] for _ in range(2))

    refused = test_api.post("/notifications/email", large)

    assert (refused.status_code, refused.body["code"]) == (403, "test_storage_full")
    assert stored_ids() == [first, second]
    api.send_webhook(url=receiver.url, payload=["x" * 200_000])
    test_api.post(f"/notifications/jobs/{first}/cancel")
    assert test_api.post("/notifications/email", large).status_code == 202


def test_a_template_counts_as_what_is_stored_and_not_as_what_it_renders(api, test_api, send_batch, monkeypatch):
    monkeypatch.setattr(sandbox, "MAX_BYTES", 100_000)
    api.put("/templates/news", {"subject": "News", "text": "x" * 100_000})

    assert len(send_batch(test_api, [{"type": "email", "to": "ada@example.com", "template": "news"}] * 10)) == 10


@pytest.mark.only_on("embedded")
def test_the_check_costs_a_live_send_nothing_and_a_test_send_two_writes(api, test_api, receiver):
    def queries_of(client):
        client.send_webhook(url=receiver.url)
        with CaptureQueriesContext(connection) as queries:
            client.send_webhook(url=receiver.url)
        return [one["sql"].split()[0] for one in queries if "sandbox" in one["sql"] or 'FROM "jobs_job' in one["sql"]]

    assert (queries_of(api), queries_of(test_api)) == ([], ["INSERT", "UPDATE"])


def test_purged_history_gives_its_room_back(make_api, clock):
    api = make_api(plan="free", test=True)
    old, waiting = (api.send_email(sendAt=LATER)["jobId"] for _ in range(2))
    api.post(f"/notifications/jobs/{old}/cancel")
    clock.ahead = timedelta(days=15)

    list(retention.purge_history())

    usage, counted = SandboxUsage.objects.get(), SandboxJob.objects.get()
    assert (str(counted.job_id), usage.jobs, usage.size) == (waiting, 1, counted.size)


def test_a_test_key_keeps_only_its_newest_idempotency_keys(api, test_api, receiver, monkeypatch):
    monkeypatch.setattr(sandbox, "MAX_KEY_BYTES", 1200)
    for key in "abcd":
        for client in api, test_api:
            client.send_webhook(url=receiver.url, idempotencyKey=key)

    list(retention.purge_leftovers())

    assert sorted(IdempotencyKey.objects.filter(test=True).values_list("key", flat=True)) == ["c", "d"]
    assert IdempotencyKey.objects.filter(test=False).count() == 4
