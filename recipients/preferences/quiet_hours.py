"""When a subscriber's quiet hours end, and the jobs that wait for that."""

from datetime import UTC, datetime, timedelta
from functools import partial
from zoneinfo import ZoneInfo

from django.db import transaction
from django.db.models import Q

from jobs.actions import end_reschedules, in_batches
from jobs.models import Job, Recipient, State
from jobs.outcomes import QUIET_HOURS
from recipients.models import Subscriber
from recipients.subscribers.search import all_addresses_of


def end_of_quiet(subscriber: Subscriber, now: datetime) -> datetime | None:
    """Return when the quiet hours that a subscriber is in will end, or None. With no time zone, they are in UTC."""
    start, end = subscriber.quiet_from, subscriber.quiet_to
    if start is None or end is None:
        return None
    local = now.astimezone(ZoneInfo(subscriber.time_zone or "UTC"))
    clock = local.time()
    if not (start <= clock < end if start < end else clock >= start or clock < end):
        return None
    day = local.date() + timedelta(days=clock >= end)
    # In the hour that a change of the clocks repeats, the end that is still to come.
    return datetime.combine(day, end.replace(fold=local.fold), local.tzinfo).astimezone(UTC)


def recheck_held_jobs(subscriber: Subscriber) -> None:
    """Have the jobs that may be waiting for a subscriber's quiet hours decided again, once this commits."""
    addresses = [address for each in all_addresses_of(subscriber).values() for address in each]
    theirs = Q(subscriber_id=subscriber.id) | Q(key__in=addresses)
    held = Job.objects.filter(tenant=subscriber.tenant_id, state=State.SCHEDULED, error_code=QUIET_HOURS)
    held = held.filter(id__in=Recipient.objects.filter(theirs).values("job"))
    transaction.on_commit(partial(in_batches, end_reschedules, held))  # Later, because jobs are locked first.
