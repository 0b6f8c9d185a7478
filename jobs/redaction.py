"""A job is redacted when a person in it is erased. Nothing that the far side says of it is kept from then on."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from uuid import UUID

from jobs.models import CapturedMessage, DeliveryLog, Job, JobEvent, Recipient
from jobs.outcomes import Accepted, AttemptResult, Outcome

REASON = "The details were erased with a person's data"


def redact(job_ids: Collection[UUID], recipient: str) -> None:
    """Remove a recipient, and all text that could quote it. Codes and times stay. The caller holds the jobs."""
    Job.objects.filter(id__in=job_ids).update(redacted=True)
    Job.objects.filter(id__in=job_ids).exclude(error_message="").update(error_message=REASON)
    Recipient.objects.filter(job__in=job_ids, key=recipient).delete()
    Recipient.objects.filter(job__in=job_ids).update(detail="")
    CapturedMessage.objects.filter(job__in=job_ids).delete()
    logs, events = DeliveryLog.objects.filter(job__in=job_ids), JobEvent.objects.filter(job__in=job_ids)
    logs.update(excerpt="")
    logs.exclude(error_message="").update(error_message=REASON)
    events.filter(recipient=recipient, from_provider=False).delete()
    events.filter(recipient=recipient).update(recipient="")
    events.update(detail="")


def erased_among(recipients: Iterable[tuple[UUID, str]]) -> set[tuple[UUID, str]]:
    """Of these job ids and recipients, those that a redacted job no longer names."""
    if not (pairs := set(recipients)):
        return set()
    redacted = Job.objects.filter(id__in={job_id for job_id, _ in pairs}, redacted=True)
    named = set(redacted.values_list("id", "recipients__key"))
    job_ids = {job_id for job_id, _ in named}
    return {pair for pair in pairs if pair[0] in job_ids and pair not in named}


def without_text(report: AttemptResult) -> AttemptResult:
    def plain(outcome: Outcome) -> Outcome:
        return outcome if isinstance(outcome, Accepted) else replace(outcome, reason=REASON)

    calls = tuple(replace(call, outcome=plain(call.outcome), excerpt="") for call in report.calls)
    return replace(report, outcome=plain(report.outcome), calls=calls)
