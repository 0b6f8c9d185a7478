import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("tenants", "0008_brand"),
    ]

    operations = [
        migrations.CreateModel(
            name="Reservation",
            fields=[
                ("job_id", models.UUIDField(primary_key=True, serialize=False)),
                ("day", models.DateField(db_index=True)),
                ("segments", models.SmallIntegerField()),
            ],
        ),
        migrations.CreateModel(
            name="SmsSettings",
            fields=[
                (
                    "tenant",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="tenants.tenant",
                    ),
                ),
                ("daily_cap", models.PositiveIntegerField(default=1000, help_text="In segments.")),
                ("countries", models.JSONField(help_text="ISO 3166 codes. Null allows all.", null=True)),
                (
                    "notified_on",
                    models.DateField(help_text="When its owners were last told that the cap was reached.", null=True),
                ),
            ],
            options={
                "verbose_name_plural": "SMS settings",
            },
        ),
        migrations.CreateModel(
            name="DailyUse",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("day", models.DateField()),
                ("segments", models.IntegerField(default=0)),
                (
                    "tenant",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="tenants.tenant",
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("tenant", "day"), name="one_sms_use_a_day")],
            },
        ),
        migrations.CreateModel(
            name="ReceivedKeyword",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.CharField(help_text="A keyed hash, so an erasure can leave it.", max_length=80)),
                ("key", models.CharField(help_text="A digest of the provider's id for it.", max_length=64)),
                ("stops", models.BooleanField()),
                ("sent_at", models.DateTimeField()),
                (
                    "tenant",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="tenants.tenant",
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("tenant", "number", "key"), name="sms_keyword_once")],
            },
        ),
    ]
