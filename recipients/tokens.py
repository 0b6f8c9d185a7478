"""Tokens that need no row. Each is a tenant's id and a payload, encrypted with a key for that tenant and one purpose.

The keys come from the tenant's hash key, so tokens outlast a rotation. AES-SIV takes no nonce, so the same payload
always makes the same token.
"""

import hashlib
import hmac
import math
import struct
from datetime import UTC, datetime
from typing import NamedTuple
from uuid import UUID

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV
from django.utils import timezone
from django.utils.http import urlsafe_base64_decode, urlsafe_base64_encode

from recipients.models import Subscriber
from recipients.suppressions.lists import ensure_hash_key, hash_key_of

FOR_API = b"subscriber tokens"
FOR_PAGE = b"preference links"
GRANT = struct.Struct(">16sd?")


class Grant(NamedTuple):
    """What a subscriber's token says. It names their row, so one who is made anew under the same id is not covered."""

    tenant_id: UUID
    subscriber_id: UUID
    expires_at: datetime
    devices: bool = False


def key_for(tenant_id: UUID, purpose: bytes) -> bytes | None:
    secret = hash_key_of(tenant_id)
    return secret and hmac.digest(secret, purpose, "sha512")


def seal(key: bytes, tenant_id: UUID, payload: bytes) -> str:
    return urlsafe_base64_encode(tenant_id.bytes + AESSIV(key).encrypt(payload, None))


def sealed_length(payload_bytes: int) -> int:
    """Return the length of a token: unpadded base64 of the tenant's id, AES-SIV's tag and the payload."""
    return math.ceil((16 + 16 + payload_bytes) * 4 / 3)


def unseal(token: str, purpose: bytes) -> tuple[UUID, bytes] | None:
    """Return a token's tenant and payload, or None if it is damaged or was made for another purpose."""
    try:
        given = urlsafe_base64_decode(token)
        tenant_id = UUID(bytes=given[:16])
        key = key_for(tenant_id, purpose)
        return (tenant_id, AESSIV(key).decrypt(given[16:], None)) if key else None
    except (ValueError, InvalidTag):
        return None


def write_grant(grant: Grant, purpose: bytes) -> str:
    while (key := key_for(grant.tenant_id, purpose)) is None:
        ensure_hash_key(grant.tenant_id)
    payload = GRANT.pack(grant.subscriber_id.bytes, grant.expires_at.timestamp(), grant.devices)
    token = seal(key, grant.tenant_id, payload)
    return f"{pseudonym(grant.subscriber_id)}.{token}" if purpose == FOR_API else token


def pseudonym(subscriber_id: UUID) -> str:
    """Return how all of a subscriber's API tokens begin, so that the bell can tell a renewal from another person."""
    return hashlib.sha256(subscriber_id.bytes).hexdigest()[:32]


def read_grant(token: str, purpose: bytes) -> Grant | None:
    """Return what a token says, even if it has ended. `subscriber_with` checks that."""
    prefix, _, sealed = token.rpartition(".")
    if (found := unseal(sealed, purpose)) is None:
        return None
    tenant_id, payload = found
    subscriber_id, expires_at, devices = GRANT.unpack(payload)
    grant = Grant(tenant_id, UUID(bytes=subscriber_id), datetime.fromtimestamp(expires_at, UTC), devices)
    return grant if prefix in ("", pseudonym(grant.subscriber_id)) else None


def subscriber_with(grant: Grant) -> Subscriber | None:
    """Return a grant's subscriber, or None once it has expired, their erasure begins, or their tenant is deleted."""
    if grant.expires_at <= timezone.now():
        return None
    living = Subscriber.objects.filter(tenant=grant.tenant_id, tenant__deleted_at=None, erasing_since=None)
    return living.select_related("tenant").filter(id=grant.subscriber_id).first()
