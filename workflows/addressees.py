"""Whom a trigger is for. It keeps our ids, so a subscriber or list that takes a deleted one's name is not meant."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Self
from uuid import UUID, uuid5

from django.db.models import Q, QuerySet

from jobs.channels import Caller
from notifykit.core.api.fields import Fields
from recipients.models import Membership, Subscriber, SubscriberList
from recipients.subscribers.data import merged, read_data, write_data
from recipients.subscribers.saving import Change, apply
from recipients.subscribers.search import addresses_of, subscribers_called
from workflows.models import Trigger

COPIED_COLUMNS = ("email", "email_key", "phone", "name", "locale", "time_zone", "chat_room")


@dataclass
class Addressees:
    """A trigger's `to`.

    `lists` has each list's key by its id. Those who joined one after the membership `last_member` are left out.
    `objects` has, as JSON, what a test key gave for each person, with their `id`.
    """

    people: list[UUID] = field(default_factory=list)
    lists: dict[int, str] = field(default_factory=dict)
    last_member: int = 0
    actor: UUID | None = None
    objects: dict[UUID, str] = field(default_factory=dict)

    def to_json(self) -> str:
        objects = [(person.hex, text) for person, text in self.objects.items()]
        people, actor = [person.hex for person in self.people], self.actor and self.actor.hex
        return json.dumps([people, list(self.lists.items()), self.last_member, actor, objects], ensure_ascii=False)

    @classmethod
    def of(cls, trigger: Trigger) -> Self:
        if not (text := trigger.addressees):
            return cls()
        people, lists, last_member, actor, objects = json.loads(text)
        given = {UUID(person): fields for person, fields in objects}
        return cls(list(map(UUID, people)), dict(lists), last_member, actor and UUID(actor), given)

    def memberships(self, list_ids: Collection[int]) -> QuerySet[Membership]:
        members = Membership.objects.filter(list__in=list_ids, list__deleted_at=None, id__lte=self.last_member)
        return members.exclude(subscriber=self.actor) if self.actor else members

    def people_after(self, cursor: UUID | None, limit: int) -> list[UUID]:
        """Return the next people in the order of their ids, each once, however many of the lists they are in."""
        after = cursor or UUID(int=0)
        found = {person for person in self.people if person > after}
        for list_id in self.lists:
            members = self.memberships([list_id]).filter(subscriber__gt=after).order_by("subscriber")
            found.update(members.values_list("subscriber", flat=True)[:limit])
        return sorted(found)[:limit]

    def among(self, people: Collection[UUID]) -> set[UUID]:
        members = self.memberships(self.lists).filter(subscriber__in=people).values_list("subscriber", flat=True)
        return set(people).intersection(self.people).union(members if self.lists else ())

    def count_without_runs(self, trigger: Trigger) -> int:
        """Return how many people the trigger has yet to make a run for."""
        started = trigger.runs.values("subscriber_id")
        wanted = Q(id__in=self.people) | Q(id__in=self.memberships(self.lists).values("subscriber"))
        stored = Subscriber.objects.filter(wanted, tenant=trigger.tenant_id, erasing_since=None)
        given = set(self.objects).difference(
            started.filter(subscriber_id__in=self.objects).values_list("subscriber_id", flat=True)
        )
        return stored.exclude(id__in=started).exclude(id__in=self.objects).count() + len(given)

    def deleted_lists(self) -> list[str]:
        present = set(SubscriberList.objects.filter(id__in=self.lists, deleted_at=None).values_list("id", flat=True))
        return [key for list_id, key in self.lists.items() if list_id not in present]

    def subscriber(self, tenant_id: UUID, person: UUID, stored: Mapping[UUID, Subscriber]) -> Subscriber | None:
        """Return a person as a run sees them, or None once they are erased."""
        subscriber = stored.get(person)
        if subscriber and subscriber.erasing_since:
            return None
        if person not in self.objects:
            return subscriber
        fields = read_data(self.objects[person])
        if subscriber is None and person == stand_in_id(tenant_id, fields["id"]):
            subscriber = Subscriber(tenant_id=tenant_id, external_id=fields["id"])
            subscriber.is_stand_in = True
        return subscriber and with_changes(subscriber, fields)


def stand_in_id(tenant_id: UUID, external_id: str) -> UUID:
    """Return the id that runs have for a test key's object that is no subscriber."""
    return uuid5(tenant_id, external_id)


def people_called(caller: Caller, external_ids: Collection[str]) -> dict[UUID, str]:
    """Return the ids that the caller's runs can have for these people, each with the tenant's own id for them."""
    people = {each.id: each.external_id for each in subscribers_called(caller.tenant, external_ids)}
    return people | {stand_in_id(caller.tenant.id, name): name for name in external_ids if caller.test}


def object_as_json(fields: Fields) -> str:
    """Return validated `IdentifiedSubscriberFields` as `Addressees.objects` keeps them."""
    return write_data({name: list(value) if isinstance(value, tuple) else value for name, value in fields.items()})


def with_changes(subscriber: Subscriber, fields: Fields) -> Subscriber:
    """Return a copy with a test key's changes. If they change an address, the copy is a stand-in."""
    columns = {name: getattr(subscriber, name) for name in COPIED_COLUMNS}
    copy = Subscriber(id=subscriber.id, tenant_id=subscriber.tenant_id, external_id=subscriber.external_id, **columns)
    # Merged here, because `apply` refuses data that is too large to store, and this is never stored.
    copy.data = write_data(merged(read_data(subscriber.data), fields.get("data", {})) or {})
    copy.cell_names = [name for name in subscriber.cell_names if name not in (fields.get("data") or {})]
    copy.chat_url = subscriber.chat_url
    apply(copy, [Change(subscriber.external_id, {name: fields[name] for name in fields if name != "data"})])
    # Or its jobs would show that address to have been the subscriber's, and their erasure would take it too.
    copy.is_stand_in = subscriber.is_stand_in or addresses_of(copy) != addresses_of(subscriber)
    return copy
