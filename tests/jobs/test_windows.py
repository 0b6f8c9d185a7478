import threading

import pytest

from jobs.engine import windows
from jobs.models import Job
from tests.support.receiver import Reply
from tests.support.turns import take_turn

pytestmark = pytest.mark.both_setups


def test_the_probe_is_an_untried_job_and_only_one_runs_at_a_time(api, receiver, send_batch, simulation):
    receiver.reply_with(503)
    job_ids = send_batch(api, [{"url": receiver.url}] * 30)
    simulation.work()
    lane = Job.objects.first().lane

    probes = []
    for _ in range(2):
        simulation.skip(minutes=1)
        probes += take_turn(lane).claims

    assert [str(claim.job.id) for claim in probes] == [job_ids[-1]]


def test_a_destination_that_hangs_from_the_start_takes_a_few_slots(api, make_receiver, send_batch, worker):
    hanging, healthy = make_receiver(), make_receiver()
    hanging.hang()
    send_batch(api, [{"url": hanging.url}] * 100)
    worker.start()

    hanging.wait_for(windows.FIRST_SIZE)
    api.wait_for(api.send_webhook(url=healthy.url)["jobId"])

    assert len(hanging.received) == windows.FIRST_SIZE


def test_a_payload_that_always_fails_does_not_close_the_window(api, receiver, worker, settings):
    settings.RETRY_BASE_SECONDS = 0.0001
    receiver.respond = lambda request: 500 if request.target == "/poison" else 200
    poison = api.send_webhook(url=f"{receiver.url}/poison", maxAttempts=7)["jobId"]
    worker.drain()

    neighbour = api.send_webhook(url=receiver.url)["jobId"]

    assert api.job(poison)["attempts"] == 7
    assert api.job(neighbour)["waiting"]["reason"] == "turn"


def test_retry_after_holds_every_job_for_that_url(api, receiver, simulation):
    receiver.reply_with(Reply(429, {"Retry-After": "600"}), 200)
    api.send_webhook(url=receiver.url)
    simulation.work()
    api.send_webhook(url=receiver.url, priority=1)

    simulation.run(seconds=599)
    assert len(receiver.received) == 1
    simulation.run(seconds=2)
    assert len(receiver.received) == 3


def test_retry_after_counts_for_an_hour_at_most(api, receiver, simulation):
    receiver.reply_with(Reply(503, {"Retry-After": "99999999999999"}))
    api.send_webhook(url=receiver.url)

    simulation.run(minutes=59)
    assert len(receiver.received) == 1
    simulation.run(minutes=2)
    assert len(receiver.received) == 2


@pytest.mark.parametrize("status", [429, 503])
def test_a_send_in_flight_that_succeeds_does_not_lift_a_retry_after(
    api, receiver, send_batch, worker, wait_until, status
):
    may_answer = threading.Event()

    def respond(request):
        if request.json():
            may_answer.wait(20)
            return 200
        return Reply(status, {"Retry-After": "600"})

    receiver.respond = respond
    slow, refused = send_batch(api, [{"url": receiver.url, "payload": {"slow": True}}, {"url": receiver.url}])
    worker.start()
    wait_until(lambda: api.job(refused)["deliveryLogs"])

    may_answer.set()
    api.wait_for(slow)
    worker.stop()

    assert api.job(api.send_webhook(url=receiver.url)["jobId"])["waiting"]["reason"] == "destination_down"
    assert len(receiver.received) == 2
