"""A tenant's lists of subscribers. To change who is in one, lock the subscribers first and then the list."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from uuid import UUID

from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from notifykit.core.api.pagination import Span
from notifykit.core.db.sql import insert_values
from notifykit.core.errors import Conflict, Invalid, NotFound, Outdated, Problem
from recipients.models import Membership, Subscriber, SubscriberList
from recipients.subscribers.search import subscribers_with
from tenants.deletion import erase
from tenants.lifecycle import lock_tenant
from tenants.models import Tenant


def lists_of(tenant: Tenant) -> QuerySet[SubscriberList]:
    return SubscriberList.objects.filter(tenant=tenant, deleted_at=None).order_by("key")


def lists_with(subscriber: Subscriber) -> QuerySet[SubscriberList]:
    return SubscriberList.objects.filter(memberships__subscriber=subscriber, deleted_at=None).order_by("key")


def find_list(tenant: Tenant, key: str) -> SubscriberList:
    if (found := lists_of(tenant).filter(key=key).first()) is None:
        raise NotFound(f"There is no list called {key}")
    return found


def list_called(tenant: Tenant, key: str) -> SubscriberList:
    """Return the list that a request's `list` names, or raise `Invalid`."""
    if (found := lists_of(tenant).filter(key=key).first()) is None:
        message = f"there is no list called {key}. Make it with PUT /api/v1/lists/{key}"
        raise Invalid(message, field="list", code="no_list")
    return found


@transaction.atomic
def save_list(
    tenant: Tenant, key: str, name: str = "", *, only_new: bool = False, seen: datetime | None = None
) -> SubscriberList:
    """Make a list, or rename it. With `seen`, raise `Outdated` unless that is still when it was last saved."""
    lock_tenant(tenant)
    current = lists_of(tenant).filter(key=key).first()
    if current and only_new:
        raise Conflict(f"there is already a list called {key}", field="key")
    if seen and (current is None or current.updated_at != seen):
        raise Outdated("This list has been renamed or deleted since you opened it")
    saved = current or SubscriberList(tenant=tenant, key=key)
    saved.name, saved.updated_at = name or key, timezone.now()
    saved.save(update_fields=["name", "updated_at"] if current else None)
    return saved


@transaction.atomic
def delete_list(tenant: Tenant, key: str, *, seen: datetime | None = None) -> None:
    """Delete a list at once, however long it is. Its subscribers stay. `seen` is as for `save_list`."""
    lock_tenant(tenant)
    if seen and find_list(tenant, key).updated_at != seen:
        raise Outdated("This list has been renamed or made anew since you opened it, so it was not deleted")
    if not lists_of(tenant).filter(key=key).update(deleted_at=timezone.now()):
        raise NotFound(f"There is no list called {key}")


def purge_deleted_lists() -> Iterator[None]:
    yield from erase(SubscriberList.objects.exclude(deleted_at=None))


def members_of(group: SubscriberList) -> QuerySet[Subscriber]:
    return Subscriber.objects.filter(memberships__list=group)


def newest_members(group: SubscriberList, span: Span) -> list[Subscriber]:
    return subscribers_with(span.ids_in(group.memberships.all(), "subscriber_id"))


@transaction.atomic
def add_members(group: SubscriberList, external_ids: Sequence[str]) -> int:
    """Add subscribers by the tenant's ids, all or none, and return how many were not in the list."""
    found = lock_subscribers(group, external_ids)
    unknown = [(index, name) for index, name in enumerate(external_ids) if name not in found]
    if unknown:
        problems = (Problem(f"subscribers.{index}", f"there is no subscriber {name}") for index, name in unknown)
        raise Invalid.of(problems, code="no_subscriber")
    return add_locked(group, found.values())


def add_locked(group: SubscriberList, subscriber_ids: Collection[UUID]) -> int:
    """Add subscribers whom this transaction has locked, and return how many were not in the list."""
    lock_list(group)
    present = group.memberships.filter(subscriber__in=subscriber_ids).values_list("subscriber", flat=True)
    new = sorted(set(subscriber_ids) - set(present))
    now = timezone.now()
    insert_values(Membership, [(group.id, subscriber_id, now) for subscriber_id in new])
    resize(group, len(new))
    return len(new)


@transaction.atomic
def remove_members(group: SubscriberList, external_ids: Sequence[str]) -> int:
    """Remove subscribers by the tenant's ids, and return how many were in the list."""
    found = lock_subscribers(group, external_ids)
    lock_list(group)
    removed, _ = group.memberships.filter(subscriber__in=found.values()).delete()
    resize(group, -removed)
    return removed


def leave_all_lists(subscriber: Subscriber) -> None:
    """Take a subscriber whom this transaction has locked out of every list."""
    theirs = SubscriberList.objects.filter(id__in=subscriber.memberships.values("list"))
    locked = list(theirs.order_by("id").select_for_update(no_key=True).values_list("id", flat=True))
    SubscriberList.objects.filter(id__in=locked).update(size=F("size") - 1)
    subscriber.memberships.all().delete()


def lock_subscribers(group: SubscriberList, external_ids: Collection[str]) -> dict[str, UUID]:
    subscribers = Subscriber.objects.filter(tenant=group.tenant_id, external_id__in=external_ids)
    return dict(subscribers.order_by("id").select_for_update(no_key=True).values_list("external_id", "id"))


def lock_list(group: SubscriberList) -> None:
    """Lock a list, and read its size again."""
    rows = SubscriberList.objects.filter(id=group.id, deleted_at=None).select_for_update(no_key=True)
    if (size := rows.values_list("size", flat=True).first()) is None:
        raise NotFound(f"The list {group.key} has been deleted")
    group.size = size


def resize(group: SubscriberList, change: int) -> None:
    if change:
        group.size += change
        group.save(update_fields=["size"])
