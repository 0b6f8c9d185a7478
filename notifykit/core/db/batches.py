"""Bulk work commits a few hundred rows at a time: SQLite has one writer, and sending must not wait for it."""

from collections.abc import Iterator
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

BATCH_SIZE = 250


def batches_of_ids(rows: QuerySet[Any], *, after: Any = None) -> Iterator[list[Any]]:
    """Yield the id of each matching row once, in order, whatever the caller does to the rows meanwhile."""
    ids = rows.order_by("pk").values_list("pk", flat=True)
    batch = list((ids if after is None else ids.filter(pk__gt=after))[:BATCH_SIZE])
    while batch:
        yield batch
        batch = list(ids.filter(pk__gt=batch[-1])[:BATCH_SIZE])


def delete_in_batches(rows: QuerySet[Any]) -> Iterator[None]:
    """Delete the rows, and yield after each batch."""
    for ids in batches_of_ids(rows):
        with transaction.atomic():  # SQLite's writers queue only for transactions.
            rows.filter(pk__in=ids).delete()
        yield
