from datetime import timedelta

import pytest
from django.utils import timezone

from jobs.models import Job
from notifykit.core.encryption import rotate
from operations import storing
from operations.models import Input, Operation
from tenants.deletion import erase
from tenants.models import Tenant
from tests.operations.conftest import ASYNC, SINCE, finish_all, read, start_upload
from tests.support.campaigns import people
from tests.support.leaks import tables_with_plain

pytestmark = pytest.mark.both_setups


MIXED = people(3) + "nope,Bo\nP1@example.com,Again\n"


@pytest.mark.parametrize("fields", [{"skipInvalid": "true", "from": ""}, {"dryRun": "true"}])
def test_an_upload_ends_with_the_data_of_the_usual_reply(api, mailer, fields):
    started = start_upload(api, MIXED, **fields)

    assert (started.status_code, started.headers["Preference-Applied"]) == (202, "respond-async")
    assert started.headers["Location"] == started.data["url"]
    assert started.data["url"].endswith(f"/api/v1/operations/{started.data['id']}")
    assert (read(api, started)["status"], Job.objects.count()) == ("pending", 0)

    finish_all()

    assert read(api, started)["result"] == start_upload(api, MIXED, "other", headers={}, **fields).data
    assert not Input.objects.exists()


def test_a_refused_upload_ends_with_the_usual_error(api, mailer):
    started, usual = start_upload(api, MIXED), start_upload(api, MIXED, headers={})
    finish_all()

    operation = read(api, started)
    assert (operation["status"], operation["result"], Job.objects.count()) == ("failed", None, 0)
    assert operation["error"] == {"status": 400} | {name: usual.body[name] for name in ("error", "code", "details")}


def test_a_job_from_a_row_has_the_size_that_it_will_render(api, mailer):
    api.put("/templates/sale", {"subject": "Hi", "text": "x" * 50_000})
    start_upload(api, people(1), headers={})

    assert Job.objects.get().size >= 50_000


@pytest.mark.parametrize(
    ("prefer", "status"),
    [("wait=10, Respond-Async; x=1", 202), ("return=minimal", 200), ('x="a, respond-async"', 200), ("", 200)],
)
def test_the_preference_is_found_among_others(api, prefer, status):
    assert api.post("/notifications/jobs/retry", SINCE, headers={"Prefer": prefer}).status_code == status


def test_a_key_reads_only_operations_that_it_could_have_started(api, test_api, make_api, tenant):
    keys = api, make_api(tenant=tenant, scope="send"), test_api, make_api()

    def statuses(started):
        return [key.get(f"/operations/{started.data['id']}").status_code for key in keys]

    assert statuses(api.post("/erasures", {"email": "a@example.com"}, headers=ASYNC)) == [200, 404, 404, 404]
    assert statuses(api.post("/notifications/jobs/retry", SINCE, headers=ASYNC)) == [200, 200, 404, 404]
    assert statuses(test_api.post("/notifications/jobs/retry", SINCE, headers=ASYNC)) == [404, 404, 200, 404]


def test_a_test_key_retries_only_test_jobs(api, test_api):
    live, test = api.send_webhook(url="https://a.example"), test_api.send_webhook(url="https://a.example")
    Job.objects.update(state="failed")

    test_api.post("/notifications/jobs/retry", SINCE, headers=ASYNC)
    finish_all()

    assert (api.job(live["jobId"])["status"], test_api.job(test["jobId"])["status"]) == ("failed", "pending")


def test_an_idempotency_key_returns_the_first_operation(api):
    def erase(email):
        return api.post("/erasures", {"email": email}, headers=ASYNC | {"Idempotency-Key": "k"})

    first = erase("a@example.com")
    finish_all()
    again = erase("a@example.com")

    assert (again.data["id"], again.headers["Idempotent-Replayed"]) == (first.data["id"], "true")
    assert erase("b@example.com").body["code"] == "idempotency_conflict"


def test_what_a_tenant_has_waiting_is_bounded(api, mailer, make_api, monkeypatch):
    monkeypatch.setattr(storing, "MAX_BYTES", 5000)
    assert [start_upload(api, people(150)).status_code for _ in range(2)] == [202, 429]

    replies = [api.post("/notifications/jobs/retry", SINCE, headers=ASYNC) for _ in range(11)]
    assert [reply.status_code for reply in replies] == [202] * 10 + [429]
    assert api.post("/erasures", {"email": "a@example.com"}, headers=ASYNC).status_code == 202
    assert make_api().post("/notifications/jobs/retry", SINCE, headers=ASYNC).status_code == 202


def test_input_and_results_are_encrypted_and_follow_a_new_key(api, mailer, settings):
    finished = start_upload(api, MIXED, dryRun="true")
    finish_all()
    waiting = start_upload(api, MIXED, dryRun="true")
    assert tables_with_plain("p1@example.com") == set()

    settings.ENCRYPTION_KEYS = [b"n" * 32, *settings.ENCRYPTION_KEYS]
    rotate()
    settings.ENCRYPTION_KEYS = [b"n" * 32]
    finish_all()

    assert read(api, finished)["result"]["valid"] == read(api, waiting)["result"]["valid"] == 3


def test_operations_go_a_day_after_they_end_or_with_their_tenant(api, tenant):
    old, recent = (api.post("/notifications/jobs/retry", SINCE, headers=ASYNC).data["id"] for _ in range(2))
    finish_all()
    waiting = api.post("/notifications/jobs/retry", SINCE, headers=ASYNC).data["id"]
    Operation.objects.filter(id=old).update(finished_at=timezone.now() - timedelta(hours=25))

    list(storing.purge_operations())
    assert {str(operation.id) for operation in Operation.objects.all()} == {recent, waiting}

    list(erase(Tenant.objects.filter(id=tenant.id)))
    assert (Operation.objects.count(), Input.objects.count()) == (0, 0)


@pytest.mark.parametrize("dry_run", ["true", "false"])
def test_old_dry_runs_make_room_for_a_file_and_other_results_say_when_they_will(api, mailer, dry_run):
    earlier = [start_upload(api, people(1, start=n), dryRun=dry_run) for n in range(2)]
    finish_all()
    Operation.objects.update(size=storing.MAX_BYTES // 2)

    reply = start_upload(api, people(1))

    kept = sorted(api.get(f"/operations/{reply.data['id']}").status_code for reply in earlier)
    if dry_run == "true":
        assert (reply.status_code, kept) == (202, [200, 404])
    else:
        assert (reply.status_code, kept) == (429, [200, 200])
        assert 24 * 3600 < int(reply.headers["Retry-After"]) <= 25 * 3600


def test_an_idempotency_key_outlasts_the_secret_key(api, settings):
    headers = {**ASYNC, "Idempotency-Key": "once"}
    first = api.post("/notifications/jobs/retry", SINCE, headers=headers)

    settings.SECRET_KEY = "another" * 10

    assert api.post("/notifications/jobs/retry", SINCE, headers=headers).data["id"] == first.data["id"]
