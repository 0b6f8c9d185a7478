import os
from datetime import datetime, timedelta
from urllib.parse import urlsplit

import pytest
from django.test import Client
from django.utils import timezone

from notifykit.core.encryption import rotate
from recipients.models import Subscriber
from recipients.tokens import FOR_API, read_grant
from tenants.models import Tenant
from tests.support.client import Api
from tests.support.people import add_subscriber, add_topic, changes


@pytest.fixture
def made(api):
    add_subscriber(api, locale="de-CH")
    return api.post("/subscribers/ada/token").data


def me(token, method="GET", body=None, **options):
    return Api(None).request(method, "/me/preferences", body, headers={"Authorization": f"Bearer {token}"}, **options)


def page_of(made):
    return Client().get(urlsplit(made["preferencesUrl"]).path)


def test_a_token_reads_and_changes_its_subscribers_preferences(api, made):
    add_topic(api, default="off", locales={"de": {"name": "Kommentare"}})
    Tenant.objects.update(suspended=True)

    reply = me(made["token"], "PATCH", {"topics": {"comments": {"email": False}}})

    assert reply.data == me(made["token"]).data
    assert reply.data["topics"] == {"comments": {"email": False}}
    assert reply.data["available"] == {
        "timeZone": "UTC",
        "topics": [{"key": "comments", "name": "Kommentare", "description": "", "default": "off", "required": False}],
        "channels": [{"key": "email", "name": "E-Mail", "quietHours": False}],
    }
    Tenant.objects.update(suspended=False)
    assert changes(api) == [("topic", "comments", "off", "token")]


def test_only_channels_that_reach_them_are_offered_and_any_takes_a_no(api, made, twilio, worker):
    api.post("/providers", twilio.provider)
    api.patch("/subscribers/ada", {"email": None, "phone": "+447400123456"})
    api.post("/notifications/feed", {"subscriber": "ada", "title": "Hi"})
    worker.drain()

    reply = me(made["token"], "PATCH", {"channels": {"push": False}})

    assert reply.data["channels"] == {"push": False}
    assert reply.data["available"]["channels"] == [
        {"key": "sms", "name": "SMS", "quietHours": True},
        {"key": "feed", "name": "In der App", "quietHours": False},
    ]


def test_each_credential_works_only_in_its_own_place(api, test_api, made):
    assert me(api.key).status_code == me(made["preferencesUrl"].rpartition("/")[2]).status_code == 401
    assert me("é").status_code == me(made["token"][:-2]).status_code == 401
    assert Api(made["token"]).get("/subscribers/ada").status_code == 401
    assert Client().get(f"/u/{made['token']}").status_code == 404
    assert test_api.post("/subscribers/ada/token").status_code == 403
    with_devices = api.post("/subscribers/ada/token", {"devices": True}).data
    assert [read_grant(each["token"], FOR_API).devices for each in (made, with_devices)] == [False, True]


def test_a_tokens_prefix_is_its_subscribers_own(api, made):
    add_subscriber(api, "kim")
    prefix, sealed = made["token"].split(".")
    again, kims = (api.post(f"/subscribers/{name}/token").data["token"].split(".")[0] for name in ("ada", "kim"))

    assert prefix == again != kims
    assert (me(f"{kims}.{sealed}").status_code, me(sealed).status_code) == (401, 200)


def test_it_lasts_an_hour_and_at_most_a_day(api, made, monkeypatch):
    end = datetime.fromisoformat(made["expiresAt"])
    assert timedelta(minutes=59) < end - timezone.now() <= timedelta(hours=1)
    assert api.post("/subscribers/ada/token", {"expiresIn": 86_401}).status_code == 400

    monkeypatch.setattr(timezone, "now", lambda: end + timedelta(seconds=1))

    assert me(made["token"]).body["code"] == "token_expired"
    assert (page_of(made).status_code, "Acme" in page_of(made).text) == (410, True)


def test_it_outlasts_a_rotation_but_not_its_subscriber(api, made, settings):
    settings.ENCRYPTION_KEYS = [os.urandom(32), *settings.ENCRYPTION_KEYS]
    rotate()
    settings.ENCRYPTION_KEYS = settings.ENCRYPTION_KEYS[:1]
    assert (me(made["token"]).status_code, page_of(made).status_code) == (200, 200)

    Subscriber.objects.update(erasing_since=timezone.now())
    assert (me(made["token"]).status_code, page_of(made).status_code) == (401, 410)

    Subscriber.objects.all().delete()
    add_subscriber(api)
    assert (me(made["token"]).status_code, page_of(made).status_code) == (401, 410)


def test_any_origin_can_read_every_reply_and_each_subscriber_has_a_limit(api, made, monkeypatch):
    monkeypatch.setattr("recipients.api.me.REQUESTS_PER_MINUTE", 2)
    token = made["token"]

    replies = [me("", "OPTIONS"), me(""), me(token, "PATCH", raw=b" " * 200_000), me(token, "PATCH", {"a": 1})]
    replies += [me(token), me(token)]

    assert [reply.status_code for reply in replies] == [204, 401, 413, 400, 200, 429]
    assert {reply.headers["Access-Control-Allow-Origin"] for reply in replies} == {"*"}
    assert "Access-Control-Allow-Origin" not in api.get("/subscribers/ada").headers
    add_subscriber(api, "kim")
    assert me(api.post("/subscribers/kim/token").data["token"]).status_code == 200
