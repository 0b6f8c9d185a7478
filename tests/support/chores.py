"""Keep a short-lived worker from running every chore, which on a new database would be most of a test's time."""

from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from jobs.chores import CHORES
from jobs.models import Chore

FREQUENT = timedelta(seconds=5)
NEVER = datetime(9000, 1, 1, tzinfo=UTC)


@contextmanager
def slow_chores_postponed():
    """Let only the frequent chores fall due inside the block, as in an installation that has been running."""
    slow = [name for name, chore in CHORES.items() if getattr(chore, "every", FREQUENT) > FREQUENT]
    Chore.objects.bulk_create([Chore(name=name, due_at=NEVER) for name in slow], ignore_conflicts=True)
    try:
        yield
    finally:
        Chore.objects.filter(due_at=NEVER).delete()
