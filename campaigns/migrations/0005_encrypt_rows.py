from typing import Any

from django.db import migrations

from notifykit.core.db.encrypting import encrypt_in_place


def encrypt_rows(apps: Any, schema_editor: Any) -> None:
    rows = apps.get_model("campaigns", "StagedRow").objects.using(schema_editor.connection.alias)
    encrypt_in_place(rows, "sealed_body", lambda row: f"upload/{row.upload_id}/row")


class Migration(migrations.Migration):
    atomic = False  # Each batch commits, so that an interrupted upgrade goes on where it stopped.

    dependencies = [("campaigns", "0004_encrypt_reports")]

    operations = [migrations.RunPython(encrypt_rows)]
