"""For the few queries that run for every job. Building one with the ORM costs more than running it."""

from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from functools import cache
from operator import attrgetter, itemgetter
from typing import Any, TypeVar
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import AutoField, Model

Row = TypeVar("Row", bound=Model)

MAX_ROWS_PER_INSERT = 100
ROWS_WORTH_A_COPY = 4


def fetch(sql: str, *params: object) -> list[tuple[Any, ...]]:
    with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
        cursor.execute(sql, adapted(params))
        return list(cursor.fetchall())


def execute(sql: str, *params: object) -> None:
    with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
        cursor.execute(sql, adapted(params))


def load(model: type[Row], sql: str, *params: object) -> list[Row]:
    """For a SELECT * from the model's table."""
    database = connections[DEFAULT_DB_ALIAS]
    with database.cursor() as cursor:
        cursor.execute(sql, adapted(params))
        if not (rows := cursor.fetchall()):
            return []
        in_field_order, converters = reading(model, tuple(column[0] for column in cursor.description))
    loaded = []
    for values in map(list, map(in_field_order, rows)):
        for index, column, convert in converters:
            values[index] = convert(values[index], column, database)
        loaded.append(model.from_db(DEFAULT_DB_ALIAS, (), values))
    return loaded


@cache
def reading(model: type[Model], names: tuple[str, ...]) -> tuple[Callable[..., Any], list[tuple[int, Any, Any]]]:
    database, fields = connections[DEFAULT_DB_ALIAS], model._meta.fields
    converters = [
        (index, column, convert)
        for index, column in enumerate(field.get_col(model._meta.db_table) for field in fields)
        for convert in database.ops.get_db_converters(column) + column.get_db_converters(database)
    ]
    return itemgetter(*(names.index(field.column) for field in fields)), converters


def insert(rows: Sequence[Model]) -> None:
    """As `bulk_create`, for rows of plain values. It does not read back their ids."""
    if rows:
        _, values, _ = writing(type(rows[0]))
        insert_values(type(rows[0]), [values(row) for row in rows])


def insert_values(model: type[Model], rows: Sequence[Sequence[object]]) -> None:
    """Each row is the model's fields in order, less an automatic id."""
    database, (into, _, one_row) = connections[DEFAULT_DB_ALIAS], writing(model)
    if database.vendor == "postgresql" and len(rows) >= ROWS_WORTH_A_COPY:
        with database.cursor() as cursor, database.wrap_database_errors, cursor.copy(f"COPY {into} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
        return
    for start in range(0, len(rows), MAX_ROWS_PER_INSERT):
        some = rows[start : start + MAX_ROWS_PER_INSERT]
        sql = f"INSERT INTO {into} VALUES {', '.join([one_row] * len(some))}"
        execute(sql, *(value for row in some for value in row))


@cache
def writing(model: type[Model]) -> tuple[str, Callable[[Model], Sequence[object]], str]:
    fields = [field for field in model._meta.fields if not isinstance(field, AutoField)]
    return (
        f"{model._meta.db_table} ({names_of(fields)})",
        attrgetter(*(one.attname for one in fields)),
        placeholders(fields),
    )


def update(model: type[Model], ids: Collection[object], **values: object) -> None:
    """As `filter(id__in=ids).update(**values)`, for plain values."""
    changes = ", ".join(f'"{name}" = %s' for name in values)
    execute(f"UPDATE {model._meta.db_table} SET {changes} WHERE id IN {placeholders(ids)}", *values.values(), *ids)


def names_of(fields: Sequence[Any]) -> str:
    return ", ".join(f'"{field.column}"' for field in fields)


def placeholders(values: Collection[object]) -> str:
    """The parameters of an IN. There must be at least one."""
    return f"({', '.join(['%s'] * len(values))})"


def locking(clause: str) -> str:
    """SQLite has no row locks, and needs none: a transaction there is the only writer."""
    return clause if connections[DEFAULT_DB_ALIAS].features.has_select_for_update else ""


def adapted(params: Sequence[object]) -> Sequence[Any]:
    database = connections[DEFAULT_DB_ALIAS]
    if database.features.has_native_uuid_field:
        return params
    as_time = database.ops.adapt_datetimefield_value
    return [one.hex if type(one) is UUID else as_time(one) if type(one) is datetime else one for one in params]
