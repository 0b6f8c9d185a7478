from collections import Counter, defaultdict
from datetime import timedelta
from typing import Any

from django.db import migrations
from django.utils import timezone

CHARTED_SPANS = (10, 60, 3600)
CHARTED_FOR = timedelta(days=32)


def stopped_jobs(apps: Any) -> Any:
    return apps.get_model("jobs", "Job").objects.filter(state="failed", error_code="suppressed")


def recount(apps: Any, schema_editor: Any) -> None:
    """Move the stopped jobs out of the failures that their tenants' charts show."""
    Tally = apps.get_model("jobs", "Tally")
    jobs = stopped_jobs(apps).filter(test=False, finished_at__gte=timezone.now() - CHARTED_FOR)
    rows, moved = defaultdict(list), Counter[Any]()
    for row in Tally.objects.filter(measure="failed", span__in=CHARTED_SPANS, tenant__in=jobs.values("tenant")):
        rows[row.tenant_id, row.channel, row.priority, row.span, row.start].append(row)
    for *lane, finished_at in jobs.values_list("tenant", "channel", "priority", "finished_at").iterator():
        at = int(finished_at.timestamp())
        covering = (row for span in CHARTED_SPANS for row in rows.get((*lane, span, at - at % span), ()))
        if row := next((row for row in covering if row.count > 0), None):
            row.count -= 1
            moved[row] += 1
    Tally.objects.bulk_update(moved, ["count"], batch_size=200)
    added = list(moved.items())
    for row, count in added:
        row.pk, row.measure, row.count = None, "stopped", count
    Tally.objects.bulk_create([row for row, _ in added], batch_size=200)


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0022_stopped_jobs"),
    ]

    operations = [
        migrations.RunPython(recount, migrations.RunPython.noop),
    ]
