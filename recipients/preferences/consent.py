"""Decides whether a message may leave. Every channel asks just before it sends, so a "no" also stops waiting mail."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from django.utils import timezone

from jobs.channels import CHANNELS
from recipients.models import Subscriber, Topic
from recipients.preferences.choices import Kind, Switch
from recipients.preferences.quiet_hours import end_of_quiet
from recipients.subscribers.search import owners_of
from recipients.suppressions.lists import Listing, Reason, entries_among


class Send(NamedTuple):
    """A message for one normalized address. `subscriber_id` is set if it was sent to a subscriber, by their id."""

    address: str
    marketing: bool = False
    topic: str = ""
    subscriber_id: UUID | None = None


class Verdict(NamedTuple):
    """The rule that stops a message or, if none does, when the quiet hours that hold it end."""

    reason: str
    quiet_until: datetime | None = None


def decide(tenant_id: UUID, channel: str, sends: Collection[Send]) -> dict[Send, Verdict]:
    """Return a verdict on each send that may not leave now. It takes at most five queries, however many there are."""
    entries = entries_among(tenant_id, channel, {send.address for send in sends})
    keys = {send.topic for send in sends} - {""}
    topics = {topic.key: topic for topic in Topic.objects.filter(tenant=tenant_id, key__in=keys)} if keys else {}
    people = people_behind(tenant_id, channel, [send for send in sends if is_optional(send, topics.get(send.topic))])
    now, verdicts = timezone.now(), {}
    for send in sends:
        theirs = people.get(send, ())
        if reason := reason_to_stop(send, channel, entries.get(send.address, ()), topics.get(send.topic), theirs):
            verdicts[send] = Verdict(reason)
        elif CHANNELS[channel].obeys_quiet_hours:
            ends = [end for person in theirs if (end := end_of_quiet(person, now))]
            verdicts |= {send: Verdict("", max(ends))} if ends else {}
    return verdicts


def reasons_to_stop(tenant_id: UUID, channel: str, sends: Collection[Send]) -> dict[Send, str]:
    """Return why each send that would be stopped is. Quiet hours stop none."""
    return {send: verdict.reason for send, verdict in decide(tenant_id, channel, sends).items() if verdict.reason}


def reason_to_stop(
    send: Send, channel: str, entries: Sequence[Listing], topic: Topic | None, people: Sequence[Subscriber]
) -> str:
    """Return the first rule that stops a message, or an empty string if it may leave."""

    def answers(kind: str, key: str = "") -> set[bool | None]:
        return {person.choices.get(Switch(kind, channel, key).key) for person in people}

    if block := next((entry for entry in entries if entry.reason != Reason.UNSUBSCRIBE), None):
        return block.reason
    if not is_optional(send, topic):
        return ""
    if topic and Listing(Reason.UNSUBSCRIBE, topic.key) in entries:
        return f"the address has unsubscribed from the topic {topic.key}"
    if send.marketing and Listing(Reason.UNSUBSCRIBE, "") in entries:
        return Reason.UNSUBSCRIBE.value
    if send.subscriber_id and not people:
        return "the subscriber has been erased"
    if False in answers(Kind.CHANNEL):
        return f"the subscriber has turned off {channel}"
    if send.marketing and False in answers(Kind.MARKETING):
        return f"the subscriber has turned off marketing by {channel}"
    if topic and False in answers(Kind.TOPIC, topic.key):
        return f"the subscriber has turned off the topic {topic.key} by {channel}"
    if topic and not topic.on_by_default and True not in answers(Kind.TOPIC, topic.key):
        return f"the topic {topic.key} is off by default, and has not been turned on"
    return ""


def is_optional(send: Send, topic: Topic | None) -> bool:
    """Return whether a person can turn a message off."""
    return send.marketing or (topic is not None and not topic.required)


def people_behind(tenant_id: UUID, channel: str, sends: Sequence[Send]) -> Mapping[Send, Sequence[Subscriber]]:
    """Return whose choices bind each send: its subscriber's, or else those of everyone who has its address."""
    found: dict[UUID | str, list[Subscriber]] = defaultdict(list)
    if ids := {send.subscriber_id for send in sends if send.subscriber_id}:
        for subscriber in Subscriber.objects.filter(id__in=ids).defer("sealed_data"):
            found[subscriber.id].append(subscriber)
    if addresses := {send.address for send in sends if not send.subscriber_id}:
        for address, subscriber in owners_of(tenant_id, channel, addresses):
            found[address].append(subscriber)
    return {send: found[send.subscriber_id or send.address] for send in sends}
