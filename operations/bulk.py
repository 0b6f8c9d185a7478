"""Operations on many jobs: retrying those that match a search, and cancelling a campaign."""

from datetime import datetime
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet

from jobs.actions import cancel, retry, safe_to_retry
from jobs.campaigns import batches_to_cancel, begin_cancelling, find_campaign, jobs_to_cancel, show_campaigns
from jobs.channels import Caller
from jobs.models import Campaign, Job, Pause, State
from jobs.pauses import resume
from jobs.search import search_jobs
from notifykit.core.api.fields import UNSTORABLE, Fields
from notifykit.core.db.batches import batches_of_ids
from operations.kinds import Kind, Run, Steps
from operations.storing import unfinished, unseal
from tenants.models import ApiKey, Tenant

TIME_FILTERS = ("since", "until", "failedBy")


def retry_run(caller: Caller, filters: Fields) -> Run:
    """Return the input of `RETRY`, for the filters of `search_jobs`.

    `failedBy` leaves out later failures, and `skipDismissed` those that somebody has dismissed.
    """
    times = {name: filters[name].isoformat() for name in TIME_FILTERS if name in filters}
    endpoint = {"endpointId": str(filters["endpointId"])} if "endpointId" in filters else {}
    return Run(caller.tenant, {**filters, **times, **endpoint}, test=caller.test)


def failures(run: Run) -> QuerySet[Job]:
    times = {name: datetime.fromisoformat(run.fields[name]) for name in TIME_FILTERS if name in run.fields}
    jobs = search_jobs(Caller(run.tenant, run.test), {"status": "failed", **run.fields, **times})
    return jobs.filter(state=State.FAILED).exclude(finished_at__gt=times.get("failedBy", run.asked_at))


def matching(run: Run) -> QuerySet[Job]:
    """Return the failures that a bulk retry takes."""
    jobs = safe_to_retry(failures(run))
    return jobs.filter(dismissed=False) if run.fields.get("skipDismissed") else jobs


def count_matching(run: Run) -> Steps[Fields]:
    yield
    return {"count": matching(run).count()}


def retry_matching(run: Run) -> Steps[Fields]:
    return retry_each(run, matching(run))


def retry_each(run: Run, jobs: QuerySet[Job]) -> Steps[Fields]:
    """Retry each of these jobs once. One that has failed since the request, for the first time or again, is skipped."""
    jobs = jobs.exclude(finished_at__gt=run.asked_at)
    run.enter("retrying", jobs.count)
    count, after = run.checkpoint.get("count", 0), run.checkpoint.get("after")
    for ids in batches_of_ids(jobs, after=after and UUID(after)):
        with transaction.atomic():
            count += retry(ids)
            run.checkpoint = {"count": count, "after": str(ids[-1])}
            run.done += len(ids)
            run.save()
        yield
    return {"count": count}


def campaign_to_cancel(tenant: Tenant, name: str) -> Campaign:
    """Return the campaign. If its first upload is not yet accepted, create it, so that cancelling stops the upload."""
    if not UNSTORABLE.search(name) and unfinished().filter(tenant=tenant, kind="upload", subject=name).exists():
        Campaign.objects.bulk_create([Campaign(tenant=tenant, name=name)], ignore_conflicts=True)
    return find_campaign(tenant, name)


def cancel_run(campaign: Campaign) -> Run:
    return Run(campaign.tenant, {"campaign": campaign.id})


def pause_campaign(run: Run) -> None:
    pause = begin_cancelling(Campaign.objects.get(id=run.fields["campaign"]))
    run.checkpoint = {"pause": str(pause.id), "count": 0}


def pauses_of_unfinished_cancels() -> list[str]:
    return [unseal(operation)["pause"] for operation in unfinished().filter(kind=CANCEL.name)]


def cancel_campaign(run: Run) -> Steps[Fields]:
    if pause := Pause.objects.filter(id=run.checkpoint["pause"]).first():
        run.enter("cancelling", jobs_to_cancel(run.tenant, pause).count)
        for ids in batches_to_cancel(run.tenant, pause):
            with transaction.atomic():
                run.checkpoint["count"] += cancel(ids)
                run.done = run.checkpoint["count"]
                run.save()
            yield
        resume(pause)
    [shown] = show_campaigns(run.tenant, [Campaign.objects.get(id=run.fields["campaign"])])
    return {**shown, "count": run.checkpoint["count"]}


RETRY = Kind("retry", retry_matching, scope=ApiKey.Scope.SEND)
RETRY_DRY_RUN = Kind("retry_dry_run", count_matching, scope=ApiKey.Scope.SEND)
CANCEL = Kind("cancel", cancel_campaign, begin=pause_campaign)
