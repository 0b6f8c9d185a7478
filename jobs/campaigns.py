"""Finds campaigns, counts their jobs and cancels them."""

from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import Func, OuterRef, QuerySet, Subquery, Value
from django.utils import timezone

from jobs.actions import cancel
from jobs.channels import Caller
from jobs.models import IN_A_CAMPAIGN, PENDING, STATES_BY_STATUS, STATUS_BY_STATE, Campaign, Job, Pause, State
from jobs.pauses import resume
from jobs.search import jobs_of
from notifykit.core.api.fields import UNSTORABLE, Fields
from notifykit.core.db.batches import batches_of_ids
from notifykit.core.errors import NotFound
from tenants.models import Tenant

ABANDONED_AFTER = timedelta(minutes=10)

# Each stops an app from adding more jobs to a campaign, in the transaction that begins to cancel it.
on_cancelling: list[Callable[[Campaign], None]] = []
# Each returns the ids of the pauses whose cancellation an app will still finish itself.
pauses_in_use: list[Callable[[], list[str]]] = []


def find_campaign(tenant: Tenant, name: str) -> Campaign:
    campaign = None if UNSTORABLE.search(name) else Campaign.objects.filter(tenant=tenant, name=name).first()
    if campaign is None:
        raise NotFound("There is no campaign with this name")
    return campaign


def jobs_in_campaigns(tenant: Tenant) -> QuerySet[Job]:
    return jobs_of(Caller(tenant)).filter(IN_A_CAMPAIGN)


def count_jobs(tenant: Tenant, names: Collection[str]) -> dict[str, dict[str, int]]:
    """Return each campaign's number of jobs by status."""
    # A count for each state walks the index once. GROUP BY would also compare every row with the last.
    jobs = jobs_in_campaigns(tenant).filter(campaign=OuterRef("name")).values(count=Func(Value(1), function="COUNT"))
    by_state = {state: Subquery(jobs.filter(state=state)) for state in State.values}
    counts = {name: dict.fromkeys(STATES_BY_STATUS, 0) for name in names}
    for campaign in Campaign.objects.filter(tenant=tenant, name__in=names).annotate(**by_state):
        for state, status in STATUS_BY_STATE.items():
            counts[campaign.name][status] += getattr(campaign, state)
    return counts


def show_campaigns(tenant: Tenant, campaigns: Sequence[Campaign]) -> list[Fields]:
    counts = count_jobs(tenant, [campaign.name for campaign in campaigns])
    return [{"name": row.name, "counts": counts[row.name], "createdAt": row.created_at} for row in campaigns]


@transaction.atomic
def begin_cancelling(campaign: Campaign) -> Pause:
    """Pause a campaign while its pending jobs are cancelled, which takes a while for a large one."""
    for listener in on_cancelling:
        listener(campaign)
    return Pause.objects.create(tenant=campaign.tenant, campaign=campaign.name, by=Pause.By.CANCELLING)


def jobs_to_cancel(tenant: Tenant, pause: Pause, states: Collection[State] = PENDING) -> QuerySet[Job]:
    return jobs_in_campaigns(tenant).filter(campaign=pause.campaign, created_at__lte=pause.created_at, state__in=states)


def batches_to_cancel(tenant: Tenant, pause: Pause) -> Iterator[list[UUID]]:
    """Yield the ids of the jobs that are still pending, until the caller has cancelled them all."""
    # The index orders only one state's jobs, and a job can move to a state that has been walked already.
    while jobs_to_cancel(tenant, pause).exists():
        for state in PENDING:
            yield from batches_of_ids(jobs_to_cancel(tenant, pause, [state]))


def finish_abandoned_cancellations() -> None:
    """Finish the cancellations whose request died."""
    old = Pause.objects.filter(by=Pause.By.CANCELLING, created_at__lt=timezone.now() - ABANDONED_AFTER)
    for pause in old.exclude(id__in=[pause_id for find in pauses_in_use for pause_id in find()]):
        if pause.tenant:
            for ids in batches_to_cancel(pause.tenant, pause):
                cancel(ids)
            resume(pause)
