"""A job waits out failures that are not its own, at the default settings."""

from collections import Counter
from datetime import timedelta

import pytest

from jobs.engine.recording import FIRST_LINES_KEPT, LAST_LINES_KEPT
from jobs.models import Job
from tests.support.ports import free_port
from tests.support.receiver import Reply


def counts():
    return Counter(job.status for job in Job.objects.all())


def arrivals(receiver, since=0):
    return Counter(request.headers["webhook-id"] for request in receiver.received[since:])


def story(api, job_id):
    job = api.job(job_id)
    return job["status"], job["attempts"]


@pytest.mark.parametrize(("status", "count"), [(502, 1), (503, 3), (503, 600), (500, 20)])
def test_jobs_wait_out_an_hours_outage_and_then_go_once(api, receiver, send_batch, simulation, status, count):
    receiver.reply_with(status)
    job_ids = send_batch(api, [{"url": receiver.url, "priority": 1 if n == 0 else 5} for n in range(count)])
    simulation.run(hours=1)

    waiting = api.job(job_ids[-1])["waiting"]
    assert counts() == {"pending": count}
    assert (waiting["reason"], waiting["detail"]) == ("destination_down", f"The receiver answered {status}")
    assert len(receiver.received) < 100

    receiver.reply_with(200)
    before = len(receiver.received)
    simulation.run(minutes=1)

    assert counts() == {"completed": count}
    assert arrivals(receiver, before) == dict.fromkeys(job_ids, 1)


def test_a_receiver_that_takes_no_connection_spends_no_attempts(api, simulation):
    job_id = api.send_webhook(url=f"http://127.0.0.1:{free_port()}", atMostOnce=True)["jobId"]
    simulation.run(minutes=90)

    job = api.job(job_id)
    assert (job["status"], job["attempts"], job["errorCode"]) == ("pending", 0, "unreachable")
    assert len(job["deliveryLogs"]) == FIRST_LINES_KEPT + LAST_LINES_KEPT


def test_a_job_that_names_its_attempts_spends_them_in_an_outage(api, receiver, simulation):
    receiver.reply_with(503)
    job_id = api.send_webhook(url=receiver.url, maxAttempts=3)["jobId"]
    simulation.run(minutes=15)

    assert (story(api, job_id), len(receiver.received)) == (("failed", 3), 3)


def test_a_lost_reply_spends_an_attempt_even_in_an_outage(api, receiver, send_batch, simulation):
    receiver.reply_with(None)
    job_ids = send_batch(api, [{"url": receiver.url}] * 8)
    simulation.run(hours=1)

    assert arrivals(receiver) == dict.fromkeys(job_ids, 3)
    assert counts() == {"failed": 8}


@pytest.mark.both_setups
def test_a_new_job_need_not_wait_for_the_next_probe(api, receiver, send_batch, simulation):
    receiver.reply_with(503)
    send_batch(api, [{"url": receiver.url}] * 30)
    simulation.run(minutes=10)
    tried = len(receiver.received)
    while len(receiver.received) == tried:
        simulation.run(seconds=1)
    receiver.reply_with(200)

    new = api.send_webhook(url=receiver.url)["jobId"]
    simulation.run(seconds=3)

    assert receiver.received[tried + 1].headers["webhook-id"] == new
    assert counts() == {"completed": 31}


@pytest.mark.parametrize("status", [500, 503])
@pytest.mark.both_setups
def test_a_job_that_fails_while_others_succeed_is_hurried_once_and_spends_its_attempts(
    api, receiver, simulation, status
):
    receiver.respond = lambda request: status if request.json() == {"bad": True} else 200
    bad = api.send_webhook(url=receiver.url, payload={"bad": True})["jobId"]
    simulation.run(seconds=1)

    def carry_on(times, **duration):
        for _ in range(times):
            good = api.send_webhook(url=receiver.url)["jobId"]
            simulation.run(**duration)
            assert story(api, good) == ("completed", 1)

    carry_on(10, seconds=3)
    assert (api.job(bad)["waiting"]["reason"], arrivals(receiver)[bad] <= 3) == ("retry", True)

    carry_on(30, seconds=30)
    assert story(api, bad) == ("failed", 3)


@pytest.mark.both_setups
def test_a_job_whose_time_is_up_fails_with_the_last_error_and_a_bulk_retry_takes_it(
    api, receiver, send_batch, simulation, settings
):
    settings.HOLD_HOURS = 0.5
    receiver.reply_with(503)
    job_ids = send_batch(api, [{"url": receiver.url, "campaign": "spring"}] * 200)
    simulation.run(minutes=29)
    assert counts() == {"pending": 200}

    simulation.run(minutes=3)
    assert set(Job.objects.values_list("state", "error_code")) == {("failed", "http_503")}
    assert Job.objects.filter(started_at=None).exists()
    assert "0.5 hours" in api.job(job_ids[0])["errorMessage"]

    assert api.post("/notifications/jobs/retry", {"campaign": "spring"}).data == {"count": 200}
    simulation.run(minutes=20)
    receiver.reply_with(200)
    simulation.run(minutes=1)
    assert counts() == {"completed": 200}


@pytest.mark.both_setups
def test_scheduled_and_paused_time_do_not_count(api, receiver, simulation, settings):
    settings.HOLD_HOURS = 0.5
    receiver.reply_with(503)
    plain = api.send_webhook(url=receiver.url)["jobId"]
    paused = api.send_webhook(url=receiver.url, campaign="spring")["jobId"]
    later = api.send_webhook(url=receiver.url, sendAt=(simulation.time + timedelta(minutes=20)).isoformat())["jobId"]

    def statuses():
        return [api.job(job_id)["status"] for job_id in (plain, paused, later)]

    simulation.run(minutes=5)
    pause = api.post("/pauses", {"campaign": "spring"}).data
    simulation.run(minutes=30)
    api.delete(f"/pauses/{pause['id']}")
    simulation.run(minutes=10)
    assert statuses() == ["failed", "pending", "pending"]

    simulation.run(minutes=10)
    assert statuses() == ["failed", "pending", "failed"]
    simulation.run(minutes=7)
    assert statuses() == ["failed"] * 3


@pytest.mark.both_setups
def test_jobs_do_not_fail_for_the_time_that_no_worker_ran(api, receiver, send_batch, simulation):
    receiver.reply_with(503)
    send_batch(api, [{"url": receiver.url}] * 10)
    simulation.run(minutes=1)
    simulation.skip(days=4)
    receiver.reply_with(200)
    simulation.run(minutes=1)

    assert counts() == {"completed": 10}


@pytest.mark.both_setups
def test_an_expiry_replaces_the_time_limit_and_names_the_last_error(api, receiver, send_batch, simulation, settings):
    settings.HOLD_HOURS = 0.1
    receiver.reply_with(503)
    expires_at = (simulation.time + timedelta(minutes=15)).isoformat()
    send_batch(api, [{"url": receiver.url, "expiresAt": expires_at}] * 100)
    simulation.run(minutes=14)
    assert counts() == {"pending": 100}

    simulation.run(minutes=2)
    assert set(Job.objects.values_list("error_code", flat=True)) == {"expired"}
    assert all("answered 503" in message for message in Job.objects.values_list("error_message", flat=True))


@pytest.mark.parametrize("reply", [500, 503, Reply(429, {"Retry-After": "600"})], ids=["500", "503", "429"])
@pytest.mark.both_setups
def test_a_reply_speaks_only_for_its_path(api, receiver, send_batch, simulation, reply):
    receiver.respond = lambda request: reply if request.target.startswith("/broken") else 200
    send_batch(api, [{"url": f"{receiver.url}/broken?n={n}"} for n in range(600)])
    for _ in range(20):
        good = send_batch(api, [{"url": f"{receiver.url}/good"}] * 2)
        simulation.work()
        assert {story(api, job_id) for job_id in good} == {("completed", 1)}
        simulation.run(minutes=1)

    assert counts() == {"completed": 40, "pending": 600}
    assert len(receiver.received) < 40 + 50


@pytest.mark.parametrize("reply", [503, Reply(429, {"Retry-After": "600"})], ids=["503", "429"])
@pytest.mark.both_setups
def test_paths_that_agree_hold_the_whole_host(api, receiver, send_batch, simulation, reply):
    receiver.reply_with(reply)
    send_batch(api, [{"url": f"{receiver.url}/orders/{n}"} for n in range(100)])
    simulation.run(minutes=9)
    assert len(receiver.received) <= (4 if isinstance(reply, Reply) else 70)

    receiver.reply_with(200)
    simulation.run(minutes=2)
    assert counts() == {"completed": 100}


@pytest.mark.both_setups
def test_a_pause_of_a_host_holds_a_path_that_has_its_own_window(api, receiver, simulation):
    receiver.reply_with(503, 200)
    job_id = api.send_webhook(url=f"{receiver.url}/in")["jobId"]
    simulation.work()
    api.post("/pauses", {"destination": receiver.url})
    simulation.run(minutes=5)

    job = api.job(job_id)
    assert (job["waiting"]["reason"], job["destination"], len(receiver.received)) == ("paused", receiver.url, 1)


def test_failures_far_apart_are_no_agreement(api, receiver, simulation):
    receiver.reply_with(500, 500, Reply(429, {"Retry-After": "3600"}), 200)
    for path in "abc":
        simulation.run(minutes=30)
        api.send_webhook(url=f"{receiver.url}/{path}", maxAttempts=1)
        simulation.work()

    good = api.send_webhook(url=f"{receiver.url}/good")["jobId"]
    simulation.work()

    assert story(api, good) == ("completed", 1)


def test_the_paths_that_agreed_cannot_renew_a_hold_on_the_rest(api, receiver, send_batch, simulation):
    receiver.respond = lambda request: 200 if request.target == "/good" else Reply(429, {"Retry-After": "600"})
    send_batch(api, [{"url": f"{receiver.url}/{path}"} for path in "abc" * 10])
    simulation.work()

    good = api.send_webhook(url=f"{receiver.url}/good")["jobId"]
    simulation.run(minutes=11)

    assert story(api, good) == ("completed", 1)


def test_a_tiny_retry_after_is_no_licence_to_spin(api, receiver, simulation):
    receiver.reply_with(Reply(429, {"Retry-After": "0.001"}))
    api.send_webhook(url=receiver.url)
    simulation.run(minutes=10)

    assert len(receiver.received) < 30


@pytest.mark.both_setups
def test_a_bad_critical_job_does_not_keep_a_destination_closed_once_it_recovers(api, receiver, simulation):
    receiver.reply_with(502)
    good = [api.send_webhook(url=receiver.url, payload={"bad": False})["jobId"] for _ in range(2)]
    api.send_webhook(url=receiver.url, payload={"bad": True}, priority=1)
    simulation.run(minutes=2)

    receiver.respond = lambda request: 502 if request.json()["bad"] else 200
    simulation.run(minutes=5)

    assert [api.job(job_id)["status"] for job_id in good] == ["completed"] * 2
