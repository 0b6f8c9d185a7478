import os
from datetime import timedelta

import pytest
from django.utils import timezone

from feed.models import Feed, Item
from feed.retention import purge_feed_items
from jobs.models import Job
from notifykit.core.encryption import rotate
from tests.support.feeds import Reader
from tests.support.people import add_subscriber

pytestmark = pytest.mark.both_setups


def test_items_last_as_long_as_the_tenant_says(api, ada, fill):
    for item, days in zip(fill("91", "89", "6"), (91, 89, 6), strict=True):
        Item.objects.filter(id=item).update(created_at=timezone.now() - timedelta(days=days))

    list(purge_feed_items())
    assert ada.titles() == ["6", "89"]
    assert api.patch("/settings", {"feedRetentionDays": 7}).data["feedRetentionDays"] == 7
    list(purge_feed_items())
    assert (ada.titles(), ada.get("/me/feed").data["unread"]) == (["6"], 1)
    assert api.patch("/settings", {"feedRetentionDays": 0}).status_code == 400
    assert api.patch("/settings", {"feedRetentionDays": None}).data["feedRetentionDays"] == 90


def test_a_full_feed_drops_its_oldest_items(api, ada, fill, monkeypatch):
    monkeypatch.setattr("feed.items.MAX_ITEMS", 3)
    add_subscriber(api, "bob")
    fill("Bob's", subscriber="bob")
    fill(*"12345")

    assert (ada.titles(), ada.get("/me/feed").data["unread"]) == (["5", "4", "3"], 3)
    assert Reader(api, "bob").titles() == ["Bob's"]


def test_an_item_outlives_its_job_and_its_key(ada, fill, settings):
    [item] = fill("Hi")
    Job.objects.all().delete()
    settings.ENCRYPTION_KEYS = [os.urandom(32), *settings.ENCRYPTION_KEYS]
    rotate()
    settings.ENCRYPTION_KEYS = settings.ENCRYPTION_KEYS[:1]

    assert ada.titles() == ["Hi"]
    assert ada.post(f"/me/feed/{item}/read").data == {"unread": 0}


@pytest.mark.parametrize("erasure", [{"email": "kim@example.com"}, {"channel": "feed", "address": "kim"}])
def test_an_erasure_removes_their_items_and_their_address_from_others(api, ada, fill, erasure):
    add_subscriber(api, "kim")
    fill("Theirs", subscriber="kim")
    fill("joakim@example.com and kim", url="/people/7", data={"by": "joakim@example.com"})
    fill("Kim@Example.com replied", url="/to?who=kim%40example.com", data=[{"by": "kim@example.com", "price": 1.5}])
    Job.objects.all().delete()
    version = Feed.objects.get(subscriber__external_id="ada").version

    assert api.post("/erasures", erasure).status_code == 200

    assert [(item["title"], item["url"], item["data"]) for item in ada.items()] == [
        ("[erased] replied", None, [{"by": "[erased]", "price": 1.5}]),
        ("joakim@example.com and kim", "/people/7", {"by": "joakim@example.com"}),
    ]
    assert (Item.objects.count(), Feed.objects.get().version) == (2, version + 1)
