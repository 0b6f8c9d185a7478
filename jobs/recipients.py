"""Tracks what became of a job for each of its recipients.

A recipient has no status of its own until something sets it apart from its job, so the usual email costs no writes.
Call the functions that write in a transaction that has locked the jobs.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple
from uuid import UUID

from django.db.models import Exists, OuterRef

from jobs.models import Job, JobEvent, Recipient, State
from jobs.outcomes import STOPPED, UNKNOWN_OUTCOME, Failure, RecipientOutcome, Unsent
from jobs.outcomes import RecipientStatus as Status
from notifykit.core.api.fields import storable

PARTLY_DELIVERED = "partly_delivered"
NOT_SENT = "not_sent"
RECEIVED = (Status.SENT, Status.DELIVERED, Status.COMPLAINED)
# These are true whichever copy of the message they are about, and whether or not we know that it was sent.
STATUS_BY_EVENT = {"delivered": Status.DELIVERED, "bounced": Status.BOUNCED, "complained": Status.COMPLAINED}
SHOWN_STATUSES = ["pending", *filter(None, Status.values)]
MAX_DETAIL = 500
WHY_CAPTURED = "It went to the test inbox instead, because onlyDeliverTo did not list this recipient"


class RecipientSummary(NamedTuple):
    address: str
    status: str
    detail: str


def recipient_statuses(job: Job) -> list[RecipientSummary]:
    def status_and_detail(row: Recipient) -> tuple[str, str]:
        if row.status == Status.CAPTURED:
            return row.status, WHY_CAPTURED
        if row.status:
            return row.status, row.detail
        if job.state == State.COMPLETED:
            return Status.SENT, ""
        if job.state == State.CANCELLED:
            return Status.FAILED, "The job was cancelled"
        return Status.FAILED if job.finished_at else "pending", row.detail or job.error_message

    rows = sorted(job.recipients.all(), key=lambda row: row.id)  # They may have been prefetched.
    return [RecipientSummary(row.key, *status_and_detail(row)) for row in rows]


def rows_of(job_ids: Collection[UUID]) -> dict[UUID, list[Recipient]]:
    rows = defaultdict(list)
    for row in Recipient.objects.filter(job__in=job_ids).order_by("id"):
        rows[row.job_id].append(row)
    return rows


def owed_by_job(job_ids: Collection[UUID]) -> dict[UUID, frozenset[str]]:
    """Return the recipients who have neither been handed each job's message nor refused it for good."""
    return {job_id: frozenset(row.key for row in rows if not row.status) for job_id, rows in rows_of(job_ids).items()}


def save_outcomes(outcomes: Iterable[tuple[Job, RecipientOutcome]]) -> None:
    """Store these, except where a recipient has a status that outranks the new one."""
    if not (outcomes := list(outcomes)):
        return
    rows = {(row.job_id, row.key): row for group in rows_of({job.id for job, _ in outcomes}).values() for row in group}
    changed = set()
    for job, outcome in outcomes:
        row = rows.get((job.id, outcome.key))
        if row and Status.values.index(outcome.status) >= Status.values.index(row.status):
            row.status, row.detail = outcome.status.value, "" if job.redacted else storable(outcome.detail, MAX_DETAIL)
            row.message_id = storable(outcome.message_id, 200) or row.message_id
            changed.add(row)
    save(changed)


def apply_events(events: Sequence[JobEvent]) -> None:
    def outcome_of(event: JobEvent) -> RecipientOutcome:
        detail = event.detail if event.type == "bounced" else ""
        return RecipientOutcome(event.recipient, STATUS_BY_EVENT[event.type], detail)

    save_outcomes((event.job, outcome_of(event)) for event in events if event.type in STATUS_BY_EVENT)


def apply_failures(job: Job, copy: str | None, events: Sequence[JobEvent], rows: Sequence[Recipient]) -> Failure | None:
    """Apply a job's `failed` events, and return a failure if they show that it is not complete after all.

    `copy` is the id of the message that went to the recipients who have no status, or None if none went. An event
    about another copy changes nothing: the recipient was handed this one too.
    """
    latest = {(event.recipient, event.message_id): event for event in events}
    unsent = None
    for row in rows:
        message_id = row.message_id if row.status else copy
        event = None
        if message_id is not None and row.status in (Status.OWED, Status.SENT):
            event = latest.get((row.key, message_id))
        if event:
            statuses = {"": Status.FAILED, Unsent.SUPPRESSED: Status.SUPPRESSED, Unsent.ERROR: Status.OWED}
            row.status, row.detail, row.message_id = statuses[event.unsent].value, event.detail, ""
            unsent = event if event.unsent else unsent
        elif not row.status and copy is not None:
            row.status, row.detail, row.message_id = Status.SENT.value, "", copy
    save(rows)
    statuses_now = {row.status for row in rows}
    if unsent is None or (Status.OWED not in statuses_now and not statuses_now.isdisjoint(RECEIVED)):
        return None
    code = NOT_SENT if Status.OWED in statuses_now else STOPPED
    return Failure(code, f"The provider accepted it, and then did not send it: {unsent.detail or 'it gave no reason'}")


def job_endings(failures: Mapping[Job, Failure]) -> dict[Job, Failure | None]:
    """Return how each job ends, given who received it. None means complete. An unknown outcome is kept as it is."""
    endings: dict[Job, Failure | None] = dict(failures)
    if not failures:
        return endings
    reached = Recipient.objects.filter(job__in=[job.id for job in failures], status__in=(*RECEIVED, Status.CAPTURED))
    partly = rows_of(set(reached.values_list("job", flat=True)))
    for job, failure in failures.items():
        if (rows := partly.get(job.id)) and failure.code != UNKNOWN_OUTCOME:
            owed = sum(not row.status for row in rows)
            reason = f"{owed} of its {len(rows)} recipients did not get it. {failure.reason}"
            if not owed:
                endings[job] = None
            elif any(row.status in RECEIVED for row in rows):
                endings[job] = Failure(PARTLY_DELIVERED, reason)
    return endings


def reset_for_retry(job_ids: Collection[UUID]) -> None:
    """Owe the message to everyone again if nobody received it. Otherwise keep who has it, and clear old errors.

    A captured recipient stays so: mail that was written for staging must not reach them once the list is off.
    """
    reached = Exists(Recipient.objects.filter(job=OuterRef("job"), status__in=RECEIVED))
    Recipient.objects.filter(~reached, job__in=job_ids).exclude(status__in=("", Status.CAPTURED)).update(status="")
    Recipient.objects.filter(job__in=job_ids, status="").exclude(detail="").update(detail="")


def save(rows: Iterable[Recipient]) -> None:
    groups = defaultdict(list)
    for row in rows:
        groups[row.status, row.detail, row.message_id].append(row.id)
    for (status, detail, message_id), ids in groups.items():
        Recipient.objects.filter(id__in=ids).update(status=status, detail=detail, message_id=message_id)
