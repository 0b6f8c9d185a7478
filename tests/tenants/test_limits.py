import time
from collections import Counter
from datetime import timedelta

import pytest
from django.utils import timezone

from jobs import usage
from jobs.models import Job
from tenants import limits
from tenants.models import Tenant, Usage
from tests.support.ports import free_port
from tests.support.threads import at_once

pytestmark = pytest.mark.both_setups

WEBHOOK = {"url": "https://hooks.example/in", "payload": {}}


def send(api, **fields):
    return api.post("/notifications/webhook", WEBHOOK | fields)


@pytest.fixture
def make_limited(make_api):
    def make_limited(plan="free", **limits):
        api = make_api(plan=plan)
        Tenant.objects.filter(id=api.tenant.id).update(**limits)
        return api

    return make_limited


@pytest.mark.parametrize(("plan", "limit"), [("free", 5), ("indie", 50)])
def test_a_plan_allows_its_requests_and_then_says_when_to_come_back(make_api, plan, limit):
    api = make_api(plan=plan)
    assert {send(api).status_code for _ in range(limit)} == {202}

    reply = send(api)

    assert (reply.status_code, reply.body["code"]) == (429, "rate_limited")
    assert 0 < reply.body["retryAfter"] == int(reply.headers["Retry-After"]) <= 60
    assert api.get("/usage").data["used"] == limit
    assert send(make_api(plan=plan)).status_code == 202


def test_the_window_slides(make_limited, monkeypatch, wait_until):
    monkeypatch.setattr(limits, "WINDOW_SECONDS", 0.3)
    api, spans = make_limited(sends_per_minute=2), []

    def one_more():
        start = time.monotonic()
        if send(api).status_code == 202:
            spans.append((start, time.monotonic()))
        return len(spans) == 7

    wait_until(one_more)

    assert all(end - start >= 0.3 for (start, _), (_, end) in zip(spans, spans[2:], strict=False))


@pytest.mark.only_on("production")
def test_the_rate_limit_is_shared_through_redis(make_api):
    api = make_api(plan="free")
    for _ in range(5):
        assert send(api).status_code == 202
        limits.recent.clear()  # As if each request reached another process.

    assert send(api).status_code == 429


def test_the_rate_limit_holds_while_redis_is_down(make_api, settings):
    api = make_api(plan="free")
    assert {send(api).status_code for _ in range(3)} == {202}

    settings.REDIS_URL = f"redis://127.0.0.1:{free_port()}"

    assert [send(api).status_code for _ in range(3)] == [202, 202, 429]


def test_a_quota_holds_under_concurrent_requests(make_limited):
    api = make_limited(sends_per_minute=1000, jobs_per_month=7)

    replies = at_once(16, lambda _: send(api))

    assert Counter(reply.status_code for reply in replies) == {202: 7, 403: 9}
    assert Job.objects.count() == api.get("/usage").data["used"] == 7
    assert send(api).body["code"] == "quota_exceeded"


def test_refused_replayed_and_test_requests_use_no_quota(make_limited, make_api):
    api = make_limited(sends_per_minute=1000, jobs_per_month=1)
    header = {"Idempotency-Key": "one"}

    assert send(api, url="nonsense").status_code == 400
    assert send(make_api(tenant=api.tenant, test=True)).status_code == 202
    assert api.post("/notifications/webhook", WEBHOOK | {"idempotencyKey": "a"}, headers=header).status_code == 202
    assert api.post("/notifications/webhook", WEBHOOK | {"idempotencyKey": "a"}, headers=header).status_code == 202
    assert send(api, idempotencyKey="a").status_code == 409
    assert api.get("/usage").data["used"] == 1


def test_a_key_refused_for_quota_can_be_used_in_the_next_period(make_limited):
    api = make_limited(jobs_per_month=1)
    assert [send(api).status_code, send(api, idempotencyKey="a").status_code] == [202, 403]

    Usage.objects.update(period_end=timezone.now() - timedelta(days=100))

    assert send(api, idempotencyKey="a").status_code == 202
    assert api.get("/usage").data["used"] == 1
    assert timezone.now() < Usage.objects.get().period_end <= timezone.now() + timedelta(days=31)


def test_usage_without_a_quota_is_the_same_before_and_after_a_tally(api, monkeypatch, wait_until):
    monkeypatch.setattr(usage, "SETTLED", timedelta())
    send(api), send(api)
    assert api.get("/usage").data["used"] == 2

    wait_until(lambda: list(usage.tally_usage()) == [] and Usage.objects.get().tallied == 2)
    send(api)

    shown = api.get("/usage").data
    assert (shown["plan"], shown["used"], shown["limit"]) == ("unlimited", 3, None)


@pytest.mark.parametrize(("plan", "priority"), [("free", 10), ("indie", 1)])
def test_the_free_plan_is_always_low_priority(make_api, plan, priority):
    api = make_api(plan=plan)

    assert api.job(send(api, priority="Critical").data["jobId"])["priority"] == priority
