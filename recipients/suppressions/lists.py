"""A tenant's list of the addresses that get nothing on a channel. Addresses here are normalized.

An address has one entry for each reason, and for each topic that it has left. One that has been erased is listed as a
keyed hash.
"""

import hmac
import secrets
import unicodedata
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from jobs.channels import CHANNELS
from jobs.redaction import erased_among
from notifykit.core.db.sql import fetch, load, select_among
from notifykit.core.encryption import decrypt, encrypt
from notifykit.core.errors import NotFound
from notifykit.core.ids import new_id
from recipients.models import HASHED, Erasure, HashKey, Suppression
from recipients.preferences.choices import (
    AddressChoice,
    Source,
    lock_subscribers_at,
    note_repeated_noes,
    save_for_addresses,
    save_lifted,
    unsubscribe_switch,
)
from recipients.topics import topic_called
from tenants.models import Tenant

Reason = Suppression.Reason


class Entry(NamedTuple):
    """What to add to a list. Without `since`, it dates from now."""

    address: str
    reason: str
    since: datetime | None = None
    topic: str = ""


class Listing(NamedTuple):
    """Why an address is on a list. Only an unsubscribe can have a topic."""

    reason: str
    topic: str


def list_of(tenant_id: UUID, channel: str) -> QuerySet[Suppression]:
    return Suppression.objects.filter(tenant=tenant_id, channel=channel)


def entries_among(tenant_id: UUID, channel: str, addresses: Collection[str]) -> dict[str, list[Listing]]:
    """Return the entries of each of these addresses that is on the list, oldest first."""
    if not addresses:
        return {}
    by_hash = {hashed: address for address, hashed in hashes_of(tenant_id, addresses).items()}
    # In SQL, because every turn asks.
    table, wanted = Suppression._meta.db_table, [*addresses, *by_hash]
    rows, values = select_among(table, "address", wanted, "tenant_id = %s AND channel = %s", tenant_id, channel)
    sql = f"SELECT address, reason, topic FROM ({rows}) AS listed ORDER BY created_at, id"
    entries: dict[str, list[Listing]] = {}
    for listed, reason, topic in fetch(sql, *values):
        entries.setdefault(by_hash.get(listed, listed), []).append(Listing(reason, topic))
    return entries


def find_suppressions(tenant: Tenant, channel: str, *, search: str = "", reason: str = "") -> QuerySet[Suppression]:
    """Return the newest first. `search` is an address, or any part of one that is not erased."""
    found = list_of(tenant.id, channel).order_by("-created_at", "-id")
    if search:
        text = CHANNELS[channel].address_in(search) or unicodedata.normalize("NFC", search.lower())
        in_part = (Q(address__contains=text) | Q(unicode_address__contains=text)) & ~Q(address__startswith=HASHED)
        as_typed = Q(address__contains=search) & ~Q(address__startswith=HASHED)  # A subscriber's id keeps its case.
        found = found.filter(in_part | as_typed | Q(address__in=hashes_of(tenant.id, {text, search}).values()))
    return found.filter(reason=reason) if reason else found


def entries_for(tenant_id: UUID, channel: str, address: str) -> QuerySet[Suppression]:
    return list_of(tenant_id, channel).filter(address__in=[address, *hashes_of(tenant_id, [address]).values()])


@transaction.atomic
def add_suppression(
    tenant: Tenant, channel: str, address: str, reason: str, topic: str = "", *, source: str
) -> Suppression:
    if topic:
        topic_called(tenant, topic)
    suppress(tenant.id, channel, [Entry(address, reason, topic=topic)], source)
    return entries_for(tenant.id, channel, address).filter(reason=reason, topic=topic).earliest("id")


@transaction.atomic  # On SQLite, only a transaction waits its turn to write.
def remove_suppression(
    tenant: Tenant, channel: str, address: str, reason: str = "", topic: str = "", *, source: str
) -> list[str]:
    """Remove an address's entry for one reason or topic, and return the reasons that remain.

    With neither, it removes every block or, if there is none, the unsubscribe from all marketing.
    """
    subscribers = lock_subscribers_at(tenant.id, channel, {address})
    listed = set(entries_among(tenant.id, channel, [address]).get(address, ()))
    if not listed:
        raise NotFound("That address is not on the suppression list")
    if reason or topic:
        removed = {Listing(reason or Reason.UNSUBSCRIBE, topic)}
    else:
        removed = {each for each in listed if each.reason != Reason.UNSUBSCRIBE} or {Listing(Reason.UNSUBSCRIBE, "")}
    if not removed <= listed:
        others = ", ".join(sorted(f"the topic {each.topic}" if each.topic else each.reason for each in listed))
        raise NotFound(f"That address is not on the suppression list for that reason, only for: {others}")
    if Listing(Reason.UNSUBSCRIBE, topic) in removed:
        listed_as = delete_unsubscribe(tenant.id, channel, address, topic)
        choice = AddressChoice(address, listed_as, unsubscribe_switch(channel, topic), None, is_new=bool(listed_as))
        save_lifted(tenant.id, subscribers, choice, source)
    else:
        entries_for(tenant.id, channel, address).filter(reason__in=[each.reason for each in removed]).delete()
    return sorted({each.reason for each in listed - removed})


def delete_unsubscribe(tenant_id: UUID, channel: str, address: str, topic: str) -> str:
    """Delete an entry, and return the address or the hash that it was listed under, or "" if there was none."""
    rows = entries_for(tenant_id, channel, address).filter(reason=Reason.UNSUBSCRIBE, topic=topic)
    listed_as = rows.values_list("address", flat=True).first()
    return listed_as if listed_as and rows.delete()[0] else ""


def suppress(
    tenant_id: UUID, channel: str, entries: Collection[Entry], source: str, *, erased: Collection[str] = ()
) -> None:
    """Add these entries, in the caller's transaction. One that is there already keeps its date.

    An unsubscribe is also saved on the subscribers who have its address, and recorded as coming from `source`.
    """
    hashes = hashes_of(tenant_id, {entry.address for entry in entries})
    hashed = set(list_of(tenant_id, channel).filter(address__in=hashes.values()).values_list("address", flat=True))
    listed_as = {address: digest for address, digest in hashes.items() if digest in hashed or address in erased}
    if unsubscribes := {(each.address, each.topic): each for each in entries if each.reason == Reason.UNSUBSCRIBE}:
        addresses = {address for address, _ in unsubscribes}
        subscribers = lock_subscribers_at(tenant_id, channel, addresses)
        known = entries_among(tenant_id, channel, addresses)
        choices = [
            AddressChoice(
                address,
                listed_as.get(address, address),
                unsubscribe_switch(channel, topic),
                False,
                is_new=Listing(reason, topic) not in known.get(address, ()),
                since=since,
            )
            for address, reason, since, topic in unsubscribes.values()
        ]
        save_for_addresses(tenant_id, subscribers, choices, source)
        if hashes and source != Source.IMPORT:  # With no key there are no pages, and a file tells only of the past.
            for address, switch in sorted((each.address, each.switch) for each in choices if not each.is_new):
                note_repeated_noes(hashes[address], [switch])
    store(tenant_id, channel, [each._replace(address=listed_as.get(each.address, each.address)) for each in entries])


def store(tenant_id: UUID, channel: str, entries: Collection[Entry]) -> None:
    now, rows = timezone.now(), []
    for address, reason, since, topic in entries:
        row = Suppression(tenant_id=tenant_id, channel=channel, address=address, reason=reason, topic=topic)
        row.created_at = since or now
        if (written := CHANNELS[channel].display_address(address)) != address:
            row.unicode_address = written
        rows.append(row)
    rows.sort(key=lambda row: (row.address, row.reason, row.topic))  # One order of locks, so no deadlock.
    Suppression.objects.bulk_create(rows, ignore_conflicts=True)


def suppress_reported(
    tenant_id: UUID, channel: str, reports: Sequence[tuple[UUID, Entry]], source: str = Source.PROVIDER
) -> None:
    """Add each entry, given with the id of the job that led to it. One erased from that job is listed as a hash."""
    erased = hashes_of_erased(tenant_id, [(job_id, entry.address) for job_id, entry in reports])
    suppress(tenant_id, channel, [entry for _, entry in reports], source, erased=erased)


@transaction.atomic
def hash_suppression(tenant_id: UUID, channel: str, address: str) -> None:
    """Replace an address with its hash, on the list now and in whatever its earlier messages add to it later."""
    hashed = hashes_of(tenant_id, [address])[address]
    Erasure.objects.update_or_create(tenant_id=tenant_id, digest=hashed, defaults={"before": new_id()})
    listed = list_of(tenant_id, channel)
    if rows := list(listed.filter(address=address).order_by("id").select_for_update()):
        listed.filter(id__in=[row.id for row in rows]).delete()
        store(tenant_id, channel, [Entry(hashed, row.reason, row.created_at, row.topic) for row in rows])


def hashes_of_erased(tenant_id: UUID, recipients: Sequence[tuple[UUID, str]]) -> dict[str, str]:
    """Return the hash of each address that was erased after its job was made. The job may be purged by now."""
    hashes = hashes_of(tenant_id, {address for _, address in recipients})
    erasures = Erasure.objects.filter(tenant=tenant_id, digest__in=hashes.values())
    before, redacted = dict(erasures.values_list("digest", "before")), erased_among(recipients)
    return {
        address: hashes[address]
        for job_id, address in recipients
        if address in hashes and ((job_id, address) in redacted or job_id < before.get(hashes[address], job_id))
    }


def hashes_of(tenant_id: UUID, addresses: Collection[str]) -> dict[str, str]:
    """Return each address's hash, or nothing for a tenant that has no key."""
    if (secret := hash_key_of(tenant_id)) is None:
        return {}
    return {address: HASHED + hmac.digest(secret, address.encode(), "sha256").hex() for address in addresses}


def hash_key_of(tenant_id: UUID) -> bytes | None:
    keys = load(HashKey, "SELECT * FROM recipients_hashkey WHERE tenant_id = %s", tenant_id)
    return decrypt(keys[0].secret, owner=keys[0].owner) if keys else None


@transaction.atomic
def ensure_hash_key(tenant_id: UUID) -> None:
    """Give a tenant its key, at its first erasure or its first marketing mail, whose links are made with it."""
    key = HashKey(tenant_id=tenant_id)
    key.secret = encrypt(secrets.token_bytes(32), owner=key.owner)
    HashKey.objects.bulk_create([key], ignore_conflicts=True)
