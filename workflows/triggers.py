"""Accepts triggers. Each is one row, however long its lists are, and a worker makes its runs."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from uuid import UUID

from django.db import transaction
from django.db.models import Max, Sum
from django.utils import timezone
from drf_spectacular.utils import extend_schema_field
from rest_framework.exceptions import ValidationError

from jobs.channels import Caller
from jobs.idempotency import Receipt, RequestKey, take_request_key
from notifykit.core.api.fields import BatchField, Fields, Schema, SingleLineField, built, problems_in, validated
from notifykit.core.api.parsing import BatchItem, RawJson
from notifykit.core.db.sql import insert
from notifykit.core.errors import MAX_PROBLEMS, Forbidden, Invalid, Problem, TooLarge
from recipients.keys import KeyField, SubscriberIdField
from recipients.lists import list_called
from recipients.models import Membership, Subscriber, SubscriberList
from recipients.subscribers.data import write_data
from recipients.subscribers.fields import MASK, DataField, IdentifiedSubscriberFields
from recipients.subscribers.saving import Change, create_missing, save_subscribers
from recipients.subscribers.search import subscribers_called
from workflows import sandbox
from workflows.addressees import Addressees, object_as_json, stand_in_id
from workflows.library import find_workflow
from workflows.models import Trigger, Workflow
from workflows.schedule import time_at

MAX_DATA_BYTES = 64 * 1024
MAX_ACTOR_BYTES = 8 * 1024
MAX_TEST_OBJECT_BYTES = 256 * 1024
MAX_LISTS = 10
CROWD = 50  # A trigger for more people than this is bulk, as one for a list is.


@extend_schema_field({"type": "object", "description": "For conditions and templates. At most 64 KB."})
class TriggerData(DataField):
    def __init__(self) -> None:
        super().__init__(max_bytes=MAX_DATA_BYTES)


@extend_schema_field(
    {
        "type": ["string", "object"],
        "description": "Who did it: an id, or an object of at most 8 KB. If the id is a subscriber's, it has their "
        "`name` too, and they are left out of the lists.",
    }
)
class ActorField(DataField):
    subscriber_id = SubscriberIdField()

    def __init__(self) -> None:
        super().__init__(max_bytes=MAX_ACTOR_BYTES)

    def to_internal_value(self, data: object) -> Any:
        if not isinstance(data, str | RawJson):
            raise ValidationError("must be an id as a string, or an object")
        actor = {"id": data} if isinstance(data, str) else super().to_internal_value(data)
        if actor.get("id") is not None:
            try:
                actor["id"] = self.subscriber_id.run_validation(actor["id"])
            except ValidationError as error:
                raise error if isinstance(data, str) else ValidationError({"id": error.detail}) from None
        return actor


class CancellationKeyField(SingleLineField):
    def __init__(self, **options: Any) -> None:
        super().__init__(max_length=255, trim_whitespace=False, **options)


class ListReference(Schema):
    list = KeyField(help_text="The key of a list.")


class TriggerFields(Schema):
    to = BatchField(
        {"": IdentifiedSubscriberFields},
        allow_empty=False,
        error_messages={"empty": "must not be empty", "not_a_list": 'must be a list, such as ["user-42"]'},
    )
    actor = ActorField()
    cancellationKey = CancellationKeyField(required=False, help_text="Your own name for it, to cancel its runs by.")

    def get_fields(self) -> dict[str, Any]:
        return {**super().get_fields(), "data": TriggerData()}


class Entry(NamedTuple):
    """One item of `to`: a list's key, or a subscriber's id with any fields that were given for them."""

    field: str
    list_key: str = ""
    external_id: str = ""
    fields: Fields | None = None


def hashed_key(*parts: object) -> UUID:
    return UUID(bytes=hashlib.sha256(json.dumps(parts, default=str).encode()).digest()[:16])


def cancellation_key(caller: Caller, name: str, key: str) -> UUID:
    return hashed_key(caller.tenant.id, caller.test, name, key)


def accept_trigger(
    caller: Caller, name: str, body: object, *, changes_subscribers: bool = False, request_key: RequestKey | None = None
) -> Trigger:
    """Store a trigger, given as the API takes it. Raise `Replay` if `request_key` has been used.

    A live caller's objects make the subscribers who are missing, and change the others only if `changes_subscribers`.
    """
    workflow, fields = find_workflow(caller.tenant, name), validated(TriggerFields, body)
    entries, actor, now = read_entries(fields["to"]), fields.get("actor"), timezone.now()
    trigger = Trigger(
        tenant_id=caller.tenant.id,
        test=caller.test,
        name=workflow.name,
        workflow_id=workflow.id,
        made_by=caller.key_id,
        actor_id=(actor or {}).get("id") or "",
        due_at=now,
    )
    if "cancellationKey" in fields:
        trigger.cancellation_key = cancellation_key(caller, workflow.name, fields["cancellationKey"])
    trigger.data = data = write_data(fields.get("data", {}))
    check_times(workflow, data)
    if caller.test:  # It saves nobody, and its room is made outside the transaction.
        addressees = address(trigger, caller, entries, actor)
        members = SubscriberList.objects.filter(id__in=addressees.lists).aggregate(all=Sum("size", default=0))["all"]
        trigger.room = sandbox.room_needed(trigger, len(addressees.people) + members)
        sandbox.make_room(caller.tenant, trigger.room)
    with transaction.atomic():
        if request_key:
            take_request_key(caller, request_key, [Receipt(trigger.id, "trigger")])
        if not caller.test:
            save_objects(caller, [entry for entry in entries if entry.fields is not None], changes_subscribers)
            address(trigger, caller, entries, actor)
        insert([trigger])
    return trigger


def save_objects(caller: Caller, objects: Sequence[Entry], changes_subscribers: bool) -> None:
    changes = [Change(entry.external_id, entry.fields or {}) for entry in objects]
    if changes and changes_subscribers:
        save_subscribers(caller.tenant, changes)
    elif changes:
        create_missing(caller.tenant, changes)
        refuse_other_addresses(objects, by_external_id(caller, {entry.external_id for entry in objects}))


def by_external_id(caller: Caller, external_ids: set[str]) -> dict[str, Subscriber]:
    return {each.external_id: each for each in subscribers_called(caller.tenant, external_ids - {""})}


def address(trigger: Trigger, caller: Caller, entries: Sequence[Entry], actor: Fields | None) -> Addressees:
    """Look up a trigger's people, lists and actor, and set them on it."""
    known = by_external_id(caller, {trigger.actor_id, *(entry.external_id for entry in entries)})
    addressees, acting = addressees_of(caller, entries, known), known.get(trigger.actor_id)
    addressees.actor = acting.id if acting else None
    trigger.addressees = addressees.to_json()
    trigger.is_bulk = bool(addressees.lists) or len(addressees.people) > CROWD
    if actor is not None:
        # Only the name, because the actor goes into other people's messages and events.
        name = {"name": acting.name} if acting and acting.name and not acting.erasing_since else {}
        trigger.actor = write_data(name | actor)
    return addressees


def read_entries(items: Sequence[object]) -> list[Entry]:
    entries: list[Entry] = []
    problems: list[Problem] = []
    for index, raw in enumerate(items):
        try:
            entries.append(read_entry(f"to.{index}", raw.read() if isinstance(raw, BatchItem) else raw))
        except Invalid as refusal:
            problems += [problem.under(f"to.{index}") for problem in refusal.problems]
            if len(problems) > MAX_PROBLEMS:
                break
    if problems:
        raise Invalid.of(problems)
    if len({entry.list_key for entry in entries} - {""}) > MAX_LISTS:
        raise Invalid(f"must name at most {MAX_LISTS} lists", field="to")
    return entries


def read_entry(field: str, item: object) -> Entry:
    if isinstance(item, str):
        try:
            return Entry(field, external_id=built(IdentifiedSubscriberFields).fields["id"].run_validation(item))
        except ValidationError as error:
            raise Invalid.of(problems_in(error.detail)) from None
    if not isinstance(item, dict):
        raise Invalid('must be an id as a string, an object with an id, or {"list": key}')
    if "list" in item:
        return Entry(field, list_key=validated(ListReference, item)["list"])
    fields = validated(IdentifiedSubscriberFields, item)
    return Entry(field, external_id=fields["id"], fields=fields)


def check_times(workflow: Workflow, data: str) -> None:
    """Raise `Invalid` now for a time that every run would fail on later."""
    for step in workflow.steps:
        if "until" in step and "if" not in step:
            time_at(step["until"], data, timezone.now())


def refuse_other_addresses(objects: Sequence[Entry], known: Mapping[str, Subscriber]) -> None:
    """Raise `Forbidden` if an object has an address that its subscriber does not. It could take over their codes."""
    for entry in objects:
        if subscriber := known.get(entry.external_id):
            for name in other_addresses(entry.fields or {}, subscriber):
                message = f"is not the one that {subscriber} has, and changing it needs a key with scope full"
                raise Forbidden(message, field=f"{entry.field}.{name}", code="insufficient_scope")


def other_addresses(fields: Fields, subscriber: Subscriber) -> Iterator[str]:
    if fields.get("email") and fields["email"].key != subscriber.email_key:
        yield "email"
    if fields.get("phone") not in (None, subscriber.phone):
        yield "phone"
    if fields.get("chatUrl") not in (None, MASK, subscriber.chat_url):
        yield "chatUrl"


def addressees_of(caller: Caller, entries: Sequence[Entry], known: Mapping[str, Subscriber]) -> Addressees:
    """Return whom the entries name, or raise `Invalid` with each unknown subscriber and list."""
    addressees, problems, code = Addressees(), [], ""
    for entry in entries:
        subscriber = known.get(entry.external_id)
        if entry.list_key:
            try:
                addressees.lists[list_called(caller.tenant, entry.list_key).id] = entry.list_key
            except Invalid as refusal:
                code = code or refusal.code
                problems += [problem.under(entry.field) for problem in refusal.problems]
        elif caller.test and entry.fields is not None:
            person = subscriber.id if subscriber else stand_in_id(caller.tenant.id, entry.external_id)
            addressees.people.append(person)
            addressees.objects[person] = object_as_json(entry.fields)
        elif subscriber and not subscriber.erasing_since:
            addressees.people.append(subscriber.id)
        else:
            code = code or "no_subscriber"
            advice = "Make them with PUT /api/v1/subscribers/:id, or give an object with their id and address"
            unknown = f"there is no subscriber {entry.external_id}. {advice}"
            problems.append(Problem(entry.field, f"{subscriber} is being erased" if subscriber else unknown))
    if problems:
        raise Invalid.of(problems, code=code)
    if sum(map(len, addressees.objects.values())) > MAX_TEST_OBJECT_BYTES:
        raise TooLarge(f"has over {MAX_TEST_OBJECT_BYTES // 1024} KB of objects, a test key's limit", field="to")
    if addressees.lists:
        addressees.last_member = Membership.objects.aggregate(last=Max("id", default=0))["last"]
    return addressees
