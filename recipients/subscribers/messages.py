"""Finds a subscriber's live jobs: those sent to them by id, and those sent straight to an address that they have."""

from typing import Any

from django.db.models import OuterRef, QuerySet, Subquery, Value

from jobs.models import Job, Recipient
from notifykit.core.api.pagination import Span
from recipients.models import Subscriber
from recipients.subscribers.search import all_addresses_of


def newest_jobs_to(subscriber: Subscriber, span: Span) -> list[Job]:
    from_the_start = Span(span.skip + span.size, span.before)
    ids = {job_id for rows in recipient_rows(subscriber) for job_id in from_the_start.ids_in(rows, "job_id")}
    return list(Job.objects.filter(id__in=sorted(ids, reverse=True)[span.skip :][: span.size]).order_by("-id"))


def count_jobs_to(subscriber: Subscriber) -> int:
    return sum(rows.count() for rows in recipient_rows(subscriber))


def recipient_rows(subscriber: Subscriber) -> list[QuerySet[Recipient, Any]]:
    """Return a row for each job that names a subscriber, in one set for each range of an index that orders them."""

    def rows(jobs: QuerySet[Job], **columns: object) -> QuerySet[Recipient, Any]:
        # Given a join, PostgreSQL may walk the tenant's whole history to reach a person's old jobs.
        is_wanted = Subquery(jobs.filter(id=OuterRef("job_id")).values(found=Value(1)))
        wanted = Recipient.objects.alias(is_wanted=is_wanted).filter(is_wanted=1, **columns)
        return wanted.values("job_id").distinct()  # A push has a row for each of their devices.

    live = Job.objects.filter(tenant=subscriber.tenant_id, test=Value(False))
    by_address = (
        rows(live.filter(channel=channel), key=address, subscriber_id=None)
        for channel, addresses in all_addresses_of(subscriber).items()
        for address in addresses
    )
    return [rows(live, subscriber_id=subscriber.id), *by_address]
