"""Count the events that are stored for each campaign."""

from typing import Any

from django.db import migrations
from django.db.models import Count

COUNTED_EVENTS = ("delivered", "bounced", "complained", "opened", "clicked", "unsubscribed")


def fill_tallies(apps: Any, schema_editor: Any) -> None:
    alias, tally = schema_editor.connection.alias, apps.get_model("jobs", "CampaignTally")
    events = apps.get_model("jobs", "JobEvent").objects.using(alias).order_by()
    counted = events.filter(type__in=COUNTED_EVENTS, job__test=False, job__campaign__gt="")
    totals = counted.values_list("job__tenant", "job__campaign", "type").annotate(Count("job", distinct=True))
    rows = [
        tally(tenant_id=tenant_id, campaign=campaign, measure=kind, count=count, is_total=True)
        for tenant_id, campaign, kind, count in totals
    ]
    tally.objects.using(alias).bulk_create(rows, batch_size=500)


class Migration(migrations.Migration):
    dependencies = [("jobs", "0014_campaign_tallies")]

    operations = [migrations.RunPython(fill_tallies, migrations.RunPython.noop)]
