import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0001_initial"),
        ("tenants", "0001_initial"),
    ]

    operations = [
        migrations.RemoveConstraint(model_name="window", name="one_window"),
        migrations.RenameField(model_name="window", old_name="destination", new_name="key"),
        migrations.RenameField(model_name="jobevent", old_name="proves_sent", new_name="from_provider"),
        migrations.AddField(
            model_name="job",
            name="window_key",
            field=models.CharField(
                default="",
                max_length=309,
                help_text="Its destination, or its path's own window while that is in trouble.",
            ),
            preserve_default=False,
        ),
        migrations.CreateModel(
            name="PastPause",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("channel", models.CharField(default="", max_length=20)),
                ("campaign", models.CharField(default="", max_length=100)),
                ("destination", models.CharField(default="", max_length=300)),
                ("created_at", models.DateTimeField()),
                ("lifted_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.RemoveIndex(
            model_name="job",
            name="job_ready",
        ),
        migrations.RemoveIndex(
            model_name="job",
            name="job_sending",
        ),
        migrations.AddField(
            model_name="job",
            name="awaits_recovery",
            field=models.BooleanField(default=False, help_text="Its back-off ends when its destination recovers."),
        ),
        migrations.AddField(
            model_name="job",
            name="failed_at",
            field=models.DateTimeField(help_text="When its last try failed.", null=True),
        ),
        migrations.AddField(
            model_name="job",
            name="failing_since",
            field=models.DateTimeField(help_text="When it began to wait for trouble to end.", null=True),
        ),
        migrations.AddField(
            model_name="job",
            name="path",
            field=models.CharField(default="", help_text="A keyed hash of `Message.path`.", max_length=8),
        ),
        migrations.AddField(
            model_name="job",
            name="retry_rule",
            field=models.CharField(
                choices=[
                    ("own_faults", "Failures that may be its own spend attempts"),
                    ("every_try", "Every failure but a slow-down spends an attempt"),
                    ("time", "It is tried until its time is up, however many attempts that takes"),
                ],
                default="own_faults",
                max_length=10,
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="waits",
            field=models.IntegerField(default=0, help_text="Tries in a row that had one error and spent no attempt."),
        ),
        migrations.AddField(
            model_name="jobevent",
            name="message_id",
            field=models.CharField(default="", max_length=200),
        ),
        migrations.AddField(
            model_name="jobevent",
            name="unsent",
            field=models.CharField(
                choices=[("error", "A retry may succeed"), ("suppressed", "The provider suppresses the address")],
                default="",
                max_length=10,
            ),
        ),
        migrations.AddField(
            model_name="recipient",
            name="detail",
            field=models.TextField(db_default="", default=""),
        ),
        migrations.AddField(
            model_name="recipient",
            name="message_id",
            field=models.CharField(
                db_default="", default="", help_text="Of its copy, if others in the job need another.", max_length=200
            ),
        ),
        migrations.AddField(
            model_name="recipient",
            name="status",
            field=models.CharField(
                choices=[
                    ("", "As its job: owed the message until that completes"),
                    ("sent", "Sent"),
                    ("failed", "Failed"),
                    ("suppressed", "Suppressed"),
                    ("delivered", "Delivered"),
                    ("bounced", "Bounced"),
                    ("complained", "Complained"),
                ],
                db_default="",
                default="",
                max_length=10,
            ),
        ),
        migrations.AddField(
            model_name="window",
            name="diverted_paths",
            field=models.JSONField(default=list, help_text="The paths whose jobs belong in windows of their own."),
        ),
        migrations.AddField(
            model_name="window",
            name="failed_at",
            field=models.DateTimeField(help_text="Its latest failure.", null=True),
        ),
        migrations.AddField(
            model_name="window",
            name="failing_paths",
            field=models.JSONField(default=dict, help_text="The different paths that have, and when."),
        ),
        migrations.AddField(
            model_name="window",
            name="last_error_code",
            field=models.CharField(default="", max_length=50),
        ),
        migrations.AddField(
            model_name="window",
            name="rate",
            field=models.FloatField(help_text="Sends a second, while the destination limits them.", null=True),
        ),
        migrations.AddField(
            model_name="window",
            name="refused_rate",
            field=models.FloatField(help_text="The rate at which it last asked us to slow down.", null=True),
        ),
        migrations.AddField(
            model_name="window",
            name="reported_down_since",
            field=models.DateTimeField(help_text="The outage that its owners were told of.", null=True),
        ),
        migrations.AlterField(
            model_name="window",
            name="down_since",
            field=models.DateTimeField(help_text="Its first failure since anything got through.", null=True),
        ),
        migrations.AlterField(
            model_name="window",
            name="key",
            field=models.CharField(help_text="A destination, or `Job.path_key`.", max_length=309),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("state", "ready")),
                fields=["channel", "priority", "tenant", "campaign", "window_key", "due_at", "id"],
                name="job_ready",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("state", "sending")), fields=["tenant", "window_key"], name="job_sending"
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("awaits_recovery", True), ("state", "backoff")),
                fields=["tenant", "destination"],
                name="job_awaits_recovery",
            ),
        ),
        migrations.AddConstraint(
            model_name="window",
            constraint=models.UniqueConstraint(fields=("tenant", "channel", "key"), name="one_window"),
        ),
        migrations.AddField(
            model_name="pastpause",
            name="tenant",
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, to="tenants.tenant"),
        ),
    ]
