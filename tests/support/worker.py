from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from notifykit.celery import DEFAULT_SLOTS
from tests.support.waiting import wait_until

SOON = timedelta(seconds=5)


class WorkerRunner:
    """Runs the real engine in this process, without Celery: its sweeper finds the jobs."""

    def __init__(self):
        self.running = None

    def start(self, slots=DEFAULT_SLOTS, channels=(), priorities=()):
        from jobs.channels import CHANNELS
        from jobs.engine.worker import Worker
        from jobs.options import Priority
        from ops.management.commands.worker import queues_for

        assert self.running is None, "A worker is already running."
        self.running = Worker(slots, queues_for(channels or CHANNELS, priorities or Priority.values), channels)
        self.running.start()
        return self.running

    def stop(self):
        if self.running:
            self.running.stop()
            self.running = None

    def drain(self, *, timeout=30, **options):
        """Work until nothing is ready, in flight or about to be retried or released, then stop."""
        from jobs.models import PARKS_JOBS, Job, PastPause, Window
        from workflows.models import Nudge, RunQueue, Trigger

        def unfinished():
            soon = Q(state="backoff", due_at__lte=timezone.now() + SOON)
            # In the order in which jobs move on, so that none slips between two of the queries.
            return [
                *Trigger.objects.exclude(due_at=None)[:5],
                *RunQueue.objects.filter(due_at__lte=timezone.now()),
                *PastPause.objects.exclude(released_up_to=None),
                *Window.objects.filter(PARKS_JOBS, held_until__lte=timezone.now() + SOON)[:5],
                *Job.objects.filter(Q(state__in=["ready", "sending"]) | soon).values("id", "state")[:5],
                *Nudge.objects.all()[:5],
                *RunQueue.objects.filter(due_at__lte=timezone.now()),
            ]

        if self.running is None:
            self.start(**options)
        try:
            wait_until(lambda: not unfinished(), timeout=timeout, describe=unfinished)
        finally:
            self.stop()
