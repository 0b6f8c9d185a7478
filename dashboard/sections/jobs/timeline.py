"""What has happened to a job, and what holds it now."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from jobs.models import HEAD, DeliveryLog, Job, JobEvent, Pause, State
from jobs.pauses import visible_pauses
from jobs.waiting import Waiting


class Entry(NamedTuple):
    at: datetime
    log: DeliveryLog | None = None
    event: JobEvent | None = None
    same_since: datetime | None = None


def timeline_of(job: Job) -> list[Entry]:
    """Between its acceptance and now. An entry with neither a log nor an event is its end."""
    entries = without_repeats(job.logs.all())
    if job.finished_at:
        entries.append(Entry(job.finished_at))
    # A provider's clock can put a delivery just before the attempt that caused it was recorded.
    sent_at = max((entry.at for entry in entries), default=None) if job.state == State.COMPLETED else None
    for event in job.events.all():
        at = max(event.occurred_at, sent_at) if sent_at else event.occurred_at
        entries.append(Entry(at, event=event))
    return sorted(entries, key=lambda entry: entry.at)


def without_repeats(logs: Iterable[DeliveryLog]) -> list[Entry]:
    """Fold the tries of one attempt that failed alike, as in an outage, into the last of them."""
    entries: dict[object, Entry] = {}
    for log in logs:
        kind = log.id if log.accepted or log.unknown else (log.attempt, log.provider, log.error_message, log.excerpt)
        earlier = entries.get(kind)
        entries[kind] = Entry(log.created_at, log=log, same_since=earlier and (earlier.same_since or earlier.at))
    return list(entries.values())


def cause_of(job: Job, waiting: Waiting) -> Pause | Job | None:
    match waiting.reason:
        case "paused":
            pauses = visible_pauses(job.tenant).filter(channel__in=("", job.channel), campaign__in=("", job.campaign))
            return pauses.filter(destination__in=("", job.destination)).first()
        case "ordering":
            return Job.objects.filter(HEAD, tenant=job.tenant_id, test=job.test, ordering_key=job.ordering_key).first()
    return None
