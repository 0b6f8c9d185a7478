"""A limit on the work that one request may cause. Work is counted in steps, so a request always gets the same answer.

A step is about a microsecond. The budget grows with each item, such as an email of a batch, so that a long request of
ordinary items passes, and one of costly items is refused after the first few.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from notifykit.core.errors import Invalid

STEPS_TO_START = 1_000_000
STEPS_PER_ITEM = 20_000

Loaded = TypeVar("Loaded")
current: ContextVar["Budget | None"] = ContextVar("budget", default=None)


class Budget:
    """Counts a request's steps. `advice` ends the error, and may use `{fitting}`, the number of items that fitted."""

    def __init__(self, *, item: str, field: str, advice: str = "", steps_per_item: int = STEPS_PER_ITEM) -> None:
        self.item, self.field, self.advice, self.steps_per_item = item, field, advice, steps_per_item
        self.items = self.spent = 0
        self.loaded: dict[Hashable, Any] = {}

    @property
    def is_exceeded(self) -> bool:
        return self.spent > STEPS_TO_START + self.items * self.steps_per_item

    def check(self) -> None:
        """Raise `Invalid` if the budget is exceeded."""
        if self.is_exceeded:
            message = (
                f"rendering takes too much work for one request: {self.spent:,} steps so far, where the limit is "
                f"{STEPS_TO_START:,} and {self.steps_per_item:,} more for each {self.item}. "
            )
            raise Invalid(message + self.advice.format(fitting=self.items), field=self.field, code="over_budget")

    @contextmanager
    def next_item(self) -> Iterator[None]:
        """Charge this budget for what the block spends.

        The check comes first, so an item that is within its own limits can always be sent alone.
        """
        self.check()
        self.items += 1
        token = current.set(self)
        try:
            yield
        finally:
            current.reset(token)


def spend(steps: int) -> None:
    """Charge the current budget. The worker has none, so what was accepted is always sent."""
    if budget := current.get():
        budget.spent += steps


def load_once(key: Hashable, load: Callable[[], Loaded], cost: Callable[[], int]) -> Loaded:
    """Return what `load` returns, and keep it for the rest of the request. Each key after the first is charged."""
    if (budget := current.get()) is None:
        return load()
    if key not in budget.loaded:
        if budget.loaded:
            budget.spent += cost()
        budget.loaded[key] = load()
    loaded: Loaded = budget.loaded[key]
    return loaded
