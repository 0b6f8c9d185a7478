"""Adds, finds and changes the items of feeds.

A change holds its feed's lock until it commits, so the feed's count and version always match its items. Jobs are locked
before feeds, and feeds in the order of their ids.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from typing import NamedTuple
from uuid import UUID

from django.db import transaction
from django.db.models import Count, F, OuterRef, QuerySet, Subquery
from django.db.models.functions import Coalesce
from django.utils import timezone

from feed.message import Post
from feed.models import UNREAD, Feed, Item
from jobs.events import receive_events
from jobs.models import Job
from jobs.outcomes import Event
from notifykit.core.db.sql import insert, load
from notifykit.core.errors import NotFound
from recipients.models import Subscriber

MAX_ITEMS = 1000
READ = "read"

COUNT_NEW_ITEMS = """
    INSERT INTO feed_feed (subscriber_id, added, unread, version) VALUES {rows}
    ON CONFLICT (subscriber_id) DO UPDATE SET
        added = feed_feed.added + excluded.added,
        unread = feed_feed.unread + excluded.unread,
        version = feed_feed.version + 1
    RETURNING *
"""


class FeedState(NamedTuple):
    unread: int = 0
    version: int = 0


def state_of(subscriber: Subscriber) -> FeedState:
    return FeedState(*Feed.objects.filter(pk=subscriber.id).values_list("unread", "version").first() or ())


def items_of(subscriber: Subscriber) -> QuerySet[Item]:
    return Item.objects.filter(feed=subscriber.id)


def find_item(subscriber: Subscriber, item_id: UUID) -> Item:
    if (item := items_of(subscriber).defer("sealed_content").filter(id=item_id).first()) is None:
        raise NotFound("This feed has no item with this id")
    return item


def add_items(tenant_id: UUID, posts: Mapping[UUID, Post]) -> None:
    """Store each job's post, and drop the oldest items of feeds that are full. Call it inside a transaction."""
    counts = Counter(UUID(post.subscriber_id) for post in posts.values())
    values = chain.from_iterable((feed_id, count, count) for feed_id, count in sorted(counts.items()))
    feeds = load(Feed, COUNT_NEW_ITEMS.format(rows=", ".join(["(%s, %s, %s, 1)"] * len(counts))), *values)
    numbers = {feed.pk: feed.added - counts[feed.pk] for feed in feeds}
    now, items = timezone.now(), []
    for job_id, post in sorted(posts.items()):
        feed_id = UUID(post.subscriber_id)
        numbers[feed_id] += 1
        item = Item(
            id=job_id,
            tenant_id=tenant_id,
            feed_id=feed_id,
            number=numbers[feed_id],
            sensitive=post.sensitive,
            created_at=now,
        )
        item.content = post.content.to_json()
        items.append(item)
    insert(items)
    if full := [feed.pk for feed in feeds if feed.added > MAX_ITEMS]:
        Item.objects.filter(feed__in=full, number__lte=F("feed__added") - MAX_ITEMS).delete()
        note_change(full)


def mark(subscriber: Subscriber, item_id: UUID, **state: bool) -> None:
    """Set whether an item is `read` or `archived`."""
    change_items(subscriber, [find_item(subscriber, item_id).id], **state)


def read_all(subscriber: Subscriber, up_to: UUID | None = None) -> None:
    """Mark the unread items as read, except any that came after `up_to`."""
    unread = items_of(subscriber).filter(UNREAD)
    if up_to:
        unread = unread.filter(number__lte=find_item(subscriber, up_to).number)
    if ids := list(unread.values_list("id", flat=True)):
        change_items(subscriber, ids, read=True)


@transaction.atomic
def change_items(subscriber: Subscriber, ids: Collection[UUID], **state: bool) -> None:
    if state.get("read"):
        event = Event(READ, subscriber.external_id, key=READ)  # A job stores each key once, so only the first counts.
        receive_events([(job, event) for job in Job.objects.filter(id__in=ids)])
    lock([subscriber.id])
    if items_of(subscriber).filter(id__in=ids).exclude(**state).update(**state):
        note_change([subscriber.id])


@contextmanager
def changing(feed_ids: Collection[UUID]) -> Iterator[None]:
    """Lock feeds in a transaction while their items are changed, and then bring their counts up to date."""
    with transaction.atomic():
        lock(feed_ids)
        yield
        note_change(feed_ids)


def lock(feed_ids: Collection[UUID]) -> None:
    list(Feed.objects.filter(pk__in=feed_ids).order_by("pk").select_for_update(no_key=True).values_list("pk"))


def note_change(feed_ids: Collection[UUID]) -> None:
    unread = Item.objects.filter(UNREAD, feed=OuterRef("pk")).values("feed").annotate(count=Count("*")).values("count")
    Feed.objects.filter(pk__in=feed_ids).update(unread=Coalesce(Subquery(unread), 0), version=F("version") + 1)
