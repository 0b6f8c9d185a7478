"""Takes a batch of runs through their steps. A run moves on in the transaction that makes its jobs, so exactly once."""

import time
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import partial

from notifykit.core.api.fields import Fields
from notifykit.core.db.sql import fetch, insert
from notifykit.core.errors import Refusal
from workflows import digests
from workflows.cancelling import SUBSCRIBER_ERASED, cancel_runs
from workflows.changes import Changes
from workflows.failures import as_refusal, message_for
from workflows.messages import Messages, Outgoing, Skip, queue, refusals_among
from workflows.models import Result, Run, StepStatus, ThrottlePass
from workflows.schedule import end_of
from workflows.steps import DELAY, DIGEST, SENDING_STEPS, THROTTLE, WAIT
from workflows.variables import RunVariables, Variables

# A batch takes no more runs after this much CPU time, since on SQLite every other writer waits for it. By the clock,
# a busy worker would take a few runs in each batch, and spend most of its time on the batches' own queries.
BATCH_SECONDS = 0.15
COUNT_PASSES = 'SELECT COUNT(*) FROM workflows_throttlepass WHERE "key" = %s AND expires_at > %s'


class Batch:
    """Call `advance` for each run while it `has_time`, and then `finish`. Each run sends at most one step."""

    def __init__(self, changes: Changes) -> None:
        self.changes, self.now = changes, changes.now
        self.variables, self.messages = Variables(changes), Messages(changes.tenant)
        self.open_digests = digests.OpenDigests(changes)
        self.outgoing: dict[Run, Outgoing] = {}
        self.deadline: float | None = None

    @property
    def has_time(self) -> bool:
        return self.deadline is None or time.thread_time() < self.deadline

    def prepare(self, due: Sequence[Run]) -> list[Run]:
        """End the digests and messages whose time is up, and erased people's runs. Return the runs to advance."""
        closing = [run for run in due if run.is_gathering and self.is_over(run)]
        digests.stop_taking_items(closing)
        carriers = [digests.close(self.changes, run) for run in closing if run.is_gathering]
        for carrier in carriers:
            self.go_on(carrier)
        runs = [run for run in dict.fromkeys([*due, *carriers]) if run.status == Run.Status.WAITING]
        self.variables.load_subscribers({run.subscriber_id for run in runs})
        timed_out = [view for run in runs if self.must_cancel_message(run) and (view := self.view_of(run))]
        results = [result for view in timed_out for result in view.results_of(view.run.step["step"]) if result]
        unsent = [job_id for result in results for job_id in result.job_ids]
        cancel_runs(self.changes, [run for run in runs if not self.view_of(run)], SUBSCRIBER_ERASED, other_jobs=unsent)
        return [run for run in runs if run.status == Run.Status.WAITING]

    def is_over(self, run: Run) -> bool:
        wait = run.current_wait
        return wait is not None and wait.until is not None and wait.until <= self.now

    def must_cancel_message(self, run: Run) -> bool:
        return self.is_over(run) and bool(run.step.get("cancelUnsent"))

    def view_of(self, run: Run) -> RunVariables | None:
        subscriber = self.variables.person(self.changes.trigger_of(run), run.subscriber_id)
        return RunVariables(self.variables, run, subscriber) if subscriber else None

    def advance(self, run: Run) -> None:
        self.deadline = self.deadline or time.thread_time() + BATCH_SECONDS
        if view := self.view_of(run):
            self.walk(view, may_send=True)

    def walk(self, view: RunVariables, *, may_send: bool) -> None:
        """Take a run's steps until it waits, ends or reaches one that sends, or the time is up."""
        run = view.run
        while run.status == Run.Status.WAITING:
            position, run.due_at = run.position, self.now
            if run.step["type"] in SENDING_STEPS and not may_send:
                return
            try:
                self.take_step(view)
            except Skip as skip:
                self.end_step(run, Result(StepStatus.SKIPPED, str(skip)))
            except Exception as error:
                self.meet(view, as_refusal(error, run))
            if run.position == position or not self.has_time:
                return

    def meet(self, view: RunVariables, refusal: Refusal) -> None:
        """Fail a run with a refusal, unless that is about the whole batch."""
        if refusal.code == "over_budget":  # The batch has rendered its share, and this run is first in the next.
            self.deadline = time.thread_time()
        else:
            self.changes.fail(view.run, refusal.code, message_for(view, refusal))

    def take_step(self, view: RunVariables) -> None:
        run, step = view.run, view.run.step
        wait = run.current_wait
        if wait is None and "if" in step and not view.meets(step["if"]):
            raise Skip(f"Its condition was false: {step['if']}")
        if step["type"] in SENDING_STEPS:
            self.outgoing[run] = self.messages.outgoing(view)
        elif step["type"] == THROTTLE:
            self.throttle(view)
        elif step["type"] == DIGEST and wait is None:
            self.gather(view)
        else:
            until = wait.until if wait and wait.until else self.end_of(view)
            if step["type"] == WAIT:
                self.watch(view, until)
            elif step["type"] == DELAY and until <= self.now:
                self.end_step(run, Result(StepStatus.COMPLETED))
            else:
                self.wait(run, until)

    def end_of(self, view: RunVariables) -> datetime:
        return end_of(view.run.step, self.now, view.subscriber.time_zone, view.trigger.data)

    def wait(self, run: Run, until: datetime) -> None:
        run.set_result(Result(StepStatus.WAITING, until=until))
        run.due_at = until

    def end_step(self, run: Run, result: Result) -> None:
        run.set_result(result)
        self.go_on(run)

    def go_on(self, run: Run) -> None:
        run.position, run.due_at = run.position + 1, self.now
        if run.position == len(run.workflow.steps):
            self.changes.finish(run, Run.Status.COMPLETED)

    def watch(self, view: RunVariables, until: datetime) -> None:
        run, step = view.run, view.run.step
        name, wanted, outcome = step["step"], step["for"], view.outcome_of(step["step"])
        if getattr(outcome, wanted):
            reason = f"The message of {name} was {wanted}"
        elif until <= self.now:
            reason = f"It timed out before the message of {name} was {wanted}"
        elif outcome.is_lost:
            reason = f"The step {name} has no message that can still be {wanted}"
        else:
            return self.wait(run, until)
        self.end_step(run, Result(StepStatus.COMPLETED, reason))

    def throttle(self, view: RunVariables) -> None:
        run, step, key = view.run, view.run.step, view.step_key()
        [(passed,)] = fetch(COUNT_PASSES, key, self.now)
        if passed < step["count"]:
            expires_at = self.now + timedelta(seconds=step["seconds"])
            insert([ThrottlePass(tenant_id=run.tenant_id, key=key, expires_at=expires_at)])
            self.end_step(run, Result(StepStatus.COMPLETED))
        else:
            run.set_result(Result(StepStatus.THROTTLED, limit_in_words(step)))
            self.changes.finish(run, Run.Status.THROTTLED)

    def gather(self, view: RunVariables) -> None:
        """Put a run in its digest. The items that it carries from an earlier one each go by their own keys."""
        for run in digests.split(self.changes, view.run):
            item = RunVariables(self.variables, run, view.subscriber)
            if closes_at := self.open_digests.join(run, item.step_key(), partial(self.end_of, item)):
                self.wait(run, closes_at)
            else:
                self.end_step(run, Result(StepStatus.COMPLETED, "It was the first, so it went on at once"))

    def finish(self) -> None:
        """Make the jobs, and take their runs on to whatever comes next."""
        refusals = refusals_among(self.changes.tenant, list(self.outgoing.values()))
        moved = [self.outgoing.pop(run).view for run in refusals]
        for run, reason in refusals.items():
            self.end_step(run, Result(StepStatus.SKIPPED, reason))
        for outgoing, job_ids in queue(list(self.outgoing.values())):
            view = outgoing.view
            if isinstance(job_ids, Refusal):
                self.meet(view, job_ids)
            else:
                self.end_step(view.run, Result(StepStatus.QUEUED, job_ids=job_ids, items=len(view.items)))
                moved.append(view)
        self.deadline = time.thread_time() + BATCH_SECONDS
        for view in sorted(moved, key=lambda view: view.run.trigger_id):
            if self.has_time:
                self.walk(view, may_send=False)
        self.open_digests.save()


def limit_in_words(throttle: Fields) -> str:
    count = throttle["count"]
    return f"{count:,} {'run has' if count == 1 else 'runs have'} passed in the last {throttle['seconds']:,} seconds"
