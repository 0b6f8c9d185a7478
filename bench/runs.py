"""Fill a tenant with copies of its waiting runs, and with subscribers for them. Runs inside NotifyKit."""

import json
from datetime import timedelta

from django.db import connection, transaction
from django.utils import timezone

from bench.costs import Sql, copy, execute, numbered_id
from bench.people import add_subscribers
from notifykit.core.ids import first_id_at
from recipients.models import Subscriber
from tenants.models import Tenant
from workflows.models import Run, Trigger

WITHOUT_CONTENT: dict[str, object] = {"sealed_addressees": b"", "sealed_data": b""}  # It is sealed to one trigger's id.


def main(tenant_id: str, count: int) -> None:
    """Each trigger of the workflow `later` gains a tenth of the runs. The rest have a trigger each."""
    now, people, on_postgres = timezone.now(), count // 10, connection.vendor == "postgresql"
    originals = list(Run.objects.filter(name="later").order_by("id"))
    singles = count - people * len(originals)
    if on_postgres:
        execute("SET session_replication_role = replica")  # Checking each foreign key would double the time.
    with transaction.atomic():
        add_subscribers(Tenant.objects.get(id=tenant_id), people)
        subscribers = Subscriber.objects.get(external_id="user-1").id.hex[:20]
        number = f"(1 + n - n / {people} * {people})"
        person = {"subscriber_id": numbered_id(subscribers, number), "external_id": Sql(f"'user-' || {number}")}
        # The copies are the newest, so a search for an original has to pass all the others.
        prefixes = (first_id_at(now + timedelta(milliseconds=step)).hex[:20] for step in range(count))
        for run in originals:
            copy(run, dict(person), next(prefixes), people)
            Trigger.objects.filter(id=run.trigger_id).update(holders=people + 1)
        prefix = next(prefixes)
        copy(
            originals[0].trigger,
            WITHOUT_CONTENT | {"cancellation_key": numbered_id(prefix, "n"), "holders": 1},
            prefix,
            singles,
        )
        copy(originals[0], {**person, "trigger": numbered_id(prefix, "n")}, prefix, singles)
    if on_postgres:  # It would do so itself. Nothing analyses SQLite's tables.
        execute("VACUUM ANALYZE")
        execute("CHECKPOINT")  # Or writing the copies out would count as idle CPU.
    print(json.dumps({"early_run": str(Run.objects.order_by("id")[count // 100].id)}))
