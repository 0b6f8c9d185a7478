"""Removes from feeds what is too old, and what mentions a person who is erased."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any
from urllib.parse import unquote

from django.db.models import Exists, OuterRef
from django.utils import timezone
from rest_framework import serializers

from feed.items import changing
from feed.message import Content
from feed.models import Item, Retention
from jobs.channels import ChannelSettings
from notifykit.core.api.envelope import to_json
from notifykit.core.api.fields import Fields, Schema, StrictIntegerField
from notifykit.core.db.batches import BATCH_SIZE, batches_of_rows
from recipients.erasure import Person
from recipients.subscribers.data import read_data
from tenants.models import Tenant

DEFAULT_DAYS = 90
MAX_DAYS = 3650


class FeedSettings(Schema):
    feedRetentionDays = StrictIntegerField(
        min_value=1,
        max_value=MAX_DAYS,
        required=False,
        label="Days to keep items",
        style={"help": f"Then an item leaves its feed, read or not. Empty means {DEFAULT_DAYS}."},
        help_text=f"How long a feed keeps an item. `null` returns to {DEFAULT_DAYS}.",
    )


class FeedSettingsSerializer(serializers.Serializer[Any]):
    feedRetentionDays = serializers.IntegerField()


def read_settings(tenant: Tenant) -> Fields:
    chosen = Retention.objects.filter(tenant=tenant).first()
    return {"feedRetentionDays": chosen.days if chosen else DEFAULT_DAYS}


def change_settings(tenant: Tenant, given: Fields) -> None:
    if days := given["feedRetentionDays"]:
        Retention.objects.update_or_create(tenant=tenant, defaults={"days": days})
    else:
        Retention.objects.filter(tenant=tenant).delete()


SETTINGS = ChannelSettings(FeedSettings, FeedSettingsSerializer, read_settings, change_settings)


def purge_feed_items() -> Iterator[None]:
    tenants = Tenant.objects.filter(Exists(Item.objects.filter(tenant=OuterRef("id"))))
    for tenant_id, days in list(tenants.values_list("id", "feed_retention__days")):
        cutoff = timezone.now() - timedelta(days=days or DEFAULT_DAYS)
        old = Item.objects.filter(tenant=tenant_id, created_at__lt=cutoff).order_by("created_at")
        while feed_by_item := dict(old.values_list("id", "feed")[:BATCH_SIZE]):
            with changing(set(feed_by_item.values())):
                Item.objects.filter(id__in=feed_by_item).delete()
            yield


def erase_from_items(person: Person) -> Iterator[None]:
    """Take an address out of the items that mention it. A subscriber's own items are deleted with their row."""
    for batch in batches_of_rows(Item.objects.filter(tenant=person.tenant), "sealed_content"):
        if found := [item for item in batch if mentions(Content.from_json(item.content), person)]:
            with changing({item.feed_id for item in found}):
                for item in Item.objects.filter(id__in=[item.id for item in found]):  # Another erasure may have run.
                    item.content = without(Content.from_json(item.content), person).to_json()
                    item.save(update_fields=["sealed_content"])
        yield


def mentions(content: Content, person: Person) -> bool:
    return without(content, person) != content


def without(content: Content, person: Person) -> Content:
    """Return the content without the address. A link that has it goes whole, as it would lead nowhere."""
    data = read_data(content.data)
    cleaned_data = person.removed_from_data(data)
    return Content(
        title=person.removed_from(content.title),
        body=person.removed_from(content.body),
        url="" if person.is_in(content.url) or person.is_in(unquote(content.url)) else content.url,
        data=content.data if cleaned_data == data else to_json(cleaned_data),
    )
