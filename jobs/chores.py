"""Slow, periodic work. Each chore's due date is in the database, so one worker of the cluster runs it."""

import threading
from collections.abc import Callable, Collection, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from jobs.models import Chore

# A chore whose worker dies is due again after this long.
TIMEOUT = timedelta(seconds=90)
PAUSE_SECONDS = 0.02
# An idle shared chore is woken when there is work, but also checks this often.
SHARED_IDLE = timedelta(hours=1)

# Long work yields between its batches: that is where a worker lets others write, and stops if it must.
# Short work may return the time until it should next run.
Work = Callable[[], Iterator[None] | timedelta | None]


@dataclass(frozen=True)
class PeriodicChore:
    work: Work
    every: timedelta


@dataclass(frozen=True)
class SharedChore:
    work: Callable[[], Generator[None, None, None]]
    has_work: Callable[[], bool]
    running_here: threading.Lock = field(default_factory=threading.Lock)


CHORES: dict[str, PeriodicChore | SharedChore] = {}
# Work that cannot wait for a chore. Every worker takes a round of each a few times a second, in a thread of its own.
# A round yields after each batch, with whether it has left more that is due.
ROUNDS: dict[str, Callable[[], Iterator[bool]]] = {}


def register(work: Work, *, every: float) -> None:
    """Run `work` every so many seconds. Its due date is stored under the function's name."""
    if work.__name__ in CHORES:
        raise ValueError(f"There is already a chore called {work.__name__}")
    CHORES[work.__name__] = PeriodicChore(work, timedelta(seconds=every))


def register_shared(
    name: str, work: Callable[[], Generator[None, None, None]], *, while_true: Callable[[], bool]
) -> None:
    """Register work that every worker joins in, from a `wake` until `while_true` returns False.

    It must share itself out among them. While it is not due it costs nothing, not even a query.
    """
    CHORES[name] = SharedChore(work, while_true)


def wake(name: str) -> None:
    """Make a chore due now. Call it last in the transaction that stores its work, because it locks the row."""
    due = [Chore(name=name, due_at=timezone.now())]
    Chore.objects.bulk_create(due, update_conflicts=True, update_fields=["due_at"], unique_fields=["name"])


def take_due(names: Collection[str] = CHORES.keys()) -> list[str]:
    """Return the due chores that this worker should run, and postpone the unshared ones so that no other does."""
    now, due_at = timezone.now(), dict(Chore.objects.values_list("name", "due_at"))
    new = [Chore(name=name, due_at=now) for name in sorted(names) if name not in due_at]
    due = [name for name in sorted(names) if due_at.get(name, now) <= now]
    shared = {name: chore for name in due if isinstance(chore := CHORES[name], SharedChore)}
    to_run = [name for name, chore in shared.items() if not chore.running_here.locked()]
    due = [name for name in due if name not in shared]
    if not due and not new:
        return to_run
    with transaction.atomic():
        Chore.objects.bulk_create(new, ignore_conflicts=True)
        for name in due:
            updated = Chore.objects.filter(name=name, due_at__lte=now).update(due_at=now + TIMEOUT)
            if updated:
                to_run.append(name)
    return to_run


def run(name: str, stopping: threading.Event) -> None:
    if isinstance(chore := CHORES[name], SharedChore):
        run_shared(name, chore, stopping)
        return
    again_in = min(chore.every, TIMEOUT)
    try:
        result = chore.work()
        for _ in result if isinstance(result, Iterator) else ():
            if stopping.wait(PAUSE_SECONDS):
                again_in = timedelta()
                return
            set_due(name, TIMEOUT)
        again_in = result if isinstance(result, timedelta) else chore.every
    finally:
        set_due(name, again_in)


def run_shared(name: str, chore: SharedChore, stopping: threading.Event) -> None:
    if not chore.running_here.acquire(blocking=False):
        return
    try:
        with closing(chore.work()) as steps:
            for _ in steps:
                if stopping.wait(PAUSE_SECONDS):
                    return
        if not chore.has_work():
            with transaction.atomic():
                # The update waits for any `wake` that has yet to commit, so the second look sees that work.
                set_due(name, SHARED_IDLE)
                if chore.has_work():
                    wake(name)
    finally:
        chore.running_here.release()


def run_round(name: str, stopping: threading.Event) -> bool:
    """Take one round, and return whether another is due at once."""
    has_more = False
    for left_some in ROUNDS[name]():
        has_more |= left_some
        if stopping.is_set():
            break
    return has_more


@transaction.atomic  # SQLite's writers queue only for transactions.
def set_due(name: str, after: timedelta) -> None:
    Chore.objects.filter(name=name).update(due_at=timezone.now() + after)
