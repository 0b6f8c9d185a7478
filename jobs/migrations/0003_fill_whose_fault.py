"""Fill in the columns of the last migration for the jobs that are stored."""

from typing import Any
from uuid import UUID

from django.db import migrations
from django.db.models import Exists, F, OuterRef, Q, Subquery

PLATFORM_ID = UUID(int=1)
DEFAULT_ATTEMPTS = 3
PLATFORM_ATTEMPTS = 8
# Each replaces those before it.
STATUSES = {
    "failed": Q(type="failed", job__state="completed"),
    "suppressed": Q(type="failed", detail__startswith="Suppressed: ", job__finished_at__isnull=False),
    "delivered": Q(type="delivered"),
    "bounced": Q(type="bounced"),
    "complained": Q(type="complained"),
}


def fill_jobs(apps: Any, schema_editor: Any) -> None:
    jobs = apps.get_model("jobs", "Job").objects.using(schema_editor.connection.alias)
    jobs.filter(finished_at=None).update(window_key=F("destination"))  # A retry sets it for the rest.
    jobs.filter(state="backoff", test=False).update(awaits_recovery=True)
    ours = Q(max_attempts=DEFAULT_ATTEMPTS) | Q(tenant=PLATFORM_ID, max_attempts=PLATFORM_ATTEMPTS)
    jobs.exclude(ours).update(retry_rule="every_try")
    jobs.filter(channel="webhook", destination__startswith="endpoint:").update(retry_rule="time")


def fill_recipients(apps: Any, schema_editor: Any) -> None:
    events = apps.get_model("jobs", "JobEvent").objects.using(schema_editor.connection.alias)
    recipients = apps.get_model("jobs", "Recipient").objects.using(schema_editor.connection.alias)
    # A job cannot have completed without its only recipient, so a refusal that we noted is from before a retry.
    others = recipients.filter(job=OuterRef("job")).exclude(key=OuterRef("recipient"))
    events = events.exclude(~Exists(others), from_provider=False, job__state="completed", job__test=False)
    for status, kind in STATUSES.items():
        theirs = events.filter(kind, job=OuterRef("job"), recipient=OuterRef("key"))
        detail = "" if status in ("delivered", "complained") else Subquery(theirs.values("detail")[:1])
        recipients.filter(Exists(theirs)).update(status=status, detail=detail)


class Migration(migrations.Migration):
    dependencies = [("jobs", "0002_whose_fault")]

    operations = [migrations.RunPython(fill_jobs), migrations.RunPython(fill_recipients)]
