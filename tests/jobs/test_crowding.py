"""Destinations that hang, large messages and our own shortages, on a real worker."""

import errno
import resource
import threading
from contextlib import contextmanager

import pytest

from jobs.channels import CHANNELS
from jobs.engine import scheduler
from jobs.engine.recording import record
from jobs.engine.sending import prepare, send
from jobs.models import Job, Window
from notifykit.core.net import http
from notifykit.core.net.guard import parse_url
from providers.models import Provider
from tests.support.turns import take_turn
from tests.support.vendors import connect

pytestmark = pytest.mark.both_setups

SHARED = 120


def add_endpoints(api, url, count, event_type):
    for number in range(count):
        fields = {"url": url, "eventTypes": [event_type], "consumer": f"{event_type}{number // 100}"}
        assert api.post("/endpoints", fields).status_code == 201


def publish(api, event_type, count=1):
    replies = (
        api.post("/events", {"type": event_type, "data": {}, "consumer": f"{event_type}{number}"})
        for number in range(count)
    )
    return [job["jobId"] for reply in replies for job in reply.data["jobs"]]


def test_endpoints_that_hang_leave_room_for_one_that_answers_and_for_other_tenants(
    api, make_api, make_receiver, send_batch, worker, wait_until
):
    hanging, healthy, slow, other = make_receiver(), make_receiver(), make_receiver(), make_api()
    add_endpoints(api, hanging.url, 200, "hangs")
    add_endpoints(api, healthy.url, 1, "well")
    worker.start()
    api.wait_for(*publish(api, "well"))
    other.wait_for(other.send_webhook(url=slow.url)["jobId"])
    Window.objects.filter(tenant=other.tenant).update(size=128)
    hanging.hang()
    slow.hang()

    stuck = publish(api, "hangs", 2)
    wait_until(lambda: Job.objects.filter(state="held").count() >= 200 - SHARED // 2)
    api.wait_for(*publish(api, "well"))
    send_batch(other, [{"url": slow.url}] * 100)
    slow.wait_for(1 + SHARED // 2)
    assert SHARED // 3 <= len(hanging.received) <= SHARED // 2

    slow.release()
    add_endpoints(api, healthy.url, 1, "new")
    api.wait_for(*publish(api, "new"))
    hanging.release()
    worker.drain()
    assert sorted(request.headers["webhook-id"] for request in hanging.received) == sorted(stuck)


def test_a_destination_that_begins_to_hang_leaves_another_tenant_half_of_the_reserve(
    api, make_api, make_receiver, send_batch, worker, monkeypatch
):
    monkeypatch.setattr(scheduler, "SLOW_SECONDS", 0.2)
    receivers, clients = [make_receiver(), make_receiver()], [api, make_api()]
    worker.start()
    for receiver, client in zip(receivers, clients, strict=True):
        client.wait_for(client.send_webhook(url=receiver.url)["jobId"])
    Window.objects.update(size=128)

    for receiver, client, expected in zip(receivers, clients, [SHARED, 20], strict=True):
        receiver.hang()
        send_batch(client, [{"url": receiver.url}] * 130)
        receiver.wait_for(1 + expected)


def test_the_memory_guard_counts_what_is_rendered_and_lets_small_jobs_by(api, sendgrid, receiver, send_batch, worker):
    connect(api, sendgrid)
    part = "{% for n in (1..20) %}" + "word " * 20_000 + "{% endfor %}"
    api.put("/templates/large", {"subject": "Hi", "text": part, "html": part})
    for _ in range(20):
        send_batch(api, [{"type": "email", "from": "hi@shop.example", "to": "ada@example.com", "template": "large"}])
    Window.objects.create(tenant=api.tenant, channel="email", key="providers", size=128, answering=True)
    checks = len(sendgrid.requests)
    sendgrid.hang()
    worker.start()
    sendgrid.server.wait_for(checks + scheduler.TENANT_BYTES // 4_000_000)

    api.wait_for(api.send_webhook(url=receiver.url)["jobId"])

    assert Job.objects.filter(state="sending").count() <= 13
    sendgrid.release()
    worker.drain()
    assert len(sendgrid.received) == 20


@contextmanager
def no_files_left():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    # Not 0, at which poll() fails too and ends the fake servers. The standard streams take all three.
    resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.mark.parametrize("kind", ["address", "name", "smtp", "hosted"])
def test_running_out_of_open_files_spends_no_attempt_and_blames_nobody(api, receiver, smtp, sendgrid, simulation, kind):
    if kind in ("smtp", "hosted"):
        api.post("/providers", smtp.provider) if kind == "smtp" else connect(api, sendgrid)
        job_id = api.send_email(maxAttempts=1, **{"from": "hi@shop.example"})["jobId"]
    else:
        url = receiver.url if kind == "address" else f"http://localhost:{receiver.port}"
        job_id = api.send_webhook(url=url, maxAttempts=1)["jobId"]
    [prepared] = prepare(take_turn(Job.objects.get().lane, 1).claims)
    while sock := http.idle.take((parse_url(sendgrid.url).origin, False, True)):
        sock.close()

    with no_files_left():
        result = send(prepared)
    record([result])

    job = api.job(job_id)
    assert (job["status"], job["attempts"], job["errorCode"]) == ("pending", 0, "server_busy")
    assert not Window.objects.exclude(down_since=None)
    assert not Provider.objects.exclude(failures=0)
    simulation.run(seconds=2)
    assert api.job(job_id)["status"] == "completed"


@pytest.mark.parametrize("step", ["prepare", "send"])
@pytest.mark.parametrize(
    "error", [MemoryError(), OSError(errno.EMFILE, "Too many open files")], ids=["memory", "files"]
)
def test_a_shortage_anywhere_in_a_channel_spends_no_attempt(api, receiver, simulation, monkeypatch, step, error):
    def run_short(*arguments):
        raise error

    job_id = api.send_webhook(url=receiver.url, maxAttempts=1)["jobId"]
    with monkeypatch.context() as short:
        short.setattr(CHANNELS["webhook"], step, run_short)
        simulation.work()

    job = api.job(job_id)
    assert (job["status"], job["attempts"], job["errorCode"]) == ("pending", 0, "server_busy")
    simulation.run(seconds=3)
    assert api.job(job_id)["status"] == "completed"


def test_jobs_wait_for_a_free_thread_when_no_more_can_start(api, receiver, worker, send_batch, monkeypatch):
    start = threading.Thread.start

    def start_one_sender(thread):
        if thread.name.startswith("send_") and thread.name != "send_0":
            raise RuntimeError("can't start new thread")
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", start_one_sender)
    send_batch(api, [{"url": receiver.url}] * 4)

    worker.drain(timeout=10)

    assert list(Job.objects.values_list("state", "attempts")) == [("completed", 1)] * 4
