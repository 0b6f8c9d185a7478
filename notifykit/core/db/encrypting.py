"""Encrypts what an earlier version stored in plain text. It is for migrations.

Each batch commits, and rows that are done are skipped, so a migration with `atomic = False` goes on where it stopped.
"""

from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.db import connections, transaction
from django.db.models import QuerySet

from notifykit.core.db.batches import batches_of_rows
from notifykit.core.encryption import encrypt, not_encrypted_with


def encrypt_in_place(rows: QuerySet[Any], name: str, owner_of: Callable[[Any], str]) -> None:
    """Encrypt a binary column."""
    for batch in batches_of_rows(not_encrypted_with(settings.ENCRYPTION_KEYS, rows, name), name):
        values = {row.pk: encrypt(bytes(getattr(row, name)), owner=owner_of(row)) for row in batch}
        write(rows, f'"{name}" = %s', values)


def encrypt_into(rows: QuerySet[Any], source: str, target: str, owner_of: Callable[[Any], str]) -> None:
    """Move a text column's values, encrypted, to a binary column."""
    for batch in batches_of_rows(rows.exclude(**{source: ""}), source):
        values = {row.pk: encrypt(getattr(row, source).encode(), owner=owner_of(row)) for row in batch}
        write(rows, f'"{target}" = %s, "{source}" = \'\'', values)


def write(rows: QuerySet[Any], assignments: str, values: dict[Any, bytes]) -> None:
    """Update each row with its value, as plain SQL: there can be millions, and the ORM costs more than the update."""
    database, meta = connections[rows.db], rows.model._meta
    params = [(value, meta.pk.get_db_prep_value(pk, database)) for pk, value in values.items()]
    with transaction.atomic(rows.db), database.cursor() as cursor:
        cursor.executemany(f'UPDATE {meta.db_table} SET {assignments} WHERE "{meta.pk.column}" = %s', params)
