from typing import Any

from django.db import migrations, models

from notifykit.core.db.encrypting import encrypt_into


def encrypt_samples(apps: Any, schema_editor: Any) -> None:
    templates = apps.get_model("content", "Template").objects.using(schema_editor.connection.alias)
    encrypt_into(
        templates.only("tenant", "sample"), "sample", "sealed_sample", lambda row: f"{row.tenant_id}/template-sample"
    )


class Migration(migrations.Migration):
    dependencies = [("content", "0001_initial")]

    operations = [
        migrations.AddField(
            model_name="template",
            name="sealed_sample",
            field=models.BinaryField(default=b"", help_text="Encrypted JSON: the variables of the editor's preview."),
        ),
        migrations.RunPython(encrypt_samples),
        migrations.RemoveField(model_name="template", name="sample"),
    ]
