"""What an app writes to define long work. The same function runs inside a request and in a worker."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeVar

from django.utils import timezone

from notifykit.core.api.fields import Fields
from tenants.models import ApiKey, Tenant

Value = TypeVar("Value")
Steps = Generator[None, None, Value]


@dataclass
class Run:
    """One operation's input and progress. `fields` and `checkpoint` hold only what JSON can."""

    tenant: Tenant
    fields: Fields
    file: bytes = b""
    test: bool = False
    asked_at: datetime = field(default_factory=timezone.now)
    checkpoint: dict[str, Any] = field(default_factory=dict)
    stage: str = ""
    done: int = 0
    total: int | None = None

    def save(self) -> None:
        """Store the checkpoint and the progress. Call it in the transaction of any work that must not be repeated.

        Work inside a request is never resumed, so here there is nothing to store.
        """

    def drop_input(self) -> None:
        """Delete the fields and the file, once the checkpoint has all that the rest of the work needs."""
        self.fields, self.file = {}, b""

    def enter(self, stage: str, count: Callable[[], int]) -> None:
        """Start a stage of `count()` items. A resumed run that is already in it keeps its progress."""
        if self.stage != stage:
            self.stage, self.done, self.total = stage, 0, count()


@dataclass(frozen=True)
class Kind:
    """A kind of operation.

    `work` returns the reply's data or raises a `Refusal`. It yields often, outside any transaction: a worker may then
    turn to other tenants, or save the checkpoint and stop. It is later called again with that checkpoint.
    """

    name: str
    work: Callable[[Run], Steps[Fields]]
    # The narrowest key that may read it.
    scope: str = ApiKey.Scope.FULL
    # Runs in the request, in the transaction that stores the operation, for what must take effect at once.
    begin: Callable[[Run], None] | None = None
    # Cleans up after an operation that has failed, given its checkpoint.
    abandon: Callable[[Fields], None] | None = None


KINDS: dict[str, Kind] = {}


def register(*kinds: Kind) -> None:
    KINDS.update({kind.name: kind for kind in kinds})


def complete(steps: Steps[Value]) -> Value:
    """Take all the steps in this thread, and return their result."""
    try:
        while True:
            next(steps)
    except StopIteration as end:
        result: Value = end.value
        return result


def run_now(kind: Kind, run: Run) -> Fields:
    """Do all the work in this thread, and return its result."""
    try:
        if kind.begin:
            kind.begin(run)
        return complete(kind.work(run))
    except Exception:
        if kind.abandon:
            kind.abandon(run.checkpoint)
        raise
