import re

import pytest

from jobs.models import Job
from tests.support.dkim import is_signed_with, signature_of, start_signing
from tests.support.people import add_topic
from tests.support.submission import MESSAGE
from tests.support.vendors import FAKES, connect

HEADER = b"X-NotifyKit-Topic: comments\r\n"
DATED = b"Date: Mon, 4 Jan 2027 10:00:00 +0100\r\nMessage-ID: <17@shop.example>\r\n" + MESSAGE
BOTH = ["ada@example.com", "kim@example.com"]
ONE_CLICK = re.compile(rb"List-Unsubscribe: <(\S+)>\r\nList-Unsubscribe-Post: List-Unsubscribe=One-Click\r\n")


@pytest.fixture(autouse=True)
def topic(api):
    add_topic(api)


def test_each_recipient_gets_the_same_bytes_under_a_signed_link_of_their_own(client, server, api, nameserver, worker):
    key = start_signing(api, nameserver)

    client.queue(HEADER + DATED, BOTH)
    worker.drain()

    copies = {tuple(sent.recipients): sent.raw for sent in server.received}
    assert sorted(copies) == [(address,) for address in BOTH]
    for raw in copies.values():
        assert raw[ONE_CLICK.search(raw).end() :] == DATED
        assert is_signed_with(raw, key)
        assert "list-unsubscribe-post" in signature_of(raw)["h"]
    assert len({ONE_CLICK.search(raw)[1] for raw in copies.values()}) == 2


def test_a_link_stops_that_topic_for_its_recipient_alone(client, server, api, worker, pages):
    client.queue(HEADER + MESSAGE, BOTH)
    worker.drain()
    [to_kim] = [sent for sent in server.received if sent.recipients == ["kim@example.com"]]
    token = ONE_CLICK.search(to_kim.raw)[1].decode().rpartition("/")[2]
    assert pages.client.post(f"/u/{token}", {"List-Unsubscribe": "One-Click"}).status_code == 200

    client.queue(HEADER + MESSAGE, BOTH)
    worker.drain()

    assert [sent.recipients for sent in server.received[2:]] == [["ada@example.com"]]


@pytest.mark.parametrize("name", FAKES)
def test_every_provider_is_given_the_headers(request, client, api, worker, name):
    vendor = connect(api, request.getfixturevalue(name))

    client.queue(HEADER + DATED, ["kim@example.com"])
    worker.drain()

    [sent] = vendor.received
    headers = {header.lower(): value for header, value in sent.headers.items()}
    assert "/u/" in headers["list-unsubscribe"]
    assert headers["list-unsubscribe-post"] == "List-Unsubscribe=One-Click"
    assert "x-notifykit-topic" not in headers


def test_a_required_topic_makes_one_job_with_no_link(client, server, api, worker):
    add_topic(api, required=True)

    job_id = client.queue(HEADER + DATED, BOTH)
    worker.drain()

    assert [(sent.recipients, sent.raw) for sent in server.received] == [(BOTH, DATED)]
    assert api.job(job_id)["payload"]["topic"] == "comments"


@pytest.mark.parametrize("message", [DATED, b"X-NotifyKit-Idempotency-Key: k\r\n" + MESSAGE], ids=["id", "key"])
def test_a_repeat_makes_no_job_and_other_recipients_do(client, server, message):
    many = [f"reader{number}@example.com" for number in range(15)]

    code, text = client.submit(HEADER + message, many)

    assert (code, text.endswith(" and 5 more"), len(text) < 500) == (250, True, True)
    assert "Already queued" in client.submit(HEADER + message, many[::-1])[1]
    assert Job.objects.count() == 15
    assert "Already" not in client.submit(HEADER + message, BOTH)[1]
    assert "Already queued" in client.submit(HEADER + message, BOTH)[1]
    assert Job.objects.count() == 17


def test_a_refusal_names_the_header(client, server):
    causes = {
        b"X-NotifyKit-Topic: gossip\r\n": "no topic called gossip",
        b"X-NotifyKit-Topic: two words\r\n": "X-NotifyKit-Topic",
        b"X-NotifyKit-Topic:\r\n": "X-NotifyKit-Topic",
        HEADER + b"x-notifykit-topic: news\r\n": "must name one topic",
        HEADER + b"List-Unsubscribe: <mailto:off@shop.example>\r\n": "List-Unsubscribe",
    }

    for headers, cause in causes.items():
        code, text = client.submit(headers + MESSAGE)
        assert (code, cause in text) == (554, True), text
    assert not Job.objects.exists()
