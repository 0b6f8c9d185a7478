"""What became of a job, as its badges and its timeline."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from jobs.models import SETBACKS, DeliveryLog, Job, JobEvent, State
from jobs.outcomes import FAILURE_EVENTS, STOPPED, RecipientStatus, Unsent
from jobs.recipients import RecipientSummary
from recipients.channel import SKIPPED

SETBACK_LABELS = {
    status.value: "undelivered" if status == RecipientStatus.FAILED else status.value for status in SETBACKS
}


class Badge(NamedTuple):
    text: str
    tone: str = ""  # Empty for the text's usual one.


class TimelineEntry(NamedTuple):
    """An attempt's log, an event, or with neither, a `change` of the job's status. An event's `change` is its label."""

    time: datetime
    log: DeliveryLog | None = None
    event: JobEvent | None = None
    same_since: datetime | None = None
    change: str = ""
    error_code: str = ""
    error_message: str = ""


def badges_of(job: Job, recipients: Sequence[RecipientSummary]) -> list[Badge]:
    """Return a job's status and its recipients' setbacks. A setback or a capture is shown in place of completed."""
    counts, badges = Counter(str(recipient.status) for recipient in recipients), []
    if job.state != State.COMPLETED:
        badges.append(Badge(job.shown_status))
        del counts[RecipientStatus.FAILED]  # The job's own status says so.
    if job.was_stopped:
        del counts[RecipientStatus.SUPPRESSED]
    for status, label in SETBACK_LABELS.items():
        if count := counts[status]:
            text = label if count == len(recipients) else f"{count} of {len(recipients)} {label}"
            badges.append(Badge(text, "warn" if status == RecipientStatus.SUPPRESSED else "bad"))
    if job.captured:
        count = counts[RecipientStatus.CAPTURED]
        badges.append(
            Badge(f"{count} of {len(recipients)} captured" if 0 < count < len(recipients) else "captured", "info")
        )
    all_delivered = recipients and counts[RecipientStatus.DELIVERED] == len(recipients)
    return badges or [Badge("delivered" if all_delivered else job.status)]


def timeline_of(job: Job) -> list[TimelineEntry]:
    """Return what has happened to a job since it was accepted, oldest first."""
    retries = list(job.retries.all())
    attempts = [log for log in job.logs.all() if log.provider or log.error_code != STOPPED]
    entries = collapse_repeats(attempts, [retry.retried_at for retry in retries])
    for retry in retries:
        change = "stopped" if retry.error_code == STOPPED else "failed"
        entries.append(TimelineEntry(retry.failed_at, change=change, error_code=retry.error_code))
        entries.append(TimelineEntry(retry.retried_at, change="retried"))
    if job.finished_at:
        ending = TimelineEntry(job.finished_at, change=job.shown_status)
        entries.append(ending._replace(error_code=job.error_code, error_message=job.error_message))
    # A provider's clock can put a delivery just before the attempt that caused it was recorded.
    sent_at = max((entry.time for entry in entries), default=None) if job.state == State.COMPLETED else None
    for event in job.events.all():
        is_skip = event.type == "failed" and (event.detail.startswith(SKIPPED) or event.unsent == Unsent.SUPPRESSED)
        if is_skip and job.was_stopped and not retries:
            continue  # Its ending says the same.
        led_to_a_retry = retries and event.type in FAILURE_EVENTS and event.occurred_at < retries[-1].retried_at
        time = max(event.occurred_at, sent_at) if sent_at and not led_to_a_retry else event.occurred_at
        entries.append(TimelineEntry(time, event=event, change="suppressed" if is_skip else event.type))
    return sorted(entries, key=lambda entry: entry.time)


def collapse_repeats(logs: Iterable[DeliveryLog], retried_at: Sequence[datetime]) -> list[TimelineEntry]:
    """Fold the tries of one attempt that failed alike, as in an outage, into the last of them."""
    entries: dict[object, TimelineEntry] = {}
    for log in logs:
        attempt = bisect_left(retried_at, log.created_at), log.attempt  # Each retry counts from 1 again.
        failure = (attempt, log.provider_name, log.error_message, log.excerpt)
        key = log.id if log.accepted or log.unknown else failure
        earlier = entries.get(key)
        same_since = earlier and (earlier.same_since or earlier.time)
        entries[key] = TimelineEntry(log.created_at, log=log, same_since=same_since)
    return list(entries.values())
