"""Writes what several threads want to write at the same moment in one transaction, which costs little more than one."""

import threading
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from django.db import connection, transaction

Item = TypeVar("Item")
Result = TypeVar("Result")

PATIENCE_SECONDS = 0.1  # For the group ahead, which may be waiting for a lock that this one does not need.


@dataclass
class Group(Generic[Item, Result]):
    """Items that share a transaction. `results` is None if it was rolled back, and each must be written alone."""

    items: list[Item] = field(default_factory=list)
    results: Future[Sequence[Result] | None] = field(default_factory=Future)
    ended: threading.Event = field(default_factory=threading.Event)
    is_open: bool = True


class GroupCommit(Generic[Item, Result]):
    """Calls `write` in a transaction. It returns a result for each item, and may be called again after a rollback.

    An item is written at once unless others with its key are being written. Those that come meanwhile form a group.
    """

    def __init__(self, write: Callable[[Sequence[Item]], Sequence[Result]]) -> None:
        self.write = write
        self.lock = threading.Lock()
        self.newest: dict[Hashable, Group[Item, Result]] = {}

    def commit(self, item: Item, *, key: Hashable | None) -> Result:
        """Return the item's result once it is committed. Without a key, or inside a transaction, it goes alone."""
        if key is None or connection.in_atomic_block:
            return self.write_alone(item)
        with self.lock:
            ahead = self.newest.get(key)
            group = self.newest[key] = ahead if ahead and ahead.is_open else Group()
            position = len(group.items)
            group.items.append(item)
        if position == 0:
            try:
                self.close(group, ahead)
                if len(group.items) == 1:
                    return self.write_alone(item)
                self.write_together(group)
            finally:
                self.end(group, key)
        results = group.results.result()
        return self.write_alone(item) if results is None else results[position]

    def close(self, group: Group[Item, Result], ahead: Group[Item, Result] | None) -> None:
        if ahead:
            ahead.ended.wait(PATIENCE_SECONDS)
        with self.lock:
            group.is_open = False

    def end(self, group: Group[Item, Result], key: Hashable) -> None:
        with self.lock:
            if self.newest.get(key) is group:
                del self.newest[key]
        group.ended.set()

    def write_alone(self, item: Item) -> Result:
        with transaction.atomic():
            return self.write([item])[0]

    def write_together(self, group: Group[Item, Result]) -> None:
        """Set the group's results. An error in the commit is everyone's, because the commit may have taken effect."""
        try:
            with transaction.atomic():
                try:
                    results = self.write(group.items)
                except Exception:  # Any one item may have caused it.
                    transaction.set_rollback(True)
                    results = None
        except Exception as error:
            group.results.set_exception(error)
        else:
            group.results.set_result(results)
