"""The hot paths take a fixed number of queries, however many jobs they handle."""

from contextlib import contextmanager

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from jobs.engine.recording import record
from jobs.engine.sending import prepare, send
from jobs.models import Job, Window
from jobs.options import Lane
from tests.support.turns import take_turn

pytestmark = pytest.mark.both_setups

# Not the hot path's own: transactions, their plans, and the key and tenant, which are read at most once a second.
UNCOUNTED = ("BEGIN", "COMMIT", "set_config", "DISCARD PLANS", "tenants_apikey", "deleted_at IS NULL")


@contextmanager
def counting(counts, step):
    with CaptureQueriesContext(connection) as queries:
        yield
    counts[step] = sum(not any(word in query["sql"] for word in UNCOUNTED) for query in queries)


def queries_to_deliver(api, notifications):
    counts = {}
    with counting(counts, "accept"):
        assert api.post("/notifications/batch", {"notifications": notifications}).status_code == 202
    job = Job.objects.first()
    Window.objects.create(tenant=api.tenant, channel=job.channel, key=job.destination, size=128, answering=True)
    with counting(counts, "turn"):
        claims = take_turn(Lane(api.tenant.id, job.channel, job.priority)).claims
    with counting(counts, "prepare"):
        prepared = prepare(claims)
    with counting(counts, "send"):
        results = [send(one) for one in prepared]
    with counting(counts, "record"):
        record(results)
    assert Job.objects.filter(state="completed").count() == len(notifications)
    return counts


@pytest.mark.parametrize("count", [1, 30])
def test_a_webhooks_queries(api, receiver, count):
    counts = queries_to_deliver(api, [{"type": "webhook", "url": receiver.url, "payload": {}}] * count)

    assert counts == {"accept": 2, "turn": 7, "prepare": 2, "send": 0, "record": 6}


def test_metadata_costs_one_statement_at_intake_and_none_later(api, receiver):
    webhook = {"type": "webhook", "url": receiver.url, "payload": {}, "metadata": {"orderId": "7", "shop": "eu"}}

    assert queries_to_deliver(api, [webhook] * 30) == {"accept": 3, "turn": 7, "prepare": 2, "send": 0, "record": 6}


@pytest.mark.parametrize("count", [1, 30])
def test_an_emails_queries(api, smtp, count):
    api.post("/providers", smtp.provider)
    email = {"type": "email", "from": "shop@example.com", "to": "ada@example.com", "subject": "Hi", "text": "Hi"}

    counts = queries_to_deliver(api, [email] * count)

    assert counts == {"accept": 4, "turn": 7, "prepare": 5, "send": 0, "record": 7}
