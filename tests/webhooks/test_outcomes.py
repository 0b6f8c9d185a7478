"""What becomes of a job, by what its receiver does."""

import socket
import ssl
from datetime import datetime

import pytest
import trustme

from tests.support.receiver import Reply


@pytest.fixture
def deliver(api, worker):
    def deliver(url, **fields):
        job_id = api.send_webhook(url=url, **fields)["jobId"]
        worker.drain()
        return api.job(job_id)

    return deliver


@pytest.mark.parametrize("status", [408, 409, 425, 429, 500, 503])
def test_a_status_that_may_pass_is_retried(deliver, receiver, status):
    receiver.reply_with(status, 204)

    job = deliver(receiver.url)

    assert [log["status"] for log in job["deliveryLogs"]] == ["failed", "success"]


@pytest.mark.parametrize("status", [400, 401, 404, 410])
def test_any_other_4xx_fails_at_once(deliver, receiver, status):
    receiver.reply_with(status)

    job = deliver(receiver.url)

    assert (job["status"], job["errorCode"], len(receiver.received)) == ("failed", f"http_{status}", 1)


def test_a_redirect_is_named_and_not_followed(deliver, receiver):
    receiver.reply_with(Reply(307, {"Location": f"{receiver.url}/moved"}))

    job = deliver(receiver.url)

    assert (job["status"], len(receiver.received)) == ("failed", 1)
    assert f"{receiver.url}/moved" in job["errorMessage"]


def test_retry_after_puts_off_the_next_attempt(api, receiver, worker, wait_until):
    receiver.reply_with(Reply(429, {"Retry-After": 600}))
    job_id = api.send_webhook(url=receiver.url)["jobId"]

    worker.start()
    wait_until(lambda: api.job(job_id)["deliveryLogs"])

    until = datetime.fromisoformat(api.job(job_id)["waiting"]["until"])
    assert until.timestamp() - receiver.received[0].time >= 599


@pytest.mark.both_setups
@pytest.mark.parametrize("headers", [{}, {"Content-Encoding": "gzip"}])
def test_a_reply_that_cannot_be_stored_still_completes_the_job(deliver, receiver, headers):
    receiver.reply_with(Reply(200, headers, b"\x1f\x8b\x00\xff\xfe"))

    assert (deliver(receiver.url)["status"], len(receiver.received)) == ("completed", 1)


def test_a_receiver_that_never_answers_ends_at_the_deadline_as_unknown(deliver, receiver, settings):
    settings.SEND_TIMEOUT_SECONDS = 0.5
    receiver.hang()

    job = deliver(receiver.url, atMostOnce=True)

    assert (job["status"], len(receiver.received)) == ("failed", 1)
    assert "timed out" in job["errorMessage"]


def test_a_200_that_never_finishes_completes_the_job(deliver, receiver, settings):
    settings.SEND_TIMEOUT_SECONDS = 0.5
    receiver.reply_with(Reply(200, {"Content-Length": 10**12}))

    assert (deliver(receiver.url)["status"], len(receiver.received)) == ("completed", 1)


def test_a_lost_reply_is_retried_under_the_same_id(deliver, receiver):
    receiver.reply_with(None, 200)

    job = deliver(receiver.url)

    assert [request.headers["webhook-id"] for request in receiver.received] == [job["id"]] * 2


def test_a_refused_connection_is_retried_even_at_most_once(deliver):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        job = deliver(f"http://127.0.0.1:{not_listening.getsockname()[1]}", atMostOnce=True, maxAttempts=3)

    assert (job["status"], job["errorCode"], job["attempts"]) == ("failed", "unreachable", 3)


def test_an_untrusted_certificate_is_named_and_gets_nothing(deliver, make_receiver):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(context)
    receiver = make_receiver(context)

    job = deliver(receiver.url, maxAttempts=1)

    assert (job["errorCode"], receiver.received) == ("bad_certificate", [])
    assert "certificate was refused" in job["errorMessage"]


def test_a_name_that_resolves_to_a_private_address_fails_without_a_connection(deliver, receiver, settings, monkeypatch):
    settings.ALLOWED_NETWORKS = []
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *args, **options: resolve("127.0.0.1", *args, **options))

    job = deliver(f"https://shop.test:{receiver.port}")

    assert (job["errorCode"], job["attempts"], receiver.connections) == ("blocked_address", 1, [])
    assert "NOTIFYKIT_ALLOWED_NETWORKS" in job["errorMessage"]
