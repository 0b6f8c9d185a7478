"""Take over the tables that were renamed in `dashboard`."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("billing", "0001_initial"), ("dashboard", "0002_move_models")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.CreateModel(
                    name="QuotaWarning",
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
                        ("period_start", models.DateTimeField()),
                        ("percent", models.PositiveSmallIntegerField()),
                        ("used", models.PositiveBigIntegerField()),
                    ],
                ),
            ]
        ),
    ]
