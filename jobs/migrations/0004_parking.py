from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0003_fill_whose_fault"),
        ("tenants", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="pastpause",
            name="released_up_to",
            field=models.UUIDField(help_text="A job's id, while the jobs that it parked are released.", null=True),
        ),
        migrations.AddField(
            model_name="window",
            name="answering",
            field=models.BooleanField(default=False, help_text="Its last send got a reply of any kind."),
        ),
        migrations.AddField(
            model_name="window",
            name="has_parked_jobs",
            field=models.BooleanField(default=False, help_text="They are released when `held_until` passes."),
        ),
        migrations.AlterField(
            model_name="job",
            name="state",
            field=models.CharField(
                choices=[
                    ("scheduled", "Scheduled"),
                    ("behind", "Behind another with its ordering key"),
                    ("backoff", "Backing off"),
                    ("held", "Parked until its window opens"),
                    ("paused", "Parked until a pause is lifted"),
                    ("ready", "Ready"),
                    ("sending", "Sending"),
                    ("completed", "Completed"),
                    ("failed", "Failed"),
                    ("cancelled", "Cancelled"),
                ],
                max_length=10,
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("state", "ready")),
                fields=["channel", "priority", "tenant", "window_key", "campaign"],
                name="job_ready_by_window",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("state", "held")),
                fields=["tenant", "channel", "window_key", "priority", "due_at"],
                name="job_held",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(condition=models.Q(("state", "paused")), fields=["tenant", "id"], name="job_paused"),
        ),
        migrations.AddIndex(
            model_name="pastpause",
            index=models.Index(
                condition=models.Q(("released_up_to__isnull", False)), fields=["id"], name="pause_releasing"
            ),
        ),
        migrations.AddIndex(
            model_name="window",
            index=models.Index(
                condition=models.Q(("has_parked_jobs", True), ("off_since__isnull", True)),
                fields=["held_until", "tenant", "channel"],
                name="window_parks",
            ),
        ),
        migrations.AddIndex(
            model_name="window",
            index=models.Index(
                condition=models.Q(("has_parked_jobs", True), ("off_since__isnull", True)),
                fields=["tenant", "channel", "closed", "answering", "held_until"],
                name="window_in_line",
            ),
        ),
    ]
