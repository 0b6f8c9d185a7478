"""`notifykit migrate` keeps a released database's rows, and leaves the schema of a new installation."""

import re
import threading
from collections import Counter

import pytest
from django.apps import apps
from django.conf import settings
from django.db import connection, transaction
from django.db.models import Max
from django.test import Client

from jobs import chores
from ops.backups import using_database
from tests.e2e.upgrades.conftest import name_in, read_contents
from tests.e2e.upgrades.release import FACTS, MOVED_MODELS, current_chore_name, current_name

pytestmark = [pytest.mark.both_setups, pytest.mark.usefixtures("installation")]

GROW_WITH_THE_SCHEMA = ("django_migrations", "django_content_type", "auth_permission")
CASTS = re.compile(r"::(text|character varying)(\[\])?|[()]")  # PostgreSQL moves them when it loads a dump.
INDEX_DEFINITIONS = {
    "sqlite": "SELECT name, sql FROM sqlite_master WHERE type = 'index' AND sql IS NOT NULL",
    "postgresql": "SELECT indexname, indexdef FROM pg_indexes WHERE schemaname = 'public'",
}


def table_models():
    return [model for model in apps.get_models(include_auto_created=True) if not model._meta.proxy]


def read_schema():
    """Return every column, constraint and index, without the names that Django or the database made up."""
    schema, introspection = Counter(), connection.introspection
    with connection.cursor() as cursor:
        # Introspection leaves out a partial index's condition.
        definitions = cursor.execute(INDEX_DEFINITIONS[connection.vendor])
        indexes = {name: CASTS.sub("", sql.partition(" ON ")[2]) for name, sql in definitions}
        for model in table_models():
            table = model._meta.db_table
            declared = {item.name for item in [*model._meta.indexes, *model._meta.constraints]}
            schema.update((table, *column) for column in introspection.get_table_description(cursor, table))
            for name, details in introspection.get_constraints(cursor, table).items():
                details.pop("definition", None)
                schema[table, name if name in declared else "", str(details), indexes.get(name)] += 1
    return schema


def test_every_table_keeps_its_rows(upgraded, installation):
    expected = {current_name(table): count for table, count in upgraded.before.row_counts.items()}
    for table in GROW_WITH_THE_SCHEMA:
        del expected[table]
    row_counts = read_contents().row_counts

    assert {table: row_counts[table] for table in expected} == expected
    assert row_counts.keys() == {"django_migrations", *(model._meta.db_table for model in table_models())}


def test_the_schema_is_that_of_a_new_installation_and_of_the_models(request, installation, production, tmp_path):
    with using_database(installation.fresh_database):
        fresh = read_schema()
    # A migration that moves a model states its fields again, and Django never compares them with the table.
    empty = name_in(request.getfixturevalue("postgres_server").create_database()) if production else tmp_path / "empty"
    with using_database(installation.fresh_database | {"NAME": str(empty)}):
        with connection.schema_editor() as editor:
            for model in table_models():
                if not model._meta.auto_created:
                    editor.create_model(model)
        from_models = read_schema()

    assert read_schema() == fresh
    # Django's migrations give this table of its own a wider id than its model has.
    assert {item[0] for item in fresh.keys() ^ from_models.keys()} <= {"auth_group_permissions"}


def test_every_moved_table_takes_new_rows_with_new_ids():
    moved = [model for model in table_models() if model._meta.db_table in MOVED_MODELS.values()]
    assert len(moved) == len(MOVED_MODELS) - 1  # One is a proxy.

    for model in moved:
        row, highest_id = model.objects.first(), None
        if model._meta.auto_field:
            row.pk, highest_id = None, model.objects.aggregate(id=Max("pk"))["id"]
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute(f"DELETE FROM {model._meta.db_table}")  # So that the copy breaks no unique constraint.
            model.objects.bulk_create([row])
            assert model.objects.get().pk == row.pk
            assert highest_id is None or row.pk > highest_id, model
            transaction.set_rollback(True)


def test_chores_keep_their_due_dates_and_run(upgraded, far_side):
    due_dates = read_contents().chores

    assert due_dates == {current_chore_name(name): due_at for name, due_at in upgraded.before.chores.items()}
    assert due_dates.keys() - chores.CHORES.keys() == {"health check"}  # The row with which it tests writing.
    for name in chores.CHORES:
        chores.run(name, threading.Event())


def test_permissions_and_the_consoles_log_follow_their_models(upgraded, installation):
    before, after = upgraded.before, read_contents()
    with using_database(installation.fresh_database):
        fresh = read_contents()

    def current_grant(model, codename, *holders):
        action, new_model = codename.partition("_")[0], current_name(model)
        return new_model, f"{action}_{new_model.partition('_')[2]}", *holders

    assert after.permissions == fresh.permissions
    assert after.row_counts["django_content_type"] == len(apps.get_models())
    assert after.grants == {current_grant(*grant) for grant in before.grants}
    assert after.log == {entry_id: current_name(model) for entry_id, model in before.log.items()}


@pytest.mark.parametrize("upgraded", ["backup.zip"], indirect=True)
def test_staff_stay_signed_in_and_see_the_moved_pages_that_they_were_granted(upgraded):
    assert set(upgraded.before.log.values()) >= MOVED_MODELS.keys()
    assert {grant[0] for grant in upgraded.before.grants} >= MOVED_MODELS.keys()
    client = Client()
    client.cookies[settings.SESSION_COOKIE_NAME] = FACTS["staffSession"]

    assert "shop.example" in client.get("/admin/emails/domain/").text
    assert "kim@shop.example" in client.get("/admin/emails/platformmessage/").text
    assert "Quota warning" in client.get("/admin/admin/logentry/").text
    assert client.get("/admin/tenants/apikey/").status_code == 403
