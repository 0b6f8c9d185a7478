"""The yes and no that are saved on subscribers, and the record of each change."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple, Self
from uuid import UUID

from django.core.cache import cache
from django.db.models import Q, QuerySet
from django.utils import timezone

from notifykit.core.ids import new_id
from recipients.models import PreferenceChange, Subscriber, Topic
from recipients.subscribers.search import addresses_of, subscribers_at

Kind, Source = PreferenceChange.Kind, PreferenceChange.Source
VALUES = {True: "on", False: "off", None: "default"}
FORM_LIFE = timedelta(days=1)  # After that, a form on the preference page can only say no.


class Switch(NamedTuple):
    """What a person can turn on or off: a whole channel, or on that channel all marketing or one topic."""

    kind: str
    channel: str
    topic: str = ""

    @property
    def key(self) -> str:
        return "/".join(self)

    @classmethod
    def from_key(cls, key: str) -> Self:
        return cls(*key.split("/"))


class AddressChoice(NamedTuple):
    """A choice that speaks for an address. `listed_as` is that address, or its hash if it has been erased."""

    address: str
    listed_as: str
    switch: Switch
    value: bool | None
    is_new: bool = False  # It has changed the suppression list, so it is recorded even if no subscriber changes.
    since: datetime | None = None


def unsubscribe_switch(channel: str, topic: str) -> Switch:
    """Return what an unsubscribe turns off: its topic or, if it has none, all marketing."""
    return Switch(Kind.TOPIC if topic else Kind.MARKETING, channel, topic)


def choose(subscriber: Subscriber, switch: Switch, value: bool | None) -> bool:
    """Set a choice in memory, or forget it if the value is None. Return whether that changed it."""
    before = subscriber.choices.pop(switch.key, None)
    if value is not None:
        subscriber.choices[switch.key] = value
    return before is not value


def record_of(tenant_id: UUID, switch: Switch, value: bool | None, source: str, **columns: object) -> PreferenceChange:
    return PreferenceChange(tenant_id=tenant_id, **switch._asdict(), value=VALUES[value], source=source, **columns)


def lock_subscribers_at(tenant_id: UUID, channel: str, addresses: set[str]) -> list[Subscriber]:
    """Lock and return those who have these addresses. Do it before changing the suppression list, or risk deadlock."""
    return list(subscribers_at(tenant_id, channel, addresses).order_by("id").select_for_update(no_key=True))


def save_for_addresses(
    tenant_id: UUID, subscribers: Sequence[Subscriber], choices: Sequence[AddressChoice], source: str
) -> None:
    """Save each choice on those of the locked subscribers who have its address, and record what changes."""
    by_address = defaultdict(list)
    for subscriber in subscribers:
        for channel_and_address in addresses_of(subscriber).items():
            by_address[channel_and_address].append(subscriber)
    changed, records = set(), []
    for address, listed_as, switch, value, is_new, since in choices:
        columns = {"address": listed_as, "created_at": since or timezone.now()}
        theirs = by_address[switch.channel, address]
        for subscriber in theirs:
            if differs := choose(subscriber, switch, value):
                changed.add(subscriber)
            if differs or is_new:
                records.append(record_of(tenant_id, switch, value, source, subscriber=subscriber, **columns))
        if is_new and not theirs:
            records.append(record_of(tenant_id, switch, value, source, **columns))
    Subscriber.objects.bulk_update(changed, ["choices"])
    PreferenceChange.objects.bulk_create(records)


def save_lifted(tenant_id: UUID, subscribers: Sequence[Subscriber], choice: AddressChoice, source: str) -> None:
    """Save the lifting of an address's unsubscribe on its locked subscribers.

    Of several, those who were off before it go back to what they had, unless that would leave nobody on.
    """
    back_on, undecided = list(subscribers), []
    if len(subscribers) > 1:
        before = values_before(subscribers, choice)
        is_opt_in = Topic.objects.filter(tenant=tenant_id, key=choice.switch.topic, on_by_default=False).exists()
        if were_on := [each for each in subscribers if before.get(each.id, not is_opt_in)]:
            back_on, undecided = were_on, [each for each in subscribers if is_opt_in and each.id not in before]
    save_for_addresses(tenant_id, back_on, [choice], source)
    save_for_addresses(tenant_id, undecided, [choice._replace(value=None, is_new=False)], source)


def values_before(subscribers: Sequence[Subscriber], choice: AddressChoice) -> dict[UUID, bool]:
    """Return what each subscriber who has chosen last chose, leaving out the unsubscribes of this address."""
    changes = PreferenceChange.objects.filter(subscriber__in=subscribers, **choice.switch._asdict())
    others = changes.exclude(value=VALUES[False], address__in=[choice.address, choice.listed_as])
    last = dict(others.order_by("id").values_list("subscriber", "value"))
    return {subscriber_id: value == VALUES[True] for subscriber_id, value in last.items() if value != VALUES[None]}


def note_repeated_noes(person: UUID | str, switches: Collection[Switch]) -> None:
    """Remember that a subscriber, or an address's hash, has said no to what was off already.

    That leaves no record, and must still overrule an Undo on a page that is open.
    """
    if switches:
        key = repeated_noes_key(person)
        cache.set(key, cache.get(key, {}) | {switch.key: new_id() for switch in switches}, FORM_LIFE.total_seconds())


def is_no_repeated_since(people: Collection[UUID | str], switch: Switch, since: UUID) -> bool:
    noted = cache.get_many([repeated_noes_key(person) for person in people])
    return any(noes.get(switch.key, since) > since for noes in noted.values())


def repeated_noes_key(person: UUID | str) -> str:
    return f"repeated-noes:{person}"


def changes_of(subscriber: Subscriber) -> QuerySet[PreferenceChange]:
    """Return a subscriber's changes, newest first, with those of their addresses from before they were made."""
    earlier = Q(tenant=subscriber.tenant_id, subscriber=None, address__in=addresses_of(subscriber).values())
    return PreferenceChange.objects.filter(Q(subscriber=subscriber) | earlier).order_by("-created_at", "-id")
