"""Finds triggers and runs, and says what each step did, what it waits for, or why it was skipped."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from django.db.models import Count, QuerySet, Sum, Value

from jobs.channels import Caller
from jobs.models import Job
from jobs.monitoring.waiting import Waiting, why_waiting
from jobs.outcomes import QUIET_HOURS
from notifykit.core.api.fields import Fields
from notifykit.core.errors import NotFound
from notifykit.core.ids import parse_id
from recipients.channel import rules_in_words
from workflows.actions import carriers_for
from workflows.addressees import people_called
from workflows.failures import without_data
from workflows.models import Result, Run, StepCount, StepStatus, Trigger, carriers_of
from workflows.outcomes import Outcome, combined, outcomes_of, outcomes_of_jobs
from workflows.steps import DELAY, DIGEST

TRIGGER_STATUSES = ("pending", "waiting", "failed", "cancelled", "completed")
SEE_THEIR_OWN = "Live keys and test keys each see only their own."
WHY_NEVER_REACHED = {
    Run.Status.DIGESTED.value: "The run that carries its digest takes this step",
    Run.Status.THROTTLED.value: "The run was throttled before this step",
    Run.Status.CANCELLED.value: "The run was cancelled before this step",
}
WHY_JOB_WAITS = {
    "turn": "Its message waits for its turn",
    "scheduled": "Its message is held",
    "retry": "Its message waits for its next try",
    "paused": "Its message is paused",
    "destination_down": "Its message waits for its destination to recover",
    "destination_off": "Its message waits for its endpoint to be switched on",
    QUIET_HOURS: "Its message waits for the subscriber's quiet hours to end",
}


class StepReport(NamedTuple):
    """One step of a run. For a step that sends, the status is that of its `jobs`, which are those still kept."""

    id: str
    type: str
    status: str
    reason: str = ""
    until: datetime | None = None
    job_ids: Sequence[UUID] = ()
    jobs: Sequence[Job] = ()
    delivered: bool = False
    read: bool = False


class RunReport(NamedTuple):
    """`carrier_id` is the run that carries a digested one's digest."""

    run: Run
    steps: list[StepReport]
    carrier_id: UUID | None
    error: str


class TriggerReport(NamedTuple):
    trigger: Trigger
    status: str
    counts: dict[str, int]


def runs_of(caller: Caller) -> QuerySet[Run]:
    return Run.objects.filter(tenant=caller.tenant, test=Value(caller.test))  # A value, as in `jobs_of`.


def search_runs(caller: Caller, filters: Fields) -> QuerySet[Run]:
    """Return the runs that match the filters `trigger`, `subscriber`, `digest`, `workflow` and `status`."""
    # A subscriber, trigger or digest is one tenant's. Were the runs' tenant named too, SQLite would read all its runs.
    if "subscriber" in filters:
        runs = Run.objects.filter(subscriber_id__in=people_called(caller, [filters["subscriber"]]), test=caller.test)
    elif "trigger" in filters:
        is_theirs = Trigger.objects.filter(id=filters["trigger"], tenant=caller.tenant, test=caller.test).exists()
        runs = Run.objects.all() if is_theirs else Run.objects.none()
    elif "digest" in filters:
        owner = Run.objects.filter(digest_id=filters["digest"]).values_list("tenant", "test")[:1]
        runs = Run.objects.all() if list(owner) == [(caller.tenant.id, caller.test)] else Run.objects.none()
    else:
        runs = runs_of(caller)
    columns = {"trigger": "trigger", "digest": "digest_id", "workflow": "name", "status": "status"}
    return runs.filter(**{column: filters[name] for name, column in columns.items() if name in filters})


def find_run(caller: Caller, run_id: str | UUID) -> Run:
    if (parsed := parse_id(str(run_id))) and (run := runs_of(caller).filter(id=parsed).first()):
        return run
    raise NotFound(f"There is no run with this id. {SEE_THEIR_OWN}")


def find_trigger(caller: Caller, trigger_id: str | UUID) -> Trigger:
    triggers = Trigger.objects.filter(tenant=caller.tenant, test=caller.test)
    if (parsed := parse_id(str(trigger_id))) and (trigger := triggers.filter(id=parsed).first()):
        return trigger
    raise NotFound(f"There is no trigger with this id. {SEE_THEIR_OWN}")


def report_on_trigger(trigger: Trigger) -> TriggerReport:
    counts = dict.fromkeys(Run.Status.values, 0) | dict(trigger.runs.values_list("status").annotate(Count("id")))
    carriers = set(carriers_for(trigger).values_list("status", flat=True).distinct()) if counts["digested"] else ()
    applies = {
        "pending": trigger.due_at is not None,
        "waiting": counts["waiting"] or "waiting" in carriers,
        "failed": counts["failed"] or "failed" in carriers or trigger.error_code,
        "cancelled": trigger.cancelled or 0 < counts["cancelled"] == sum(counts.values()),
    }
    return TriggerReport(trigger, next(status for status in TRIGGER_STATUSES if applies.get(status, True)), counts)


def counts_by_step(caller: Caller, name: str) -> dict[str, dict[str, int]]:
    """Return how many of a workflow's runs have had each status at each step, by the step's id."""
    counts: dict[str, dict[str, int]] = defaultdict(dict)
    for row in StepCount.objects.filter(tenant=caller.tenant, test=caller.test, name=name, count__gt=0):
        counts[row.step][row.status] = row.count
    return dict(counts)


def report_on_runs(runs: Sequence[Run], *, sees_content: bool) -> list[RunReport]:
    """Return a report on each of a tenant's runs, in a fixed number of queries."""
    job_ids = {job_id for run in runs for job_id in run.job_ids}
    jobs = Job.objects.in_bulk(job_ids)
    outcomes = outcomes_of_jobs(list(jobs.values())) | outcomes_of(job_ids - jobs.keys())
    waiting = why_waiting(list(jobs.values()))
    errors = {
        run: run.error_message if sees_content else without_data(run.error_code, run.error_message) for run in runs
    }
    digested = {run.digest_id for run in runs if run.status == Run.Status.DIGESTED}
    carrier_ids = dict(carriers_of(digested).values_list("digest_id", "id"))

    def report_on_step(run: Run, step: Fields, result: Result | None) -> StepReport:
        if result is None:
            reason = WHY_NEVER_REACHED.get(run.status, "")
            return StepReport(step["id"], step["type"], StepStatus.SKIPPED if reason else StepStatus.PENDING, reason)
        report = StepReport(step["id"], step["type"], result.status, result.reason, result.until, result.job_ids)
        if result.status == StepStatus.QUEUED:
            return with_jobs(report, [jobs[each] for each in result.job_ids if each in jobs], outcomes, waiting)
        if result.status == StepStatus.WAITING:
            return report._replace(reason=what_it_waits_for(step))
        return report._replace(reason=errors[run]) if result.status == StepStatus.FAILED else report

    return [
        RunReport(
            run,
            [report_on_step(run, step, run.result_of(step["id"])) for step in run.workflow.steps],
            carrier_ids.get(run.digest_id) if run.status == Run.Status.DIGESTED else None,
            errors[run],
        )
        for run in runs
    ]


def with_jobs(
    report: StepReport, jobs: Sequence[Job], outcomes: Mapping[UUID, Outcome], waiting: Mapping[UUID, Waiting]
) -> StepReport:
    outcome = combined([outcomes[job_id] for job_id in report.job_ids])
    report = report._replace(status=outcome.status, jobs=jobs, delivered=outcome.delivered, read=outcome.read)
    if (job := next((job for job in jobs if outcomes[job.id].status == outcome.status), None)) is None:
        return report._replace(reason="It made a job, which is no longer kept")
    reason, until = rules_in_words(job.error_message), None
    if wait := waiting.get(job.id):
        reason, until = WHY_JOB_WAITS.get(wait.reason, WHY_JOB_WAITS["turn"]), wait.until
    elif outcome.status == StepStatus.WAITING:
        reason = "Its message is being sent"
    elif outcome.status == StepStatus.CANCELLED:
        reason = "Its message was cancelled before it left"
    elif outcome.status == StepStatus.COMPLETED and outcome.is_lost:
        reason = "Its message was accepted, and then did not arrive"
    return report._replace(reason=reason, until=until)


def what_it_waits_for(step: Fields) -> str:
    if step["type"] == DELAY:
        return "It waits for the delay to end"
    if step["type"] == DIGEST:
        return "It waits for the digest to close"
    return f"It waits for the message of {step['step']} to be {step['for']}"


def runs_by_workflow(caller: Caller, status: StepStatus) -> dict[str, int]:
    """Return how many runs of each workflow are `waiting` or `failed` at a step now, without reading any run."""
    counts = StepCount.objects.filter(tenant=caller.tenant, test=caller.test, status=status, count__gt=0)
    return dict(counts.values_list("name").annotate(Sum("count")))
