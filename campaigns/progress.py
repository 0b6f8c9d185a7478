"""How far a campaign has got, and why the rest of it waits."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import Q

from campaigns.models import Upload
from jobs.campaign_counts import Counts, count_jobs
from jobs.campaigns import next_jobs
from jobs.models import Campaign, Pause
from jobs.monitoring.health import live_workers
from jobs.monitoring.waiting import Waiting, why_waiting
from jobs.pauses import holds
from tenants.models import Tenant

FINAL_STATUSES = ("completed", "failed", "cancelled", "stopped")


@dataclass(frozen=True)
class CampaignProgress:
    """A campaign as its pages show it. `waits` has the reasons of a sample of its pending jobs."""

    campaign: Campaign
    counts: dict[str, int]
    outcomes: dict[str, int]
    replaced: int
    pauses: list[Pause]
    waits: list[Waiting]
    is_queuing: bool

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    @property
    def percent_sent(self) -> int:
        return 100 * self.counts["completed"] // self.total if self.total else 0

    @property
    def segments(self) -> list[tuple[str, str, str]]:
        """Return each final status's part of the bar: its colour, where it starts and how wide it is."""
        segments, before = [], 0
        for status in FINAL_STATUSES:
            if count := self.counts[status]:
                colour = "cancelled" if status == "stopped" else status
                segments.append((colour, f"{before / self.total:.2%}", f"{count / self.total:.2%}"))
                before += count
        return segments

    @property
    def is_unfinished(self) -> bool:
        return bool(self.counts["pending"] or self.counts["processing"] or self.is_queuing)

    @property
    def status(self) -> str:
        if not self.is_unfinished:
            return self.ending
        if any(pause.by == Pause.By.CANCELLING for pause in self.pauses):
            return "cancelling"
        reasons = {wait.reason for wait in self.waits}
        if reasons == {"paused"}:
            return "paused"
        if self.counts["processing"] or "turn" in reasons or not reasons:
            return "active"
        if reasons == {"scheduled"} and not self.counts["completed"]:
            return "scheduled"
        return "waiting"

    @property
    def ending(self) -> str:
        if self.counts["failed"]:
            return "partly_failed" if self.counts["completed"] else "failed"
        if self.counts["completed"]:
            return "finished"
        return "cancelled" if self.counts["cancelled"] else "nothing_sent"

    @property
    def tone(self) -> str:
        """Return the colour of its status, where that is not the word's usual one."""
        return {"scheduled": "info", "waiting": "warn", "partly_failed": "warn"}.get(self.status, "")

    @property
    def can_resume(self) -> bool:
        return any(pause.by == Pause.By.TENANT and pause.campaign for pause in self.pauses)


def progress_of(tenant: Tenant, campaigns: Sequence[Campaign]) -> list[CampaignProgress]:
    """Return each campaign's progress, in a fixed number of queries."""
    names = [campaign.name for campaign in campaigns]
    counts = count_jobs(tenant, names)
    # Events are in no campaign, so a pause of a consumer or an event type holds nothing here.
    of_tenant = Pause.objects.filter(Q(tenant=tenant) | Q(tenant=None), consumer="", event_type="")
    in_force = list(of_tenant.filter(campaign__in=["", *names]).order_by("id"))
    uploads = Upload.objects.filter(tenant=tenant, campaign__in=names, state=Upload.State.ACCEPTED)
    queuing = set(uploads.values_list("campaign", flat=True))
    waiting = next_jobs(tenant, [name for name in names if counts[name].statuses["pending"]])
    reasons = why_waiting(waiting)
    if waiting and not live_workers().exists():
        reasons |= {job_id: Waiting("no_worker") for job_id, wait in reasons.items() if wait.reason == "turn"}

    def progress(campaign: Campaign) -> CampaignProgress:
        jobs = [job for job in waiting if job.campaign == campaign.name and job.id in reasons]
        pauses = [
            pause for pause in in_force if pause.campaign == campaign.name or any(holds(pause, job) for job in jobs)
        ]
        waits: dict[str, Waiting] = {}
        for job in jobs:
            wait = Waiting("paused") if reasons[job.id].paused else reasons[job.id]
            waits.setdefault(wait.reason, wait)
        return CampaignProgress(
            campaign,
            counts=shown_counts(counts[campaign.name]),
            outcomes=counts[campaign.name].outcomes,
            replaced=sum(counts[campaign.name].replaced.values()),
            pauses=pauses,
            waits=list(waits.values()),
            is_queuing=campaign.name in queuing,
        )

    return [progress(campaign) for campaign in campaigns]


def shown_counts(counts: Counts) -> dict[str, int]:
    """Return the jobs by status, with stopped ones apart from failed ones, and without those that were replaced."""
    stopped = counts.outcomes["suppressed"]
    by_status = counts.statuses | {"failed": counts.statuses["failed"] - stopped, "stopped": stopped}
    replaced = counts.replaced | {"stopped": counts.replaced.get("suppressed", 0)}
    return {status: max(0, count - replaced.get(status, 0)) for status, count in by_status.items()}
