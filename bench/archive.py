"""Fill a tenant with a week of jobs, and sign in an operator who owns it. Runs inside NotifyKit."""

import json
from datetime import timedelta

from django.db import connection, transaction
from django.test import Client
from django.utils import timezone

from bench.costs import copy, execute
from jobs.models import Campaign, Job, Recipient, State
from jobs.options import Priority
from notifykit.core.ids import first_id_at
from tenants.models import Member, User

HOURS = 7 * 24
RARE = 5


def main(tenant_id: str, count: int) -> None:
    now = timezone.now()

    def add(hours_ago: float, count: int, state: State, **changes: object) -> None:
        at = now - timedelta(hours=hours_ago)
        job = Job(tenant_id=tenant_id, channel="email", destination="providers", priority=Priority.values[0], size=0)
        usual: dict[str, object] = {
            "created_at": at,
            "due_at": at,
            "started_at": at,
            "finished_at": at + timedelta(seconds=1),
        }
        usual["window_key"] = changes.get("destination", job.destination)
        copy(job, {**usual, "state": state.value, **changes}, first_id_at(at).hex[:20], max(1, count))

    with transaction.atomic():
        # The rare ones are the oldest, so a search has to pass all the others.
        add(HOURS + 3, RARE, State.CANCELLED, campaign="rare")
        add(HOURS + 2, RARE, State.COMPLETED, channel="webhook", destination="https://hooks.example:443")
        add(HOURS + 1, RARE, State.SCHEDULED, due_at=now + timedelta(days=1), started_at=None, finished_at=None)
        for hours_ago in range(HOURS, 0, -1):
            campaign, hourly = "old" if hours_ago > HOURS * 0.8 else "current", count // HOURS
            add(hours_ago, hourly - hourly // 100, State.COMPLETED, campaign=campaign)
            add(hours_ago - 0.5, hourly // 100, State.FAILED, campaign=campaign, error_code="message_refused")
        add_recipients()
        Campaign.objects.bulk_create(Campaign(tenant_id=tenant_id, name=name) for name in ("rare", "old", "current"))
    execute("VACUUM ANALYZE" if connection.vendor == "postgresql" else "ANALYZE")
    early_job = Job.objects.order_by("id")[count // 100]
    print(json.dumps({"cookie": sign_in(tenant_id), "early_job": str(early_job.id)}))


def add_recipients() -> None:
    """Give each email a recipient. One in ten completed emails is to the same address."""
    execute(
        f"INSERT INTO {Recipient._meta.db_table} (job_id, key) SELECT id,"
        " CASE WHEN n / 10 * 10 = n AND state = 'completed' THEN 'often' ELSE 'reader' || n END || '@example.com'"
        f" FROM (SELECT id, state, row_number() OVER (ORDER BY id) AS n FROM {Job._meta.db_table}"
        " WHERE channel = 'email') AS emails"
    )


def sign_in(tenant_id: str) -> str:
    user = User.objects.create_superuser("bench@example.com")
    Member.objects.create(tenant_id=tenant_id, user=user, role=Member.Role.OWNER)
    client = Client()
    client.force_login(user)
    return "; ".join(f"{name}={cookie.value}" for name, cookie in client.cookies.items())
