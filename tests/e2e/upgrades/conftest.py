import shutil
import sqlite3
import sys
from contextlib import closing
from functools import cache
from types import SimpleNamespace

import psycopg
import pytest
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import Permission
from django.contrib.contenttypes.models import ContentType
from django.db import connection

from jobs import chores
from jobs.models import Chore
from notifykit import environment
from ops.backups import DATABASE_NAME, using_database
from tests.e2e.upgrades import backdated
from tests.e2e.upgrades.release import FACTS, FOLDER, PLAIN_TEXT
from tests.support.deployment import Deployment
from tests.support.leaks import stored_bytes
from tests.support.migrated import ROOT

# On PostgreSQL, the backup is restored, migrated and then moved.
SOURCES = [
    pytest.param("database.sql", marks=pytest.mark.only_on("embedded")),
    pytest.param("postgresql.sql", marks=pytest.mark.only_on("production")),
    "backup.zip",
]


@pytest.fixture(scope="session")
def upgrade(request, tmp_path_factory, production, django_db_blocker):
    """Return a function that upgrades a fixture, once. Its result has the database, and what it held `before`."""

    @cache
    def upgrade(source):
        deployment = Deployment(tmp_path_factory.mktemp("upgraded"), **FACTS["keys"])
        file = deployment.data_dir / DATABASE_NAME
        url = request.getfixturevalue("postgres_server").create_database() if production else None
        database = {"ENGINE": "django.db.backends.sqlite3", "NAME": file}
        if source == "postgresql.sql":
            with psycopg.connect(url) as empty:
                empty.execute((FOLDER / source).read_bytes())
            deployment.env["DATABASE_URL"] = url
            database = connection.settings_dict | {"NAME": name_in(url)}
        elif source == "database.sql":
            deployment.data_dir.mkdir()
            with closing(sqlite3.connect(file)) as empty:
                empty.executescript((FOLDER / source).read_text(encoding="utf-8"))
        else:
            run(deployment, "restore", FOLDER / source)

        with django_db_blocker.unblock(), using_database(database):
            add_plain_text()
            before = read_contents()
            run(deployment, "migrate")  # While this connection is open, SQLite does not delete its write-ahead log.
            stored = stored_bytes(deployment)
        if production and source == "backup.zip":
            run(deployment, "move-to-postgresql", url)
        return SimpleNamespace(before=before, stored=stored, file=file, url=url)

    return upgrade


@pytest.fixture(params=SOURCES)
def upgraded(request, upgrade):
    return upgrade(request.param)


@pytest.fixture
def installation(request, upgraded, backdated_deployment, clean_slate, production, settings, monkeypatch):
    """Copy the upgraded database, and point this process and the returned deployment at the copy."""
    deployment = backdated_deployment
    deployment.env |= FACTS["keys"]
    if production:
        url = request.getfixturevalue("postgres_server").create_database(template=name_in(upgraded.url))
        deployment.env["DATABASE_URL"], name = url, name_in(url)
    else:
        deployment.data_dir.mkdir()
        name = shutil.copy(upgraded.file, deployment.data_dir)

    settings.SECRET_KEY = FACTS["keys"]["NOTIFYKIT_SECRET_KEY"]
    settings.ENCRYPTION_KEYS = environment.encryption_keys(FACTS["keys"]["NOTIFYKIT_ENCRYPTION_KEYS"])
    backdated.backdate_clock(monkeypatch.setattr)
    deployment.fresh_database = dict(connection.settings_dict)
    switch_database(name)
    yield deployment
    switch_database(deployment.fresh_database["NAME"])


@pytest.fixture
def backdated_deployment(tmp_path_factory):
    deployment = Deployment(tmp_path_factory.mktemp("backdated"), PYTHONPATH=ROOT)
    deployment.program = [sys.executable, "-m", backdated.__name__]
    yield deployment
    deployment.close()


@pytest.fixture
def far_side(backdated_deployment, receiver, make_smtp, monkeypatch):
    """Start the fakes that the stored hosts lead to. This process's worker runs no chore of its own accord."""
    smtp = make_smtp(names=("smtp.test",))
    backdated.redirect_hosts(monkeypatch.setattr, receiver.port, smtp.port)
    backdated_deployment.env |= {"RECEIVER_PORT": receiver.port, "SMTP_PORT": smtp.port}
    monkeypatch.setattr(chores, "take_due", lambda *names: [])
    return SimpleNamespace(receiver=receiver, smtp=smtp)


def add_plain_text():
    """Add kinds of plain text that the fixtures lack, and erased content where SQLite may leave it."""
    with connection.cursor() as cursor:
        cursor.execute("UPDATE campaigns_template SET sample = %s WHERE retired_at IS NULL", [PLAIN_TEXT["sample"]])
        cursor.execute("UPDATE jobs_idempotencykey SET request_hash = %s", [PLAIN_TEXT["hash"]])
        if connection.vendor == "sqlite":
            cursor.execute("PRAGMA journal_mode=WAL")
            cursor.execute("PRAGMA secure_delete=OFF")  # As most builds of SQLite have it.
            cursor.execute("CREATE TABLE erased AS SELECT %s AS body", [PLAIN_TEXT["body"] * 200_000])
            cursor.execute("DROP TABLE erased")


def run(deployment, *arguments):
    result = deployment.run(*arguments)
    assert result.returncode == 0, result.stderr


def name_in(url):
    return url.rpartition("/")[2]


def switch_database(name):
    connection.close()
    connection.settings_dict["NAME"] = name  # Every thread's connection reads this one dictionary.
    ContentType.objects.clear_cache()


def read_contents():
    """Return each table's number of rows, and the rows that name a chore or a model."""
    with connection.cursor() as cursor:
        tables = connection.introspection.table_names(cursor)
        row_counts = {table: cursor.execute(f'SELECT count(*) FROM "{table}"').fetchone()[0] for table in tables}
    model = ("content_type__app_label", "content_type__model")
    permissions = Permission.objects.values_list(*model, "codename", "name", "group", "user")
    log = LogEntry.objects.values_list(*model, "id")
    return SimpleNamespace(
        row_counts=row_counts,
        chores=dict(Chore.objects.values_list("name", "due_at")),
        log={entry_id: f"{app}_{name}" for app, name, entry_id in log},
        permissions={(f"{app}_{name}", codename, label) for app, name, codename, label, _, _ in permissions},
        grants={
            (f"{app}_{name}", codename, group, user)
            for app, name, codename, _, group, user in permissions
            if group or user
        },
    )
