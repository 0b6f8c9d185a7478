"""What a subscriber was sent, and what they would get now, as their page shows it."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from django.db.models import prefetch_related_objects

from dashboard.job_history import SETBACK_LABELS, Badge
from jobs.channels import CHANNELS
from jobs.content import titles_of
from jobs.models import Job
from jobs.monitoring.waiting import Waiting, why_waiting
from jobs.outcomes import RecipientStatus
from jobs.recipients import RECEIVED, RecipientSummary, recipient_statuses
from recipients.channel import REASONS_IN_WORDS, SKIPPED, topic_keys_of
from recipients.models import Subscriber, Topic
from recipients.preferences.consent import Send, reasons_to_stop
from recipients.subscribers.search import all_addresses_of
from recipients.suppressions.lists import Reason, entries_among


class MessageRow(NamedTuple):
    """`address` is set only if it is no longer theirs."""

    job: Job
    title: str
    topic: str
    address: str
    badge: Badge
    reason: str
    waiting: Waiting | None


class OutlookRow(NamedTuple):
    label: str
    reasons: dict[str, str]  # For each channel, why it would be stopped. Empty if it would be sent.


class Block(NamedTuple):
    channel: str
    address: str
    reason: str


def message_rows(subscriber: Subscriber, jobs: list[Job], topics: Sequence[Topic], *, titled: bool) -> list[MessageRow]:
    prefetch_related_objects(jobs, "recipients")
    waiting, titles, keys = why_waiting(jobs), titles_of(jobs) if titled else {}, topic_keys_of(jobs)
    names, addresses = {topic.key: topic.name for topic in topics}, all_addresses_of(subscriber)
    rows = []
    for job in jobs:
        current, key = addresses.get(job.channel, []), keys.get(job.id, "")
        if (theirs := their_part(job, subscriber, current)) is None:
            continue  # They were erased from it a moment ago.
        address = "" if theirs.address in current else CHANNELS[job.channel].display_address(theirs.address)
        wait = waiting.get(job.id) if theirs.status == "pending" else None
        title, topic, reason = titles.get(job.id, ""), names.get(key, key), in_words(theirs.detail)
        rows.append(MessageRow(job, title, topic, address, badge_of(job, theirs), reason, wait))
    return rows


def their_part(job: Job, subscriber: Subscriber, addresses: list[str]) -> RecipientSummary | None:
    """Return what became of a job for them. Of several devices, it is the one that fared best."""
    keys = [row.key for row in job.recipients.all() if row.subscriber_id == subscriber.id] or addresses
    theirs = (summary for summary in recipient_statuses(job) if summary.address in keys)
    return max(theirs, key=lambda summary: (summary.status in RECEIVED, summary.status == "pending"), default=None)


def badge_of(job: Job, theirs: RecipientSummary) -> Badge:
    if theirs.status == RecipientStatus.SUPPRESSED:
        return Badge("stopped", "warn")
    if theirs.status in ("pending", RecipientStatus.FAILED) and job.status in ("processing", "cancelled", "failed"):
        return Badge(job.status)
    return Badge(SETBACK_LABELS[theirs.status], "bad") if theirs.status in SETBACK_LABELS else Badge(theirs.status)


def in_words(reason: str) -> str:
    """Return a rule, or a recipient's detail, with a suppression's code spelt out."""
    reason = reason.removeprefix(SKIPPED)
    return REASONS_IN_WORDS.get(reason, reason)


def outlook_of(subscriber: Subscriber, topics: Sequence[Topic], channels: Sequence[str]) -> list[OutlookRow]:
    """Return what would become of each kind of message on these channels, if it were sent to their id now."""
    kinds = [("Messages with no topic", False, ""), ("Marketing", True, "")]
    kinds += [(topic.name, False, topic.key) for topic in topics]
    rows, addresses = [OutlookRow(label, {}) for label, _, _ in kinds], all_addresses_of(subscriber)
    for channel in channels:
        theirs = addresses.get(channel, [""])
        by_kind = [[Send(address, marketing, key, subscriber.id) for address in theirs] for _, marketing, key in kinds]
        reasons = reasons_to_stop(subscriber.tenant_id, channel, list(chain(*by_kind)))
        for row, of_kind in zip(rows, by_kind, strict=True):
            is_stopped = all(send in reasons for send in of_kind)  # One device that gets it is enough.
            row.reasons[channel] = in_words(reasons[of_kind[0]]) if is_stopped else ""
    return rows


def blocks_on(subscriber: Subscriber) -> list[Block]:
    return [
        Block(channel, CHANNELS[channel].display_address(address), entry.reason)
        for channel, addresses in all_addresses_of(subscriber).items()
        for address, entries in entries_among(subscriber.tenant_id, channel, addresses).items()
        for entry in entries
        if entry.reason != Reason.UNSUBSCRIBE
    ]
