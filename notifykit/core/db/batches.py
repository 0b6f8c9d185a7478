"""Bulk work commits a few hundred rows at a time: SQLite has one writer, and sending must not wait for it."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Length

Item = TypeVar("Item")

BATCH_SIZE = 250
BATCH_BYTES = 4 * 2**20


def batches_of_ids(rows: QuerySet[Any], *, after: Any = None) -> Iterator[list[Any]]:
    """Yield the id of each matching row once, in order, whatever the caller does to the rows meanwhile."""
    ids = rows.order_by("pk").values_list("pk", flat=True)
    batch = list((ids if after is None else ids.filter(pk__gt=after))[:BATCH_SIZE])
    while batch:
        yield batch
        batch = list(ids.filter(pk__gt=batch[-1])[:BATCH_SIZE])


def batches_of_rows(rows: QuerySet[Any], column: str) -> Iterator[list[Any]]:
    """Yield each matching row once. A batch also ends when its values of `column` add up to a few megabytes."""
    for ids in batches_of_ids(rows):
        sizes = dict(rows.filter(pk__in=ids).order_by("pk").values_list("pk", Length(column)))
        for part in batches_by_size(sizes, sizes.__getitem__):
            yield list(rows.filter(pk__in=part).order_by("pk"))


def batches_by_size(items: Iterable[Item], size_of: Callable[[Item], int]) -> Iterator[list[Item]]:
    """Group items into batches of a few megabytes."""
    batch, size = [], 0
    for item in items:
        batch.append(item)
        size += size_of(item)
        if size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def delete_in_batches(rows: QuerySet[Any]) -> Iterator[None]:
    """Delete the rows, and yield after each batch."""
    for ids in batches_of_ids(rows):
        with transaction.atomic():  # SQLite's writers queue only for transactions.
            rows.filter(pk__in=ids).delete()
        yield
