"""An endpoint's events outlast its outage, and its owners are emailed about it."""

import pytest

from jobs.models import Alert, Job
from tests.support.receiver import Reply


def statuses(api, job_ids):
    return {api.job(job_id)["status"] for job_id in job_ids}


@pytest.mark.parametrize("reply", [404, 401, 500, None, Reply(302, {"Location": "/login"})], ids=str)
def test_an_event_is_retried_for_three_days_whatever_the_reply(api, receiver, add, emit, simulation, reply):
    add()
    receiver.reply_with(reply)
    [job_id] = emit()
    simulation.run(hours=71.9)
    assert api.job(job_id)["status"] == "pending"
    tries = len(receiver.received)

    simulation.run(hours=0.2)
    job = api.job(job_id)
    assert (job["status"], job["errorCode"]) == ("failed", job["deliveryLogs"][-1]["errorCode"])
    assert 10 < tries == len(receiver.received) - 1 < 20


@pytest.mark.parametrize("backlog", [1, 3, 40])
def test_the_backlog_goes_at_once_when_a_new_event_gets_through(api, receiver, add, emit, simulation, backlog):
    add()
    receiver.reply_with(404 if backlog < 5 else None)
    waiting = [job_id for _ in range(backlog) for job_id in emit()]
    simulation.run(hours=10)
    receiver.reply_with(200)

    emit()
    simulation.run(seconds=3)

    assert statuses(api, waiting) == {"completed"}


def test_an_event_that_the_endpoint_always_refuses_keeps_its_back_off(api, receiver, add, emit, simulation):
    add()
    receiver.respond = lambda request: 422 if request.json()["type"] == "order.odd" else 200
    [odd] = emit("order.odd")
    for _ in range(20):
        simulation.run(seconds=5)
        emit()

    assert api.job(odd)["attempts"] == 2


@pytest.mark.both_setups
def test_owners_and_the_operator_hear_once_after_an_hour_and_once_on_recovery(
    api, receiver, add, emit, simulation, notices, slack
):
    first, second = add("/a", consumer="customer-42"), add("/b", consumer="customer-42")
    add("/well", consumer="customer-42")
    receiver.respond = lambda request: 200 if request.target == "/well" else 404
    emit(consumer="customer-42")
    simulation.run(minutes=59)
    assert notices() == []

    simulation.run(hours=5)
    [down] = notices()
    assert down.subject == "2 endpoints of Acme have been down for an hour"
    assert all(word in down.text for word in (first["id"], second["id"], "customer-42", "answered 404", "72 hours"))

    receiver.reply_with(200)
    emit(consumer="customer-42")
    simulation.run(hours=2)
    assert [notice.subject for notice in notices()[1:]] == ["2 endpoints of Acme have recovered"]
    assert [(alert.subject[:9], alert.count) for alert in Alert.objects.order_by("id")] == [
        ("An endpoi", 2),
        ("All clear", 2),
    ]


def test_nobody_is_emailed_about_one_failure_or_of_an_endpoint_that_is_off(
    api, receiver, add, emit, change, simulation, notices
):
    add("/once", ["once"])
    off = add("/off", ["off"])
    receiver.reply_with(500)
    [job_id], _ = emit("once"), emit("off")
    simulation.work()
    api.post(f"/notifications/jobs/{job_id}/cancel")
    simulation.run(minutes=55)
    change(off, enabled=False)
    simulation.run(hours=2)

    assert notices() == []


def test_a_new_url_is_no_recovery_until_it_takes_an_event(api, receiver, add, emit, change, simulation, notices):
    endpoint = add("/old")
    receiver.respond = lambda request: 200 if request.target == "/right" else 503
    emit()
    simulation.run(minutes=70)

    change(endpoint, url=f"{receiver.url}/wrong")
    simulation.run(minutes=70)
    assert len(notices()) == 1

    change(endpoint, url=f"{receiver.url}/right")
    simulation.run(minutes=1)
    assert notices()[1].subject == "An endpoint of Acme has recovered"
    assert not Job.objects.filter(tenant=api.tenant).exclude(state="completed")


def test_an_event_behind_one_that_was_refused_for_days_gets_its_own_time(api, receiver, add, emit, simulation):
    add()
    receiver.reply_with(422)
    [first], [second] = emit(orderingKey="order-1"), emit(orderingKey="order-1")
    simulation.run(hours=73)

    assert (api.job(first)["status"], api.job(second)["status"]) == ("failed", "pending")
