from collections import Counter

import pytest

from jobs.models import Job
from tests.support.threads import at_once

pytestmark = pytest.mark.both_setups

SEND = "/notifications/webhook"
WEBHOOK = {"url": "https://hooks.example/in", "payload": {"n": 1}}
HEADER = {"Idempotency-Key": "order-1"}


def test_twenty_identical_requests_at_once_make_one_delivery(api, receiver, worker):
    replies = at_once(20, lambda _: api.post(SEND, WEBHOOK | {"url": receiver.url}, headers=HEADER))
    worker.drain()

    assert [(reply.status_code, reply.data) for reply in replies] == [(202, replies[0].data)] * 20
    assert Counter(reply.headers.get("Idempotent-Replayed") for reply in replies) == {None: 1, "true": 19}
    assert [request.headers["webhook-id"] for request in receiver.received] == [replies[0].data["jobId"]]


def test_a_repeated_field_key_is_a_conflict_that_names_the_first_job(api):
    replies = at_once(10, lambda _: api.post(SEND, WEBHOOK | {"idempotencyKey": "order-1"}))

    assert Counter(reply.status_code for reply in replies) == {202: 1, 409: 9}
    assert {reply.body["jobId"] for reply in replies if reply.status_code == 409} == {str(Job.objects.get().id)}


def test_a_header_key_cannot_be_used_for_another_request(api):
    api.post(SEND, WEBHOOK, headers=HEADER)

    reply = api.post(SEND, WEBHOOK | {"payload": {"n": 2}}, headers=HEADER)

    assert (reply.status_code, reply.body["code"], Job.objects.count()) == (409, "idempotency_conflict", 1)


def test_a_refused_request_does_not_use_up_its_header_key(api):
    assert api.post(SEND, {"url": "nonsense"}, headers=HEADER).status_code == 400
    assert api.post(SEND, WEBHOOK, headers=HEADER).status_code == 202


def test_keys_belong_to_one_tenant_and_to_live_or_test(api, test_api, make_api):
    for client in api, test_api, make_api():
        assert client.post(SEND, WEBHOOK | {"idempotencyKey": "order-1"}, headers=HEADER).status_code == 202

    assert Job.objects.count() == 3
