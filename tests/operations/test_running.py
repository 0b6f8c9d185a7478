"""What happens when workers share operations, stop, or are lost."""

import threading
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from campaigns.models import StagedRow, Upload
from content.models import Template
from jobs import chores
from jobs.campaigns import finish_abandoned_cancellations, jobs_to_cancel
from jobs.channels import Caller
from jobs.models import Job, Pause, Recipient
from jobs.search import jobs_of
from notifykit.core.ids import new_id
from operations import running
from operations.models import Input, Operation
from operations.storing import RUNNER
from tests.operations.conftest import ASYNC, SINCE, expire_leases, finish_all, has_done, read, start_upload
from tests.support.campaigns import people

pytestmark = pytest.mark.both_setups

HOOK = {"url": "https://a.example", "campaign": "sale"}


def test_a_resumed_retry_leaves_jobs_that_it_retried_and_that_failed_again(api, send_batch, work_until):
    send_batch(api, [HOOK] * 260)
    Job.objects.update(state="failed")
    started = api.post("/notifications/jobs/retry", SINCE, headers=ASYNC)
    frozen = work_until(has_done(250, "retrying"))
    assert read(api, started)["progress"] == {"stage": "retrying", "done": 250, "total": 260}
    Job.objects.update(state="failed")

    finish_all()
    assert read(api, started)["status"] == "processing"  # Its lease still holds.
    expire_leases()
    finish_all()
    assert (read(api, started)["result"], Job.objects.filter(state="ready").count()) == ({"count": 260}, 10)

    Job.objects.update(state="failed")
    frozen.take_turn()
    assert Job.objects.filter(state="ready").count() == 0


@pytest.mark.parametrize("stage", ["checking", "queuing"])
def test_a_resumed_upload_mails_each_row_once_and_reports_on_the_whole_file(api, mailer, work_until, stage):
    content = people(2) + "late@example.com,\n" + people(260, start=2).partition("\n")[2]
    content += "p1@example.com,Again\nlate@example.com,Good this time\n"
    expected = start_upload(api, content, headers={}, dryRun="true").data
    started = start_upload(api, content, skipInvalid="true")

    work_until(has_done(200, stage), saving_every_step=stage == "queuing")
    assert Input.objects.exists() == (stage == "checking")
    expire_leases()
    finish_all()

    assert read(api, started)["result"] == expected | {"queued": 263}
    assert Recipient.objects.values("key").distinct().count() == Job.objects.count() == 263


@pytest.mark.parametrize("rows_read", [0, 250])
def test_an_upload_keeps_the_template_that_it_was_sent_with(api, mailer, work_until, rows_read):
    started = start_upload(api, people(260))
    if rows_read:
        work_until(has_done(rows_read, "checking"))
    api.put("/templates/sale", {"subject": "For the next list", "text": "Hello"})

    expire_leases()
    finish_all()

    result = read(api, started)["result"]
    assert (result["queued"], result["preview"]["subject"]) == (260, "Hi P0")
    assert api.job(Job.objects.latest("id").id)["payload"]["subject"] == "Hi P259"


def test_an_upload_fails_if_its_template_was_replaced_hours_ago(api, mailer):
    started = start_upload(api, people(1))
    api.put("/templates/sale", {"subject": "For the next list", "text": "Hello"})
    Template.objects.exclude(retired_at=None).update(retired_at=timezone.now() - timedelta(hours=4))

    finish_all()

    assert (read(api, started)["error"]["code"], Job.objects.count()) == ("template_changed", 0)


@pytest.mark.parametrize(("costly_rows", "status"), [(15, "completed"), (30, "failed")])
def test_a_resumed_upload_has_the_budget_that_it_had(api, mailer, work_until, costly_rows, status):
    costly = "{% if first_name == 'Costly' %}{% if (1..90000) contains 1 %}{% endif %}{% endif %}Hi"
    api.put("/templates/sale", {"subject": "Hi", "text": costly})
    content = people(250) + "".join(f"c{n}@example.com,Costly\n" for n in range(costly_rows))
    usual = start_upload(api, content, headers={}, dryRun="true")
    started = start_upload(api, content)

    work_until(has_done(250, "checking"))
    expire_leases()
    finish_all()

    operation = read(api, started)
    assert (operation["status"], (operation["error"] or {}).get("error")) == (status, usual.body.get("error"))


@pytest.mark.parametrize("rows_read", [0, 250])
def test_cancelling_a_campaign_stops_its_files_that_are_not_yet_accepted(api, mailer, work_until, rows_read):
    start_upload(api, people(1, start=500), headers={})
    started, other = start_upload(api, people(260)), start_upload(api, people(1), "other")
    worker = work_until(has_done(rows_read, "checking") if rows_read else lambda: True)

    assert api.post("/campaigns/sale/cancel").data["count"] == 1
    while worker.held:
        worker.take_turn()

    assert list(Job.objects.filter(campaign="sale").values_list("state", flat=True)) == ["cancelled"]
    assert (read(api, started)["error"]["code"], read(api, other)["status"]) == ("cancelled", "completed")
    assert not Upload.objects.filter(state=Upload.State.STAGED).exists()


def test_tenants_take_turns_at_the_room_for_large_files(api, make_api, monkeypatch):
    monkeypatch.setattr(running, "LARGE_BYTES", 0)
    monkeypatch.setattr(running, "MAX_LARGE", 1)
    keys = api, api, api, make_api()
    ids = [key.post("/notifications/jobs/retry", SINCE, headers=ASYNC).data["id"] for key in keys]

    finish_all()

    assert [ids.index(str(row.id)) for row in Operation.objects.order_by("finished_at")] == [0, 3, 1, 2]


def test_cancelling_holds_the_campaign_at_once_and_counts_across_a_restart(api, send_batch, work_until):
    send_batch(api, [HOOK] * 260)
    started = api.post("/campaigns/sale/cancel", headers=ASYNC)
    assert Pause.objects.get().campaign == "sale"

    work_until(has_done(250, "cancelling"))
    expire_leases()
    finish_all()

    assert read(api, started)["result"] == api.get("/campaigns/sale").data | {"count": 260}
    assert not Pause.objects.exists()


def test_a_resumed_erasure_counts_each_job_once(api, send_batch, work_until):
    send_batch(api, [HOOK | {"payload": {"to": "ada@example.com"}}] * 260)
    started = api.post("/erasures", {"email": "ada@example.com"}, headers=ASYNC)

    work_until(Job.objects.filter(redacted=True).exists)
    expire_leases()
    finish_all()

    assert read(api, started)["result"] == {"jobs": 260, "cancelled": 0, "keptForOthers": 260}


def test_erasure_reaches_files_being_read_and_results(api, mailer, work_until):
    finished = start_upload(api, people(2) + "p0@example.com,Again\n", dryRun="true")
    finish_all()
    reading, unrelated = start_upload(api, people(260)), start_upload(api, people(1, start=500), "other")
    worker = work_until(StagedRow.objects.filter(email="p0@example.com").exists)

    api.post("/erasures", {"email": "p0@example.com"})
    while worker.held:
        worker.take_turn()

    result = read(api, finished)["result"]
    assert (result["preview"], result["skipped"][0]["message"]) == (None, "[erased] is also in row 2")
    assert (read(api, reading)["error"]["code"], read(api, unrelated)["status"]) == ("erased", "completed")
    assert (Input.objects.count(), StagedRow.objects.count(), Job.objects.count()) == (0, 0, 1)


def test_a_short_operation_does_not_wait_for_another_tenants_long_ones(api, mailer, make_api, monkeypatch):
    monkeypatch.setattr(running, "TURN_SECONDS", 0)
    for number in range(5):
        start_upload(api, people(300), f"sale-{number}")
    other = make_api()
    short = other.post("/notifications/jobs/retry", SINCE | {"dryRun": True}, headers=ASYNC)
    runner = running.Runner()
    runner.claim()

    for _ in range(4):
        runner.take_turn()

    assert read(other, short)["status"] == "completed"


def test_an_operation_that_keeps_losing_its_worker_fails(api):
    started = api.post("/notifications/jobs/retry", SINCE, headers=ASYNC)
    for _ in range(running.MAX_LOST_LEASES):
        running.Runner().claim()
        expire_leases()

    finish_all()

    assert read(api, started)["error"]["status"] == 500


@pytest.mark.only_on("embedded")
def test_each_batch_starts_at_its_place_in_an_index(tenant):
    for jobs in jobs_of(Caller(tenant)), jobs_to_cancel(tenant, Pause(campaign="sale"), ["ready"]):
        plan = jobs.filter(id__gt=new_id()).order_by("id").values_list("id").explain()

        assert "id>?" in plan
        assert "TEMP B-TREE" not in plan


def test_workers_look_for_operations_only_while_there_are_some(api):
    chores.take_due([RUNNER])
    chores.run(RUNNER, threading.Event())
    with CaptureQueriesContext(connection) as queries:
        assert chores.take_due([RUNNER]) == []
    assert len(queries) == 1  # The one that all chores share.

    api.post("/notifications/jobs/retry", SINCE, headers=ASYNC)
    assert chores.take_due([RUNNER]) == chores.take_due([RUNNER]) == [RUNNER]  # Every worker joins in.


def test_a_worker_that_stops_hands_its_operations_on_at_once(api, mailer, monkeypatch, worker, wait_until):
    started, stopping = start_upload(api, people(3)), threading.Event()
    stopping.set()
    with monkeypatch.context() as patch:
        patch.setattr(running, "TURN_SECONDS", 0)
        chores.run(RUNNER, stopping)
    assert list(Operation.objects.values_list("status", "lease")) == [("processing", None)]

    worker.start()

    assert wait_until(lambda: read(api, started)["result"])["queued"] == 3


def test_a_cancel_that_waited_long_for_a_worker_still_counts_its_jobs(api, send_batch):
    send_batch(api, [HOOK] * 3)
    started = api.post("/campaigns/sale/cancel", headers=ASYNC)
    Job.objects.update(created_at=timezone.now() - timedelta(hours=2))
    Pause.objects.update(created_at=timezone.now() - timedelta(hours=1))

    finish_abandoned_cancellations()
    finish_all()

    assert (read(api, started)["result"]["count"], Pause.objects.count()) == (3, 0)


@pytest.mark.parametrize("rows_read", [0, 250])
def test_cancelling_stops_the_first_file_of_a_campaign(api, make_api, mailer, work_until, rows_read):
    started = start_upload(api, people(260))
    worker = work_until(has_done(rows_read, "checking") if rows_read else lambda: True)

    assert make_api().post("/campaigns/sale/cancel").status_code == 404
    assert api.post("/campaigns/other/cancel").status_code == 404
    assert api.post("/campaigns/sale/cancel").status_code == 200
    while worker.held:
        worker.take_turn()

    assert (read(api, started)["error"]["code"], Job.objects.count()) == ("cancelled", 0)
