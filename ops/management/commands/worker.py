import time
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Collection
from functools import partial
from typing import Any

from django.core.management import BaseCommand
from django.db import connection

from jobs.channels import CHANNELS
from jobs.options import PLATFORM_QUEUE, Priority, queue_for
from jobs.tasks import MAX_SLOTS, embedded_worker
from notifykit.celery import DEFAULT_SLOTS
from notifykit.core import startup
from notifykit.core.server.process import catch_stop_signals

PRIORITIES = {name: priority.value for priority in Priority for name in (priority.name.lower(), str(priority.value))}


def subset_of(choices: Collection[str], text: str) -> list[str]:
    names = list(dict.fromkeys(name.strip().lower() for name in text.split(",")))
    if not set(names) <= set(choices):
        raise ArgumentTypeError(f"must be a comma-separated list of {', '.join(choices)}")
    return names


def slot_count(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= MAX_SLOTS:
        raise ArgumentTypeError(f"must be a number from 1 to {MAX_SLOTS}")
    return int(text)


def queues_for(channels: Collection[str], priorities: Collection[int]) -> list[str]:
    queues = [queue_for(channel, priority) for channel in channels for priority in sorted(priorities)]
    return [*queues, PLATFORM_QUEUE] if Priority.CRITICAL in priorities else queues


class Command(BaseCommand):
    help = "Deliver jobs. Run as many as you need."
    requires_system_checks = ()  # They import every view, which a worker needs only to put a link in a notice.

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--channels", type=partial(subset_of, CHANNELS), help="Only these, as in email,webhook.")
        parser.add_argument(
            "--priorities", type=partial(subset_of, PRIORITIES), help="Only these, as in critical,normal."
        )
        parser.add_argument("--slots", type=slot_count, default=DEFAULT_SLOTS, help="How many sends at once.")

    def handle(self, *, channels: list[str] | None, priorities: list[str] | None, slots: int, **options: Any) -> None:
        startup.check_ready()
        connection.close()
        should_stop = catch_stop_signals()
        queues = queues_for(channels or CHANNELS, {PRIORITIES[name] for name in priorities or PRIORITIES})
        with embedded_worker(queues, slots=slots, channels=channels or (), quiet=False) as worker:
            while not (should_stop() or worker.stopping):
                time.sleep(0.1)
