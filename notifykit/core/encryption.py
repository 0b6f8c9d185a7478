"""AES-256-GCM for stored secrets and content, and the rotation of its keys.

An encrypted value is the key's fingerprint, a nonce and the ciphertext. Its owner is authenticated with it, so a value
copied into another tenant's row, or into a row of another kind, cannot be decrypted.
"""

import hashlib
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from django.conf import settings
from django.db import transaction
from django.db.models import BinaryField, QuerySet
from django.db.models.functions import Substr

from notifykit.core.db.batches import batches_of_rows
from notifykit.core.ids import random_bytes
from notifykit.core.models import EncryptionKey

FINGERPRINT_BYTES = 8
NONCE_BYTES = 12
HEADER_BYTES = FINGERPRINT_BYTES + NONCE_BYTES


class Column(NamedTuple):
    """An encrypted column. `owner_of` returns the owner that a row's value is encrypted with."""

    rows: QuerySet[Any]
    name: str
    owner_of: Callable[[Any], str]


COLUMNS: list[Column] = []
# For what is not a column of its own. Each re-encrypts with the newest key, and returns how many values it changed.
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


@cache
def cipher(key: bytes) -> AESGCM:
    return AESGCM(key)


def newest_key() -> str:
    """Return the fingerprint of the key that this process encrypts with."""
    return fingerprint(settings.ENCRYPTION_KEYS[0]).hex()


def encrypt(secret: bytes, *, owner: str) -> bytes:
    """Encrypt with the newest key. `owner` names the tenant and the purpose, as in `f"{tenant_id}/signing-secret"`."""
    key, nonce = settings.ENCRYPTION_KEYS[0], random_bytes(NONCE_BYTES)
    return fingerprint(key) + nonce + cipher(key).encrypt(nonce, secret, owner.encode())


def decrypt(encrypted: bytes | memoryview, *, owner: str) -> bytes:
    view = memoryview(encrypted)  # A slice of it is no copy, and a message can be 20 MB.
    for key in settings.ENCRYPTION_KEYS:
        if bytes(view[:FINGERPRINT_BYTES]) == fingerprint(key):
            return cipher(key).decrypt(view[FINGERPRINT_BYTES:HEADER_BYTES], view[HEADER_BYTES:], owner.encode())
    raise WrongKey


def encrypted_text(column: str) -> Any:
    """Return a model property for text that `column` holds encrypted for the row's `owner`. No text is no bytes."""

    def read(row: Any) -> str:
        sealed = getattr(row, column)
        return decrypt(sealed, owner=row.owner).decode() if sealed else ""

    def write(row: Any, text: str) -> None:
        setattr(row, column, encrypt(text.encode(), owner=row.owner) if text else b"")

    return property(read, write)


def check_keys() -> None:
    """Raise `WrongKey` unless this process can decrypt every secret. Record the key that it will encrypt with."""
    fingerprints = [fingerprint(key).hex() for key in settings.ENCRYPTION_KEYS]
    if not fingerprints or EncryptionKey.objects.exclude(fingerprint__in=fingerprints).exists():
        raise WrongKey
    EncryptionKey.objects.get_or_create(fingerprint=fingerprints[0])


def register_column(rows: QuerySet[Any], name: str, owner: Callable[[Any], str]) -> None:
    """Have `rotate` re-encrypt a column. `owner` returns the owner that a row's value was encrypted with."""
    COLUMNS.append(Column(rows, name, owner))


def rotate() -> int:
    """Re-encrypt every value with the newest key, and stop requiring the others. Return how many were changed."""
    total = 0
    while True:
        changed = sum(map(reencrypt_column, COLUMNS)) + sum(reencrypt() for reencrypt in REENCRYPTORS)
        if not changed:
            break
        total += changed
    EncryptionKey.objects.exclude(fingerprint=newest_key()).delete()
    return total


def reencrypt_column(column: Column) -> int:
    rows, name, owner_of = column
    table = rows.model._default_manager.alias(header=leading_bytes(name, HEADER_BYTES))
    changed = 0
    for batch in batches_of_rows(not_encrypted_with(settings.ENCRYPTION_KEYS[:1], rows, name), name):
        with transaction.atomic():
            for row in batch:
                old, owner = getattr(row, name), owner_of(row)
                new = encrypt(decrypt(old, owner=owner), owner=owner)
                # Its tenant may be replacing it at this moment, and a new value has a new nonce.
                changed += table.filter(pk=row.pk, header=bytes(old[:HEADER_BYTES])).update(**{name: new})
    return changed


def not_encrypted_with(keys: list[bytes], rows: QuerySet[Any], name: str) -> QuerySet[Any]:
    """Return the rows whose column holds something that none of these keys encrypted."""
    marked: QuerySet[Any] = rows.alias(key_fingerprint=leading_bytes(name, FINGERPRINT_BYTES))
    return marked.exclude(**{name: b""}).exclude(key_fingerprint__in=[fingerprint(key) for key in keys])


def leading_bytes(name: str, count: int) -> Substr:
    return Substr(name, 1, count, output_field=BinaryField())
