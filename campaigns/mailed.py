"""Remembers whom a campaign has mailed, and works out who among them cannot have received it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from datetime import datetime
from uuid import UUID

from django.db.models import Exists, OuterRef

from campaigns.models import Fate, Mailed
from jobs import content
from jobs.actions import dismiss
from jobs.campaign_counts import tally_replaced
from jobs.models import Campaign, DeliveryLog, Job, JobEvent, Recipient, State
from notifykit.core.db.sql import fetch, insert_values, placeholders
from notifykit.core.ids import first_id_at
from recipients.suppressions.lists import hashes_of

UNRECEIVED = (Fate.CANCELLED, Fate.FAILED, Fate.SUPPRESSED)


def digests_of(tenant_id: UUID, emails: Collection[str]) -> dict[str, str]:
    """Return each address's digest, or nothing for a tenant with no hash key, which has uploaded no file."""
    return {email: hashed[-32:] for email, hashed in hashes_of(tenant_id, emails).items()}


def marks_of(campaign: Campaign, digests: Mapping[str, str]) -> dict[str, Mailed]:
    """Return the mark of each of these addresses that the campaign has mailed."""
    if not digests:
        return {}
    # With the ORM, a batch of addresses that are all new would cost several times as much.
    query = f"SELECT id FROM campaigns_mailed WHERE campaign_id = %s AND digest IN {placeholders(digests)}"
    ids = [mark_id for (mark_id,) in fetch(query, campaign.id, *digests.values())]
    marks = {mark.digest: mark for mark in Mailed.objects.filter(id__in=ids)} if ids else {}
    return {email: marks[digest] for email, digest in digests.items() if digest in marks}


def mailed_since(campaign: Campaign, emails: Collection[str], since: datetime) -> set[str]:
    """Return those of these addresses for which the campaign has made a job since that time."""
    marks, first = marks_of(campaign, digests_of(campaign.tenant_id, emails)), first_id_at(since)
    return {email for email, mark in marks.items() if mark.job_id and mark.job_id >= first}


def fates_among(campaign: Campaign, digests: Mapping[str, str]) -> dict[str, Fate]:
    """Return what became of the email of each of these addresses that the campaign has mailed."""
    marks = marks_of(campaign, digests)
    stored = fates_of_jobs({mark.job_id for mark in marks.values() if mark.job_id})
    return {email: stored[mark.job_id] if mark.job_id in stored else Fate(mark.fate) for email, mark in marks.items()}


def fates_of_jobs(job_ids: Collection[UUID]) -> dict[UUID, Fate]:
    """Return the fate of each of these jobs that is stored. Any sign that one left rules out sending it again."""
    if not job_ids:
        return {}
    calls = DeliveryLog.objects.filter(job=OuterRef("id")).exclude(accepted=False, unknown=False)
    reports = JobEvent.objects.filter(job=OuterRef("id"), from_provider=True)
    jobs = Job.objects.filter(id__in=job_ids)
    rows = jobs.values_list("id", "state", "error_code", "redacted", "captured", Exists(calls), Exists(reports))
    return {
        job_id: Fate.CAPTURED
        if captured
        else fate_of(state, error_code, redacted=redacted, may_have_left=called or reported)
        for job_id, state, error_code, redacted, captured, called, reported in rows
    }


def fate_of(state: str, error_code: str, *, redacted: bool, may_have_left: bool) -> Fate:
    if state == State.COMPLETED:
        return Fate.SENT
    if state not in (State.CANCELLED, State.FAILED):
        return Fate.WAITING
    if redacted:
        return Fate.UNKNOWN
    if may_have_left:
        return Fate.IN_DOUBT
    if state == State.CANCELLED:
        return Fate.CANCELLED
    return Fate.SUPPRESSED if error_code == "suppressed" else Fate.FAILED


def unmailed_among(campaign: Campaign, emails: Collection[str], *, resend: bool) -> dict[str, str]:
    """Return the digest of each address that is to be mailed. The caller has locked the campaign's row.

    With `resend`, the campaign first forgets those who cannot have received it.
    """
    digests = digests_of(campaign.tenant_id, emails)
    marks = marks_of(campaign, digests)
    forgotten = forget_unreceived(campaign, marks) if resend and marks else ()
    return {email: digests[email] for email in emails if email not in marks or email in forgotten}


def forget_unreceived(campaign: Campaign, marks: Mapping[str, Mailed]) -> set[str]:
    """Delete the marks of those who cannot have received their email, and return their addresses."""
    # Locked before they are judged, because a failed job can be retried or purged at this very moment.
    earlier = Job.objects.filter(id__in=[mark.job_id for mark in marks.values() if mark.job_id])
    list(earlier.order_by("id").select_for_update().values_list("id"))
    fates = fates_among(campaign, {email: mark.digest for email, mark in marks.items()})
    forgotten = {email: marks[email] for email, fate in fates.items() if fate in UNRECEIVED}
    replaced = [mark.job_id for mark in forgotten.values() if mark.job_id]
    content.erase(replaced)  # So that no retry can send the earlier email as well.
    dismiss(replaced)
    Mailed.objects.filter(id__in=[mark.id for mark in forgotten.values()]).delete()
    tally_replaced(campaign, Counter(fates[email].value for email in forgotten))
    return set(forgotten)


def mark_mailed(campaign: Campaign, job_ids: Mapping[str, UUID]) -> None:
    """Note the job that the campaign has made for each digest."""
    insert_values(Mailed, [(campaign.id, digest, job_id, Fate.UNKNOWN.value) for digest, job_id in job_ids.items()])


def keep_fates(job_ids: Collection[UUID]) -> None:
    """Copy to their marks the fates of the failed and cancelled jobs among these, which are about to be purged."""
    rows = Recipient.objects.filter(job__in=job_ids).exclude(job__state=State.COMPLETED).exclude(job__campaign="")
    if not (recipients := list(rows.values_list("job__tenant", "job", "key"))):
        return
    fates = fates_of_jobs({job_id for _, job_id, _ in recipients})
    groups: dict[tuple[UUID, Fate], dict[UUID, str]] = defaultdict(dict)
    for tenant_id, job_id, email in recipients:
        groups[tenant_id, fates[job_id]][job_id] = email
    for (tenant_id, fate), emails in groups.items():
        digests = digests_of(tenant_id, emails.values())
        Mailed.objects.filter(digest__in=digests.values(), job_id__in=emails).update(fate=fate)
