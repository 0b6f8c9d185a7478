"""A tenant's list of addresses that get no mail. Addresses here are `Mailbox.key`s."""

import hmac
import secrets
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from emails.message import Mailbox, parse_mailbox
from jobs.redaction import erased_among
from notifykit.core.encryption import decrypt, encrypt
from notifykit.core.errors import NotFound
from notifykit.core.ids import new_id
from recipients.models import HASHED, Erasure, HashKey, Suppression
from tenants.models import Tenant

# What stands on the list for an erased address. The key is stored encrypted, so it outlives every other key.


def owner_of_hash_key(key: HashKey) -> str:
    return f"{key.tenant_id}/hash-key"


def ensure_hash_key(tenant_id: UUID) -> None:
    key = HashKey(tenant_id=tenant_id)
    key.secret = encrypt(secrets.token_bytes(32), owner=owner_of_hash_key(key))
    HashKey.objects.bulk_create([key], ignore_conflicts=True)


def hash_key_of(tenant_id: UUID) -> bytes | None:
    """A tenant gets one with its first erasure or its first marketing mail, whose links are made with it."""
    key = HashKey.objects.filter(tenant=tenant_id).first()
    return decrypt(key.secret, owner=owner_of_hash_key(key)) if key else None


def hashes_of(tenant_id: UUID, emails: Collection[str]) -> dict[str, str]:
    """By address. It is empty for a tenant that has no key."""
    if (secret := hash_key_of(tenant_id)) is None:
        return {}
    return {email: HASHED + hmac.digest(secret, email.encode(), "sha256").hex() for email in emails}


Reason = Suppression.Reason


def suppress(tenant_id: UUID, reasons: Mapping[str, str], dates: Mapping[str, datetime] | None = None) -> None:
    """An address keeps its first reason, except that any other replaces `unsubscribe`, which stops only marketing."""
    now, dates = timezone.now(), dates or {}
    hashed = hashed_among(tenant_id, reasons.keys())
    reasons = {hashed.get(email, email): reason for email, reason in reasons.items()}
    rows = [
        Suppression(tenant_id=tenant_id, email=email, reason=reasons[email], created_at=dates.get(email, now))
        for email in sorted(reasons)
    ]
    Suppression.objects.bulk_create(rows, ignore_conflicts=True)
    for reason in set(reasons.values()) - {Reason.UNSUBSCRIBE}:
        emails = [email for email in reasons if reasons[email] == reason]
        Suppression.objects.filter(tenant=tenant_id, email__in=emails, reason=Reason.UNSUBSCRIBE).update(reason=reason)


def suppress_reported(tenant_id: UUID, reports: Sequence[tuple[UUID, str, str]]) -> None:
    """Each is a job's id, a recipient and a reason. One that has been erased from its job is listed as a hash."""
    hashes = hashes_of_erased(tenant_id, [(job_id, email) for job_id, email, _ in reports])
    reasons: dict[str, str] = {}
    for _, email, reason in reports:
        note_reason(reasons, hashes.get(email, email), reason)
    suppress(tenant_id, reasons)


def hashes_of_erased(tenant_id: UUID, recipients: Sequence[tuple[UUID, str]]) -> dict[str, str]:
    """By address, of those who were erased after their job was made. The job may be purged by now."""
    hashes = hashes_of(tenant_id, {email for _, email in recipients})
    erasures = Erasure.objects.filter(tenant=tenant_id, digest__in=hashes.values())
    before, redacted = dict(erasures.values_list("digest", "before")), erased_among(recipients)
    return {
        email: hashes[email]
        for job_id, email in recipients
        if email in hashes and ((job_id, email) in redacted or job_id < before.get(hashes[email], job_id))
    }


@transaction.atomic
def hash_suppression(tenant_id: UUID, email: str) -> None:
    """The one that the address has now, and any that its earlier mail brings later."""
    hashed = hashes_of(tenant_id, [email])[email]
    Erasure.objects.update_or_create(tenant_id=tenant_id, digest=hashed, defaults={"before": new_id()})
    if row := Suppression.objects.filter(tenant=tenant_id, email=email).select_for_update().first():
        row.delete()
        suppress(tenant_id, {hashed: row.reason}, {hashed: row.created_at})


def hashed_among(tenant_id: UUID, emails: Collection[str]) -> dict[str, str]:
    """Gives the hash of each that is listed as one."""
    hashes = hashes_of(tenant_id, emails)
    listed = set(
        Suppression.objects.filter(tenant=tenant_id, email__in=hashes.values()).values_list("email", flat=True)
    )
    return {email: hashed for email, hashed in hashes.items() if hashed in listed}


def entries_for(tenant: Tenant, email: str) -> QuerySet[Suppression]:
    return tenant.suppressions.filter(email__in=[email, *hashes_of(tenant.id, [email]).values()])


def suppressed_among(tenant_id: UUID, emails: Collection[str]) -> dict[str, str]:
    """Gives the reason for each that is on the list."""
    addresses = {hashed: email for email, hashed in hashes_of(tenant_id, emails).items()}
    rows = Suppression.objects.filter(tenant=tenant_id, email__in=[*emails, *addresses])
    reasons: dict[str, str] = {}
    for listed, reason in rows.values_list("email", "reason"):
        note_reason(reasons, addresses.get(listed, listed), reason)
    return reasons


def note_reason(reasons: dict[str, str], email: str, reason: str) -> None:
    """Gather reasons for `suppress`, by its own rule."""
    if reasons.get(email, Reason.UNSUBSCRIBE) == Reason.UNSUBSCRIBE:
        reasons[email] = reason


def key_of(address: str) -> str | None:
    try:
        return parse_mailbox(address.strip()).key
    except ValueError:
        return None


@transaction.atomic
def add_suppression(tenant: Tenant, mailbox: Mailbox, reason: str = Reason.MANUAL) -> Suppression:
    suppress(tenant.id, {mailbox.key: reason})
    return entries_for(tenant, mailbox.key).earliest("id")


@transaction.atomic
def remove_suppression(tenant: Tenant, mailbox: Mailbox) -> None:
    deleted, _ = entries_for(tenant, mailbox.key).delete()
    if not deleted:
        raise NotFound("That address is not on the suppression list")


def find_suppressions(tenant: Tenant, *, search: str = "", reason: str = "") -> QuerySet[Suppression]:
    """The newest first. `search` is an address, or any part of one that is not erased."""
    found = tenant.suppressions.order_by("-created_at", "-id")
    if search:
        text = key_of(search) or search.lower()
        in_part = Q(email__contains=text) & ~Q(email__startswith=HASHED)
        found = found.filter(in_part | Q(email__in=hashes_of(tenant.id, [text]).values()))
    return found.filter(reason=reason) if reason else found
