"""Makes and changes subscribers. Nothing here lifts a person's "no"."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from notifykit.core.api.fields import Fields
from notifykit.core.errors import Conflict, NotFound, Outdated, TooLarge
from recipients.models import Subscriber
from recipients.preferences.choices import unsubscribe_switch
from recipients.preferences.quiet_hours import recheck_held_jobs
from recipients.subscribers.data import MAX_DATA_BYTES, merged, read_data, write_data
from recipients.subscribers.fields import MASK
from recipients.subscribers.rooms import normalize_room
from recipients.subscribers.search import addresses_of, search_text_of, subscribers_of
from recipients.suppressions.lists import Reason, entries_among
from tenants.models import Tenant

TEXT_COLUMNS = {"phone": "phone", "name": "name", "locale": "locale", "timeZone": "time_zone"}
CLEARED: Fields = dict.fromkeys(("email", "chatUrl", "data", *TEXT_COLUMNS))
CHANGING_COLUMNS = [
    *("email", "email_key", *TEXT_COLUMNS.values(), "sealed_data", "cell_names", "sealed_chat_url"),
    *("chat_room", "choices", "search_text", "updated_at"),
]


class Change(NamedTuple):
    """`fields` are validated `SubscriberFields`. With `from_cells`, their `data` is text from a spreadsheet."""

    external_id: str
    fields: Fields
    replace: bool = False
    from_cells: bool = False


class Saved(NamedTuple):
    subscriber: Subscriber
    created: bool
    changed: bool


@transaction.atomic
def save_subscribers(tenant: Tenant, changes: Sequence[Change]) -> list[Saved]:
    """Make those who are missing and change the rest, all or none. Return one result for each id, still locked."""
    by_id, ours = by_subscriber(changes), create_missing(tenant, changes)
    rows = list(subscribers_of(tenant).filter(external_id__in=by_id).order_by("id").select_for_update(no_key=True))
    if len(rows) < len(by_id):
        raise Conflict("A subscriber was erased while this was being saved. Send it again to make them anew")
    changed = update([row for row in rows if row.id not in ours], by_id)
    return [Saved(row, created=row.id in ours, changed=row in changed) for row in rows]


def by_subscriber(changes: Sequence[Change]) -> dict[str, list[Change]]:
    by_id = defaultdict(list)
    for change in changes:
        by_id[change.external_id].append(change)
    return by_id


def create_missing(tenant: Tenant, changes: Sequence[Change]) -> set[UUID]:
    """Make those who are missing, and return their new ids. If another request makes one first, that id goes unused."""
    by_id = by_subscriber(changes)
    present = subscribers_of(tenant).filter(external_id__in=by_id).values_list("external_id", flat=True)
    new = [Subscriber(tenant=tenant, external_id=external_id) for external_id in sorted(by_id.keys() - set(present))]
    for subscriber in new:
        apply(subscriber, by_id[subscriber.external_id])
    Subscriber.objects.bulk_create(new, ignore_conflicts=True)
    return {subscriber.id for subscriber in new}


@transaction.atomic
def create_subscriber(tenant: Tenant, change: Change) -> Subscriber:
    """Make a subscriber. If one has this id already, raise `Conflict` and leave them as they are."""
    [saved] = save_subscribers(tenant, [change])
    if not saved.created:
        raise Conflict("there is already a subscriber with this id", field="id")
    return saved.subscriber


@transaction.atomic
def change_subscriber(tenant: Tenant, change: Change, *, seen: datetime | None = None) -> Subscriber:
    """Change one who exists. With `seen`, raise `Outdated` unless that is still when they were last saved."""
    rows = subscribers_of(tenant).filter(external_id=change.external_id).select_for_update(no_key=True)
    if (subscriber := rows.first()) is None:
        raise NotFound("There is no subscriber with this id. Make one with PUT")
    if seen and subscriber.updated_at != seen:
        raise Outdated("This subscriber has been changed since you opened the form")
    update([subscriber], {change.external_id: [change]})
    return subscriber


def update(subscribers: Sequence[Subscriber], changes: Mapping[str, Sequence[Change]]) -> set[Subscriber]:
    """Apply changes to locked subscribers, and store and return those who now differ."""
    changed = set()
    left: dict[str, list[tuple[Subscriber, str]]] = defaultdict(list)
    for subscriber in subscribers:
        details, addresses, zone = details_of(subscriber), addresses_of(subscriber), subscriber.time_zone
        apply(subscriber, changes[subscriber.external_id])
        if details_of(subscriber) != details:
            subscriber.updated_at = timezone.now()
            changed.add(subscriber)
            if subscriber.quiet_from is not None and subscriber.time_zone != zone:
                recheck_held_jobs(subscriber)
            for channel, address in addresses.items() - addresses_of(subscriber).items():
                left[channel].append((subscriber, address))
    for channel, pairs in left.items():
        keep_unsubscribes(channel, pairs)
    # An upsert, because `bulk_update` takes many times longer to build its statement.
    Subscriber.objects.bulk_create(changed, update_conflicts=True, unique_fields=["id"], update_fields=CHANGING_COLUMNS)
    return changed


def keep_unsubscribes(channel: str, left: Sequence[tuple[Subscriber, str]]) -> None:
    """Copy to each subscriber the unsubscribes of the address that they are leaving, which may be older than they."""
    entries = entries_among(left[0][0].tenant_id, channel, {address for _, address in left})
    for subscriber, address in left:
        for reason, topic in entries.get(address, ()):
            if reason == Reason.UNSUBSCRIBE:
                subscriber.choices[unsubscribe_switch(channel, topic).key] = False


def details_of(subscriber: Subscriber) -> tuple[object, ...]:
    texts = (getattr(subscriber, column) for column in ("email", *TEXT_COLUMNS.values()))
    return (*texts, subscriber.data, subscriber.cell_names, subscriber.chat_url)


def apply(subscriber: Subscriber, changes: Sequence[Change]) -> None:
    for change in changes:
        fields = CLEARED | change.fields if change.replace else change.fields
        for name, column in TEXT_COLUMNS.items():
            if name in fields:
                setattr(subscriber, column, fields[name] or "")
        if "email" in fields:
            subscriber.email, subscriber.email_key = fields["email"] or ("", "")
        if fields.get("chatUrl", MASK) != MASK:
            subscriber.chat_url = fields["chatUrl"] or ""
            subscriber.chat_room = normalize_room(fields["chatUrl"]) if fields["chatUrl"] else ""
        if "data" in fields:
            apply_data(subscriber, change)
    subscriber.search_text = search_text_of(subscriber)


def apply_data(subscriber: Subscriber, change: Change) -> None:
    before = read_data(subscriber.data)
    data, text = changed_data(before, change)
    cells = {name for name in subscriber.cell_names if name in data and data[name] == before[name]}
    if change.from_cells:
        cells |= {name for name in change.fields["data"] if isinstance(data.get(name), str)}
    subscriber.data, subscriber.cell_names = text, sorted(cells)


def changed_data(before: Fields, change: Change) -> tuple[Fields, str]:
    """Return the data after a change that sets or clears it, and its JSON. Raise `TooLarge` if it cannot be stored."""
    given = change.fields.get("data")
    data = (given or {}) if given is None or change.replace else merged(before, given)
    text = write_data(data) if data else ""
    if len(text.encode()) > MAX_DATA_BYTES:
        raise TooLarge(f"would be over {MAX_DATA_BYTES // 1024} KB for {change.external_id}", field="data")
    return data, text
