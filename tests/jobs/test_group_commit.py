"""Single sends that arrive together share a transaction, and each still gets its own answer."""

import json
import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import OperationalError, connection, transaction

from jobs import intake, listeners
from jobs.models import Job
from notifykit.core.db import group_commit
from notifykit.core.logging import Json
from tenants.models import Usage
from tenants.plans import INDIE
from tests.support.waiting import wait_until

pytestmark = pytest.mark.both_setups

WEBHOOK = {"url": "https://partner.example/hooks", "payload": {}}


class Crowd:
    """Holds a first send in its transaction, while others gather behind it."""

    def __init__(self, pool):
        self.pool, self.stored = pool, []
        self.is_holding, self.may_go = threading.Event(), threading.Event()

    def on_accepted(self, jobs):
        transaction.on_commit(lambda: self.stored.append(len(jobs)))
        if not self.is_holding.is_set():
            self.is_holding.set()
            self.may_go.wait(30)

    def send(self, api, fields=None, key=None):
        def call():
            try:
                headers = {"Idempotency-Key": key} if key else {}
                return api.post("/notifications/webhook", WEBHOOK | (fields or {}), headers=headers)
            finally:
                connection.close()

        return self.pool.submit(call)

    def hold(self, api):
        first = self.send(api)
        assert self.is_holding.wait(30)
        return first

    def replies_to(self, api, requests):
        first = self.hold(api)
        others = [self.send(api, **request) for request in requests]
        groups = intake.group_commit.newest.values()
        wait_until(lambda: [len(group.items) for group in groups if group.is_open] == [len(requests)])
        self.may_go.set()
        assert first.result().status_code == 202
        return [other.result() for other in others]


@pytest.fixture
def crowd(monkeypatch, api):
    assert api.get("/usage").status_code == 200  # So that no request has to note that its key was used.
    monkeypatch.setattr(group_commit, "PATIENCE_SECONDS", 30)
    with ThreadPoolExecutor(8) as pool:
        crowd = Crowd(pool)
        monkeypatch.setattr(listeners, "on_accepted", [*listeners.on_accepted, crowd.on_accepted])
        yield crowd
        crowd.may_go.set()


def test_each_gets_its_own_job_and_keeps_its_own_key(api, crowd):
    requests = [{"fields": {"payload": {"number": number}}, "key": f"key-{number}"} for number in range(5)]

    job_ids = [reply.data["jobId"] for reply in crowd.replies_to(api, requests)]

    assert sorted(crowd.stored) == [1, 5]
    jobs = [api.get(f"/notifications/jobs/{job_id}").data for job_id in job_ids]
    assert [job["payload"]["payload"]["number"] for job in jobs] == [0, 1, 2, 3, 4]
    assert [crowd.send(api, **request).result().data["jobId"] for request in requests] == job_ids
    assert not intake.group_commit.newest


def test_each_job_is_logged_with_its_own_request(api, crowd, caplog):
    caplog.set_level(logging.DEBUG, "jobs.journal")
    caplog.handler.setFormatter(Json())

    replies = crowd.replies_to(api, [{}] * 3)

    logged = {line.get("job_id"): line["request_id"] for line in map(json.loads, caplog.text.splitlines())}
    assert [logged[reply.data["jobId"]] for reply in replies] == [reply.headers["X-Request-Id"] for reply in replies]


@pytest.mark.parametrize(
    ("repeated", "statuses"), [({"key": "once"}, [202, 202]), ({"fields": {"idempotencyKey": "once"}}, [202, 409])]
)
def test_a_repeat_in_the_group_is_stored_once_and_fails_no_other(api, crowd, repeated, statuses):
    *repeats, other = crowd.replies_to(api, [repeated, repeated, {}])

    assert sorted(reply.status_code for reply in repeats) == statuses
    assert len({reply.body.get("data", reply.body)["jobId"] for reply in repeats}) == 1
    assert other.status_code == 202
    assert Job.objects.count() == 3


def test_the_last_of_a_quota_goes_to_as_many_as_it_has_room_for(make_api, crowd):
    api = make_api(plan="indie")
    api.get("/usage")
    Usage.objects.filter(tenant=api.tenant).update(used=INDIE.jobs_per_month - 3)

    replies = crowd.replies_to(api, [{}] * 5)

    assert sorted(reply.status_code for reply in replies) == [202, 202, 403, 403, 403]
    assert Job.objects.count() == 3
    assert Usage.objects.get(tenant=api.tenant).used == INDIE.jobs_per_month


def test_nothing_is_stored_again_after_a_commit_whose_answer_was_lost(api, crowd):
    def lose_the_answer():
        raise OperationalError("the connection is lost")

    def on_accepted(jobs):
        if len(jobs) > 1:
            transaction.on_commit(lose_the_answer)

    listeners.on_accepted.append(on_accepted)

    replies = crowd.replies_to(api, [{}] * 3)

    assert [reply.status_code for reply in replies] == [503] * 3
    assert Job.objects.count() == 4


@pytest.mark.only_on("production")
def test_a_send_that_is_stuck_holds_up_no_other(api, make_api, crowd, monkeypatch):
    stuck = crowd.hold(api)

    assert crowd.send(make_api()).result(10).status_code == 202
    assert crowd.send(api, {"orderingKey": "order-7"}).result(10).status_code == 202
    monkeypatch.setattr(group_commit, "PATIENCE_SECONDS", 0.05)
    assert crowd.send(api).result(10).status_code == 202
    assert not stuck.done()
