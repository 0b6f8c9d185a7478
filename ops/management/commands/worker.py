import time
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Collection
from functools import partial
from typing import Any

from django.core.management import BaseCommand
from django.db import connection

from jobs.channels import CHANNELS
from jobs.engine.worker import DEFAULT_SLOTS, Worker
from jobs.options import Priority
from notifykit.core import startup
from notifykit.core.server.process import catch_stop_signals, raise_file_limit

MAX_SLOTS = 2000
PRIORITIES = {name: priority.value for priority in Priority for name in (priority.name.lower(), str(priority.value))}


def some_of(choices: Collection[str], text: str) -> list[str]:
    names = list(dict.fromkeys(name.strip().lower() for name in text.split(",")))
    if not set(names) <= set(choices):
        raise ArgumentTypeError(f"must be a comma-separated list of {', '.join(choices)}")
    return names


def slot_count(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= MAX_SLOTS:
        raise ArgumentTypeError(f"must be a number from 1 to {MAX_SLOTS}")
    return int(text)


class Command(BaseCommand):
    help = "Deliver jobs. Run as many as you need."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--channels", type=partial(some_of, CHANNELS), help="Only these, as in email,webhook.")
        parser.add_argument(
            "--priorities", type=partial(some_of, PRIORITIES), help="Only these, as in critical,normal."
        )
        parser.add_argument("--slots", type=slot_count, default=DEFAULT_SLOTS, help="How many sends at once.")

    def handle(self, *, channels: list[str] | None, priorities: list[str] | None, slots: int, **options: Any) -> None:
        raise_file_limit()
        startup.check_ready()
        connection.close()
        told_to_stop = catch_stop_signals()
        worker = Worker(slots, channels, {PRIORITIES[name] for name in priorities or ()})
        with worker.running():
            self.stdout.write(f"The worker is delivering, with {slots} slots, for {', '.join(worker.heartbeat.queues)}")
            self.stdout.flush()
            while not told_to_stop():
                time.sleep(0.1)
            self.stdout.write("Stopping, once the sends in flight have finished.")
