import time
from email.utils import formatdate

import pytest

from notifykit.core.net import http
from tests.support.receiver import Reply

OK = b"HTTP/1.1 200 OK\r\n"


def post(receiver, **options):
    return http.request("POST", receiver.url, headers={}, body=b"{}", **options)


def answering(receiver, start, *, then_for_ever=b"", pause=0):
    def respond(request):
        request.connection.sendall(start)
        while then_for_ever:
            request.connection.sendall(then_for_ever)
            time.sleep(pause)

    receiver.respond = respond
    return receiver


@pytest.mark.parametrize(
    ("raw", "body"),
    [
        (OK + b"Transfer-Encoding: chunked\r\n\r\n1\r\nh\r\n1\r\ni\r\n0\r\n\r\n", b"hi"),
        (b"HTTP/1.0 200 OK\r\n\r\nhi", b"hi"),
        (b"HTTP/1.1 200\nContent-Length: 2\n\nhi", b"hi"),
        (b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\n\r\n" + OK + b"Content-Length: 2\r\n\r\nhi", b"hi"),
        (OK + b"Content-Length: 99\r\n\r\nhi", b"hi"),
        (OK + b"Content-Length: 2\r\n\r\nhi and more", b"hi"),
        (OK + b"Content-Length: 2\r\n\r\nhiHTTP/1.1 500 No\r\nContent-Length: 2\r\n\r\nno", b"hi"),
        (OK + b"Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\nzz\r\n", b"hi"),
        (OK + b"Content-Length: many\r\n\r\n", b""),
        (OK + b"not a \x00 header\r\n\r\n", b""),
        (OK, b""),
    ],
)
def test_a_status_stands_whatever_follows_it(receiver, raw, body):
    reply = post(answering(receiver, raw))

    assert (reply.status, reply.body) == (200, body)


@pytest.mark.parametrize("raw", [b"", b"220 mail.test ESMTP\r\n", b"HTTP/1.1 20", b"HTTP/1.1 100 Continue\r\n\r\n"])
def test_without_a_final_status_the_reply_is_lost(receiver, raw):
    with pytest.raises(http.ReplyLost):
        post(answering(receiver, raw))

    assert len(receiver.received) == 1


@pytest.mark.parametrize(
    ("start", "endless"),
    [(OK + b"\r\n", b"x" * 999), (OK, b"X-More: 1\r\n" * 99), (OK + b"X-Long: ", b"x" * 999)],
    ids=["body", "headers", "one header"],
)
def test_an_endless_reply_is_cut_off_without_waiting_for_the_deadline(receiver, start, endless):
    reply = post(answering(receiver, start, then_for_ever=endless), max_bytes=100, timeout=3600)

    assert reply.status == 200
    assert len(reply.body) <= 100


@pytest.mark.parametrize("start", [OK + b"X-Slow: ", OK + b"\r\n"])
def test_a_reply_that_drips_keeps_its_status_at_the_deadline(receiver, start):
    assert post(answering(receiver, start, then_for_ever=b"x", pause=0.02), timeout=0.5).status == 200


def test_the_rest_of_a_long_reply_is_not_taken_for_the_next_one(receiver):
    receiver.reply_with(Reply(500, body=b"x" * 200_000), Reply(201, body="second"))

    assert post(receiver, max_bytes=10).body == b"x" * 10
    assert post(receiver).body == b"second"


def asked_to_wait(value):
    return http.retry_after(http.Reply(429, {"retry-after": value}, b""))


@pytest.mark.parametrize(
    ("value", "seconds"),
    [("7", 7), ("0.5", 0.5), ("Sun, 06 Nov 1994 08:49:37 GMT", 0), ("Sun Nov  6 08:49:37 1994", 0)],
)
def test_retry_after_is_seconds_or_a_date(value, seconds):
    assert asked_to_wait(value) == seconds


def test_a_date_to_come_gives_the_seconds_until_then():
    assert asked_to_wait(formatdate(time.time() + 600, usegmt=True)) == pytest.approx(600, abs=30)


@pytest.mark.parametrize("value", ["", "soon", "nan", "inf", "-5", "1e9", "9" * 400, "²", "1 Jan 99999999999 0:0 GMT"])
def test_a_retry_after_that_makes_no_sense_is_ignored(value):
    assert asked_to_wait(value) is None
