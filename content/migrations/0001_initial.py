"""Take over the tables that were renamed in `campaigns`."""

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import notifykit.core.ids


class Migration(migrations.Migration):
    dependencies = [("campaigns", "0003_move_templates")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.CreateModel(
                    name="Template",
                    fields=[
                        (
                            "id",
                            models.UUIDField(
                                default=notifykit.core.ids.new_id, editable=False, primary_key=True, serialize=False
                            ),
                        ),
                        (
                            "tenant",
                            models.ForeignKey(
                                on_delete=django.db.models.deletion.CASCADE,
                                related_name="templates",
                                to="tenants.tenant",
                            ),
                        ),
                        ("name", models.CharField(max_length=100)),
                        ("subject", models.TextField()),
                        ("html", models.TextField(default="")),
                        ("text", models.TextField(default="")),
                        (
                            "sample",
                            models.TextField(
                                default="", help_text="The variables that the editor previews it with, as JSON."
                            ),
                        ),
                        ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                        ("retired_at", models.DateTimeField(null=True)),
                        (
                            "needed_from",
                            models.UUIDField(
                                help_text="Once it is retired: no job before this one needs it.", null=True
                            ),
                        ),
                    ],
                    options={
                        "constraints": [
                            models.UniqueConstraint(
                                condition=models.Q(("retired_at", None)),
                                fields=("tenant", "name"),
                                name="current_template",
                            )
                        ],
                    },
                ),
            ]
        ),
    ]
