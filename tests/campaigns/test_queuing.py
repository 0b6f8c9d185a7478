from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from campaigns.models import Mailed, StagedRow, Upload
from campaigns.queuing import accept, queue, tend_uploads
from campaigns.uploads import CHECK
from jobs.models import Job, Recipient
from operations.kinds import Run, run_now
from tenants.keys import clear_caches
from tenants.models import Tenant
from tests.support.campaigns import people
from tests.support.dates import LATER_YEAR
from tests.support.leaks import tables_with

pytestmark = pytest.mark.both_setups


@pytest.fixture
def stage(mailer, tenant):
    return lambda content: run_now(CHECK, Run(tenant, {"campaign": "sale", "template": "sale"}, content.encode()))[
        "upload"
    ]


@pytest.fixture
def interrupted(stage):
    """An upload of 280 rows whose request died after its first batch."""
    accept(upload_id := stage(people(280)), None)
    next(queue(upload_id))
    assert Job.objects.count() == 250


@pytest.fixture
def quota(tenant, mailer):
    Tenant.objects.filter(id=tenant.id).update(jobs_per_month=300)
    tenant.refresh_from_db()
    clear_caches()


def tend(after):
    Upload.objects.update(touched_at=timezone.now() - after)
    list(tend_uploads())


def test_a_corrected_file_mails_only_the_new_addresses_even_after_history_is_purged(upload):
    upload(people(3))
    Job.objects.all().delete()

    report = upload(people(4).upper()).data

    assert (report["queued"], report["alreadyMailed"]) == (1, 3)
    assert "example" not in str(list(Mailed.objects.values())).lower()
    assert upload(people(4), campaign="other").data["queued"] == 4


def test_simultaneous_uploads_mail_each_address_once(upload):
    def send(_):
        try:
            return upload(people(300)).data["queued"]
        finally:
            connection.close()

    with ThreadPoolExecutor(3) as pool:
        assert sum(pool.map(send, range(3))) == 300
    assert Recipient.objects.values("key").distinct().count() == Job.objects.count() == 300


def test_send_at_schedules_every_row(upload):
    upload(people(2), sendAt=f"{LATER_YEAR}-01-01T05:30:00+05:30")

    assert {(job.state, job.due_at.isoformat()) for job in Job.objects.all()} == {
        ("scheduled", f"{LATER_YEAR}-01-01T00:00:00+00:00")
    }


def test_an_accepted_upload_is_finished_after_a_crash(interrupted):
    tend(after=timedelta(minutes=1))

    assert (Job.objects.count(), StagedRow.objects.count()) == (280, 0)


def test_an_upload_that_was_never_accepted_is_swept_away_unsent(stage):
    stage(people(3))

    tend(after=timedelta(minutes=50))
    assert StagedRow.objects.count() == 3
    tend(after=timedelta(minutes=70))
    assert (StagedRow.objects.count(), Job.objects.count()) == (0, 0)


def test_a_cancelled_campaign_does_not_get_the_rest_and_their_quota_comes_back(quota, interrupted, api):
    assert api.post("/campaigns/sale/cancel").data["count"] == 250
    tend(after=timedelta(minutes=1))

    assert (Job.objects.count(), StagedRow.objects.count(), api.get("/usage").data["used"]) == (250, 0, 250)


def test_quota_is_taken_for_all_rows_or_none(quota, upload, api):
    assert upload(people(301)).body["code"] == "quota_exceeded"
    assert (Job.objects.count(), api.get("/usage").data["used"]) == (0, 0)

    assert upload(people(300)).data["queued"] == api.get("/usage").data["used"] == 300


def test_erasure_reaches_rows_that_are_not_jobs_yet(interrupted, stage, api):
    stage("email,first_name\nnew@example.com,New\np270@example.com,\nP270@example.com,Kim\np270@example.com,Kim\n")

    assert api.post("/erasures", {"email": "p270@example.com"}).status_code == 200

    assert Job.objects.count() == 279
    assert not Recipient.objects.filter(key="p270@example.com").exists()
    assert not tables_with("p270") & {"campaigns_upload", "campaigns_stagedrow"}
