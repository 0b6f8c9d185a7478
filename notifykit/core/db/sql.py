"""Runs the few queries that every job needs as plain SQL. Building one with the ORM costs more than running it."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime
from functools import cache
from itertools import chain
from operator import attrgetter
from typing import Any, TypeVar
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.backends.utils import CursorWrapper
from django.db.models import AutoField, JSONField, Model

Row = TypeVar("Row", bound=Model)

MAX_ROWS_PER_INSERT = 100
MIN_ROWS_FOR_COPY = 17
ALL_COLUMNS = re.compile(r"(SELECT|RETURNING) \*")


def fetch(sql: str, *params: object, prepare: bool = False) -> list[tuple[Any, ...]]:
    with run(sql, params, prepare=prepare) as cursor:
        return list(cursor.fetchall())


def execute(sql: str, *params: object) -> None:
    run(sql, params).close()


def run(sql: str, params: Sequence[Any], *, prepare: bool = False) -> CursorWrapper:
    """Run a statement, and return its cursor. `prepare` is for an insert, or a look-up in a table that grows slowly."""
    database: Any = connections[DEFAULT_DB_ALIAS]
    if database.vendor == "postgresql":
        cursor: CursorWrapper = database.preparing_cursor() if prepare or database.keeps_plans else database.cursor()
        cursor.execute(sql, params)
        return cursor
    # SQLite stores UUIDs and times as text.
    adapters: dict[type, Any] = {UUID: attrgetter("hex"), datetime: database.ops.adapt_datetimefield_value}
    cursor = database.cursor()
    cursor.execute(sql, [adapters[type(param)](param) if type(param) in adapters else param for param in params])
    return cursor


def load(model: type[Row], sql: str, *params: object, prepare: bool = False) -> list[Row]:
    """Return the instances that a SELECT * from the model's table finds."""
    columns, converters = load_plan(model)
    rows = fetch(ALL_COLUMNS.sub(rf"\1 {columns}", sql, count=1), *params, prepare=prepare)
    database, loaded = connections[DEFAULT_DB_ALIAS], []
    for values in map(list, rows):
        for index, column, convert in converters:
            values[index] = convert(values[index], column, database)
        loaded.append(model.from_db(DEFAULT_DB_ALIAS, (), values))
    return loaded


def build(model: type[Row], **values: object) -> Row:
    """Return `model(**values)`, in under half the time. Name a foreign key by its column, as in `tenant_id`."""
    fixed, computed = defaults_of(model)
    complete = fixed | {name: default() for name, default in computed.items() if name not in values} | values
    return model(*complete.values())


def insert(rows: Sequence[Model]) -> None:
    """Insert instances that hold plain values, like `bulk_create`, without reading back their ids."""
    if rows:
        _, get_values, _ = insert_plan(type(rows[0]))
        insert_values(type(rows[0]), [get_values(row) for row in rows])


def insert_new(rows: Sequence[Row]) -> list[Row]:
    """Insert the instances that no unique constraint finds another in place of, and return them as they are stored."""
    model = type(rows[0])
    into, get_values, one_row = insert_plan(model)
    values = [as_param(value) for row in rows for value in get_values(row)]
    sql = f"INSERT INTO {into} VALUES {', '.join([one_row] * len(rows))} ON CONFLICT DO NOTHING RETURNING *"
    return load(model, sql, *values, prepare=True)


def insert_values(model: type[Model], rows: Sequence[Sequence[object]]) -> None:
    """Insert rows that each list the model's fields in order, less an automatic id."""
    database = connections[DEFAULT_DB_ALIAS]
    into, _, one_row = insert_plan(model)
    if database.vendor == "postgresql" and len(rows) >= MIN_ROWS_FOR_COPY:
        with database.cursor() as cursor, database.wrap_database_errors, cursor.copy(f"COPY {into} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
        return
    for start in range(0, len(rows), MAX_ROWS_PER_INSERT):
        batch = rows[start : start + MAX_ROWS_PER_INSERT]
        run(f"INSERT INTO {into} VALUES {', '.join([one_row] * len(batch))}", [*chain(*batch)], prepare=True).close()


def update(model: type[Model], ids: Collection[object], **values: object) -> None:
    """Do `filter(id__in=ids).update(**values)`, for plain values and for the lists and dicts of JSON fields."""
    changes = ", ".join(f'"{name}" = %s' for name in values)
    params = map(as_param, values.values())
    execute(f"UPDATE {model._meta.db_table} SET {changes} WHERE id IN {placeholders(ids)}", *params, *ids)


def update_each(model: type[Model], changes: Mapping[UUID, Mapping[str, object]]) -> None:
    """Give each row, by its id, values of its own, like `bulk_update`. A value that rows share is sent once."""
    groups = defaultdict(list)
    for row_id, values in changes.items():
        groups[tuple(values)].append(row_id)
    for names, group in groups.items():
        for start in range(0, len(group), MAX_ROWS_PER_INSERT):
            ids, assignments, params = group[start : start + MAX_ROWS_PER_INSERT], [], list[object]()
            for name in names:
                column = [changes[row_id][name] for row_id in ids]
                is_shared = column.count(column[0]) == len(ids)
                assignments.append(
                    f'"{name}" = ' + ("%s" if is_shared else f"CASE id{' WHEN %s THEN %s' * len(ids)} END")
                )
                params += column[:1] if is_shared else chain(*zip(ids, column, strict=True))
            sql = f"UPDATE {model._meta.db_table} SET {', '.join(assignments)} WHERE id IN {placeholders(ids)}"
            execute(sql, *map(as_param, params), *ids)


def as_param(value: object) -> object:
    """Return a list or a dict as a JSON field stores it, and any other value as it is."""
    if isinstance(value, list | dict):
        return JSONField().get_db_prep_value(value, connections[DEFAULT_DB_ALIAS])
    return value


def placeholders(values: Collection[object]) -> str:
    """Return `(%s, %s, ...)` for the values, of which there must be at least one."""
    return f"({', '.join(['%s'] * len(values))})"


def select_among(table: str, column: str, texts: Collection[str], where: str, *params: object) -> tuple[str, list[Any]]:
    """Return a SELECT, and its parameters, for the rows whose `column` is one of `texts`, in no set order.

    PostgreSQL looks each text up alone. Given an IN, it would read every row that meets `where` whenever its statistics
    say that those are few. `where` may end in a locking clause that does not wait.
    """
    if connections[DEFAULT_DB_ALIAS].vendor != "postgresql":
        return f"SELECT * FROM {table} WHERE {column} IN {placeholders(texts)} AND {where}", [*texts, *params]
    # The OFFSET stops PostgreSQL from making a join of it.
    each = f"SELECT * FROM {table} WHERE {column} = wanted AND {where} OFFSET 0"
    sql = f"SELECT found.* FROM unnest(%s::text[]) AS wanted, LATERAL ({each}) AS found"
    return sql, [sorted(set(texts)), *params]


def locking(clause: str) -> str:
    """Return the locking clause, or nothing on SQLite, where a transaction is the only writer."""
    return clause if connections[DEFAULT_DB_ALIAS].features.has_select_for_update else ""


@cache
def load_plan(model: type[Model]) -> tuple[str, list[tuple[int, Any, Any]]]:
    """Return the model's columns, and Django's converters for them."""
    database, fields = connections[DEFAULT_DB_ALIAS], model._meta.fields
    converters = [
        (index, column, convert)
        for index, column in enumerate(field.get_col(model._meta.db_table) for field in fields)
        for convert in database.ops.get_db_converters(column) + column.get_db_converters(database)
    ]
    return ", ".join(f'"{field.column}"' for field in fields), converters


@cache
def defaults_of(model: type[Model]) -> tuple[dict[str, object], dict[str, Callable[[], object]]]:
    """Return a default for each of the model's fields, in order, and the functions of those that are computed."""
    fields = model._meta.fields
    computed = {field.attname: field.get_default for field in fields if field.has_default() and callable(field.default)}
    return {field.attname: field.get_default() for field in fields}, computed


@cache
def insert_plan(model: type[Model]) -> tuple[str, Callable[[Model], Sequence[object]], str]:
    """Return the table with its columns, a function that gets an instance's values, and one row's placeholders."""
    fields = [field for field in model._meta.fields if not isinstance(field, AutoField)]
    columns = ", ".join(f'"{field.column}"' for field in fields)
    get_values = attrgetter(*(field.attname for field in fields))
    return f"{model._meta.db_table} ({columns})", get_values, placeholders(fields)
