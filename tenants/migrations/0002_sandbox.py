import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("tenants", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="SandboxUsage",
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
                ("jobs", models.BigIntegerField(default=0)),
                ("size", models.BigIntegerField(default=0, help_text="In bytes.")),
            ],
        ),
        migrations.CreateModel(
            name="SandboxJob",
            fields=[
                ("job_id", models.UUIDField(primary_key=True, serialize=False)),
                ("size", models.BigIntegerField(help_text="In bytes.")),
                ("tenant", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="tenants.tenant")),
            ],
        ),
    ]
