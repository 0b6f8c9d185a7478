"""`verified` also covered domains that nobody had checked. It becomes `usable`, beside a status."""

from typing import Any

from django.db import migrations, models


def fill_statuses(apps: Any, schema_editor: Any) -> None:
    domains = apps.get_model("emails", "Domain").objects.using(schema_editor.connection.alias)
    domains.filter(registrations__verified=True).update(status="verified")
    domains.filter(usable=True, registrations=None).update(status="unchecked")


class Migration(migrations.Migration):
    dependencies = [("emails", "0001_initial")]

    operations = [
        migrations.RenameField("domain", "verified", "usable"),
        migrations.AlterField(
            "domain",
            "usable",
            models.BooleanField(default=False, help_text="A provider has verified it, or cannot be asked."),
        ),
        migrations.AddField(
            "domain",
            "status",
            models.CharField(
                choices=[("pending", "Pending"), ("verified", "Verified"), ("unchecked", "Unchecked")],
                default="pending",
                help_text="Unchecked if no provider can be asked.",
                max_length=10,
            ),
        ),
        migrations.RunPython(fill_statuses, migrations.RunPython.noop),
    ]
