"""A server may close a kept connection just as we send on it. Only a call that is safe to repeat is sent again."""

import socket
import threading
import time

import pytest

from jobs.models import Job
from notifykit.core.net import http
from tests.support.vendors import connect
from tests.support.waiting import wait_until


def drop_next(receiver, when=lambda request: True, then=None):
    """Hang up, without a byte of reply, on the next matching request that comes on a connection used before."""
    usual, dropped = receiver.respond, []

    def respond(request):
        reused = sum(earlier.connection is request.connection for earlier in receiver.received) > 1
        if reused and not dropped and when(request):
            dropped.append(request)
            return None
        return then(request) if dropped and then else usual(request)

    receiver.respond = respond
    return dropped


def send_until(dropped, worker, send):
    """Returns the id of the job that met a kept connection. On a slow machine, the first one kept may expire."""
    worker.start()
    for _ in range(10):
        job_id = send()["jobId"]
        wait_until(lambda: not Job.objects.filter(finished_at=None).exists())
        if dropped:
            return job_id
    pytest.fail("No connection was used twice.")


def get(receiver, **options):
    return http.request("GET", receiver.url, headers={}, repeatable=True, **options)


@pytest.fixture
def warm(receiver):
    """A receiver to which a guarded and an unguarded connection stand open."""
    for guarded in (True, False):
        http.request("GET", receiver.url, headers={}, guarded=guarded)
    return receiver


def test_a_repeatable_call_is_repeated_on_a_new_connection(warm):
    drop_next(warm)

    assert get(warm).status == 200
    assert [warm.connections.index(request.connection) for request in warm.received[2:]] == [0, 2]


def test_a_call_is_repeated_only_once(warm):
    warm.reply_with(None)

    with pytest.raises(http.ReplyLost):
        get(warm)
    assert len(warm.received) == 4


def test_a_new_connection_that_is_closed_is_no_race(receiver):
    receiver.reply_with(None)

    with pytest.raises(http.ReplyLost):
        get(receiver)
    assert len(receiver.received) == 1


def test_a_reply_that_had_begun_is_no_race(warm):
    warm.respond = lambda request: request.connection.sendall(b"HTT")

    with pytest.raises(http.ReplyLost):
        get(warm)
    assert len(warm.received) == 3


def test_a_repeat_that_cannot_connect_does_not_claim_that_nothing_was_sent(warm):
    def stop_listening(request):
        warm.shutdown()
        warm.socket.shutdown(socket.SHUT_RDWR)

    warm.respond = stop_listening

    with pytest.raises(http.ReplyLost):
        get(warm)


def test_the_repeat_has_only_what_is_left_of_the_deadline(warm):
    def hang_up_late(request):
        warm.hang()
        threading.Event().wait(3)

    warm.respond = hang_up_late
    started = time.monotonic()

    with pytest.raises(http.ReplyLost, match="timed out"):
        get(warm, timeout=5)
    assert len(warm.received) == 4
    assert time.monotonic() - started < 7.9  # A whole new deadline would end after 8 seconds.


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE"])
def test_a_webhook_is_never_repeated_unseen(api, worker, receiver, method):
    dropped = drop_next(receiver)
    job_id = send_until(dropped, worker, lambda: api.send_webhook(url=receiver.url, method=method, atMostOnce=True))

    assert api.job(job_id)["status"] == "failed"
    assert [request.headers["webhook-id"] for request in receiver.received].count(job_id) == 1


def test_a_providers_key_is_checked_despite_the_race(api, vendor):
    http.request("GET", vendor.server.url, headers={}, guarded=False)
    dropped = drop_next(vendor.server)

    connect(api, vendor)

    assert [request.method for request in dropped] == ["GET"]


def send_into_the_race(api, worker, vendor, then=None):
    """Returns the job of an email that met the race, and how often it was posted."""
    connect(api, vendor)
    dropped = drop_next(vendor.server, when=lambda request: b"ada@example.com" in request.body, then=then)
    job_id = send_until(dropped, worker, lambda: api.send_email(atMostOnce=True, **{"from": "billing@shop.example"}))
    return api.job(job_id), sum(request.body == dropped[0].body for request in vendor.server.received)


def test_a_send_with_an_idempotency_key_is_repeated_at_once(api, worker, resend):
    job, posts = send_into_the_race(api, worker, resend)

    assert (job["status"], posts) == ("completed", 2)
    assert (job["attempts"], len(job["deliveryLogs"])) == (1, 2)


@pytest.mark.parametrize("status", [401, 429, 503])
def test_a_repeat_that_is_turned_away_leaves_the_first_send_in_doubt(api, worker, resend, status):
    job, _ = send_into_the_race(api, worker, resend, then=lambda request: status)

    assert job["status"] == "failed"
    assert job["deliveryLogs"][0]["possibleDuplicate"]


@pytest.mark.parametrize("name", ["sendgrid", "postmark"])
def test_a_send_without_an_idempotency_key_is_never_repeated_unseen(api, worker, request, name):
    job, posts = send_into_the_race(api, worker, request.getfixturevalue(name))

    assert (job["status"], posts) == ("failed", 1)
    assert [log["possibleDuplicate"] for log in job["deliveryLogs"]] == [True]
