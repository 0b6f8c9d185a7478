"""Adds, finds and removes subscribers' devices."""

from collections.abc import Collection, Mapping
from datetime import datetime
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from notifykit.core.db.sql import load, placeholders
from notifykit.core.errors import Forbidden, NotFound
from push.message import CHANNEL
from push.models import Device
from push.targets import Target
from recipients.models import Subscriber
from recipients.preferences.people import lock
from recipients.suppressions.lists import Reason, entries_for

MAX_DEVICES = 20


@transaction.atomic
def add_device(subscriber: Subscriber, target: Target) -> tuple[Device, bool]:
    """Give a subscriber a device, taking it from whoever had it. Return it, and whether it is new to them."""
    lock(subscriber)
    if subscriber.erasing_since:
        raise NotFound("This subscriber is being erased")
    theirs = set(Device.objects.filter(subscriber=subscriber).values_list("address", flat=True))
    is_new = target.address not in theirs
    if is_new and len(theirs) >= MAX_DEVICES:
        raise Forbidden(f"A subscriber has at most {MAX_DEVICES} devices. Remove one first", code="too_many_devices")
    sealed = Device(tenant_id=subscriber.tenant_id, address=target.address)
    sealed.target_text = target.to_text()
    values = {"service": target.service, "sealed_target": sealed.sealed_target, "registered_at": timezone.now()}
    device, _ = Device.objects.update_or_create(
        tenant_id=sealed.tenant_id, address=sealed.address, defaults={"subscriber": subscriber, **values}
    )
    # A device that registers is alive, whatever its service said before.
    entries_for(subscriber.tenant_id, CHANNEL, target.address).filter(reason=Reason.HARD_BOUNCE).delete()
    return device, is_new


@transaction.atomic
def remove_device(subscriber: Subscriber, address: str) -> bool:
    """Remove a device if it is still this subscriber's, and return whether it was."""
    deleted, _ = Device.objects.filter(subscriber=subscriber, address=address).delete()
    return bool(deleted)


def devices_of(subscriber_ids: Collection[UUID]) -> list[Device]:
    if not subscriber_ids:
        return []
    # In SQL, because a batch of pushes can name a thousand subscribers.
    sql = f"SELECT * FROM push_device WHERE subscriber_id IN {placeholders(subscriber_ids)} ORDER BY id"
    return load(Device, sql, *subscriber_ids)


def remove_dead_devices(tenant_id: UUID, dead: Mapping[str, datetime]) -> set[str]:
    """Remove the devices that were found dead by a try begun at these times. Call it in a transaction.

    Returns the addresses that stay, because they have been registered again since.
    """
    devices = list(Device.objects.filter(tenant=tenant_id, address__in=dead).order_by("id").select_for_update())
    alive = {device.address for device in devices if device.registered_at > dead[device.address]}
    Device.objects.filter(id__in=[device.id for device in devices if device.address not in alive]).delete()
    return alive
