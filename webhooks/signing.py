"""Signs webhooks in two schemes, and makes, rotates and reads the secrets of tenants and endpoints."""

import hmac
import os
import re
from base64 import b64decode, b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.db.models import Manager, Q, QuerySet
from django.utils import timezone

from notifykit.core.db.sql import fetch
from notifykit.core.encryption import decrypt, encrypt
from notifykit.core.errors import Invalid
from tenants.lifecycle import lock_tenant_row
from tenants.models import Tenant
from webhooks.models import EndpointSecret, SigningSecret

PREFIX = "whsec_"
SECRET = re.compile(PREFIX + r"(?:[A-Za-z0-9+/]{4})+(?:[A-Za-z0-9+/]{2}(?:==)?|[A-Za-z0-9+/]{3}=?)?")
SIGNATURE_HEADERS = {
    "webhook-id",
    "webhook-timestamp",
    "webhook-signature",
    "x-webhook-timestamp",
    "x-webhook-signature",
}

OVERLAP = timedelta(hours=24)
MAX_REPLACED = 4  # More than one, so that a rotation sent twice does not cut off the secret that receivers still use.


@dataclass(frozen=True)
class SecretStatus:
    created_at: datetime | None
    previous_expires_at: datetime | None

    @property
    def configured(self) -> bool:
        return self.created_at is not None


def signature_headers(message_id: str, timestamp: int, body: bytes, secrets: Sequence[str]) -> dict[str, str]:
    """Return a request's signature headers. Pass the newest secret last: some verifiers read only the last `v1`."""
    headers = {"webhook-id": message_id, "webhook-timestamp": str(timestamp)}
    if not secrets:
        return headers
    timed = b"%d.%b" % (timestamp, body)
    identified = b"%b.%b" % (message_id.encode(), timed)
    standard = (b64encode(sign(standard_key(secret), identified)).decode() for secret in secrets)
    hexadecimal = (sign(secret.encode(), timed).hex() for secret in secrets)
    return headers | {
        "webhook-signature": " ".join(f"v1,{signature}" for signature in standard),
        "X-Webhook-Timestamp": str(timestamp),
        "X-Webhook-Signature": f"t={timestamp}," + ",".join(f"v1={signature}" for signature in hexadecimal),
    }


def sign(key: bytes, content: bytes) -> bytes:
    # `hmac.digest` gives up the interpreter's lock on every call, and a sending thread must then wait for it.
    return hmac.new(key, content, "sha256").digest()


@transaction.atomic
def rotate_secret(tenant: Tenant, *, secret: str | None = None, immediately: bool = False) -> str:
    lock_tenant_row(tenant.id)
    return replace_secret(tenant.signing_secrets, owner(tenant), secret=secret, immediately=immediately)


def replace_secret(rows: Manager[Any], sealed_for: str, *, secret: str | None, immediately: bool) -> str:
    """Make `secret`, or a new one, the current secret, and return it. The caller has locked the rows' owner."""
    if secret is None:
        secret = PREFIX + b64encode(os.urandom(32)).decode()
    elif not is_secret(secret):
        raise Invalid("must be whsec_ and then either 24 to 64 bytes in base64 or 64 hex digits", field="secret")
    others = [] if immediately else [row.id for row in in_use(rows) if unseal(row.sealed, sealed_for) != secret]
    rows.exclude(id__in=others[-MAX_REPLACED:]).delete()
    rows.filter(expires_at=None).update(expires_at=timezone.now() + OVERLAP)
    rows.create(sealed=encrypt(secret.encode(), owner=sealed_for))
    return secret


@transaction.atomic
def remove_secrets(tenant: Tenant) -> None:
    lock_tenant_row(tenant.id)
    tenant.signing_secrets.all().delete()


@transaction.atomic
def delete_expired_secrets() -> None:
    for model in SigningSecret, EndpointSecret:
        model.objects.filter(expires_at__lte=timezone.now()).delete()


def signing_secrets(tenant: Tenant) -> tuple[str, ...]:
    """Return a tenant's secrets, newest last. They are not cached, so that a leaked one stops signing at once."""
    sql = """
        SELECT sealed FROM webhooks_signingsecret WHERE tenant_id = %s AND (expires_at IS NULL OR expires_at > %s)
        ORDER BY id
    """
    rows = fetch(sql, tenant.id, timezone.now(), prepare=True)
    return tuple(unseal(sealed, owner(tenant)) for (sealed,) in rows)


def secret_status(tenant: Tenant) -> SecretStatus:
    rows = list(in_use(tenant.signing_secrets))
    return SecretStatus(
        created_at=rows[-1].created_at if rows else None,
        previous_expires_at=rows[-2].expires_at if len(rows) > 1 else None,
    )


def in_use(rows: Manager[Any]) -> QuerySet[Any]:
    return rows.filter(Q(expires_at=None) | Q(expires_at__gt=timezone.now())).order_by("id")


def unseal(sealed: bytes | memoryview, sealed_for: str) -> str:
    return decrypt(sealed, owner=sealed_for).decode()


def owner(tenant: Tenant) -> str:
    return f"{tenant.id}/signing-secret"


def is_secret(text: str) -> bool:
    return bool(SECRET.fullmatch(text)) and 24 <= len(standard_key(text)) <= 64


def standard_key(secret: str) -> bytes:
    """Return the key as the Standard Webhooks libraries decode it. They read hex digits as base64 too."""
    return b64decode(secret.removeprefix(PREFIX) + "==")
