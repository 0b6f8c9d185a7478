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
        from jobs.models import PARKS_JOBS, Job, Window

        end = self.time + timedelta(**duration)
        while self.time < end:
            self.do_chores()
            holds = self.work()
            backoff = Job.objects.filter(state__in=["backoff", "scheduled"]).aggregate(due=Min("due_at"))["due"]
            parked = Window.objects.filter(PARKS_JOBS).aggregate(due=Min("held_until"))["due"]
            parked = parked and max(parked, self.time + SWEEP_EVERY)
            self.time = max(self.time, min(filter(None, [end, self.chores_due, backoff, parked, *holds])))
        self.work()
        self.chores_due = self.time
        self.do_chores()

    def work(self):
        """Send all that can be sent now, and return when the holds on the rest end."""
        from jobs.channels import CHANNELS
        from jobs.engine import sweeper
        from jobs.engine.claiming import Turn
        from jobs.engine.queries import ready_lanes
        from jobs.engine.recording import record
        from jobs.engine.sending import Prepared, prepare, send
        from jobs.options import Priority

        while True:
            swept = sweeper.sweep()
            turns = []
            for lane in [lane for rank in Priority.values for name in CHANNELS for lane in ready_lanes(name, rank)]:
                turns.append(turn := Turn(lane, 96, self.rotations[lane]).take())
                if turn.claims:
                    record([send(one) if isinstance(one, Prepared) else one for one in prepare(turn.claims)])
            if not swept and not any(turn.claims or turn.more for turn in turns):
                return [turn.held_until for turn in turns]

    def do_chores(self):
        from jobs import time_limit
        from jobs.monitoring import health as watch
        from providers import health
        from webhooks.endpoints import outages

        if self.time >= self.chores_due:
            self.chores_due = self.time + max(CHORES_EVERY, (self.time - self.start) / 10)
            list(time_limit.fail_held_jobs())
            for chore in health.report_provider_outages, outages.report_endpoint_outages, watch.watch_pauses:
                chore()


@pytest.fixture
def simulation(clean_slate, settings, monkeypatch):
    settings.RETRY_BASE_SECONDS = 120
    simulation = Simulation()
    # Under `timezone.now`, because models and dataclasses hold that function itself as a default.
    monkeypatch.setattr(timezone, "datetime", simulation)
    return simulation
