"""Streams, from real processes."""

import json
import signal

import psycopg
import pytest

from notifykit.core.server.streams import MAX_FOR_ONE_READER
from tests.support.feeds import EventStream, Reader, post
from tests.support.people import add_subscriber
from tests.support.ports import free_port
from tests.support.servers import RedisServer


@pytest.fixture
def listen(request):
    def listen(url, token, **options):
        stream = EventStream(url, token, **options)
        request.addfinalizer(stream.close)
        return stream

    return listen


@pytest.mark.only_on("embedded")
def test_a_stream_follows_its_feed_until_something_ends_it(deployment, listen, wait_until):
    # One journey, because starting a server is most of its time.
    url = deployment.up(NOTIFYKIT_LOG_LEVEL="debug", NOTIFYKIT_SEND_TIMEOUT_SECONDS=600).url
    api = deployment.create_tenant()
    for name in "ada", "bob", "cy":
        add_subscriber(api, name)
    ada, bob, cy = (Reader(api, name) for name in ("ada", "bob", "cy"))
    tabs = [listen(url, ada.token), listen(url, ada.token, in_query=True)]
    bobs, brief = listen(url, bob.token), listen(url, Reader(api, "bob", expiresIn=3).token)
    headers = tabs[0].reply.headers
    assert (headers["Content-Type"], headers["Access-Control-Allow-Origin"]) == ("text/event-stream", "*")
    assert [stream.next() for stream in (*tabs, bobs, brief)] == [{"unread": 0, "version": 0}] * 4

    item = post(api)
    assert [tab.next() for tab in tabs] == [{"unread": 1, "version": 1}] * 2
    ada.post(f"/me/feed/{item}/read")
    assert [tab.next() for tab in tabs] == [{"unread": 0, "version": 2}] * 2
    assert listen(url, ada.token).next() == {"unread": 0, "version": 2}

    assert brief.next() is None
    api.delete("/subscribers/bob")
    assert bobs.next() is None

    many = [listen(url, cy.token) for _ in range(MAX_FOR_ONE_READER)]
    refused = listen(url, cy.token).reply
    assert (refused.status, json.load(refused)["code"]) == (429, "too_many_streams")
    assert (refused.headers["Retry-After"], refused.headers["Access-Control-Allow-Origin"]) == ("30", "*")
    assert refused.headers.get_all("Content-Type") == ["application/json"]
    many[0].close()
    wait_until(lambda: listen(url, cy.token).reply.status == 200)

    assert deployment.server.stop() == 0  # Waiting for the streams would take 600 s.
    assert [tab.next() for tab in tabs] == [None, None]
    assert ada.token not in deployment.logs
    assert "ERROR" not in deployment.logs


@pytest.mark.only_on("production")
def test_every_web_process_reports_changes_without_redis_and_after_an_outage(make_deployment, listen):
    with RedisServer() as redis:
        deployment, port = make_deployment(REDIS_URL=redis.url()).up(), free_port()
        second = deployment.add_web(port=port)
        api = deployment.create_tenant()
        add_subscriber(api)
        ada = Reader(api)
        tabs = [listen(url, ada.token) for url in (deployment.url, f"http://127.0.0.1:{port}")]
        assert [tab.next()["unread"] for tab in tabs] == [0, 0]
    item = post(api)
    assert [tab.next()["unread"] for tab in tabs] == [1, 1]

    with psycopg.connect(deployment.env["DATABASE_URL"], autocommit=True) as database:
        others = "datname = current_database() AND pid <> pg_backend_pid()"
        database.execute(f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE {others}")
    assert ada.post(f"/me/feed/{item}/archive").data == {"unread": 0}
    assert [tab.next()["unread"] for tab in tabs] == [0, 0]

    second.signal(signal.SIGTERM)
    assert tabs[1].next() is None
    assert deployment.server.stop() == second.wait() == 0
    assert "Traceback" not in second.log
