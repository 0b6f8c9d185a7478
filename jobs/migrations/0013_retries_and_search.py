"""Keep the failures that retries take back, and index jobs by destination, time of failure and setback."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0012_drop_plain_columns"),
        ("tenants", "0004_content_access_and_key_makers"),
    ]

    operations = [
        migrations.CreateModel(
            name="Retry",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("error_code", models.CharField(max_length=50)),
                ("failed_at", models.DateTimeField()),
                ("retried_at", models.DateTimeField()),
            ],
            options={
                "ordering": ("id",),
            },
        ),
        migrations.AlterField(
            model_name="tally",
            name="measure",
            field=models.CharField(
                choices=[
                    ("completed", "Completed"),
                    ("failed", "Failed"),
                    ("bounced", "Bounced"),
                    ("complained", "Complained"),
                    ("refused", "Bounced as it was sent, so it never completed"),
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
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("state", "failed")),
                fields=["tenant", "test", "dismissed", "finished_at"],
                name="job_failed_at",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(
                    models.Q(("destination", "providers"), _negated=True),
                    models.Q(("destination", "platform"), _negated=True),
                    models.Q(("destination", "inbox"), _negated=True),
                ),
                fields=["tenant", "test", "destination", "id", "path"],
                name="job_destination",
            ),
        ),
        migrations.AddIndex(
            model_name="recipient",
            index=models.Index(
                condition=models.Q(
                    ("status", "complained"),
                    ("status", "bounced"),
                    ("status", "failed"),
                    ("status", "suppressed"),
                    _connector="OR",
                ),
                fields=["status", "job"],
                name="recipient_setback",
            ),
        ),
        migrations.AddField(
            model_name="retry",
            name="job",
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="retries", to="jobs.job"),
        ),
    ]
