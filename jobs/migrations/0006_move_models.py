"""Take over the tables that were renamed in `dashboard`."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("jobs", "0005_fill_answering"), ("dashboard", "0002_move_models")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.CreateModel(
                    name="Tally",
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
                                db_constraint=False,
                                db_index=False,
                                on_delete=django.db.models.deletion.CASCADE,
                                to="tenants.tenant",
                            ),
                        ),
                        ("start", models.BigIntegerField(help_text="In Unix time.")),
                        ("span", models.IntegerField(help_text="In seconds. 0 is all that is too old to chart.")),
                        ("channel", models.CharField(max_length=20)),
                        ("priority", models.SmallIntegerField()),
                        (
                            "measure",
                            models.CharField(
                                choices=[
                                    ("completed", "Completed"),
                                    ("failed", "Failed"),
                                    ("bounced", "Bounced"),
                                    ("complained", "Complained"),
                                    ("accepted", "Accepted"),
                                    ("milliseconds", "Milliseconds that the completed jobs took"),
                                    ("call_accepted", "Call Accepted"),
                                    ("call_rejected", "Call Rejected"),
                                    ("call_account_fault", "Call Account Fault"),
                                    ("call_try_later", "Call Try Later"),
                                    ("call_throttled", "Call Throttled"),
                                    ("call_unknown", "Call Unknown"),
                                ],
                                max_length=20,
                            ),
                        ),
                        (
                            "band",
                            models.SmallIntegerField(
                                help_text="For completed jobs, the band of their time to deliver."
                            ),
                        ),
                        ("provider", models.CharField(default="", help_text="For calls.", max_length=20)),
                        (
                            "writer",
                            models.IntegerField(
                                help_text="Each database connection has its own rows, so none waits for another."
                            ),
                        ),
                        ("count", models.BigIntegerField()),
                    ],
                    options={
                        "indexes": [models.Index(fields=["span", "start"], name="tally_age")],
                        "constraints": [
                            models.UniqueConstraint(
                                fields=(
                                    "tenant",
                                    "start",
                                    "span",
                                    "channel",
                                    "priority",
                                    "measure",
                                    "band",
                                    "provider",
                                    "writer",
                                ),
                                name="one_tally",
                            )
                        ],
                    },
                ),
                migrations.CreateModel(
                    name="Backlog",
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
                        ("span", models.IntegerField(help_text="In seconds.")),
                        ("start", models.BigIntegerField(help_text="In Unix time.")),
                        ("waiting", models.BigIntegerField()),
                    ],
                    options={
                        "constraints": [
                            models.UniqueConstraint(fields=("tenant", "span", "start"), name="one_backlog")
                        ],
                    },
                ),
            ]
        ),
    ]
