"""Finds, shows and cancels campaigns."""

from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import OuterRef, QuerySet, Subquery
from django.utils import timezone

from jobs.actions import cancel
from jobs.campaign_counts import count_jobs, jobs_in_campaigns
from jobs.models import PENDING, Campaign, Job, Pause, State
from jobs.pauses import resume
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


def show_campaigns(tenant: Tenant, campaigns: Sequence[Campaign]) -> list[Fields]:
    counts = count_jobs(tenant, [campaign.name for campaign in campaigns])
    return [
        {
            "name": campaign.name,
            "counts": counts[campaign.name].statuses,
            "outcomes": counts[campaign.name].outcomes,
            "createdAt": campaign.created_at,
        }
        for campaign in campaigns
    ]


def next_jobs(tenant: Tenant, names: Collection[str]) -> list[Job]:
    """Return one job for each pending state of each campaign: the oldest or, of scheduled ones, the first due."""
    if not names:
        return []
    jobs, name = jobs_in_campaigns(tenant), OuterRef("name")
    # A range, for the reason that `oldest_first` gives.
    scheduled = jobs.filter(campaign__gte=name, campaign__lte=name, state=State.SCHEDULED)
    queues = [oldest_first(jobs.filter(campaign=name), state) for state in PENDING if state != State.SCHEDULED]
    queues.append(scheduled.order_by("test", "campaign", "state", "due_at"))
    firsts = [Subquery(queue.values("id")[:1]) for queue in queues]
    rows = Campaign.objects.filter(tenant=tenant, name__in=names).values_list(*firsts)
    return list(Job.objects.filter(id__in=[job_id for row in rows for job_id in row if job_id]).order_by("due_at"))


def channel_of(campaign: Campaign) -> str | None:
    """Return the channel of a campaign's first completed job."""
    # As a subquery. Given the name itself, SQLite walks the jobs of every campaign that sorts before it.
    jobs = oldest_first(jobs_in_campaigns(campaign.tenant).filter(campaign=OuterRef("name")), State.COMPLETED)
    return Campaign.objects.filter(id=campaign.id).values_list(Subquery(jobs.values("channel")[:1]), flat=True).first()


def oldest_first(jobs: QuerySet[Job], state: State) -> QuerySet[Job]:
    """Return one campaign's jobs in a state, in an order that only the campaign's index has.

    Given an equality, a database drops that column from the order, and may then walk the tenant's whole history.
    """
    return jobs.filter(state__range=(state, state)).order_by("test", "state", "id")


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
