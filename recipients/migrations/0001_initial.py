"""Take over the tables that were renamed in `providers`."""

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("providers", "0003_move_models")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.CreateModel(
                    name="Suppression",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                            ),
                        ),
                        (
                            "tenant",
                            models.ForeignKey(
                                db_index=False,
                                on_delete=django.db.models.deletion.CASCADE,
                                related_name="suppressions",
                                to="tenants.tenant",
                            ),
                        ),
                        (
                            "email",
                            models.CharField(
                                help_text="In lower case, or its keyed hash once it is erased.", max_length=320
                            ),
                        ),
                        (
                            "reason",
                            models.CharField(
                                choices=[
                                    ("hard_bounce", "Hard Bounce"),
                                    ("complaint", "Complaint"),
                                    ("unsubscribe", "Unsubscribe"),
                                    ("manual", "Manual"),
                                ],
                                max_length=20,
                            ),
                        ),
                        ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                    ],
                    options={
                        "constraints": [models.UniqueConstraint(fields=("tenant", "email"), name="one_suppression")],
                    },
                ),
                migrations.CreateModel(
                    name="HashKey",
                    fields=[
                        (
                            "tenant",
                            models.OneToOneField(
                                on_delete=django.db.models.deletion.CASCADE,
                                primary_key=True,
                                serialize=False,
                                to="tenants.tenant",
                            ),
                        ),
                        ("secret", models.BinaryField(help_text="Encrypted.")),
                    ],
                ),
                migrations.CreateModel(
                    name="Erasure",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                            ),
                        ),
                        (
                            "tenant",
                            models.ForeignKey(
                                db_index=False, on_delete=django.db.models.deletion.CASCADE, to="tenants.tenant"
                            ),
                        ),
                        ("digest", models.CharField(help_text="The address's keyed hash.", max_length=320)),
                        ("before", models.UUIDField(help_text="It was erased from every job with a lower id.")),
                    ],
                    options={
                        "constraints": [models.UniqueConstraint(fields=("tenant", "digest"), name="one_erasure")],
                    },
                ),
            ]
        ),
    ]
