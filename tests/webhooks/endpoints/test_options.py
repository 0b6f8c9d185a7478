"""An endpoint's description, headers, rate limit and health."""

import pytest
from django.db import connection

from jobs.engine import leases, sweeper
from jobs.engine.sending import prepare, send
from jobs.engine.windows import forget_idle_windows
from jobs.models import Job
from tests.support.receiver import Reply
from tests.support.turns import take_turn
from webhooks.models import Endpoint

MASK = "********"


def health(api, endpoint):
    return api.get(f"/endpoints/{endpoint['id']}").data["health"]


def test_headers_are_sent_but_never_shown_or_stored_plain(api, add, emit, receiver, worker):
    endpoint = add(description="Books", headers={"Authorization": "Bearer hunter2222"})
    receiver.respond = lambda request: Reply(200, body=request.headers["Authorization"])
    [job_id] = emit()
    worker.drain()

    assert receiver.received[0].headers["Authorization"] == "Bearer hunter2222"
    assert (endpoint["description"], endpoint["headers"]) == ("Books", {"Authorization": MASK})
    with connection.cursor() as cursor:
        cursor.execute("SELECT sealed_headers FROM webhooks_endpoint")
        assert b"hunter" not in bytes(cursor.fetchone()[0])
    assert "hunter" not in str([api.get("/endpoints").data["data"], api.job(job_id)])


@pytest.mark.parametrize(
    ("fields", "sent"),
    [
        ({"description": "x"}, ["1", "2"]),
        ({"headers": {"a": MASK, "B": "3"}}, ["1", "3"]),
        ({"headers": {"B": MASK}}, [None, "2"]),
        ({"headers": {}}, [None, None]),
    ],
)
def test_headers_are_replaced_together_and_a_mask_keeps_a_value(add, change, emit, receiver, worker, fields, sent):
    change(add(headers={"A": "1", "B": "2"}), **fields)
    emit()
    worker.drain()

    assert [receiver.received[0].headers[name] for name in "AB"] == sent


@pytest.mark.parametrize(("given", "sent"), [(None, None), ({"A": MASK}, None), ({"A": "new"}, "new")])
def test_at_a_new_origin_only_the_headers_given_again_are_sent(add, change, emit, make_receiver, worker, given, sent):
    endpoint, elsewhere = add(headers={"A": "old"}), make_receiver()
    emit()

    changed = change(endpoint, url=elsewhere.url, headers=given)
    worker.drain()

    assert (elsewhere.received[0].headers["A"], list(changed["headers"])) == (sent, ["A"] if sent else [])


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"headers": {"A": MASK}}, "headers"),
        ({"headers": {"A": "1\r\nB: 2"}}, "headers.A"),
        ({"headers": {"Webhook-Signature": "x"}}, "headers.Webhook-Signature"),
        ({"headers": {"authorization": "x"}, "url": "https://ada:pw@shop.example/"}, "url"),
        ({"rateLimit": {"count": 0, "seconds": 1}}, "rateLimit.count"),
        ({"rateLimit": 5}, "rateLimit"),
        ({"description": "x" * 501}, "description"),
    ],
)
def test_a_bad_option_is_refused(api, fields, field):
    reply = api.post("/endpoints", {"url": "https://shop.example/", "eventTypes": ["*"]} | fields)

    assert (reply.status_code, f"{field}:" in reply.body["error"], api.get("/endpoints").data["data"]) == (
        400,
        True,
        [],
    )


@pytest.mark.both_setups
@pytest.mark.parametrize("status", [200, 500])
def test_no_period_holds_more_requests_than_the_limit(api, add, emit, receiver, simulation, status):
    add("/slow", rateLimit={"count": 5, "seconds": 60})
    add("/free")
    times = {"/slow": [], "/free": []}
    receiver.respond = lambda request: times[request.target].append(simulation.elapsed) or status
    for _ in range(23):
        emit()

    simulation.run(seconds=250)

    slow = times["/slow"]
    assert all(later - earlier >= 60 for earlier, later in zip(slow, slow[5:], strict=False))
    if status == 200:
        assert (len(slow), len(times["/free"]), max(times["/free"]) < 1) == (23, 23, True)
    else:
        assert len(slow) > 5


def test_a_limit_that_is_raised_or_removed_applies_at_once(api, add, change, emit, receiver, simulation):
    endpoint = add(rateLimit={"count": 2, "seconds": 3600})
    jobs = [emit()[0] for _ in range(9)]
    simulation.run(seconds=5)
    assert (len(receiver.received), api.job(jobs[-1])["attempts"]) == (2, 0)
    assert (health(api, endpoint)["status"], health(api, endpoint)["waiting"]) == ("ok", 7)

    for fields, total in (
        ({"enabled": False}, 2),
        ({"enabled": True}, 2),
        ({"rateLimit": {"count": 5, "seconds": 3600}}, 5),
        ({"rateLimit": None}, 9),
    ):
        change(endpoint, **fields)
        simulation.run(seconds=5)
        assert len(receiver.received) == total, fields


def test_a_limit_that_is_removed_after_a_failure_holds_nothing(add, change, emit, receiver, simulation):
    endpoint = add(rateLimit={"count": 1, "seconds": 86_400})
    receiver.reply_with(500)
    emit()
    simulation.run(seconds=5)
    receiver.reply_with(200)
    emit()

    change(endpoint, rateLimit=None)
    simulation.run(seconds=5)

    assert len(receiver.received) == 3


def test_a_new_limit_does_not_end_a_wait_that_the_receiver_asked_for(add, change, emit, receiver, simulation):
    endpoint = add(rateLimit={"count": 10, "seconds": 60})
    receiver.respond = lambda request: Reply(429, headers={"Retry-After": "600"})
    emit()
    simulation.run(seconds=5)

    change(endpoint, rateLimit={"count": 20, "seconds": 60})
    simulation.run(minutes=5)

    assert len(receiver.received) == 1


@pytest.mark.both_setups
def test_the_requests_of_a_lost_worker_count_against_the_limit(add, emit, receiver, simulation):
    add(rateLimit={"count": 2, "seconds": 3600})
    emit(), emit()
    for prepared in prepare(take_turn(Job.objects.first().lane, 10).claims):
        send(prepared)
    simulation.skip(minutes=10)

    leases.take_back()

    simulation.run(minutes=45)
    assert len(receiver.received) == 2
    simulation.run(minutes=20)
    assert len(receiver.received) == 4


def test_a_backlog_is_released_no_faster_than_its_limit(add, emit, simulation):
    add(rateLimit={"count": 2, "seconds": 60})
    for _ in range(12):
        emit()
    simulation.run(seconds=5)
    simulation.skip(seconds=60)

    sweeper.sweep()

    assert Job.objects.filter(state="ready").count() == 2


def test_events_wait_for_a_limit_for_as_long_as_it_takes(api, add, emit, simulation):
    add(rateLimit={"count": 1, "seconds": 4 * 86_400})
    jobs = emit() + emit()

    simulation.run(days=5)

    assert [api.job(job_id)["status"] for job_id in jobs] == ["completed", "completed"]


def test_a_limit_outlasts_an_idle_time(add, emit, receiver, simulation):
    add(rateLimit={"count": 1, "seconds": 3600})
    simulation.skip(days=40)
    list(forget_idle_windows())
    emit(), emit()

    simulation.run(minutes=5)

    assert len(receiver.received) == 1


@pytest.mark.both_setups
def test_health_follows_the_endpoint(api, add, change, emit, receiver, simulation):
    endpoint = add()
    assert endpoint["health"] == {"status": "ok", "since": None, "lastError": None, "waiting": 0}

    receiver.reply_with(500)
    emit(), emit()
    simulation.run(minutes=30)
    failing = health(api, endpoint)
    assert (failing["status"], failing["lastError"], failing["waiting"]) == ("failing", "The receiver answered 500", 2)

    off = change(endpoint, enabled=False)["health"]
    assert (off["status"], off["since"] > failing["since"]) == ("off", True)

    receiver.reply_with(200)
    change(endpoint, enabled=True)
    simulation.run(hours=2)
    assert api.get("/endpoints").data["data"][0]["health"] == endpoint["health"]


def test_an_endpoint_that_answers_only_429_is_failing_after_an_hour(api, add, emit, receiver, simulation):
    endpoint = add()
    receiver.respond = lambda request: Reply(429, headers={"Retry-After": "900"})
    emit()

    simulation.run(minutes=20)
    assert health(api, endpoint)["status"] == "ok"
    simulation.run(minutes=50)
    assert health(api, endpoint)["status"] == "failing"


@pytest.mark.parametrize("nothing", [None, ""])
def test_a_description_can_be_removed(add, change, nothing):
    assert change(add(description="Books"), description=nothing)["description"] is None


def test_a_consumer_keeps_a_type_that_has_since_become_a_status_event(add, change, emit, receiver, worker):
    endpoint, types = add("/old", consumer="shop-1"), ["endpoint.disabled", "invoice.paid"]
    Endpoint.objects.update(event_types=types[:1])

    assert change(endpoint, eventTypes=types)["eventTypes"] == types

    add("/gone", consumer="shop-2")
    receiver.reply_with(410)
    emit(consumer="shop-2")
    worker.drain()
    assert [request.target for request in receiver.received] == ["/gone"]


def test_a_test_event_can_be_a_types_example(api, add, receiver, worker):
    path = f"/endpoints/{add()['id']}/test"
    api.put("/event-types/invoice.paid", raw='{"example": {"total": 1.10}}')

    assert api.post(path, {"eventType": "invoice.piad"}).status_code == 400
    api.post(path, {"eventType": "invoice.paid"})
    worker.drain()

    [request] = receiver.received
    assert (request.json()["type"], b"1.10" in request.body) == ("invoice.paid", True)


def test_a_strict_tenant_cannot_subscribe_to_a_misspelt_type_but_keeps_what_it_has(api, add, change):
    endpoint = add(types=["old.type"])
    api.put("/event-types/invoice.paid", {})
    api.patch("/settings", {"strictEventTypes": True})

    refused = api.patch(f"/endpoints/{endpoint['id']}", {"eventTypes": ["invoice.piad"]})

    assert (refused.status_code, "did you mean invoice.paid?" in refused.body["error"]) == (400, True)
    assert change(endpoint, eventTypes=["old.type", "invoice.*"])["eventTypes"] == ["old.type", "invoice.*"]
