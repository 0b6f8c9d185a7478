"""Keeps several child processes running, and replaces any that dies or freezes.

uvicorn's own supervisor starts each child from nothing, so that each would hold its own copy of every module.
"""

import gc
import logging
import multiprocessing
import os
import sys
import time
from collections.abc import Callable
from ctypes import c_int

from django.core.management import CommandError
from django.db import connections
from uvicorn.config import STARTUP_FAILURE

from notifykit.core.server.process import catch_stop_signals

# On macOS, the system's libraries may crash in a forked child once its parent has used them, as libpq does.
CONTEXT = multiprocessing.get_context("spawn") if sys.platform == "darwin" else multiprocessing.get_context("fork")
CHECK_SECONDS = 0.25
HUNG_SECONDS = 15  # A child that is silent for this long is killed. It must start within it too.

# What a child runs. It must keep calling its argument, which shows that it is alive, and end when that returns true.
Work = Callable[[Callable[[], bool]], None]

logger = logging.getLogger(__name__)


class Child:
    def __init__(self, work: Work) -> None:
        # Checks are counted, not seconds, so that a pause of the whole machine or container kills nothing.
        self.missed_checks = CONTEXT.RawValue(c_int)
        self.process = CONTEXT.Process(target=run_child, args=(work, os.getpid(), self.missed_checks))
        self.process.start()

    def kill_if_hung(self) -> None:
        self.missed_checks.value += 1
        if self.missed_checks.value > HUNG_SECONDS / CHECK_SECONDS:
            self.process.kill()


class Supervisor:
    """Runs `work` in `count` children. This process must have no other threads, because it may fork at any time."""

    def __init__(self, work: Work, count: int) -> None:
        self.work, self.count = work, count
        self.children: list[Child] = []

    def run(self, *, until: Callable[[], bool]) -> None:
        """Start the children, and replace those that end. Raise `CommandError` if one cannot start."""
        connections.close_all()  # A child must not inherit one.
        gc.freeze()  # A child's collector would otherwise write to every object, and so copy the pages that they share.
        while not until():
            while len(self.children) < self.count:
                self.children.append(Child(self.work))
            for status in self.check_children():
                if status == STARTUP_FAILURE:
                    raise CommandError("A web process could not start. The log says why.")
                if not until():  # Ctrl-C reaches the children too.
                    logger.warning("A web process ended with status %s, so another takes its place.", status)

    def stop(self) -> None:
        """Return once every child has finished its requests and ended."""
        while self.children:
            for child in self.children:
                child.process.terminate()  # Each time, because a child misses a signal that comes as it starts.
            self.check_children()

    def check_children(self) -> list[int | None]:
        """Wait a moment, kill the children that are hung, and return the statuses of those that have ended."""
        time.sleep(CHECK_SECONDS)
        ended = [child for child in self.children if not child.process.is_alive()]
        self.children = [child for child in self.children if child not in ended]
        for child in self.children:
            child.kill_if_hung()
        return [child.process.exitcode for child in ended]


def run_child(work: Work, parent: int, missed_checks: c_int) -> None:
    was_signalled = catch_stop_signals()

    def report_and_check() -> bool:
        missed_checks.value = 0
        return was_signalled() or os.getppid() != parent

    work(report_and_check)
