import re
from datetime import timedelta

import pytest
from django.utils import timezone

from feed.models import Item
from recipients.api.me import REQUESTS_PER_MINUTE
from tenants.models import Tenant
from tests.support.client import Api
from tests.support.feeds import Reader, post
from tests.support.people import add_subscriber
from tests.support.threads import at_once


def test_pages_go_from_the_newest_whatever_arrives_meanwhile(ada, fill):
    fill("1", "2", "3")
    first = ada.get("/me/feed?limit=2").data
    fill("4")
    second = ada.get(f"/me/feed?limit=2&cursor={first['pagination']['nextCursor']}").data

    assert [[item["title"] for item in page["data"]] for page in (first, second)] == [["3", "2"], ["1"]]
    assert (first["unread"], second["unread"], second["pagination"]["nextCursor"]) == (3, 4, None)


def test_each_change_returns_the_count_and_is_safe_to_repeat(ada, fill):
    one, two, _ = fill("1", "2", "3")
    steps = [(one, "read", 2), (one, "read", 2), (two, "archive", 1), (one, "unread", 2), (one, "unread", 2)]

    for item, action, unread in steps:
        assert ada.post(f"/me/feed/{item}/{action}").data == {"unread": unread}
    assert (ada.titles(), ada.titles("archived=true")) == (["3", "1"], ["2"])
    assert ada.post("/me/feed/read-all").data == {"unread": 0}
    assert ada.post(f"/me/feed/{two}/unarchive").data == {"unread": 1}
    assert (ada.titles("read=false"), ada.titles("read=true")) == (["2"], ["3", "1"])


def test_read_all_spares_what_came_after_the_item_that_was_seen_even_from_an_older_job(api, ada, fill, worker):
    late = post(api, title="Late", sendAt=(timezone.now() + timedelta(days=1)).isoformat())
    _, seen = fill("1", "2")
    api.post(f"/notifications/jobs/{late}/send-now")
    worker.drain()

    assert ada.post("/me/feed/read-all", {"upTo": seen}).data == {"unread": 1}
    assert [(item["title"], item["read"]) for item in ada.items()] == [("Late", False), ("2", True), ("1", True)]


def test_the_first_read_is_an_event_on_the_job(api, ada, add, fill, receiver, worker):
    add("/status", ["feed.read"])
    one, two = fill("1", "2")
    for action in "read", "unread", "read":
        ada.post(f"/me/feed/{one}/{action}")
    ada.post("/me/feed/read-all")
    worker.drain()

    heard = [request.json() for request in receiver.received]
    assert sorted((event["type"], event["data"]["jobId"], event["data"]["recipient"]) for event in heard) == [
        ("feed.read", one, "ada"),
        ("feed.read", two, "ada"),
    ]
    assert [event["type"] for event in api.job(one)["events"]] == ["delivered", "read"]


def test_a_token_reaches_only_its_own_feed(api, make_api, ada, fill):
    [item] = fill("Private")
    other_tenant = make_api()
    add_subscriber(api, "bob")
    add_subscriber(other_tenant, "ada")

    for stranger in Reader(api, "bob"), Reader(other_tenant, "ada"):
        assert stranger.items() == stranger.items(f"cursor={item}") == []
        for action in "read", "unread", "archive", "unarchive":
            assert stranger.post(f"/me/feed/{item}/{action}").status_code == 404
        assert stranger.post("/me/feed/read-all", {"upTo": item}).status_code == 404
        assert stranger.post("/me/feed/read-all").data == {"unread": 0}
    assert ada.get("/me/feed").data["unread"] == 1
    for path in "/me/feed", "/me/stream", f"/me/stream?token={api.key}", f"/me/feed?token={ada.token}":
        refused = api.get(path)
        assert (refused.status_code, refused.headers["Access-Control-Allow-Origin"]) == (401, "*")
    Tenant.objects.update(suspended=True)
    assert ada.get("/me/feed").status_code == ada.get("/me/stream").status_code == 403


@pytest.mark.both_setups
def test_the_count_is_right_when_tabs_and_a_worker_race(api, ada, fill, send_batch, worker):
    ids = fill(*"abcd")
    paths = ["read-all", *(f"{item}/{action}" for item in ids for action in ("read", "unread", "archive"))]
    worker.start()
    send_batch(api, [{"type": "feed", "subscriber": "ada", "title": "New", "orderingKey": "in-order"}] * 10)
    statuses = at_once(len(paths), lambda index: ada.post(f"/me/feed/{paths[index]}").status_code)
    worker.drain()

    assert (set(statuses), Item.objects.count()) == ({200}, 14)
    assert ada.get("/me/feed").data["unread"] == len(ada.items("read=false"))


def test_busy_tabs_do_not_use_up_the_subscribers_limit(ada):
    assert {ada.get("/me/feed").status_code for _ in range(REQUESTS_PER_MINUTE + 1)} == {200}
    assert ada.get("/me/preferences").status_code == 200


def test_under_plain_wsgi_a_stream_is_one_event_and_a_time_to_come_back(ada, fill):
    fill("Hi")
    reply = Api(None).get(f"/me/stream?token={ada.token}")

    assert reply.headers["Content-Type"] == "text/event-stream"
    assert re.fullmatch(rb'retry: \d{4}\n\ndata: {"unread":1,"version":1}\n\n', reply.content)
