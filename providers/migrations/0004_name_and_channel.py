"""Every stored provider sends email, and is named after its type, to which its credentials are already bound."""

from typing import Any

from django.db import migrations, models
from django.db.models.functions import Upper


def name_providers(apps: Any, schema_editor: Any) -> None:
    apps.get_model("providers", "Provider").objects.using(schema_editor.connection.alias).update(name=models.F("type"))


class Migration(migrations.Migration):
    dependencies = [("providers", "0003_move_models"), ("emails", "0001_initial")]

    operations = [
        migrations.AlterModelOptions("provider", {"ordering": ("channel", "position", "id")}),
        migrations.RemoveConstraint("provider", "one_provider_of_a_type"),
        migrations.RenameField("provider", "told", "notified"),
        migrations.AddField(
            "provider", "channel", models.CharField(default="email", max_length=20), preserve_default=False
        ),
        migrations.AddField(
            "provider",
            "name",
            models.CharField(default="", help_text="Jobs and event URLs hold it, so it is fixed.", max_length=40),
            preserve_default=False,
        ),
        migrations.AlterField("provider", "type", models.CharField(max_length=20)),
        migrations.AlterField(
            "provider",
            "declines",
            models.PositiveSmallIntegerField(default=0, help_text="Messages in a row that its policy refused."),
        ),
        migrations.AlterField(
            "provider",
            "problems",
            models.JSONField(default=dict, help_text='What its tenant must fix, by origin or under "account".'),
        ),
        migrations.AlterField(
            "provider",
            "notified",
            models.JSONField(default=dict, help_text="When its tenant was last notified of each."),
        ),
        migrations.RunPython(name_providers),
        migrations.AddConstraint(
            "provider", models.UniqueConstraint(models.F("tenant"), Upper("name"), name="one_provider_of_a_name")
        ),
    ]
