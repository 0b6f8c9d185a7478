"""Give each reason a row of its own, and make international domains searchable."""

from contextlib import suppress
from typing import Any

import idna
from django.db import migrations, models


def restore_unsubscribes(apps: Any, schema_editor: Any) -> None:
    """Add the unsubscribes that a block took the place of, where a stored event still shows them.

    An address that is not listed at all is left alone: its tenant may have removed it when the person came back.
    """
    suppressions = apps.get_model("recipients", "Suppression").objects.using(schema_editor.connection.alias)
    events = apps.get_model("jobs", "JobEvent").objects.using(schema_editor.connection.alias)
    listed = suppressions.filter(
        tenant=models.OuterRef("job__tenant"),
        channel=models.OuterRef("job__channel"),
        address=models.OuterRef("recipient"),
    )
    proofs = events.filter(models.Exists(listed), type="unsubscribed", job__test=False).order_by("occurred_at")
    rows = [
        suppressions.model(tenant_id=tenant_id, channel=channel, address=address, reason="unsubscribe", created_at=at)
        for tenant_id, channel, address, at in proofs.values_list(
            "job__tenant", "job__channel", "recipient", "occurred_at"
        )
    ]
    suppressions.bulk_create(rows, batch_size=500, ignore_conflicts=True)


def fill_unicode_addresses(apps: Any, schema_editor: Any) -> None:
    suppressions = apps.get_model("recipients", "Suppression").objects.using(schema_editor.connection.alias)
    rows = list(suppressions.filter(channel="email", address__contains="xn--"))
    for row in rows:
        local_part, _, domain = row.address.rpartition("@")
        with suppress(UnicodeError):
            row.unicode_address = f"{local_part}@{idna.decode(domain)}"
    suppressions.bulk_update(rows, ["unicode_address"], batch_size=500)


class Migration(migrations.Migration):
    dependencies = [("recipients", "0002_suppression_channel"), ("jobs", "0008_log_provider_name")]

    operations = [
        migrations.RemoveConstraint("suppression", "one_suppression"),
        migrations.AddField(
            "suppression",
            "unicode_address",
            models.CharField(
                blank=True,
                default="",
                help_text="As people write it, if that differs. It is for searching.",
                max_length=320,
            ),
        ),
        migrations.AddConstraint(
            "suppression",
            models.UniqueConstraint(fields=("tenant", "channel", "address", "reason"), name="one_suppression"),
        ),
        migrations.RunPython(restore_unsubscribes, migrations.RunPython.noop),
        migrations.RunPython(fill_unicode_addresses, migrations.RunPython.noop),
    ]
