import json
from typing import Any

from django.db import migrations, models

from notifykit.core.encryption import encrypt


def encrypt_reports(apps: Any, schema_editor: Any) -> None:
    """Encrypt the reports of the uploads that are waiting for a review. They are few, but a preview can be large."""
    uploads = apps.get_model("campaigns", "Upload").objects.using(schema_editor.connection.alias)
    for upload_id in list(uploads.filter(report__isnull=False).values_list("id", flat=True)):
        if report := uploads.get(id=upload_id).report:
            sealed = encrypt(json.dumps(report).encode(), owner=f"upload/{upload_id}/report")
            uploads.filter(id=upload_id).update(sealed_report=sealed, report=None)


class Migration(migrations.Migration):
    dependencies = [("campaigns", "0003_move_templates")]

    operations = [
        migrations.AddField(
            model_name="upload",
            name="sealed_report",
            field=models.BinaryField(default=b"", help_text="Encrypted JSON: what reading the file found."),
        ),
        migrations.RunPython(encrypt_reports),
        migrations.RemoveField(model_name="upload", name="report"),
        migrations.RenameField(model_name="stagedrow", old_name="body", new_name="sealed_body"),
        migrations.AlterField(
            model_name="stagedrow", name="sealed_body", field=models.BinaryField(help_text="Encrypted.")
        ),
    ]
