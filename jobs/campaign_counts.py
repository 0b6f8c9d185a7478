"""Counts a campaign's jobs, and what became of their messages.

Stored jobs are counted from an index. What an index cannot count, events and purged jobs, is added to tallies.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from uuid import UUID

from django.db import transaction
from django.db.models import BooleanField, F, Func, OuterRef, QuerySet, Subquery, Value

from jobs.channels import Caller
from jobs.models import (
    IN_A_CAMPAIGN,
    STATES_BY_STATUS,
    STATUS_BY_STATE,
    WAS_STOPPED,
    Campaign,
    CampaignTally,
    Job,
    JobEvent,
    State,
)
from jobs.outcomes import STOPPED
from jobs.search import jobs_of
from notifykit.core.db.batches import batches_of_ids
from notifykit.core.db.sql import insert_values
from tenants.models import Tenant

COUNTED_EVENTS = ("delivered", "bounced", "complained", "opened", "clicked", "unsubscribed")
OUTCOMES = ("suppressed", *COUNTED_EVENTS)
REPLACED = {ending: f"replaced_{ending}" for ending in ("failed", "cancelled", "suppressed")}
TALLIED = ("completed", "failed", "cancelled", *OUTCOMES, *REPLACED.values())

Key = tuple[UUID, str, str]  # A tenant's id, a campaign's name and a measure.


class Counts(NamedTuple):
    """A campaign's jobs by status, and by outcome. A job can have several outcomes, and a suppressed one has failed.

    `replaced` counts, by how they ended, the jobs whose message was later given a new job.
    """

    statuses: dict[str, int]
    outcomes: dict[str, int]
    replaced: dict[str, int]


class Likely(Func):
    """A condition that most rows meet. SQLite would otherwise seek by it, and so walk every campaign's jobs."""

    template = "%(expressions)s"
    output_field = BooleanField()

    def as_sqlite(self, compiler: Any, connection: Any, **context: Any) -> Any:
        return self.as_sql(compiler, connection, template="likely(%(expressions)s)", **context)


def jobs_in_campaigns(tenant: Tenant) -> QuerySet[Job]:
    return jobs_of(Caller(tenant)).filter(IN_A_CAMPAIGN)


def count_jobs(tenant: Tenant, names: Collection[str]) -> dict[str, Counts]:
    """Return each campaign's counts. One query reads them all, so a job that is being purged is counted once."""
    # A count for each state walks the index once. GROUP BY would also compare every row with the last.
    named = jobs_of(Caller(tenant)).filter(Likely(IN_A_CAMPAIGN), campaign=OuterRef("name"))
    jobs = named.values(n=Func(Value(1), function="COUNT"))
    tallies = CampaignTally.objects.filter(tenant=tenant, campaign=OuterRef("name"))
    sums = tallies.values(n=Func("count", function="SUM"))
    parts: list[tuple[str, QuerySet[Any, Any]]] = [
        *((status, jobs.filter(state=state)) for state, status in STATUS_BY_STATE.items()),
        ("suppressed", jobs.filter(WAS_STOPPED)),
        *((measure, sums.filter(measure=measure)) for measure in TALLIED),
    ]
    campaigns = Campaign.objects.filter(tenant=tenant, name__in=names)
    totals = {name: Counter[str]() for name in names}
    for name, *numbers in campaigns.values_list("name", *(Subquery(part) for _, part in parts)):
        for (measure, _), number in zip(parts, numbers, strict=True):
            totals[name][measure] += int(number or 0)
    return {
        name: Counts(
            {status: total[status] for status in STATES_BY_STATUS},
            {kind: total[kind] for kind in OUTCOMES},
            {ending: total[measure] for ending, measure in REPLACED.items()},
        )
        for name, total in totals.items()
    }


def tally_events(events: Sequence[JobEvent]) -> None:
    """Count each kind of event once for each job, however often it is opened and however many recipients it has."""
    counted = (event for event in events if event.type in COUNTED_EVENTS and event.job.campaign and not event.job.test)
    if not (new := Counter((event.job, event.type) for event in counted)):
        return
    stored = Counter(JobEvent.objects.filter(job__in={job for job, _ in new}).order_by().values_list("job", "type"))
    firsts = [(job, kind) for (job, kind), count in new.items() if stored[job.id, kind] == count]
    add(Counter((job.tenant_id, job.campaign, kind) for job, kind in firsts))


def tally_purged(job_ids: Collection[UUID]) -> None:
    counts = Counter[Key]()
    jobs = Job.objects.filter(id__in=job_ids).values_list("tenant", "test", "campaign", "state", "error_code")
    for tenant_id, test, campaign, state, error_code in jobs:
        if campaign and not test:
            counts[tenant_id, campaign, STATUS_BY_STATE[state]] += 1
            if state == State.FAILED and error_code == STOPPED:
                counts[tenant_id, campaign, "suppressed"] += 1
    add(counts)


def tally_replaced(campaign: Campaign, endings: Mapping[str, int]) -> None:
    add({(campaign.tenant_id, campaign.name, REPLACED[ending]): count for ending, count in endings.items()})


def add(counts: Mapping[Key, int]) -> None:
    """Add to the tallies with new rows, so that no writer waits for another."""
    insert_values(CampaignTally, [(*key, count, False) for key, count in counts.items()])


def fold_campaign_tallies() -> Iterator[None]:
    """Merge the new rows into one total for each campaign and measure."""
    new = CampaignTally.objects.filter(is_total=False)
    for ids in batches_of_ids(new):
        with transaction.atomic():
            counts = Counter[Key]()
            for row in new.filter(id__in=ids).order_by("id").select_for_update():
                counts[row.tenant_id, row.campaign, row.measure] += row.count
            new.filter(id__in=ids).delete()
            for (tenant_id, campaign, measure), count in sorted(counts.items()):
                key = {"tenant_id": tenant_id, "campaign": campaign, "measure": measure, "is_total": True}
                if not CampaignTally.objects.filter(**key).update(count=F("count") + count):
                    CampaignTally.objects.create(**key, count=count)
        yield
