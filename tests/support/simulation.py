"""Runs a worker's steps one after another on a clock of its own, so that hours at the default settings take moments.

The database and the far side are real. Only the waits are skipped.
"""

from collections import defaultdict
from datetime import UTC, datetime, timedelta

import pytest
from django.db.models import Min
from django.utils import timezone

TICK = timedelta(microseconds=10)  # So that no two moments are the same.
SWEEP_EVERY = timedelta(seconds=1)
CHORES_EVERY = timedelta(minutes=10)


class Simulation:
    def __init__(self):
        from jobs.engine.claiming import Rotation

        self.time = self.start = self.chores_due = datetime.now(UTC)
        self.rotations = defaultdict(Rotation)

    def now(self, tz=None):
        self.time += TICK
        return self.time

    def __instancecheck__(self, value):
        return isinstance(value, datetime)  # It stands in for that class.

    @property
    def elapsed(self):
        return (self.time - self.start).total_seconds()

    def skip(self, **duration):
        """Let time pass with no worker running."""
        self.time += timedelta(**duration)

    def run(self, **duration):
        """Work for this long, and jump over the times when nothing is due."""
        from jobs.engine import sweeper

        end = self.time + timedelta(**duration)
        swept_at = sweep_due = self.time
        while self.time < end:
            self.do_chores()
            has_more = False
            if self.time >= min(sweep_due, swept_at + SWEEP_EVERY):  # As in a worker, most turns follow no sweep.
                has_more = sweeper.sweep()
                swept_at = self.time
            _, holds = self.take_turns()
            sweep_due = self.time if has_more else min(self.releases_after(swept_at), default=end)
            self.time = max(self.time, min(end, self.chores_due, sweep_due, *holds))
        self.work()
        self.chores_due = self.time
        self.do_chores()

    def work(self):
        """Send all that can be sent now."""
        from jobs.engine import sweeper

        while True:
            has_more = sweeper.sweep()
            was_busy, _ = self.take_turns()
            if not has_more and not was_busy:
                return

    def take_turns(self):
        """Send all that is ready. Return whether there was anything to do, and when the holds on the rest end."""
        from jobs.channels import CHANNELS
        from jobs.engine.queries import ready_lanes
        from jobs.engine.recording import record
        from jobs.engine.sending import Prepared, prepare, send
        from jobs.options import Priority
        from tests.support.turns import take_turn
        from workflows.runner import take_round

        was_busy = False
        while True:
            turns, batches = [], list(take_round())
            for lane in [lane for rank in Priority.values for name in CHANNELS for lane in ready_lanes(name, rank)]:
                turn = take_turn(lane, 96, self.rotations[lane])
                turns.append(turn)
                if turn.claims:
                    record([send(item) if isinstance(item, Prepared) else item for item in prepare(turn.claims)])
            if not batches and not any(turn.claims or turn.more for turn in turns):
                return was_busy, [turn.held_until for turn in turns if turn.held_until]
            was_busy = True

    def releases_after(self, swept_at):
        """Yield the times at which a sweep would next make a job ready."""
        from jobs.models import PARKS_JOBS, Job, Window
        from workflows.models import RunQueue

        if due := RunQueue.objects.aggregate(due=Min("due_at"))["due"]:
            yield due
        if due := Job.objects.filter(state__in=["backoff", "scheduled"]).aggregate(due=Min("due_at"))["due"]:
            yield due
        if due := Window.objects.filter(PARKS_JOBS).aggregate(due=Min("held_until"))["due"]:
            yield max(due, swept_at + SWEEP_EVERY)

    def do_chores(self):
        from jobs import time_limit
        from jobs.monitoring import health as watch
        from providers import health
        from webhooks.endpoints import outages

        if self.time >= self.chores_due:
            self.chores_due = self.time + max(CHORES_EVERY, (self.time - self.start) / 10)
            list(time_limit.fail_held_jobs())
            list(outages.switch_off_dead_endpoints())
            for chore in health.report_provider_outages, outages.report_endpoint_outages, watch.watch_pauses:
                chore()


@pytest.fixture
def simulation(clean_slate, settings, monkeypatch):
    settings.RETRY_BASE_SECONDS = 120
    simulation = Simulation()
    # Under `timezone.now`, because models and dataclasses hold that function itself as a default.
    monkeypatch.setattr(timezone, "datetime", simulation)
    return simulation
