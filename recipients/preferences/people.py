"""Reads and changes a person's preferences: those saved on subscribers, together with their addresses' unsubscribes."""

from collections.abc import Mapping
from datetime import time
from typing import NamedTuple
from uuid import UUID

from django.db import transaction

from notifykit.core.errors import NotFound
from recipients.models import PreferenceChange, Subscriber
from recipients.preferences.choices import (
    VALUES,
    AddressChoice,
    Kind,
    Switch,
    choose,
    lock_subscribers_at,
    note_repeated_noes,
    record_of,
    save_for_addresses,
    save_lifted,
    unsubscribe_switch,
)
from recipients.preferences.quiet_hours import recheck_held_jobs
from recipients.subscribers.search import addresses_of, subscribers_at
from recipients.suppressions.lists import Reason, delete_unsubscribe, entries_among

Choices = Mapping[Switch, bool | None]


class QuietHours(NamedTuple):
    start: time
    end: time


def unsubscribes_of(tenant_id: UUID, channel: str, address: str) -> dict[Switch, bool]:
    entries = entries_among(tenant_id, channel, [address]).get(address, ())
    return {unsubscribe_switch(channel, topic): False for reason, topic in entries if reason == Reason.UNSUBSCRIBE}


def choices_of(subscriber: Subscriber) -> dict[Switch, bool]:
    """Return what a subscriber has chosen. An unsubscribe of their address counts as their "no"."""
    choices = {Switch.from_key(key): value for key, value in subscriber.choices.items()}
    for channel, address in addresses_of(subscriber).items():
        choices |= unsubscribes_of(subscriber.tenant_id, channel, address)
    return choices


def choices_at(tenant_id: UUID, channel: str, address: str) -> dict[Switch, bool]:
    """Return the choices that bind an address. Where several subscribers share it, any "no" wins."""
    choices: dict[Switch, bool] = {}
    for saved in subscribers_at(tenant_id, channel, [address]).values_list("choices", flat=True):
        for key, value in saved.items():
            if (switch := Switch.from_key(key)).channel == channel:
                choices[switch] = value and choices.get(switch, True)
    return choices | unsubscribes_of(tenant_id, channel, address)


def quiet_hours_of(subscriber: Subscriber) -> QuietHours | None:
    start, end = subscriber.quiet_from, subscriber.quiet_to
    return None if start is None or end is None else QuietHours(start, end)


@transaction.atomic
def save_choices(subscriber: Subscriber, choices: Choices, source: str) -> None:
    """Save a subscriber's choices, and record those that change. Only a yes lifts an unsubscribe of their address."""
    lock(subscriber)
    tenant_id, addresses, records = subscriber.tenant_id, addresses_of(subscriber), []
    repeated = []
    for switch, value in sorted(choices.items()):
        changed = choose(subscriber, switch, value)
        if value and switch.kind != Kind.CHANNEL and switch.channel in addresses:
            lifted = delete_unsubscribe(tenant_id, switch.channel, addresses[switch.channel], switch.topic)
            changed = changed or bool(lifted)
        if changed:
            records.append(record_of(tenant_id, switch, value, source, subscriber=subscriber))
        elif value is False:
            repeated.append(switch)
    note_repeated_noes(subscriber.id, repeated)
    if records:
        subscriber.save(update_fields=["choices"])
        PreferenceChange.objects.bulk_create(records)


@transaction.atomic
def save_quiet_hours(subscriber: Subscriber, hours: QuietHours | None, source: str) -> None:
    lock(subscriber)
    if hours != quiet_hours_of(subscriber):
        subscriber.quiet_from, subscriber.quiet_to = hours or (None, None)
        subscriber.save(update_fields=["quiet_from", "quiet_to"])
        recheck_held_jobs(subscriber)
        value = f"{hours.start:%H:%M}-{hours.end:%H:%M}" if hours else VALUES[False]
        PreferenceChange.objects.create(
            tenant_id=subscriber.tenant_id, subscriber=subscriber, kind=Kind.QUIET_HOURS, value=value, source=source
        )


@transaction.atomic
def turn_on_at(tenant_id: UUID, address: str, switch: Switch, source: str) -> None:
    """Save a yes that speaks for an address: lift its unsubscribe, and save it on the subscribers who have it."""
    subscribers = lock_subscribers_at(tenant_id, switch.channel, {address})
    lifted = "" if switch.kind == Kind.CHANNEL else delete_unsubscribe(tenant_id, switch.channel, address, switch.topic)
    choice = AddressChoice(address, lifted or address, switch, True, is_new=bool(lifted))
    if lifted:
        save_lifted(tenant_id, subscribers, choice, source)
    else:
        save_for_addresses(tenant_id, subscribers, [choice], source)


def lock(subscriber: Subscriber) -> None:
    """Lock a subscriber, and read their row again."""
    try:
        subscriber.refresh_from_db(from_queryset=Subscriber.objects.select_for_update(no_key=True))
    except Subscriber.DoesNotExist:
        raise NotFound("This subscriber has been erased") from None
