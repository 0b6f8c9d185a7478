"""Fill a tenant with subscribers, lists and a history of jobs, and sign in its owner. Runs inside NotifyKit."""

import json
from datetime import timedelta

from django.db import connection, transaction
from django.utils import timezone

from bench.archive import sign_in
from bench.costs import Sql, copy, execute
from jobs.models import Job, Recipient, State
from jobs.options import Priority
from notifykit.core.ids import first_id_at
from recipients.lists import save_list
from recipients.models import Membership, Subscriber, Topic
from tenants.models import Tenant

SUBSCRIBERS = Subscriber._meta.db_table
SMALL_LIST = 50
TOPICS = 20


def main(tenant_id: str, count: int) -> None:
    tenant, on_postgres = Tenant.objects.get(id=tenant_id), connection.vendor == "postgresql"
    if on_postgres:
        execute("SET session_replication_role = replica")  # Checking each foreign key would double the time.
    with transaction.atomic():
        add_subscribers(tenant, count)
        add_list(tenant, "everyone", count)
        add_list(tenant, "small", min(SMALL_LIST, count))
        Topic.objects.bulk_create(Topic(tenant=tenant, key=f"topic-{n}", name=f"Topic {n}") for n in range(TOPICS))
        busy, quiet = Subscriber.objects.order_by("id")[:2]
        add_jobs(tenant, count, busy)
    execute("VACUUM ANALYZE" if on_postgres else "ANALYZE")
    early_jobs = Recipient.objects.filter(subscriber_id=busy.id).order_by("job_id")
    found = {
        "cookie": sign_in(tenant_id),
        "busy": busy.id,
        "quiet": quiet.id,
        "early": Subscriber.objects.order_by("id")[count // 100].id,
        "early_job": early_jobs[early_jobs.count() // 10].job_id,
    }
    print(json.dumps(found, default=str))


def add_subscribers(tenant: Tenant, count: int) -> None:
    """One in ten is called Smith. Only the five oldest are called Quayle, so a search has to pass all the others."""
    surname = "CASE WHEN n <= 5 THEN 'Quayle' WHEN n / 10 * 10 = n THEN 'Smith' ELSE 'Lindqvist' END"
    name, email = f"'Maria ' || {surname}", "'reader' || n || '@example.com'"
    phone, external_id = "'+4474' || (10000000 + n)", "'user-' || n"
    columns = {
        "name": name,
        "email": email,
        "email_key": email,
        "phone": phone,
        "external_id": external_id,
        "search_text": " || ' ' || ".join([f"lower({name})", email, phone, external_id]),
    }
    prefix = first_id_at(timezone.now() - timedelta(days=30)).hex[:20]
    copy(Subscriber(tenant=tenant, locale="en-GB"), {field: Sql(sql) for field, sql in columns.items()}, prefix, count)


def add_list(tenant: Tenant, key: str, size: int) -> None:
    """Make a list of the oldest subscribers."""
    group = save_list(tenant, key)
    execute(
        f"INSERT INTO {Membership._meta.db_table} (list_id, subscriber_id, created_at)"
        f" SELECT {group.id}, id, created_at FROM {SUBSCRIBERS} ORDER BY id LIMIT {size}"
    )
    group.size = size
    group.save()


def add_jobs(tenant: Tenant, count: int, busy: Subscriber) -> None:
    """One job in fifty is to `busy`, half of them by id and half by address. All of those are in the oldest tenth."""
    at = timezone.now() - timedelta(hours=1)
    job = Job(tenant=tenant, channel="email", destination="providers", priority=Priority.values[0], size=0)
    times = dict.fromkeys(("created_at", "due_at", "started_at", "finished_at"), at)
    copy(job, {**times, "window_key": job.destination, "state": State.COMPLETED.value}, first_id_at(at).hex[:20], count)
    is_old, busy_id = f"n <= {count // 10}", f"(SELECT id FROM {SUBSCRIBERS} ORDER BY id LIMIT 1)"
    execute(
        f"INSERT INTO {Recipient._meta.db_table} (job_id, key, subscriber_id) SELECT id,"
        f" CASE WHEN {is_old} AND n / 5 * 5 = n THEN '{busy.email_key}' ELSE 'reader' || n || '@example.com' END,"
        f" CASE WHEN {is_old} AND n / 10 * 10 = n THEN {busy_id} END"
        f" FROM (SELECT id, row_number() OVER (ORDER BY id) AS n FROM {Job._meta.db_table}) AS jobs"
    )
