"""Says what an erasure would find, quickly and without changing anything."""

import time
from typing import NamedTuple
from uuid import UUID

from django.db.models import Q, QuerySet
from django.utils import timezone

from jobs.channels import CHANNELS, Caller
from jobs.models import Job, Recipient
from jobs.search import jobs_of
from recipients.erasure import SPAN, Person, mentions_of
from recipients.models import Subscriber
from recipients.subscribers.erasing import addresses_ever_of, is_shared, subscriber_erasure_run
from recipients.subscribers.search import owners_of
from recipients.suppressions.lists import entries_for
from tenants.models import Tenant

SEARCH_SECONDS = 2


class ErasurePreview(NamedTuple):
    """`mentions` counts the jobs that are not to them. Unless `searched_all`, there may be more."""

    jobs: int
    waiting: int
    mentions: int
    searched_all: bool
    reasons: list[str]
    subscribers: int


class SubscriberErasurePreview(NamedTuple):
    """`shared` are the addresses that stay, because others have them. Neither list has devices or rooms."""

    jobs: int
    waiting: int
    erased: list[str]
    shared: list[str]


def preview_subscriber_erasure(subscriber: Subscriber) -> SubscriberErasurePreview:
    run, addresses = subscriber_erasure_run(subscriber), addresses_ever_of([subscriber])
    kept = {each for each in addresses if is_shared(run, each)}
    written = [each for each in addresses if CHANNELS[each.channel].has_written_addresses]
    shared = [each.address for each in written if each in kept]
    erased = [each.address for each in written if each not in kept]
    theirs = jobs_to(subscriber.tenant, [each.address for each in addresses if each not in kept], [subscriber.id])
    return SubscriberErasurePreview(theirs.count(), theirs.filter(finished_at=None).count(), erased, shared)


def jobs_to(tenant: Tenant, addresses: list[str], subscriber_ids: list[UUID]) -> QuerySet[Job]:
    recipients = Recipient.objects.filter(Q(key__in=addresses) | Q(subscriber_id__in=subscriber_ids))
    return Job.objects.filter(tenant=tenant, id__in=recipients.values("job"))


def preview_erasure(tenant: Tenant, channel: str, address: str) -> ErasurePreview:
    subscriber_ids = [owner.id for _, owner in owners_of(tenant.id, channel, [address])]
    theirs = jobs_to(tenant, [address], subscriber_ids)
    mentioning, searched_all = recent_mentions(Person(tenant, channel, address, timezone.now()))
    return ErasurePreview(
        jobs=theirs.count(),
        waiting=theirs.filter(finished_at=None).count(),
        mentions=len(mentioning) - theirs.filter(id__in=mentioning).count(),
        searched_all=searched_all,
        reasons=sorted(set(entries_for(tenant.id, channel, address).values_list("reason", flat=True))),
        subscribers=len(subscriber_ids),
    )


def recent_mentions(person: Person) -> tuple[set[UUID], bool]:
    """Search the newest jobs for a moment. Return those that mention them, and whether every job was searched."""
    deadline, searched_all = time.monotonic() + SEARCH_SECONDS, True
    found: set[UUID] = set()
    for test in False, True:
        jobs = jobs_of(Caller(person.tenant, test))
        if too_old := jobs.order_by("-test", "-id").values_list("id", flat=True)[SPAN : SPAN + 1].first():
            jobs, searched_all = jobs.filter(id__gt=too_old), False
        for ids in mentions_of(person, jobs):
            found.update(ids)
            if time.monotonic() > deadline:
                return found, False
    return found, searched_all
