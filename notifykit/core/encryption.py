"""AES-256-GCM for stored secrets.

A sealed value is the key's fingerprint, a nonce and the ciphertext. Its owner is authenticated with it, so a value
copied into another tenant's row, or into a row of another kind, does not open.
"""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet

from notifykit.core.db.batches import batches_of_ids
from notifykit.core.models import EncryptionKey

FINGERPRINT_BYTES = 8
NONCE_BYTES = 12


class WrongKey(Exception):
    def __init__(self) -> None:
        super().__init__(
            "This database holds secrets that were encrypted with a key that this process does not have. "
            "Put that key in NOTIFYKIT_ENCRYPTION_KEYS, or use the data folder that it was generated into."
        )


@cache
def fingerprint(key: bytes) -> bytes:
    return hashlib.sha256(b"notifykit key fingerprint" + key).digest()[:FINGERPRINT_BYTES]


def newest_key() -> str:
    """The fingerprint of the key that this process encrypts with."""
    return fingerprint(settings.ENCRYPTION_KEYS[0]).hex()


def encrypt(secret: bytes, *, owner: str) -> bytes:
    """`owner` names the tenant and the purpose, as in `f"{tenant_id}/signing-secret"`."""
    key, nonce = settings.ENCRYPTION_KEYS[0], os.urandom(NONCE_BYTES)
    return fingerprint(key) + nonce + AESGCM(key).encrypt(nonce, secret, owner.encode())


def decrypt(sealed: bytes | memoryview, *, owner: str) -> bytes:
    sealed = bytes(sealed)
    for key in settings.ENCRYPTION_KEYS:
        if sealed.startswith(fingerprint(key)):
            rest = sealed[FINGERPRINT_BYTES:]
            return AESGCM(key).decrypt(rest[:NONCE_BYTES], rest[NONCE_BYTES:], owner.encode())
    raise WrongKey


def check_keys() -> None:
    """Make sure that this process can open every secret, and note the key that it will write with."""
    held = [fingerprint(key).hex() for key in settings.ENCRYPTION_KEYS]
    if not held or EncryptionKey.objects.exclude(fingerprint__in=held).exists():
        raise WrongKey
    EncryptionKey.objects.get_or_create(fingerprint=held[0])


# Re-encrypting what is stored. Each app registers the columns in which it keeps encrypted values.


@dataclass(frozen=True)
class Column:
    rows: QuerySet[Any]
    name: str
    owner: Callable[[Any], str]


# Each brings some stored values under the newest key, and gives how many it changed.
PASSES: list[Callable[[], int]] = []


def register_column(rows: QuerySet[Any], name: str, owner: Callable[[Any], str]) -> None:
    """`owner` gives, for one of the rows, the owner that its value was encrypted with."""
    PASSES.append(partial(reencrypt, Column(rows, name, owner)))


def rotate() -> int:
    """Bring every value under the newest key, and then stop requiring the others. Gives how many were changed."""
    total = 0
    while changed := sum(run() for run in PASSES):  # Until a whole pass finds nothing left.
        total += changed
    EncryptionKey.objects.exclude(fingerprint=newest_key()).delete()
    return total


def reencrypt(column: Column) -> int:
    changed, rows = 0, column.rows.exclude(**{column.name: b""})
    for ids in batches_of_ids(rows):
        with transaction.atomic():
            for row in rows.filter(pk__in=ids).iterator(chunk_size=20):
                sealed = bytes(getattr(row, column.name))
                if not sealed.hex().startswith(newest_key()):
                    owner = column.owner(row)
                    resealed = encrypt(decrypt(sealed, owner=owner), owner=owner)
                    # Only if it is unchanged: its tenant may be replacing it at this moment.
                    same = column.rows.model._default_manager.filter(pk=row.pk, **{column.name: sealed})
                    changed += same.update(**{column.name: resealed})
    return changed
