"""Drives the engine's steps one at a time, in any order, beside a model of what each job's state must be."""

from dataclasses import dataclass
from datetime import timedelta

import pytest
from django.utils import timezone
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from jobs.engine import leases, sweeper
from jobs.engine.recording import record
from jobs.engine.sending import Result
from jobs.models import Job, Pause, Window
from jobs.options import Lane
from jobs.outcomes import Accepted, AttemptResult, Rejected, Throttled, TryLater, Unknown
from tests.support.dates import LATER
from tests.support.turns import take_turn

pytestmark = pytest.mark.both_setups

OUTCOMES = [Accepted(), Rejected("no", "No"), TryLater("busy", "Busy"), Unknown("lost", "Lost"), Throttled("a", "A", 0)]
ANY = st.integers(0, 20)


@dataclass
class Expected:
    key: str | None
    once: bool
    due: bool
    status: str = "pending"
    attempts: int = 0
    lost: int = 0
    claim: object = None


class Engine(RuleBasedStateMachine):
    def __init__(self, api):
        super().__init__()
        for model in Job, Pause:
            model.objects.all().delete()
        self.api, self.pause = api, None
        self.jobs = {}  # In the order in which they joined their line.
        self.claims = []

    def pick(self, index):
        return list(self.jobs.items())[index % len(self.jobs)]

    def unfinished(self):
        return {job_id: job for job_id, job in self.jobs.items() if job.status in ("pending", "processing")}

    @rule(key=st.sampled_from([None, "a", "a", "b"]), once=st.booleans(), later=st.sampled_from([False, False, True]))
    def accept(self, key, once, later):
        options = {"orderingKey": key, "atMostOnce": once, "sendAt": LATER if later else None}
        job_id = self.api.send_webhook(url="https://hooks.example", maxAttempts=2, **options)["jobId"]
        self.jobs[job_id] = Expected(key, once, due=not later)

    @rule()
    def claim(self):
        Window.objects.all().delete()
        Window.objects.create(tenant=self.api.tenant, channel="webhook", key="https://hooks.example:443", size=99)
        claims = take_turn(Lane(self.api.tenant.id, "webhook", 5), 99).claims

        heads = {job.key or job_id: (job_id, job) for job_id, job in reversed(self.unfinished().items())}
        ready = {job_id for job_id, job in heads.values() if job.status == "pending" and job.due and not self.pause}
        assert {str(claim.job.id) for claim in claims} == ready
        for claim in claims:
            job = self.jobs[str(claim.job.id)]
            job.status, job.claim = "processing", claim
        self.claims += claims

    @precondition(lambda self: self.claims)
    @rule(index=ANY, outcome=st.sampled_from(OUTCOMES))
    def record(self, index, outcome):
        """The claim may be an old one, as from a worker that was frozen, or one that has been recorded before."""
        claim = self.claims[-1 - index % len(self.claims)]
        record([Result(claim, AttemptResult(outcome))])
        job = self.jobs[str(claim.job.id)]
        if job.claim is not claim:
            return
        job.claim, job.due = None, isinstance(outcome, Throttled)
        job.attempts += not isinstance(outcome, Throttled)
        hopeless = isinstance(outcome, Rejected) or (isinstance(outcome, Unknown) and job.once) or job.attempts == 2
        job.status = "completed" if isinstance(outcome, Accepted) else "failed" if hopeless else "pending"

    @rule()
    def lose_the_leases(self):
        Job.objects.filter(state="sending").update(lease_until=timezone.now() - timedelta(seconds=1))
        leases.take_back()
        for job in self.jobs.values():
            if job.claim:
                job.claim, job.lost = None, job.lost + 1
                job.status = "failed" if job.once or job.lost == 3 else "pending"

    @rule()
    def let_time_pass(self):
        Job.objects.update(due_at=timezone.now())
        sweeper.sweep()
        for job in self.jobs.values():
            job.due = True

    @precondition(lambda self: self.jobs)
    @rule(index=ANY)
    def expire(self, index):
        job_id, job = self.pick(index)
        Job.objects.filter(id=job_id).update(expires_at=timezone.now())
        sweeper.expire_overdue()
        Job.objects.filter(state="sending").update(expires_at=None)
        job.status = "failed" if job.status == "pending" else job.status

    @rule()
    def pause_or_resume(self):
        if self.pause:
            self.api.delete(f"/pauses/{self.pause}")
        self.pause = None if self.pause else self.api.post("/pauses", {}).data["id"]

    @precondition(lambda self: self.jobs)
    @rule(index=ANY)
    def cancel(self, index):
        job_id, job = self.pick(index)
        can = job.status == "pending"
        assert self.api.post(f"/notifications/jobs/{job_id}/cancel").status_code == (200 if can else 409)
        job.status = "cancelled" if can else job.status

    @precondition(lambda self: self.jobs)
    @rule(index=ANY)
    def retry(self, index):
        job_id, job = self.pick(index)
        can = job.status == "failed"
        assert self.api.post(f"/notifications/jobs/{job_id}/retry").status_code == (200 if can else 404)
        if can:
            del self.jobs[job_id]
            self.jobs[job_id] = Expected(job.key, job.once, due=True)

    @invariant()
    def every_job_is_as_expected_and_says_why(self):
        shown = self.api.get("/notifications/jobs?limit=100").data["data"]
        assert {job["id"]: (job["status"], job["attempts"]) for job in shown} == {
            job_id: (job.status, job.attempts) for job_id, job in self.jobs.items()
        }
        assert all(bool(job["waiting"]) == (job["status"] == "pending") for job in shown)
        assert all(job["errorMessage"] for job in shown if job["status"] == "failed")


def test_jobs_move_only_as_the_model_says(api, settings):
    settings.RETRY_BASE_SECONDS = 600
    run_state_machine_as_test(lambda: Engine(api), settings=QUICK)


QUICK = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=10,
    stateful_step_count=40,
    suppress_health_check=list(HealthCheck),
)
