"""Moves the embedded database to PostgreSQL, where the tables and their rows are made in one transaction."""

from collections.abc import Iterator
from typing import Any

from django.apps import apps
from django.core.management import CommandError
from django.core.management.color import no_style
from django.db import DatabaseError, OperationalError, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.migrations.executor import MigrationExecutor
from django.db.models import JSONField, Model, TextField
from django.db.models.functions import Cast

from notifykit import databases
from notifykit.core import startup
from ops.backups import HOW_TO_RESUME, embedded_file, pause_copy, using_database

BATCH_BYTES = 2 * 1024 * 1024
VALUE_OVERHEAD_BYTES = 100  # About what Python spends on holding a value.
PAUSE_REASON = "This installation was moved to PostgreSQL, which may have sent its waiting jobs."


def move(postgresql: dict[str, Any]) -> int:
    """Copy every table, pause and rename the SQLite file, and return the number of rows."""
    sqlite = databases.sqlite(embedded_file())
    with using_database(sqlite):
        startup.check_ready()
    # The target is the default database meanwhile, because some libraries' migrations query no other.
    with using_database(sqlite | {"OPTIONS": {"timeout": 1}}, "sqlite") as source, using_database(postgresql) as target:
        _lock(source)
        outcome = "Nothing was moved."
        try:
            _check_tables(source, target)
            with transaction.atomic():
                rows = _copy_database(source, target)
                pause_copy(source, PAUSE_REASON)  # Before the commit, so that both can never send at once.
                outcome = f"If PostgreSQL has our tables, it has everything. If not, stay embedded. {HOW_TO_RESUME}"
        except DatabaseError as error:
            raise CommandError(f"The move failed: {str(error).splitlines()[0]}\n{outcome}") from None
        with source.cursor() as cursor:
            cursor.execute("PRAGMA journal_mode=DELETE")  # Leaves one file.
        embedded_file().rename(startup.moved_file())
    return rows


def _lock(source: BaseDatabaseWrapper) -> None:
    """Lock the file until the connection closes. It fails while any other process has it open, even an idle one."""
    try:
        with source.cursor() as cursor:
            for statement in ("PRAGMA locking_mode=EXCLUSIVE", "BEGIN EXCLUSIVE", "COMMIT"):
                cursor.execute(statement)
    except OperationalError as error:
        raise CommandError(f"Cannot lock {embedded_file()} ({error}). Stop every NotifyKit process first.") from None


def _check_tables(source: BaseDatabaseWrapper, target: BaseDatabaseWrapper) -> None:
    known = {model._meta.db_table for model in _table_models()} | {startup.MIGRATIONS_TABLE}
    if unknown := sorted(set(source.introspection.table_names()) - known):
        raise CommandError(f"This version of NotifyKit would leave behind {', '.join(unknown)}. Nothing was moved.")
    if target.introspection.table_names(include_views=True):
        raise CommandError("The PostgreSQL database is not empty. Create a new one, and do not migrate it.")


def _copy_database(source: BaseDatabaseWrapper, target: BaseDatabaseWrapper) -> int:
    models = _table_models()
    with target.cursor() as cursor:
        cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL statement_timeout = 0")
        executor = MigrationExecutor(target)
        executor.migrate(executor.loader.graph.leaf_nodes())
        tables = ", ".join(target.ops.quote_name(model._meta.db_table) for model in models)
        target.check_constraints()  # TRUNCATE refuses a table that has deferred checks pending.
        cursor.execute(f"TRUNCATE {tables}")  # The source has its own copy of any row that a migration makes.
        rows = 0
        for model in models:
            rows += _copy_table(model, source, target)
        target.check_constraints()
        for statement in target.ops.sequence_reset_sql(no_style(), models):
            cursor.execute(statement)
        cursor.execute(f"ANALYZE {tables}")
    return rows


def _copy_table(model: type[Model], source: BaseDatabaseWrapper, target: BaseDatabaseWrapper) -> int:
    """Copy a model's rows, and return their number once it is the same on both sides."""
    table, quote = model._meta.db_table, target.ops.quote_name
    fields = [field for field in model._meta.local_fields if field.column and not getattr(field, "generated", False)]
    # JSON goes as text: parsing it would round numbers, and take its null for SQL's.
    is_json = [isinstance(field, JSONField) for field in fields]
    columns = [Cast(field.attname, TextField()) if isinstance(field, JSONField) else field.attname for field in fields]
    rows = model._base_manager.using(source.alias).order_by().values_list(*columns)
    statement = f"COPY {quote(table)} ({', '.join(quote(str(field.column)) for field in fields)}) FROM STDIN"
    try:
        # One COPY for each batch, because the driver buffers without limit what the server has not yet taken.
        for batch in _in_batches(rows.iterator(chunk_size=1)):
            with target.wrap_database_errors, target.cursor() as cursor, cursor.copy(statement) as copy:
                for row in batch:
                    cells = zip(fields, is_json, row, strict=True)
                    copy.write_row(
                        [value if raw else field.get_db_prep_value(value, target) for field, raw, value in cells]
                    )
    except DatabaseError as error:
        raise CommandError(f"Cannot copy {table}: {str(error).splitlines()[0]}. Nothing was moved.") from None

    expected, copied = rows.count(), model._base_manager.using(target.alias).count()
    if copied != expected:
        raise CommandError(f"{table} has {expected:,} rows, but {copied:,} arrived. Nothing was moved.")
    return copied


def _in_batches(rows: Iterator[tuple[Any, ...]]) -> Iterator[list[tuple[Any, ...]]]:
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        size += len(row) * VALUE_OVERHEAD_BYTES + sum(len(value) for value in row if isinstance(value, str | bytes))
        if size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _table_models() -> list[type[Model]]:
    return [model for model in apps.get_models(include_auto_created=True) if not model._meta.proxy]
