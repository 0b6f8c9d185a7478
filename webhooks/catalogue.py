"""A tenant's catalogue of event types, and the checks that `strictEventTypes` makes against it."""

import hashlib
import heapq
import json
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase
from itertools import pairwise

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from jobs.models import EVENT_TYPE_LENGTH
from notifykit.core.api.parsing import RawJson
from notifykit.core.db.sql import fetch
from notifykit.core.errors import Invalid, NotFound, Outdated, Problem
from recipients.erasure import Person
from tenants.lifecycle import lock_tenant
from tenants.models import Tenant
from webhooks.endpoints.schema import NAME, NAME_RULE, TEST_EVENT, status_events
from webhooks.models import EventType

MAX_TYPES = 1000
MAX_DESCRIPTION_LENGTH = 2000
MAX_EXAMPLE_BYTES = 64 * 1024
SHORTLIST = 5
UNKNOWN_TYPE = "unknown_event_type"

IS_REFUSED = """
    SELECT 1 FROM tenants_tenant tenant
    WHERE id = %s AND strict_event_types
      AND EXISTS (SELECT 1 FROM webhooks_eventtype WHERE tenant_id = tenant.id)
      AND NOT EXISTS (SELECT 1 FROM webhooks_eventtype WHERE tenant_id = tenant.id AND name = %s)
"""


class Names:
    """The names in a tenant's catalogue, which can suggest one in place of a misspelling."""

    def __init__(self, tenant: Tenant) -> None:
        self.pairs = {name: letter_pairs(name) for name in catalogue_of(tenant).values_list("name", flat=True)}

    def __contains__(self, name: str) -> bool:
        return name in self.pairs

    def any_match(self, pattern: str) -> bool:
        return any(fnmatchcase(name, pattern) for name in self.pairs)

    def nearest(self, text: str) -> str | None:
        """Return the name that is most like the text, in any case, or None if none is close."""
        pairs = letter_pairs(text)
        # difflib is too slow for a whole catalogue, so it sees only the names that differ in the fewest pairs.
        shortlist = heapq.nsmallest(SHORTLIST, self.pairs, key=lambda name: len(pairs ^ self.pairs[name]))
        spellings = {name.lower(): name for name in shortlist}
        close = get_close_matches(text.lower(), spellings, n=1)
        return spellings[close[0]] if close else None

    def hint(self, text: str) -> str:
        nearest = self.nearest(text)
        return f"; did you mean {nearest}?" if nearest else ""


def letter_pairs(text: str) -> set[str]:
    return set(map("".join, pairwise(text.lower())))


def catalogue_of(tenant: Tenant) -> QuerySet[EventType]:
    return EventType.objects.filter(tenant=tenant).order_by("name")


def find_event_type(tenant: Tenant, name: str) -> EventType:
    if NAME.fullmatch(name) and (event_type := catalogue_of(tenant).filter(name=name).first()):
        return event_type
    raise NotFound("There is no event type with this name")


def revision_of(event_type: EventType | None) -> str:
    """Return a value that changes with a type's description and example. It is empty if there is no type."""
    if event_type is None:
        return ""
    return hashlib.sha256(json.dumps([event_type.description, event_type.example]).encode()).hexdigest()


@transaction.atomic
def save_event_type(
    tenant: Tenant, name: str, *, description: str = "", example: RawJson | None = None, replacing: str | None = None
) -> EventType:
    """Make or replace a type. Raise `Outdated` if that would undo a change made since the revision `replacing`."""
    check_name(name)
    lock_tenant(tenant)
    old = catalogue_of(tenant).filter(name=name).first()
    new = EventType(tenant=tenant, name=name, description=description, example=example.text if example else "")
    if old and revision_of(old) == revision_of(new):
        return old
    if replacing not in (None, revision_of(old)):
        raise Outdated("This event type was changed or deleted after you opened it, so nothing was saved")
    if old is None and catalogue_of(tenant).count() >= MAX_TYPES:
        raise Invalid(f"A tenant has at most {MAX_TYPES:,} event types. Delete one first.")
    new.created_at = old.created_at if old else new.updated_at
    store_event_types([new])
    return new


def store_event_types(types: Sequence[EventType]) -> None:
    """Save checked types over any with their names. Call it with their tenant locked."""
    columns = ["description", "example", "updated_at"]
    EventType.objects.bulk_create(types, update_conflicts=True, unique_fields=["tenant", "name"], update_fields=columns)


@transaction.atomic
def delete_event_type(tenant: Tenant, name: str, *, revision: str | None = None) -> None:
    """Delete a type. Endpoints keep their subscriptions to it."""
    lock_tenant(tenant)
    event_type = find_event_type(tenant, name)
    if revision not in (None, revision_of(event_type)):
        raise Outdated("This event type was changed after you opened it, so it was not deleted")
    event_type.delete()


def check_name(name: str) -> None:
    if len(name) > EVENT_TYPE_LENGTH:
        raise Invalid(f"must be at most {EVENT_TYPE_LENGTH} characters", field="type")
    if not NAME.fullmatch(name):
        raise Invalid(NAME_RULE, field="type")
    if name.endswith("/"):  # It is far more likely to be a habit from another API than a part of the name.
        raise Invalid("must not end with /. Paths have no trailing slash", field="type")
    if name.lower() in (TEST_EVENT, *status_events()):
        raise Invalid("is the name of an event that NotifyKit itself sends", field="type")


def check_event_type(tenant: Tenant, name: str) -> None:
    """Raise `Invalid` if the tenant is strict, and has a catalogue that lacks this type."""
    # The setting is read with the catalogue, because a key's copy of its tenant may be a second old.
    if fetch(IS_REFUSED, tenant.id, name):
        message = f"{name} is not in the catalogue of event types{Names(tenant).hint(name)}"
        raise Invalid(message, field="type", code=UNKNOWN_TYPE)


def check_patterns(tenant: Tenant, patterns: Iterable[str]) -> None:
    """Raise `Invalid` if the tenant is strict, and has a catalogue in which one of these patterns matches nothing."""
    exempt = {"*", *status_events()}
    to_check = [pattern for pattern in patterns if pattern not in exempt]
    if not to_check or not catalogue_of(tenant).filter(tenant__strict_event_types=True).exists():
        return
    names = Names(tenant)
    if unknown := [pattern for pattern in to_check if not names.any_match(pattern)]:
        problems = (Problem("eventTypes", f"{each} matches no event type{names.hint(each)}") for each in unknown)
        raise Invalid.of(problems, code=UNKNOWN_TYPE)


def erase_from_examples(person: Person) -> None:
    """Remove the examples that mention them, which may have been copied from a real event."""
    likely = catalogue_of(person.tenant).filter(example__icontains=person.fragment)
    theirs = [pk for pk, example in likely.values_list("pk", "example").iterator(10) if person.is_in(example)]
    with transaction.atomic():
        likely.filter(pk__in=theirs).update(example="", updated_at=timezone.now())
