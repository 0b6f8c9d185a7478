"""What an upgrade makes of rows that the released fixtures lack, which these tests add to a copy."""

import sqlite3
from contextlib import closing
from uuid import uuid4

import pytest

from emails.models import Domain
from ops.backups import DATABASE_NAME, using_database
from recipients.models import Suppression
from tests.e2e.upgrades.conftest import run
from tests.e2e.upgrades.release import FACTS, FOLDER
from tests.support.deployment import Deployment

pytestmark = pytest.mark.only_on("embedded")

AT = "2026-12-30 10:00:00"


def insert(database, table, **values):
    database.execute(
        f"INSERT INTO {table} ({', '.join(values)}) VALUES ({', '.join('?' * len(values))})", [*values.values()]
    )


def copy_row(database, table, **changes):
    row = dict(database.execute(f"SELECT * FROM {table}").fetchone())
    insert(database, table, **row | {"id": None} | changes)


def add_released_rows(database):
    tenant_id = database.execute("SELECT tenant_id FROM providers_domain").fetchone()[0]
    find_job = "SELECT id FROM jobs_job WHERE channel = 'email' AND tenant_id = ? AND test = ?"
    live, test = (database.execute(find_job, [tenant_id, flag]).fetchone()[0] for flag in (False, True))
    for job_id, address in (live, "gone"), (live, "gone"), (live, "came-back"), (test, "p0"):
        event = {"type": "unsubscribed", "recipient": f"{address}@example.com", "occurred_at": AT}
        copy_row(database, "jobs_jobevent", job_id=job_id, key=uuid4().hex, **event)
    copy_row(database, "providers_suppression", email="anna@xn--mller-kva.example")
    for domain_id, name, verified in (2, "smtp.example", True), (3, "both.example", True), (4, "new.example", False):
        copy_row(database, "providers_domain", id=domain_id, name=name, verified=verified)
    copy_row(database, "providers_registration", domain_id=3, verified=False)


def test_replaced_unsubscribes_come_back_and_domains_get_their_true_status(tmp_path, django_db_blocker):
    deployment = Deployment(tmp_path, **FACTS["keys"])
    deployment.data_dir.mkdir()
    file = deployment.data_dir / DATABASE_NAME
    with closing(sqlite3.connect(file)) as database, database:
        database.row_factory = sqlite3.Row
        database.executescript((FOLDER / "database.sql").read_text(encoding="utf-8"))
        add_released_rows(database)

    run(deployment, "migrate")

    with django_db_blocker.unblock(), using_database({"ENGINE": "django.db.backends.sqlite3", "NAME": file}):
        assert [row.address for row in Suppression.objects.filter(reason="unsubscribe")] == ["gone@example.com"]
        assert Suppression.objects.filter(address="gone@example.com").count() == 2
        assert Suppression.objects.exclude(unicode_address="").get().unicode_address == "anna@müller.example"
        assert list(Domain.objects.values_list("name", "status", "usable")) == [
            ("shop.example", "verified", True),
            ("smtp.example", "unchecked", True),
            ("both.example", "pending", True),
            ("new.example", "pending", False),
        ]
