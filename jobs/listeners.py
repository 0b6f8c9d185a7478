"""Hooks that other apps add functions to. Each is called inside the transaction that makes the change."""

from collections.abc import Callable, Collection, Sequence
from uuid import UUID

from jobs.models import Job, JobEvent
from jobs.outcomes import Call

on_accepted: list[Callable[[Sequence[Job]], None]] = []
on_events: list[Callable[[Sequence[JobEvent]], None]] = []
# The jobs that ended and the calls that were recorded, together, so that one statement can count both.
on_results: list[Callable[[Sequence[Job], Sequence[tuple[Job, Call]]], None]] = []
# Jobs whose ending is about to be taken back, by a retry or by a later event. They are still as they ended.
on_reopened: list[Callable[[Sequence[Job]], None]] = []
# The ids of the finished jobs that retention is about to delete.
on_purging: list[Callable[[Collection[UUID]], None]] = []

# Outside any transaction: every web process and worker calls these each second, and as it stops.
on_flush: list[Callable[[], None]] = []


def flush() -> None:
    for listener in on_flush:
        listener()
