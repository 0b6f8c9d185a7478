"""Workflows under real threads, with two workers on PostgreSQL."""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest
from django.db import connection, transaction
from django.utils import timezone

from jobs.models import Job
from notifykit.core.db.sqlite.base import write_lock
from recipients.models import Subscriber
from tenants.lifecycle import platform
from tenants.models import Tenant
from tests.support.chores import slow_chores_postponed
from tests.support.emails import SENDER
from tests.support.feeds import Reader
from tests.support.people import add_list, add_subscriber, put
from tests.support.threads import at_once
from tests.support.vendors import connect
from tests.support.waiting import wait_until
from tests.support.worker import WorkerRunner
from tests.support.workflows import (
    BELL,
    DIGEST_BELL,
    GATHER,
    MAIL,
    add_templates,
    add_workflow,
    cancel,
    run_of,
    runs,
    step,
    trigger,
)
from workflows import runner
from workflows.models import Run

pytestmark = pytest.mark.both_setups

PATIENCE = 60
PAUSE = {"id": "pause", "type": "delay", "seconds": 3600}


class Workers:
    def __init__(self, count):
        self.runners = [WorkerRunner() for _ in range(count)]

    def start(self):
        for each in self.runners:
            if not each.running:
                each.start()

    def stop(self):
        for each in self.runners:
            each.stop()

    def drain(self):
        self.start()
        self.runners[0].drain(timeout=PATIENCE)
        self.stop()


@pytest.fixture
def workers(api, receivers, production, caplog, monkeypatch):
    """Yield workers that take small batches. They would repeat one that a race had broken, so they must log nothing."""
    monkeypatch.setattr(runner, "BATCH_RUNS", 10)
    workers = Workers(2 if production else 1)
    with slow_chores_postponed():
        yield workers
        for receiver in receivers:
            receiver.release()
        workers.stop()
    logged = [each for each in caplog.get_records("call") if each.name.startswith(("workflows", "notifykit.core.db"))]
    assert [each.getMessage() for each in logged] == []


@pytest.fixture
def provider(api, resend):
    """An email provider that reports deliveries."""
    connect(api, resend)
    assert api.patch("/providers/resend", resend.event_fields).status_code == 200
    put(api, "/sender", {"from": SENDER})
    return resend


def add_crowd(api, size):
    """Add the list `crowd`, and return its members in the order in which a fan-out meets them."""
    people = [f"p{number:03}" for number in range(size)]
    subscribers = [{"id": person, "email": f"{person}@example.com"} for person in people]
    assert api.post("/subscribers/batch", {"subscribers": subscribers}).status_code == 200
    add_list(api, "crowd", *people)
    return people


def someone_waits_for_a_lock():
    if connection.vendor == "sqlite":
        return len(write_lock.queue) > 1
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1 FROM pg_locks WHERE NOT granted")
        return bool(cursor.fetchall())


def during_batch(call):
    """Make a call while a worker's next batch has done all but commit, and return its result.

    The batch commits when the call has returned or waits for a lock.
    """
    reached, may_commit = threading.Event(), threading.Event()

    def hold(execute, sql, *arguments):
        if "UPDATE workflows_runqueue" in sql:  # A batch's last statement.
            reached.set()
            may_commit.wait(PATIENCE)
        return execute(sql, *arguments)

    def take_batch(_):
        with connection.execute_wrapper(hold):
            next(runner.take_round())

    with ThreadPoolExecutor(2) as pool:
        batch = pool.submit(at_once, 1, take_batch)
        try:
            assert reached.wait(PATIENCE)
            result = pool.submit(at_once, 1, lambda _: call())
            wait_until(lambda: result.done() or someone_waits_for_a_lock(), timeout=PATIENCE)
        finally:
            may_commit.set()
        batch.result()
        return result.result()[0]


def continue_run(api, run):
    return api.post(f"/runs/{run['id']}/continue").status_code


def close_digests(api, workers):
    workers.drain()
    for run in runs(api, "status=waiting"):
        continue_run(api, run)
    workers.drain()


def items_in(body):
    return body.split(";")[:-1]


def test_twenty_triggers_at_once_make_one_digest_with_each_item_once(api, workers, bodies):
    add_workflow(api, GATHER, DIGEST_BELL)
    workers.start()

    at_once(20, lambda number: trigger(api, str(number)))
    close_digests(api, workers)

    [body] = bodies()
    assert sorted(map(int, items_in(body))) == list(range(20))
    assert sorted(run["status"] for run in runs(api)) == ["completed"] + ["digested"] * 19


@pytest.mark.parametrize("closer", ["time", "maxItems", "continue"])
def test_items_that_race_the_close_are_each_in_exactly_one_digest(api, workers, bodies, closer):
    add_workflow(api, GATHER | {"time": {"seconds": 1}, "maxItems": {"maxItems": 7}}.get(closer, {}), DIGEST_BELL)
    numbers, accepted = count(), []
    workers.start()

    def keep_triggering(client):
        while Run.objects.filter(status="completed").count() < 2 and (number := next(numbers)) < 2000:
            trigger(api, str(number))
            accepted.append(number)
            if closer == "continue" and client == 0:
                for run in runs(api, "status=waiting")[-2:]:
                    assert continue_run(api, run) in (200, 409)

    at_once(3, keep_triggering)
    close_digests(api, workers)

    digests = [list(map(int, items_in(body))) for body in bodies()]
    assert len(digests) >= 2
    assert sorted(number for digest in digests for number in digest) == sorted(accepted)
    if closer == "maxItems":
        assert sorted(map(len, digests))[1:] == [7] * (len(digests) - 1)


def test_an_item_that_is_joining_as_its_digest_is_told_to_continue_is_in_it_and_the_next_is_not(api, workers, bodies):
    add_workflow(api, GATHER, DIGEST_BELL)
    first = trigger(api, "a")
    workers.drain()
    trigger(api, "b")

    assert during_batch(lambda: continue_run(api, run_of(api, first))) == 200
    trigger(api, "c")
    close_digests(api, workers)

    assert bodies() == ["a;b;", "c;"]


@pytest.mark.parametrize("only_some", [False, True])
def test_a_cancel_that_races_the_fan_out_counts_and_stops_each_run_once(api, workers, only_some):
    people = add_crowd(api, 30)
    add_workflow(api, PAUSE, BELL)
    trigger(api, to=[{"list": "crowd"}], cancellationKey="k")
    cancelled = people[::2] if only_some else people

    def cancel_them():
        return cancel(api, "k", **{"subscribers": cancelled} if only_some else {})

    assert during_batch(cancel_them) == len(cancelled)
    workers.drain()

    expected = [(person, "cancelled" if person in cancelled else "waiting") for person in people]
    assert sorted((run["subscriber"], run["status"]) for run in runs(api)) == expected


def test_a_cancel_while_workers_fan_out_leaves_no_run_waiting(api, workers):
    add_crowd(api, 60)
    add_workflow(api, PAUSE, BELL)
    workers.start()

    trigger_id = trigger(api, to=[{"list": "crowd"}], cancellationKey="k")
    wait_until(Run.objects.exists, timeout=PATIENCE)
    counts = at_once(3, lambda _: cancel(api, "k"))
    workers.drain()

    assert sum(counts) == 60
    assert api.get(f"/triggers/{trigger_id}").data["counts"]["cancelled"] == 60


@pytest.mark.parametrize(("then", "cancelled", "body"), [([], 0, "a;b;c;"), ([PAUSE], 1, "b;c;")])
def test_a_cancel_of_the_carrier_as_its_digest_closes_is_too_late_or_hands_over(
    api, workers, bodies, then, cancelled, body
):
    add_workflow(api, GATHER, *then, DIGEST_BELL)
    first, *_ = [trigger(api, text, cancellationKey=text) for text in "abc"]
    workers.drain()
    continue_run(api, run_of(api, first))

    assert during_batch(lambda: cancel(api, "a")) == cancelled
    close_digests(api, workers)

    assert bodies() == [body]


def test_of_items_that_are_cancelled_around_the_close_the_digest_has_those_that_were_too_late(api, workers, bodies):
    add_workflow(api, GATHER, DIGEST_BELL)
    *_, last = [trigger(api, str(number), cancellationKey=str(number)) for number in range(13)]
    workers.drain()
    run = run_of(api, last)
    workers.start()

    def cancel_four(client):
        for number in range(client, 12, 3):
            if number == 3:
                assert continue_run(api, run) == 200
            if not cancel(api, str(number)):
                yield number

    too_late = sorted(number for numbers in at_once(3, lambda client: list(cancel_four(client))) for number in numbers)
    workers.drain()

    assert bodies() == ["".join(f"{number};" for number in [*too_late, 12])]


def test_a_throttle_lets_exactly_its_count_of_simultaneous_triggers_pass(api, workers, bodies):
    add_workflow(api, {"id": "limit", "type": "throttle", "count": 3, "seconds": 3600}, BELL)
    workers.start()

    at_once(20, lambda number: trigger(api, str(number)))
    workers.drain()

    assert len(bodies()) == 3
    assert sorted(run["status"] for run in runs(api)) == ["completed"] * 3 + ["throttled"] * 17


def test_a_second_worker_cannot_pass_a_throttle_that_the_first_is_passing(api, workers, bodies):
    add_workflow(api, {"id": "limit", "type": "throttle", "count": 1, "seconds": 3600}, BELL)
    add_list(api, "all", "ada")
    trigger(api)
    trigger(api, to=[{"list": "all"}])  # A list has batches of its own.

    during_batch(lambda: list(runner.take_round()))
    workers.drain()

    assert len(bodies()) == 1


def test_twenty_identical_requests_with_one_key_make_one_trigger(api, workers, bodies):
    add_workflow(api, BELL)
    body = {"to": ["ada", {"id": "lin", "email": "lin@example.com"}], "data": {"text": "Hi"}}
    workers.start()

    replies = at_once(20, lambda _: api.post("/workflows/flow/trigger", body, headers={"Idempotency-Key": "once"}))
    workers.drain()

    assert [reply.status_code for reply in replies] == [202] * 20
    assert len({reply.data["triggerId"] for reply in replies}) == 1
    assert sum("Idempotent-Replayed" in reply.headers for reply in replies) == 19
    assert (len(runs(api)), len(bodies()), len(bodies("lin"))) == (2, 1, 1)


@pytest.mark.parametrize("erased", ["p000", "p014"], ids=["in the batch", "still to come"])
def test_a_person_who_is_erased_during_a_fan_out_gets_nothing_and_leaves_no_trace(api, workers, provider, erased):
    others = [person for person in add_crowd(api, 15) if person != erased]
    add_workflow(api, MAIL, PAUSE, BELL)
    trigger(api, to=[{"list": "crowd"}, erased])

    assert during_batch(lambda: api.delete(f"/subscribers/{erased}")).status_code == 200
    workers.drain()

    assert sorted(mail.to[0] for mail in provider.received) == [f"{person}@example.com" for person in others]
    assert sorted(run["subscriber"] for run in runs(api, "status=waiting")) == others
    for path in "/runs?limit=100", "/notifications/jobs?limit=100":
        assert erased not in api.get(path).content.decode()


@pytest.mark.parametrize("news", ["read", "delivered"])
def test_news_that_comes_as_a_wait_begins_still_ends_it_early(api, workers, provider, news):
    first = BELL if news == "read" else MAIL
    add_workflow(api, first, PAUSE, {"id": "wait", "type": "wait", "step": first["id"], "for": news, "seconds": 3600})
    trigger_id, reader = trigger(api), Reader(api)
    workers.drain()
    continue_run(api, run_of(api, trigger_id))

    def report():
        if news == "read":
            return reader.post("/me/feed/read-all")
        headers, body = provider.event("delivered", provider.received[0])
        return api.post(f"/webhooks/resend/{api.tenant.id}", raw=body, headers=headers)

    assert during_batch(report).status_code == 200
    workers.drain()

    assert step(run_of(api, trigger_id), "wait")["reason"] == f"The message of {first['id']} was {news}"


def test_deliveries_that_workers_record_as_waits_begin_end_them_all(api, workers):
    people = add_crowd(api, 15)
    waits = [{"id": f"wait{n}", "type": "wait", "step": f"bell{n}", "for": "delivered", "seconds": 3600} for n in "01"]
    add_workflow(api, BELL | {"id": "bell0"}, BELL | {"id": "bell1"}, *waits)

    trigger(api, to=people)
    workers.drain()

    assert [run["status"] for run in runs(api)] == ["completed"] * 15


def test_with_cancel_unsent_a_message_in_flight_at_a_provider_that_then_fails_is_not_tried_again(
    api, workers, provider, bodies
):
    wait = {"id": "wait", "type": "wait", "step": "mail", "for": "delivered", "seconds": 3600, "cancelUnsent": True}
    add_workflow(api, MAIL, wait, BELL | {"if": "steps.mail.delivered == false"})
    provider.reply_with(503, "ok")
    provider.hang()
    trigger_id = trigger(api)
    workers.start()
    wait_until(lambda: provider.sends, timeout=PATIENCE)

    assert continue_run(api, run_of(api, trigger_id)) == 200
    wait_until(bodies, timeout=PATIENCE)
    provider.release()
    job_id = step(run_of(api, trigger_id), "mail")["jobId"]
    wait_until(lambda: api.job(job_id)["completedAt"], timeout=PATIENCE)

    assert (api.job(job_id)["errorCode"], len(provider.sends), provider.received) == ("expired", 1, [])
    assert len(bodies()) == 1


@pytest.mark.parametrize("plan", ["unlimited", "free"])
def test_a_large_fan_out_holds_up_neither_another_tenant_nor_a_reset_email(make_api, workers, resend, plan):
    """On the free plan every job has low priority. Forty of the fan-out's jobs are ahead of the three others."""
    sender, neighbour = make_api(plan=plan), make_api(plan=plan)
    Tenant.objects.update(sends_per_minute=1000, jobs_per_month=1000)
    for owner in [make_api(tenant=platform())] if plan == "free" else [sender, neighbour]:
        connect(owner, resend)
        put(owner, "/sender", {"from": SENDER})
    for client, person in (sender, "reset"), (neighbour, "neighbour"):
        add_templates(client)
        add_subscriber(client, person)
        add_workflow(client, MAIL)
    add_crowd(sender, 90)
    fan_out = trigger(sender, to=[{"list": "crowd"}])
    while (ahead := Run.objects.count()) < 40:
        list(runner.take_round())

    sender.send_email(to="direct@example.com")
    others = [trigger(sender, to=["reset"]), trigger(neighbour, to=["neighbour"])]
    resend.hang()  # Until all three are jobs, so that only the order of turns decides.
    workers.start()
    wait_until(lambda: Run.objects.filter(trigger__in=others).count() == 2, timeout=PATIENCE)
    resend.release()
    workers.drain()

    assert str(Run.objects.latest("id").trigger_id) == fan_out
    arrivals = [mail.to[0].partition("@")[0] for mail in resend.received]
    assert len(arrivals) == len(set(arrivals)) == 93
    assert max(map(arrivals.index, ["direct", "reset", "neighbour"])) < ahead


def while_locking_in_order(job_ids, call):
    """Make a call while a transaction that locks two jobs by id, as recording their outcomes does, has the first."""
    with ThreadPoolExecutor(1) as pool:
        with transaction.atomic():
            Job.objects.select_for_update().get(id=min(job_ids))
            result = pool.submit(at_once, 1, lambda _: call())
            wait_until(someone_waits_for_a_lock, timeout=PATIENCE)
            Job.objects.select_for_update(nowait=True).get(id=max(job_ids))  # To wait would be a deadlock.
        return result.result()[0]


EVENT = {"id": "event", "type": "event", "eventType": "comment.made"}


def make_event(api, *steps, to="ada"):
    """Trigger an event and then these steps, with no worker to send it, and return the run."""
    add_workflow(api, EVENT, *steps)
    trigger_id = trigger(api, to=[to])
    list(runner.take_round())
    return run_of(api, trigger_id)


@pytest.mark.only_on("production")
def test_an_erasure_locks_the_jobs_of_runs_in_the_order_that_workers_do(api, add):
    add()
    job_ids = [step(run, "event")["jobIds"][0] for run in (make_event(api), make_event(api, PAUSE))]

    assert while_locking_in_order(job_ids, lambda: api.delete("/subscribers/ada")).status_code == 200
    assert [api.job(job_id)["status"] for job_id in job_ids] == ["cancelled"] * 2


@pytest.mark.only_on("production")
def test_a_batch_locks_the_jobs_that_it_cancels_in_the_order_that_workers_do(api, add):
    add()
    add_subscriber(api, "lin")
    wait = {"id": "wait", "type": "wait", "step": "event", "for": "delivered", "seconds": 3600, "cancelUnsent": True}
    due = [make_event(api, PAUSE, to="lin"), make_event(api, wait)]
    for run in due:
        continue_run(api, run)
    Subscriber.objects.filter(external_id="lin").update(erasing_since=timezone.now())  # An erasure's first step.
    job_ids = [step(run, "event")["jobIds"][0] for run in due]

    while_locking_in_order(job_ids, lambda: list(runner.take_round()))

    assert [api.job(job_id)["status"] for job_id in job_ids] == ["cancelled"] * 2
