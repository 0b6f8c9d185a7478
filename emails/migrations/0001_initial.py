"""Take over the tables that were renamed in `providers`."""

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("providers", "0003_move_models"), ("jobs", "0007_rename_models")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.CreateModel(
                    name="DefaultSender",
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
                        ("name", models.TextField(blank=True)),
                        ("address", models.EmailField(max_length=254)),
                    ],
                ),
                migrations.CreateModel(
                    name="Domain",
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
                                on_delete=django.db.models.deletion.CASCADE, related_name="domains", to="tenants.tenant"
                            ),
                        ),
                        ("name", models.CharField(max_length=253)),
                        (
                            "verified",
                            models.BooleanField(
                                default=False, help_text="At some provider, or by a provider's own check."
                            ),
                        ),
                        ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                    ],
                    options={
                        "ordering": ("id",),
                        "constraints": [
                            models.UniqueConstraint(fields=("tenant", "name"), name="one_domain_of_a_name")
                        ],
                    },
                ),
                migrations.CreateModel(
                    name="Registration",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                            ),
                        ),
                        (
                            "domain",
                            models.ForeignKey(
                                on_delete=django.db.models.deletion.CASCADE,
                                related_name="registrations",
                                to="emails.domain",
                            ),
                        ),
                        (
                            "provider",
                            models.ForeignKey(
                                on_delete=django.db.models.deletion.CASCADE,
                                related_name="registrations",
                                to="providers.provider",
                            ),
                        ),
                        (
                            "remote_id",
                            models.CharField(blank=True, help_text="Empty until the provider has it.", max_length=100),
                        ),
                        (
                            "adopted",
                            models.BooleanField(
                                default=False, help_text="It was there before us, so we never delete it there."
                            ),
                        ),
                        ("verified", models.BooleanField(default=False)),
                        ("records", models.JSONField(default=list)),
                        ("problem", models.TextField(blank=True)),
                        ("checked_at", models.DateTimeField(null=True)),
                        (
                            "due_at",
                            models.DateTimeField(
                                db_index=True, default=django.utils.timezone.now, help_text="When it is next checked."
                            ),
                        ),
                    ],
                    options={
                        "constraints": [
                            models.UniqueConstraint(fields=("domain", "provider"), name="one_registration")
                        ],
                    },
                ),
                migrations.CreateModel(
                    name="PlatformMessage",
                    fields=[],
                    options={
                        "verbose_name_plural": "platform inbox",
                        "proxy": True,
                    },
                    bases=("jobs.capturedmessage",),
                ),
            ]
        ),
    ]
