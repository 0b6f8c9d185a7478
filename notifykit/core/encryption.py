"""AES-256-GCM for stored secrets, and the rotation of its keys.

An encrypted value is the key's fingerprint, a nonce and the ciphertext. Its owner is authenticated with it, so a value
copied into another tenant's row, or into a row of another kind, cannot be decrypted.
"""

import hashlib
import os
from collections.abc import Callable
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

# Each re-encrypts some stored values with the newest key, and returns how many it changed.
REENCRYPTORS: list[Callable[[], int]] = []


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
    """Return the fingerprint of the key that this process encrypts with."""
    return fingerprint(settings.ENCRYPTION_KEYS[0]).hex()


def encrypt(secret: bytes, *, owner: str) -> bytes:
    """Encrypt with the newest key. `owner` names the tenant and the purpose, as in `f"{tenant_id}/signing-secret"`."""
    key, nonce = settings.ENCRYPTION_KEYS[0], os.urandom(NONCE_BYTES)
    return fingerprint(key) + nonce + AESGCM(key).encrypt(nonce, secret, owner.encode())


def decrypt(encrypted: bytes | memoryview, *, owner: str) -> bytes:
    encrypted = bytes(encrypted)
    for key in settings.ENCRYPTION_KEYS:
        if encrypted.startswith(fingerprint(key)):
            rest = encrypted[FINGERPRINT_BYTES:]
            return AESGCM(key).decrypt(rest[:NONCE_BYTES], rest[NONCE_BYTES:], owner.encode())
    raise WrongKey


def check_keys() -> None:
    """Raise `WrongKey` unless this process can decrypt every secret. Record the key that it will encrypt with."""
    fingerprints = [fingerprint(key).hex() for key in settings.ENCRYPTION_KEYS]
    if not fingerprints or EncryptionKey.objects.exclude(fingerprint__in=fingerprints).exists():
        raise WrongKey
    EncryptionKey.objects.get_or_create(fingerprint=fingerprints[0])


def register_column(rows: QuerySet[Any], name: str, owner: Callable[[Any], str]) -> None:
    """Have `rotate` re-encrypt a column. `owner` returns the owner that a row's value was encrypted with."""
    REENCRYPTORS.append(partial(reencrypt_column, rows, name, owner))


def rotate() -> int:
    """Re-encrypt every value with the newest key, and stop requiring the others. Return how many were changed."""
    total = 0
    while True:
        changed = sum(reencrypt() for reencrypt in REENCRYPTORS)
        if not changed:
            break
        total += changed
    EncryptionKey.objects.exclude(fingerprint=newest_key()).delete()
    return total


def reencrypt_column(rows: QuerySet[Any], name: str, owner_of: Callable[[Any], str]) -> int:
    changed, rows = 0, rows.exclude(**{name: b""})
    for ids in batches_of_ids(rows):
        with transaction.atomic():
            for row in rows.filter(pk__in=ids).iterator(chunk_size=20):
                old = bytes(getattr(row, name))
                if not old.hex().startswith(newest_key()):
                    owner = owner_of(row)
                    new = encrypt(decrypt(old, owner=owner), owner=owner)
                    # Its tenant may be replacing it at this moment.
                    unchanged = rows.model._default_manager.filter(pk=row.pk, **{name: old})
                    changed += unchanged.update(**{name: new})
    return changed
