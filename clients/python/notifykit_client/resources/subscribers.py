from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Required, TypedDict, Unpack
from urllib.parse import urlencode

from notifykit_client.resources.base import Resource, batches_of
from notifykit_client.resources.campaigns import RowNote
from notifykit_client.resources.erasures import Erased
from notifykit_client.resources.jobs import JobSummary
from notifykit_client.resources.operations import Operation, start
from notifykit_client.wire import Fields, camel, form_of, load, segment, to_fields, to_json

Choices = Mapping[str, bool | None]  # By channel.


@dataclass(frozen=True)
class Subscriber:
    id: str
    email: str | None
    phone: str | None
    name: str | None
    locale: str | None
    time_zone: str | None
    data: dict[str, Any]
    chat_url: str | None
    created_at: datetime
    updated_at: datetime


class SubscriberFields(TypedDict, total=False):
    email: str | None
    phone: str | None
    name: str | None
    locale: str | None
    time_zone: str | None
    data: dict[str, Any] | None
    chat_url: str | None


class IdentifiedFields(SubscriberFields, total=False):
    id: Required[str]


@dataclass(frozen=True)
class Saved:
    created: int
    updated: int


@dataclass(frozen=True)
class Preferences:
    channels: dict[str, bool]
    marketing: dict[str, bool]
    topics: dict[str, dict[str, bool]]
    quiet_hours: dict[str, str] | None


class PreferenceFields(TypedDict, total=False):
    channels: Choices
    marketing: Choices
    topics: Mapping[str, Choices | None]
    quiet_hours: Mapping[str, str] | None


@dataclass(frozen=True)
class PreferenceChange:
    """A reply to an SMS has the `kind` "keyword", and the `value` "STOP" or "START"."""

    kind: str
    channel: str | None
    topic: str | None
    value: str
    source: str
    created_at: datetime


@dataclass(frozen=True)
class Token:
    token: str = field(repr=False)
    preferences_url: str = field(repr=False)
    expires_at: datetime


@dataclass(frozen=True)
class FeedItem:
    id: str
    title: str | None
    body: str | None
    url: str | None
    data: Any
    read: bool
    created_at: datetime


class ImportOptions(TypedDict, total=False):
    list: str | None
    create_list: bool
    id_column: str | None
    email_column: str | None
    phone_column: str | None
    name_column: str | None
    first_name_column: str | None
    last_name_column: str | None
    locale_column: str | None
    time_zone_column: str | None
    chat_url_column: str | None
    encoding: str | None
    skip_invalid: bool
    dry_run: bool


@dataclass(frozen=True)
class ImportedSubscribers:
    created: int
    updated: int
    repeated: int
    opted_out: int
    invalid: int
    errors: list[RowNote]


class Subscribers(Resource):
    def list(self, *, q: str | None = None) -> Iterator[Subscriber]:
        """Yield the newest first. `q` searches ids, names, addresses and numbers."""
        return self._each(Subscriber, "subscribers", q=q)

    def get(self, subscriber_id: str) -> Subscriber:
        return load(Subscriber, self._call("GET", path_of(subscriber_id)))

    def save(self, subscriber_id: str, **fields: Unpack[SubscriberFields]) -> Subscriber:
        """Make the subscriber, or replace every field. Their preferences and lists stay."""
        return load(Subscriber, self._transport.call("PUT", path_of(subscriber_id), to_json(to_fields(fields))).data)

    def change(self, subscriber_id: str, **fields: Unpack[SubscriberFields]) -> Subscriber:
        """Change the fields that are passed. `None` clears one, and `data` is merged in the same way."""
        return load(Subscriber, self._transport.call("PATCH", path_of(subscriber_id), to_json(with_nulls(fields))).data)

    def save_many(self, subscribers: Iterable[IdentifiedFields]) -> Saved:
        """Make those who are missing, and `change` the rest. Each 1,000 are one call, which saves all or none."""
        created = updated = 0
        for batch in batches_of(subscribers):
            reply = self._call("POST", "subscribers/batch", subscribers=[with_nulls(fields) for fields in batch])
            created, updated = created + reply["created"], updated + reply["updated"]
        return Saved(created, updated)

    def delete(self, subscriber_id: str) -> Erased:
        """Erase the subscriber, and what was sent to them, for ever."""
        return load(Erased, self._call("DELETE", path_of(subscriber_id)))

    def start_delete(self, subscriber_id: str) -> Operation:
        return start(self._transport, path_of(subscriber_id), method="DELETE")

    def preferences(self, subscriber_id: str) -> Preferences:
        return load(Preferences, self._call("GET", f"{path_of(subscriber_id)}/preferences"))

    def change_preferences(self, subscriber_id: str, **fields: Unpack[PreferenceFields]) -> Preferences:
        """Change the choices that are passed. `None` forgets one, and `True` also lifts an unsubscribe."""
        path = f"{path_of(subscriber_id)}/preferences"
        return load(Preferences, self._transport.call("PATCH", path, to_json(with_nulls(fields))).data)

    def changes(self, subscriber_id: str) -> Iterator[PreferenceChange]:
        """Yield the changes to their preferences, newest first."""
        return self._each(PreferenceChange, f"{path_of(subscriber_id)}/preferences/changes")

    def jobs(self, subscriber_id: str) -> Iterator[JobSummary]:
        return self._each(JobSummary, f"{path_of(subscriber_id)}/jobs")

    def feed(self, subscriber_id: str, *, read: bool | None = None, archived: bool = False) -> Iterator[FeedItem]:
        """Yield their feed's items, newest first. With `archived`, yield the archived ones instead."""
        return self._each(FeedItem, f"{path_of(subscriber_id)}/feed", read=read, archived=archived)

    def unread(self, subscriber_id: str) -> int:
        """Return how many items in their feed are neither read nor archived."""
        return int(self._call("GET", f"{path_of(subscriber_id)}/feed?limit=1")["unread"])

    def token(self, subscriber_id: str, *, expires_in: int | None = None, devices: bool | None = None) -> Token:
        """Make a token for the subscriber's own browser, and a link to their preference page.

        With `devices`, the token can also add and remove their devices.
        """
        return load(
            Token, self._call("POST", f"{path_of(subscriber_id)}/token", expires_in=expires_in, devices=devices)
        )

    def import_csv(self, content: bytes, **options: Unpack[ImportOptions]) -> ImportedSubscribers:
        """Import a CSV or .xlsx file, perhaps into a `list`."""
        body, content_type = form_of(content, options)
        reply = self._transport.call("POST", "subscribers/import", body, content_type=content_type)
        return load(ImportedSubscribers, reply.data)

    def start_import(self, content: bytes, **options: Unpack[ImportOptions]) -> Operation:
        return start(self._transport, "subscribers/import", *form_of(content, options))

    def export_csv(self, *, list: str | None = None) -> bytes:
        """Return every subscriber, or the members of one list."""
        return bytes(self._call("GET", f"subscribers/export?{urlencode(to_fields({'list': list}))}"))


def path_of(subscriber_id: str) -> str:
    return f"subscribers/{segment(subscriber_id, reserved=('batch', 'import', 'export'))}"


def with_nulls(values: Mapping[str, Any]) -> Fields:
    """Return the API's fields for a change, in which `None` means something."""
    return {camel(name): value for name, value in values.items()}
