import asyncio
import json
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, aclosing, suppress
from datetime import timedelta
from uuid import uuid4

import psycopg
import pytest
from django.utils import timezone

from feed import streams
from feed.items import FeedState
from notifykit.core.errors import RateLimited
from notifykit.core.server.streams import MAX_FOR_ONE_READER, Stream, Streams
from recipients.models import Subscriber
from tenants.models import Tenant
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


@pytest.mark.both_setups
def test_a_poll_finds_only_the_feeds_that_changed_or_may_no_longer_be_read(api, ada, fill):
    for name in "bob", "cy":
        add_subscriber(api, name)
    keys = {subscriber.external_id: subscriber.id.hex for subscriber in Subscriber.objects.all()}
    fill("Hi")
    Subscriber.objects.filter(external_id="cy").update(erasing_since=timezone.now())

    assert streams.changes_since(dict.fromkeys(keys.values(), 0)) == {keys["ada"]: (1, 1), keys["cy"]: None}
    assert streams.changes_since({keys["ada"]: 1}) == {}
    Tenant.objects.update(suspended=True)
    assert streams.changes_since({keys["ada"]: 1}) == {keys["ada"]: None}


def test_a_slow_reader_gets_only_the_newest_state_and_the_last_to_leave_ends_the_polling(ada, monkeypatch):
    monkeypatch.setattr(streams, "HEARTBEAT_SECONDS", 0.01)
    subscriber_id = Subscriber.objects.get().id

    async def read_slowly():
        async with aclosing(streams.events(subscriber_id, FeedState(), timezone.now() + timedelta(hours=1))) as events:
            await anext(events)
            heartbeat = await anext(events)
            for count in range(1, 1001):
                streams.watcher.announce({subscriber_id.hex: FeedState(count, count)})
            return heartbeat, await anext(events)

    with ThreadPoolExecutor(1) as pool:  # The browser tests leave a loop running on the main thread.
        pieces = pool.submit(asyncio.run, read_slowly()).result()

    assert pieces == (b":\n\n", b'data: {"unread":1000,"version":1000}\n\n')
    streams.watcher.thread.join(20)
    assert (streams.watcher.thread.is_alive(), streams.watcher.versions) == (False, {})


def test_each_tenant_leaves_as_many_streams_for_others_as_it_takes():
    server, counts = Streams(descriptors=160), Counter()

    with ExitStack() as places:
        for tenant_id in uuid4(), uuid4(), uuid4():
            with suppress(RateLimited):
                for _ in range(160):
                    places.enter_context(server.place_for(Stream(None, tenant_id, uuid4())))
                    counts[tenant_id] += 1

    assert list(counts.values()) == [40, 20, 10]
    assert (server.free, server.held) == (80, {})
