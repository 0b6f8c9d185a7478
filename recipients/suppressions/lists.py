"""A tenant's list of the addresses that get nothing on a channel. Addresses here are normalized.

An address has one entry for each reason. One that has been erased is listed as a keyed hash.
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
from notifykit.core.encryption import decrypt, encrypt
from notifykit.core.errors import NotFound
from notifykit.core.ids import new_id
from recipients.models import HASHED, Erasure, HashKey, Suppression
from tenants.models import Tenant

Reason = Suppression.Reason


class Entry(NamedTuple):
    """What to add to a list. Without `since`, it dates from now."""

    address: str
    reason: str
    since: datetime | None = None


def list_of(tenant_id: UUID, channel: str) -> QuerySet[Suppression]:
    return Suppression.objects.filter(tenant=tenant_id, channel=channel)


def suppressed_among(tenant_id: UUID, channel: str, addresses: Collection[str]) -> dict[str, str]:
    """Return a reason for each of these addresses that is on the list: its oldest block, or else `unsubscribe`."""
    by_hash = {hashed: address for address, hashed in hashes_of(tenant_id, addresses).items()}
    rows = Suppression.objects.filter(tenant=tenant_id, channel=channel, address__in=[*addresses, *by_hash])
    reasons: dict[str, str] = {}
    for listed, reason in rows.order_by("created_at", "id").values_list("address", "reason"):
        address = by_hash.get(listed, listed)
        if reasons.get(address, Reason.UNSUBSCRIBE) == Reason.UNSUBSCRIBE:
            reasons[address] = reason
    return reasons


def find_suppressions(tenant: Tenant, channel: str, *, search: str = "", reason: str = "") -> QuerySet[Suppression]:
    """Return the newest first. `search` is an address, or any part of one that is not erased."""
    found = list_of(tenant.id, channel).order_by("-created_at", "-id")
    if search:
        text = CHANNELS[channel].address_in(search) or unicodedata.normalize("NFC", search.lower())
        in_part = (Q(address__contains=text) | Q(unicode_address__contains=text)) & ~Q(address__startswith=HASHED)
        found = found.filter(in_part | Q(address__in=hashes_of(tenant.id, [text]).values()))
    return found.filter(reason=reason) if reason else found


def entries_for(tenant: Tenant, channel: str, address: str) -> QuerySet[Suppression]:
    return list_of(tenant.id, channel).filter(address__in=[address, *hashes_of(tenant.id, [address]).values()])


@transaction.atomic
def add_suppression(tenant: Tenant, channel: str, address: str, reason: str) -> Suppression:
    suppress(tenant.id, channel, [Entry(address, reason)])
    return entries_for(tenant, channel, address).filter(reason=reason).earliest("id")


@transaction.atomic  # On SQLite, only a transaction waits its turn to write.
def remove_suppression(tenant: Tenant, channel: str, address: str, reason: str = "") -> list[str]:
    """Remove an address's entry for one reason, and return the reasons that remain.

    Without a reason it removes every block or, if there is none, the unsubscribe.
    """
    entries = entries_for(tenant, channel, address)
    listed = set(entries.values_list("reason", flat=True))
    if not listed:
        raise NotFound("That address is not on the suppression list")
    if reason and reason not in listed:
        raise NotFound(
            f"That address is not on the suppression list for that reason, only for: {', '.join(sorted(listed))}"
        )
    removed = {reason} if reason else (listed - {Reason.UNSUBSCRIBE} or listed)
    entries.filter(reason__in=removed).delete()
    return sorted(listed - removed)


def suppress(tenant_id: UUID, channel: str, entries: Collection[Entry]) -> None:
    """Add these entries. One that is there already keeps its date."""
    now, hashes = timezone.now(), hashes_of(tenant_id, {entry.address for entry in entries})
    hashed = set(list_of(tenant_id, channel).filter(address__in=hashes.values()).values_list("address", flat=True))
    rows = []
    for address, reason, since in entries:
        row = Suppression(tenant_id=tenant_id, channel=channel, address=address, reason=reason, created_at=since or now)
        if hashes.get(address) in hashed:
            row.address = hashes[address]
        elif (written := CHANNELS[channel].display_address(address)) != address:
            row.unicode_address = written
        rows.append(row)
    rows.sort(key=lambda row: (row.address, row.reason))  # One order of locks, so no deadlock.
    Suppression.objects.bulk_create(rows, ignore_conflicts=True)


def suppress_reported(tenant_id: UUID, channel: str, reports: Sequence[tuple[UUID, str, str]]) -> None:
    """List each address, given with its job's id and a reason. One erased from that job is listed as a hash."""
    hashes = hashes_of_erased(tenant_id, [(job_id, address) for job_id, address, _ in reports])
    suppress(tenant_id, channel, [Entry(hashes.get(address, address), reason) for _, address, reason in reports])


@transaction.atomic
def hash_suppression(tenant_id: UUID, channel: str, address: str) -> None:
    """Replace an address with its hash, on the list now and in whatever its earlier messages add to it later."""
    hashed = hashes_of(tenant_id, [address])[address]
    Erasure.objects.update_or_create(tenant_id=tenant_id, digest=hashed, defaults={"before": new_id()})
    listed = list_of(tenant_id, channel)
    if rows := list(listed.filter(address=address).order_by("id").select_for_update()):
        listed.filter(id__in=[row.id for row in rows]).delete()
        suppress(tenant_id, channel, [Entry(hashed, row.reason, row.created_at) for row in rows])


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
    key = HashKey.objects.filter(tenant=tenant_id).first()
    return decrypt(key.secret, owner=key.owner) if key else None


@transaction.atomic
def ensure_hash_key(tenant_id: UUID) -> None:
    """Give a tenant its key, at its first erasure or its first marketing mail, whose links are made with it."""
    key = HashKey(tenant_id=tenant_id)
    key.secret = encrypt(secrets.token_bytes(32), owner=key.owner)
    HashKey.objects.bulk_create([key], ignore_conflicts=True)
