import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import notifykit.core.ids


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("tenants", "0008_brand"),
    ]

    operations = [
        migrations.CreateModel(
            name="Nudge",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("tenant_id", models.UUIDField(db_index=True)),
                ("run_id", models.UUIDField()),
            ],
        ),
        migrations.CreateModel(
            name="RunQueue",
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
                ("due_at", models.DateTimeField(db_index=True, null=True)),
            ],
        ),
        migrations.CreateModel(
            name="OpenDigest",
            fields=[
                (
                    "key",
                    models.UUIDField(
                        help_text="A hash of its tenant, `test`, workflow, step, person and key.",
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("digest_id", models.UUIDField(default=notifykit.core.ids.new_id, unique=True)),
                ("closes_at", models.DateTimeField(db_index=True)),
                ("count", models.IntegerField(default=0)),
                ("size", models.IntegerField(default=0, help_text="Of its items' data and actors, in bytes.")),
                ("tenant", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="tenants.tenant")),
            ],
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=notifykit.core.ids.new_id, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("test", models.BooleanField()),
                ("name", models.CharField(help_text="Its workflow's.", max_length=100)),
                ("workflow_id", models.UUIDField(help_text="The version whose steps it walks.")),
                (
                    "subscriber_id",
                    models.UUIDField(help_text="A test key's object may have one that no subscriber has."),
                ),
                ("external_id", models.CharField(help_text="Empty once they have been erased.", max_length=255)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("waiting", "Waiting"),
                            ("completed", "Completed"),
                            ("digested", "Digested"),
                            ("throttled", "Throttled"),
                            ("cancelled", "Cancelled"),
                            ("failed", "Failed"),
                        ],
                        default="waiting",
                        max_length=10,
                    ),
                ),
                ("position", models.SmallIntegerField(default=0, help_text="The index of the step that it is at.")),
                (
                    "results",
                    models.JSONField(default=dict, help_text="A `Result` for each step that it has reached, by id."),
                ),
                ("due_at", models.DateTimeField(help_text="When a worker next looks at it.", null=True)),
                ("rank", models.SmallIntegerField(choices=[(0, "Live"), (1, "Test"), (2, "Bulk")], default=0)),
                ("digest_id", models.UUIDField(null=True)),
                (
                    "watches_jobs",
                    models.BooleanField(default=False, help_text="A step may wait for what becomes of its jobs."),
                ),
                ("error_code", models.CharField(default="", max_length=50)),
                ("error_message", models.TextField(default="")),
                (
                    "finished_at",
                    models.DateTimeField(help_text="Empty while it can be retried, or its digest goes on.", null=True),
                ),
                (
                    "cancel_was_late",
                    models.BooleanField(default=False, help_text="Its digest's message had already been made."),
                ),
                ("holds_data", models.BooleanField(default=True, help_text="Its trigger's data is kept for it.")),
                (
                    "tenant",
                    models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, to="tenants.tenant"),
                ),
            ],
        ),
        migrations.CreateModel(
            name="KeptOutcome",
            fields=[
                ("job_id", models.UUIDField(primary_key=True, serialize=False)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("pending", "Not reached yet"),
                            ("waiting", "Waiting"),
                            ("queued", "Made its job"),
                            ("completed", "Completed"),
                            ("skipped", "Skipped"),
                            ("digested", "Digested"),
                            ("throttled", "Throttled"),
                            ("cancelled", "Cancelled"),
                            ("failed", "Failed"),
                        ],
                        max_length=10,
                    ),
                ),
                ("delivered", models.BooleanField()),
                ("read", models.BooleanField()),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="workflows.run"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Trigger",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=notifykit.core.ids.new_id, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("test", models.BooleanField()),
                ("name", models.CharField(help_text="Its workflow's.", max_length=100)),
                ("workflow_id", models.UUIDField(help_text="The version that was current when it was accepted.")),
                ("made_by", models.UUIDField(help_text="The id of the API key that made it, if one did.", null=True)),
                (
                    "cancellation_key",
                    models.UUIDField(help_text="A hash, with its tenant, workflow and `test`.", null=True),
                ),
                ("actor_id", models.CharField(default="", max_length=255)),
                (
                    "sealed_addressees",
                    models.BinaryField(default=b"", help_text="Encrypted JSON, which `workflows.addressees` reads."),
                ),
                ("sealed_data", models.BinaryField(default=b"", help_text="An encrypted JSON object.")),
                ("sealed_actor", models.BinaryField(default=b"", help_text="An encrypted JSON object.")),
                (
                    "is_bulk",
                    models.BooleanField(help_text="It is for a list or a crowd, and gives way to those that are not."),
                ),
                ("due_at", models.DateTimeField(help_text="Its place in line, until everyone has a run.", null=True)),
                ("cursor", models.UUIDField(help_text="The last subscriber whom the fan-out has passed.", null=True)),
                (
                    "cancelled",
                    models.BooleanField(
                        default=False, help_text="The runs that it has yet to make start as cancelled."
                    ),
                ),
                ("holders", models.IntegerField(default=0, help_text="How many of its runs hold its data.")),
                (
                    "room",
                    models.IntegerField(
                        default=0, help_text="What a test trigger takes of its tenant's limit, in bytes."
                    ),
                ),
                ("error_code", models.CharField(default="", max_length=50)),
                ("error_message", models.TextField(default="")),
                (
                    "tenant",
                    models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, to="tenants.tenant"),
                ),
            ],
        ),
        migrations.AddField(
            model_name="run",
            name="trigger",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="runs", to="workflows.trigger"
            ),
        ),
        migrations.CreateModel(
            name="Workflow",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=notifykit.core.ids.new_id, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("name", models.CharField(max_length=100)),
                ("version", models.IntegerField()),
                ("description", models.TextField(default="")),
                ("topic", models.CharField(default="", max_length=100)),
                ("steps", models.JSONField(help_text="As the API takes them, except that raw JSON is kept as text.")),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("retired_at", models.DateTimeField(null=True)),
                (
                    "tenant",
                    models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, to="tenants.tenant"),
                ),
            ],
        ),
        migrations.CreateModel(
            name="StepCount",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("test", models.BooleanField()),
                ("name", models.CharField(max_length=100)),
                ("step", models.CharField(max_length=40)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("pending", "Not reached yet"),
                            ("waiting", "Waiting"),
                            ("queued", "Made its job"),
                            ("completed", "Completed"),
                            ("skipped", "Skipped"),
                            ("digested", "Digested"),
                            ("throttled", "Throttled"),
                            ("cancelled", "Cancelled"),
                            ("failed", "Failed"),
                        ],
                        max_length=10,
                    ),
                ),
                ("count", models.BigIntegerField()),
                (
                    "tenant",
                    models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, to="tenants.tenant"),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("tenant", "test", "name", "step", "status"), name="step_count")
                ],
            },
        ),
        migrations.CreateModel(
            name="ThrottlePass",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.UUIDField(help_text="As in `OpenDigest`.")),
                ("expires_at", models.DateTimeField(db_index=True)),
                ("tenant", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="tenants.tenant")),
            ],
            options={
                "indexes": [models.Index(fields=["key", "expires_at"], name="throttle_pass")],
            },
        ),
        migrations.AddIndex(
            model_name="trigger",
            index=models.Index(fields=["tenant", "test", "id"], name="trigger_history"),
        ),
        migrations.AddIndex(
            model_name="trigger",
            index=models.Index(
                condition=models.Q(("error_code__gt", "")),
                fields=["tenant", "test", "id", "error_code"],
                name="trigger_failed",
            ),
        ),
        migrations.AddIndex(
            model_name="trigger",
            index=models.Index(
                condition=models.Q(("actor_id__gt", "")), fields=["tenant", "actor_id", "id"], name="trigger_actor"
            ),
        ),
        migrations.AddIndex(
            model_name="trigger",
            index=models.Index(
                condition=models.Q(("due_at__isnull", False)),
                fields=["tenant", "is_bulk", "test", "due_at"],
                name="trigger_due",
            ),
        ),
        migrations.AddIndex(
            model_name="trigger",
            index=models.Index(
                condition=models.Q(("cancellation_key__isnull", False)),
                fields=["cancellation_key"],
                name="trigger_cancellation",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["tenant", "test", "id"], name="run_history"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["tenant", "test", "status", "id", "name"], name="run_status"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["trigger", "id", "status"], name="run_trigger"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["tenant", "test", "name", "id", "status"], name="run_workflow"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["subscriber_id", "id"], name="run_subscriber"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("due_at__isnull", False)), fields=["tenant", "rank", "due_at", "id"], name="run_due"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("digest_id__isnull", False)), fields=["digest_id"], name="run_digest"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("finished_at__isnull", False), ("holds_data", True)),
                fields=["tenant", "finished_at"],
                name="run_holds_data",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(fields=("trigger", "subscriber_id"), name="one_run"),
        ),
        migrations.AddConstraint(
            model_name="workflow",
            constraint=models.UniqueConstraint(fields=("tenant", "name", "version"), name="workflow_version"),
        ),
        migrations.AddConstraint(
            model_name="workflow",
            constraint=models.UniqueConstraint(
                condition=models.Q(("retired_at", None)), fields=("tenant", "name"), name="current_workflow"
            ),
        ),
    ]
