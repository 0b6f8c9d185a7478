"""Time intake and a turn, before and after filling the database. Runs inside NotifyKit, with no worker beside it."""

import json
import time
from datetime import timedelta
from statistics import median
from typing import Any

from django.db import connection, transaction
from django.db.models import Model
from django.utils import timezone

from jobs.channels import Caller
from jobs.engine.claiming import Rotation
from jobs.engine.parking import BATCH
from jobs.intake import enqueue, validate
from jobs.models import Job, State, Window
from jobs.pauses import pause
from notifykit.core.api.parsing import RawJson
from notifykit.core.ids import first_id_at
from tenants.models import Tenant
from tests.support.turns import take_turn

READY = 1000
SLOTS = 32
SAMPLES = 200
PAYLOAD = RawJson(json.dumps({"text": "x" * 900}))
WEBHOOK = {"url": "http://127.0.0.1:9/", "payload": PAYLOAD, "campaign": "current"}  # It is never sent.


def main(tenant_id: str, kind: str, count: int) -> None:
    caller = Caller(Tenant.objects.get(id=tenant_id))
    first, *_ = enqueue(caller, [validate(caller, "webhook", WEBHOOK)] * READY)
    job = Job.objects.get(id=first.job_id)
    Window.objects.create(tenant=caller.tenant, channel=job.channel, key=job.destination, size=SLOTS)
    pause(caller.tenant, campaign="paused")
    costs: dict[str, dict[str, float]] = {"accept": {}, "claim": {}}

    def measure(name: str) -> None:
        costs["accept"][name] = accept_milliseconds(caller)
        costs["claim"][name] = claim_milliseconds(job)

    if connection.vendor == "postgresql":
        execute(f"ALTER TABLE {Job._meta.db_table} SET (autovacuum_enabled = false)")  # It would renew the statistics.
    measure("without")
    fill(job, kind, count)
    measure("stale")
    execute("ANALYZE")
    measure("fresh")
    if kind == "paused":  # Until it is parked, a paused campaign's backlog is ready, and each turn parks a batch.
        copy(job, {"campaign": "paused"}, first_id_at(job.created_at - timedelta(hours=1)).hex[:20], SAMPLES * BATCH)
        costs["claim"]["parking"] = claim_milliseconds(job)
    print(json.dumps(costs))


def accept_milliseconds(caller: Caller) -> float:
    seconds, job_ids = [], []
    for _ in range(SAMPLES):
        started = time.perf_counter()
        (receipt,) = enqueue(caller, [validate(caller, "webhook", WEBHOOK)])
        seconds.append(time.perf_counter() - started)
        job_ids.append(receipt.job_id)
    Job.objects.filter(id__in=job_ids).delete()
    return 1000 * median(seconds)


def claim_milliseconds(job: Job) -> float:
    seconds, rotation = [], Rotation()
    for _ in range(SAMPLES):
        started = time.perf_counter()
        claims = take_turn(job.lane, SLOTS, rotation).claims
        seconds.append(time.perf_counter() - started)
        if [claim.job.campaign for claim in claims] != [job.campaign] * SLOTS:
            raise RuntimeError(f"A turn should claim {SLOTS} of the ready jobs, but claimed {claims}")
        claimed = Job.objects.filter(id__in=[claim.job.id for claim in claims])
        claimed.update(state=State.READY, lease=None, lease_until=None, due_at=timezone.now())
    return 1000 * median(seconds)


def fill(job: Job, kind: str, count: int) -> None:
    """Copy a job, so that the copies share its tenant, lane and destination, and unless paused its campaign too."""
    yesterday, tomorrow = job.created_at - timedelta(days=1), job.created_at + timedelta(days=1)
    changes_by_kind: dict[str, dict[str, object]] = {
        "completed": {"state": State.COMPLETED.value, "due_at": yesterday, "finished_at": yesterday, "erasable": True},
        "scheduled": {"state": State.SCHEDULED.value, "due_at": tomorrow, "send_at": tomorrow},
        "paused": {"state": State.PAUSED.value, "campaign": "paused", "due_at": yesterday},
    }
    prefix = first_id_at(yesterday).hex[:20]
    with transaction.atomic():
        copy(job, changes_by_kind[kind], prefix, count)
        copy(job.content, {"body": b"{}"}, prefix, count)
    execute("CHECKPOINT" if connection.vendor == "postgresql" else "PRAGMA wal_checkpoint(TRUNCATE)")


class Sql(str):
    __slots__ = ()


def twelve_digits(number: str) -> str:
    return f"substr(CAST(1000000000000 + {number} AS text), 2)"


def numbered_id(prefix: str, number: str) -> Sql:
    text = f"'{prefix}' || {twelve_digits(number)}"
    return Sql(f"CAST({text} AS uuid)" if connection.vendor == "postgresql" else text)


def copy(row: Model, changes: dict[str, object], id_prefix: str, count: int) -> None:
    """Insert copies of a row. A change that is `Sql` can use `n`, the copy's number."""
    fields = [field for field in row._meta.concrete_fields if not field.primary_key]
    wanted = {field: changes.get(field.name, field.value_from_object(row)) for field in fields}
    terms = ", ".join(value if isinstance(value, Sql) else "%s" for value in wanted.values())
    values = [
        field.get_db_prep_save(value, connection) for field, value in wanted.items() if not isinstance(value, Sql)
    ]
    columns = ", ".join(connection.ops.quote_name(str(field.column)) for field in [row._meta.pk, *fields])
    execute(
        f"WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count})"
        f" INSERT INTO {row._meta.db_table} ({columns}) SELECT {numbered_id(id_prefix, 'n')}, {terms} FROM numbers",
        values,
    )


def execute(sql: str, values: list[Any] | None = None) -> None:
    with connection.cursor() as cursor:
        cursor.execute(sql, values)
