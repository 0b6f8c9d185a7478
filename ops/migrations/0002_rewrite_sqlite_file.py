"""Rewrite an embedded database, whose free pages and write-ahead log still hold what has just been encrypted."""

from typing import Any

from django.core.management import CommandError
from django.db import migrations


def rewrite_file(apps: Any, schema_editor: Any) -> None:
    if schema_editor.connection.vendor != "sqlite":
        return
    with schema_editor.connection.cursor() as cursor:
        cursor.execute("VACUUM")
        is_blocked, _, _ = cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    if is_blocked:
        raise CommandError("Another process is using the database. Stop it, and run `notifykit migrate` again.")


class Migration(migrations.Migration):
    atomic = False  # VACUUM cannot run in a transaction.

    dependencies = [
        ("campaigns", "0005_encrypt_rows"),
        ("content", "0002_encrypt_samples"),
        ("jobs", "0012_drop_plain_columns"),
        ("ops", "0001_follow_moves"),
    ]

    operations = [migrations.RunPython(rewrite_file)]
