"""What became of the jobs that runs have made, and the listeners that tell a waiting run of it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple
from uuid import UUID

from feed.models import Item
from jobs.channels import CHANNELS
from jobs.models import SETBACKS, DeliveryLog, Job, JobEvent, Recipient, State
from jobs.outcomes import Call, RecipientStatus
from jobs.recipients import rows_of
from providers.channel import ProviderChannel
from providers.events.registering import reports_delivery
from providers.models import Provider
from providers.routing import PLATFORM_PROVIDERS
from tenants.lifecycle import PLATFORM_ID
from workflows.models import KeptOutcome, Nudge, Run, StepStatus

READ_EVENTS = frozenset({"read", "opened", "clicked"})
ARRIVED = (RecipientStatus.DELIVERED, RecipientStatus.COMPLAINED)
STATUS_BY_ENDING = {State.COMPLETED: StepStatus.COMPLETED, State.CANCELLED: StepStatus.CANCELLED}
# Of a step with several jobs, the first of these that any has.
STATUS_ORDER = (StepStatus.WAITING, StepStatus.FAILED, StepStatus.CANCELLED, StepStatus.SKIPPED, StepStatus.COMPLETED)


class Outcome(NamedTuple):
    """What became of a message. `is_lost` means that it will never be delivered or read."""

    status: str
    delivered: bool = False
    read: bool = False
    is_lost: bool = False


NOT_KEPT = Outcome(StepStatus.COMPLETED, is_lost=True)


def combined(outcomes: Sequence[Outcome]) -> Outcome:
    """Return what is true of all these messages. The status is the first one's, unless another's comes before it."""
    statuses = {outcome.status for outcome in outcomes}
    return Outcome(
        next((status for status in STATUS_ORDER if status in statuses), outcomes[0].status),
        delivered=all(outcome.delivered for outcome in outcomes),
        read=all(outcome.read for outcome in outcomes),
        is_lost=any(outcome.is_lost for outcome in outcomes),
    )


def outcomes_of(job_ids: Collection[UUID]) -> dict[UUID, Outcome]:
    """Return an outcome for each id, in a fixed number of queries."""
    if not job_ids:
        return {}
    jobs = Job.objects.only("tenant", "channel", "destination", "state", "error_code", "finished_at")
    outcomes = outcomes_of_jobs(list(jobs.filter(id__in=job_ids)))
    if purged := set(job_ids) - outcomes.keys():
        outcomes |= dict.fromkeys(purged, NOT_KEPT)
        for kept in KeptOutcome.objects.filter(job_id__in=purged):
            outcomes[kept.job_id] = Outcome(kept.status, kept.delivered, kept.read, is_lost=not kept.delivered)
        read_since = Item.objects.filter(id__in=purged, read=True).values_list("id", flat=True)  # It outlives its job.
        outcomes |= dict.fromkeys(read_since, Outcome(StepStatus.COMPLETED, delivered=True, read=True))
    return outcomes


def outcomes_of_jobs(jobs: Sequence[Job]) -> dict[UUID, Outcome]:
    outcomes = {job.id: Outcome(StepStatus.WAITING) for job in jobs if job.finished_at is None}
    if not (ended := [job for job in jobs if job.finished_at]):
        return outcomes
    ids = [job.id for job in ended]
    recipients, awaiting, readers = rows_of(ids), awaiting_reports(ended), defaultdict(set)
    for job_id, reader in JobEvent.objects.filter(job__in=ids, type__in=READ_EVENTS).values_list("job", "recipient"):
        readers[job_id].add(reader)
    for job in ended:
        outcomes[job.id] = outcome_of(job, recipients[job.id], readers[job.id], awaits_report=job.id in awaiting)
    return outcomes


def outcome_of(job: Job, recipients: Sequence[Recipient], readers: set[str], *, awaits_report: bool) -> Outcome:
    """Return the outcome of a job that has ended, for its subscriber and not for those who got a copy."""
    status = StepStatus.SKIPPED if job.was_stopped else STATUS_BY_ENDING.get(State(job.state), StepStatus.FAILED)
    theirs = [row for row in recipients if row.subscriber_id] or recipients
    read = any(row.key in readers for row in theirs)
    if read or any(row.status in ARRIVED for row in theirs):
        return Outcome(status, delivered=True, read=read)
    if job.state == State.COMPLETED:
        was_accepted = not theirs or any(row.status not in SETBACKS for row in theirs)
    else:
        was_accepted = any(row.status == RecipientStatus.SENT for row in theirs)
    return Outcome(status, delivered=was_accepted and not awaits_report, is_lost=not was_accepted)


def awaiting_reports(jobs: Sequence[Job]) -> set[UUID]:
    """Return the ids of the jobs that were accepted by a provider which reports whether a message arrives."""
    jobs = [job for job in jobs if isinstance(CHANNELS[job.channel], ProviderChannel)]
    owners = {job.id: PLATFORM_ID if job.destination == PLATFORM_PROVIDERS else job.tenant_id for job in jobs}
    calls = DeliveryLog.objects.filter(job__in=owners, accepted=True).exclude(provider_name="")
    if not (used := dict(calls.values_list("job", "provider_name"))):
        return set()
    providers = Provider.objects.filter(tenant__in=set(owners.values()), name__in=set(used.values()))
    reporting = {(provider.tenant_id, provider.name) for provider in providers if reports_delivery(provider)}
    return {job_id for job_id, name in used.items() if (owners[job_id], name) in reporting}


def note_endings(ended: Sequence[Job], calls: Sequence[tuple[Job, Call]]) -> None:
    nudge_runs_of(ended)


def note_events(events: Sequence[JobEvent]) -> None:
    nudge_runs_of(event.job for event in events)


def nudge_runs_of(jobs: Iterable[Job]) -> None:
    """Have a worker look again at the runs that may be waiting for these jobs, now or by the time this commits."""
    if run_ids := {job.run_id for job in jobs if job.run_id}:
        watching = Run.objects.filter(id__in=run_ids, watches_jobs=True).values_list("tenant", "id")
        Nudge.objects.bulk_create(Nudge(tenant_id=tenant_id, run_id=run_id) for tenant_id, run_id in watching)


def keep_outcomes(purged: Collection[UUID]) -> None:
    """Keep what unfinished runs may still ask about jobs that are about to be purged."""
    jobs = list(Job.objects.filter(id__in=purged, run_id__isnull=False))
    runs = Run.objects.filter(id__in={job.run_id for job in jobs}, finished_at=None)
    unfinished = set(runs.values_list("id", flat=True))
    needed = [job for job in jobs if job.run_id in unfinished]
    run_ids = {job.id: job.run_id for job in needed if job.run_id}
    KeptOutcome.objects.bulk_create(
        KeptOutcome(job_id=job_id, run_id=run_ids[job_id], status=status, delivered=delivered, read=read)
        for job_id, (status, delivered, read, _) in outcomes_of_jobs(needed).items()
    )
