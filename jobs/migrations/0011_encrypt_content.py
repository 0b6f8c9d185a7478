"""Encrypt the stored messages and what may give them away, and mark the platform's own mail as sensitive."""

from typing import Any
from uuid import UUID

from django.db import migrations
from django.db.models import F

from notifykit.core.db.encrypting import encrypt_in_place, encrypt_into

PLATFORM_ID = UUID(int=1)


def mark_platform_mail(apps: Any, schema_editor: Any) -> None:
    jobs = apps.get_model("jobs", "Job").objects.using(schema_editor.connection.alias)
    logs = apps.get_model("jobs", "DeliveryLog").objects.using(schema_editor.connection.alias)
    jobs.filter(tenant=PLATFORM_ID).update(sensitive=True)
    logs.filter(job__tenant=PLATFORM_ID).exclude(excerpt="").update(excerpt="")


def encrypt_bodies(apps: Any, schema_editor: Any) -> None:
    for name in "Content", "CapturedMessage":
        rows = apps.get_model("jobs", name).objects.using(schema_editor.connection.alias)
        rows = rows.annotate(whose=F("job__tenant"))
        encrypt_in_place(rows, "body", lambda row: f"{row.whose}/job/{row.job_id}/body")


def encrypt_excerpts_and_hashes(apps: Any, schema_editor: Any) -> None:
    logs = apps.get_model("jobs", "DeliveryLog").objects.using(schema_editor.connection.alias)
    keys = apps.get_model("jobs", "IdempotencyKey").objects.using(schema_editor.connection.alias)
    encrypt_into(logs, "excerpt", "sealed_excerpt", lambda log: f"job/{log.job_id}/excerpt")
    encrypt_into(keys.defer("receipts"), "request_hash", "sealed_hash", lambda key: f"{key.tenant_id}/request-hash")


class Migration(migrations.Migration):
    atomic = False  # Each batch commits, so that an interrupted upgrade goes on where it stopped.

    dependencies = [("jobs", "0010_add_sealed_columns")]

    operations = [
        migrations.RunPython(mark_platform_mail),
        migrations.RunPython(encrypt_bodies),
        migrations.RunPython(encrypt_excerpts_and_hashes),
    ]
