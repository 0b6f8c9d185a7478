"""Whom the page speaks for: the address in an unsubscribe link, or the subscriber in a preferences URL."""

from abc import ABC, abstractmethod

from django.db.models import Q, QuerySet

from jobs.channels import CHANNELS
from recipients.languages import labelled_channels
from recipients.models import DEFAULT_CHANNEL, PreferenceChange, Subscriber
from recipients.preferences.choices import Source, Switch, lock_subscribers_at, unsubscribe_switch
from recipients.preferences.people import choices_at, choices_of, lock, save_choices, turn_on_at, unsubscribes_of
from recipients.preferences.reach import Obstacle, obstacles_to
from recipients.subscribers.search import addresses_of, subscribers_at
from recipients.suppressions.lists import Reason, entries_among, hashes_of
from recipients.unsubscribe import Link, unsubscribe
from tenants.models import Tenant

HIDDEN = "•••"


class Visitor(ABC):
    tenant: Tenant
    subscribers: list[Subscriber]
    addresses: dict[str, str]  # By channel.
    channels: list[str]
    link_switch: Switch | None = None  # What one click turns off.
    subscriber: Subscriber | None = None  # Set if the page is one subscriber's own.
    masked_address = ""
    test = False

    @abstractmethod
    def choices(self) -> dict[Switch, bool]: ...

    @abstractmethod
    def lock(self) -> None:
        """Lock the subscribers, so that their choices stay as they are until the transaction ends."""

    @abstractmethod
    def turn_off(self, switch: Switch, source: str) -> None: ...

    @abstractmethod
    def turn_on(self, switch: Switch) -> None: ...

    def obstacles(self) -> dict[str, Obstacle]:
        """Return the channels that the page leaves out, each with the reason. A "no" for one is still taken."""
        return {}

    @property
    def locale(self) -> str:
        """The subscribers' locale, unless those who share the address differ."""
        locales = {subscriber.locale for subscriber in self.subscribers} - {""}
        return locales.pop() if len(locales) == 1 else ""

    def is_blocked(self, channel: str) -> bool:
        if (address := self.addresses.get(channel)) is None:
            return False
        entries = entries_among(self.tenant.id, channel, [address]).get(address, ())
        return any(entry.reason != Reason.UNSUBSCRIBE for entry in entries)

    def changes(self) -> QuerySet[PreferenceChange]:
        addresses = list(self.addresses.values())
        listed_as = [*addresses, *hashes_of(self.tenant.id, addresses).values()]
        theirs = Q(tenant=self.tenant, address__in=listed_as) | Q(subscriber__in=self.subscribers)
        return PreferenceChange.objects.filter(theirs)

    def pseudonym(self, channel: str) -> str:
        """Return a name that is the same for all of this person's links, and does not reveal their address."""
        name = self.addresses.get(channel) or str(self.subscriber and self.subscriber.id)
        return hashes_of(self.tenant.id, [name])[name]


class LinkVisitor(Visitor):
    """The holder of an unsubscribe link. A test key's link is shown nothing that is stored about its address."""

    def __init__(self, tenant: Tenant, link: Link, address: str) -> None:
        self.tenant, self.link, self.address, self.test = tenant, link, address, link.test
        self.channels = [DEFAULT_CHANNEL]
        self.link_switch = unsubscribe_switch(DEFAULT_CHANNEL, link.topic)
        self.masked_address = masked(CHANNELS[DEFAULT_CHANNEL].display_address(address))
        self.addresses = {} if link.test else {DEFAULT_CHANNEL: address}
        self.subscribers = self.read_subscribers()

    def read_subscribers(self) -> list[Subscriber]:
        return list(subscribers_at(self.tenant.id, DEFAULT_CHANNEL, self.addresses.values()).defer("sealed_data"))

    def choices(self) -> dict[Switch, bool]:
        """Return the address's choices. One subscriber's "no" is left out if mail to another still arrives there."""
        if self.test:
            return {}
        choices = choices_at(self.tenant.id, DEFAULT_CHANNEL, self.address)
        subscribers = self.read_subscribers()
        for switch in list(choices):
            answers = {subscriber.choices.get(switch.key) for subscriber in subscribers}
            if True in answers:
                choices[switch] = True
            elif None in answers:
                del choices[switch]
        return choices | unsubscribes_of(self.tenant.id, DEFAULT_CHANNEL, self.address)

    def lock(self) -> None:
        self.subscribers = lock_subscribers_at(self.tenant.id, DEFAULT_CHANNEL, {self.address})

    def turn_off(self, switch: Switch, source: str) -> None:
        unsubscribe(self.link, self.address, switch.topic, source)

    def turn_on(self, switch: Switch) -> None:
        turn_on_at(self.tenant.id, self.address, switch, Source.PAGE)


class SubscriberVisitor(Visitor):
    subscriber: Subscriber

    def __init__(self, subscriber: Subscriber) -> None:
        self.tenant, self.subscriber, self.subscribers = subscriber.tenant, subscriber, [subscriber]
        self.channels = list(labelled_channels())
        self.addresses = addresses_of(subscriber)

    def choices(self) -> dict[Switch, bool]:
        return choices_of(self.subscriber)

    def obstacles(self) -> dict[str, Obstacle]:
        return obstacles_to(self.subscriber)

    def lock(self) -> None:
        lock(self.subscriber)

    def turn_off(self, switch: Switch, source: str) -> None:
        save_choices(self.subscriber, {switch: False}, source)

    def turn_on(self, switch: Switch) -> None:
        save_choices(self.subscriber, {switch: True}, Source.PAGE)


def masked(address: str) -> str:
    """Return enough of an address for its owner to know it, such as `a•••@e•••.com`."""
    local, _, domain = address.rpartition("@")
    name, dot, ending = domain.rpartition(".")
    initials = [part[0] if len(part) > 2 else "" for part in (local, name)]
    return f"{initials[0]}{HIDDEN}@{initials[1]}{HIDDEN}{dot}{ending if dot else ''}"
