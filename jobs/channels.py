"""What the engine needs from a way of delivering. An app subclasses `Channel`, and registers it when it is ready."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, NamedTuple, TypeVar
from uuid import UUID

from django.db.models import QuerySet
from rest_framework.serializers import Serializer

from jobs.models import Job
from jobs.options import Options, Priority
from jobs.outcomes import Accepted, AttemptResult, Failure
from notifykit.core.api.fields import Fields, Schema
from notifykit.core.rates import Rate
from tenants.models import Tenant

Parcel = TypeVar("Parcel")
Allowlist = frozenset[str]  # The entries of `onlyDeliverTo`: normalized addresses, names, and names with ":port".


@dataclass(frozen=True, slots=True)
class Caller:
    """Who is sending: a tenant, with a live key or a test key. `key_id` is None for the dashboard and for us."""

    tenant: Tenant
    test: bool = False
    key_id: UUID | None = None


@dataclass(frozen=True, slots=True)
class Message:
    """A validated request. Only its channel knows what the parts mean.

    The engine keeps a window for each `destination`, and finds jobs by their `recipients`. It encrypts all three
    parts. Only the tenant sees the `private` one again, and nobody sees the `secret` one. `path` names the part of the
    destination that can fail while the rest works, such as a URL's path. Only a hash of it is stored.
    `rendered_size` is how large the message will be when it is sent, if that is more than its `body`.
    """

    destination: str
    body: bytes
    private: bytes = b""
    secret: bytes = b""
    recipients: tuple[str, ...] = ()
    path: str = ""
    rendered_size: int = 0
    job_id: UUID | None = None  # Chosen by the channel, for a message that has to name its own job.
    subscriber_id: UUID | None = None
    copies: tuple[str, ...] = ()  # The recipients who are not that subscriber.


@dataclass(frozen=True, slots=True)
class Delivery:
    """A claimed job, as its channel sees it.

    `owed` has the recipients who are still to get it, or is None for all. `send_id` is for a provider's idempotency
    key: it is the job's id until a provider reports that it did not send what it had accepted. `allowlist` is its
    tenant's, if that is on. The engine has already applied it: a `captured` delivery is the part that must not leave.
    """

    job_id: UUID
    destination: str
    body: bytes
    private: bytes
    secret: bytes
    test: bool
    at_most_once: bool
    tried_before: bool
    send_id: UUID
    owed: frozenset[str] | None = None
    allowlist: Allowlist | None = None
    captured: bool = False
    expires_at: datetime | None = None
    priority: int = Priority.NORMAL


class Summary(NamedTuple):
    """A message in one line of a list."""

    title: str
    to: str


class Spellings(NamedTuple):
    """How an address may be written inside other text. Every match of `pattern` contains `fragment`, ignoring case.

    `is_whole` returns whether a match is the address, and not part of another. It is given a function that says whether
    the tenant has sent to a normalized address.
    """

    pattern: str
    fragment: str
    is_whole: Callable[[re.Match[str], Callable[[str], bool]], bool] = lambda match, is_recipient: True


class SettingsStatus(NamedTuple):
    """A line for the Settings page, such as what is used of a limit. At the limit, the overview shows it too."""

    text: str = ""
    is_at_limit: bool = False


class ChannelSettings(NamedTuple):
    """What a channel adds to `/settings`. `change` gets the fields that are given, with None for a `null`."""

    schema: type[Schema]
    serializer: type[Serializer[Any]]
    read: Callable[[Tenant], Fields]
    change: Callable[[Tenant, Fields], None]
    status: Callable[[Tenant], SettingsStatus] = lambda tenant: SettingsStatus()

    @property
    def names(self) -> list[str]:
        return list(self.schema().get_fields())


class Channel(ABC, Generic[Parcel]):
    """One way of delivering. `schema` has the fields of a sending request: the engine's options, and its own."""

    name: str
    label = ""  # Its name on a page.
    schema: type[Options]
    event_types: tuple[str, ...] = ()  # The events of its jobs that endpoints can ask for, as "<name>.<type>".
    carries_events = False  # Its jobs may go to endpoints, and have `EventLabels`.
    delivers_in_record = False  # It delivers by storing, so a job is not complete unless `record` succeeds.
    detail_template = "jobs/detail.html"  # Shows the `payload` that `describe` returns, on a job's page.
    address_label = ""  # What a form calls an address, if people can type one.
    subscriber_column = ""  # The column in which a subscriber has their normalized address, if they can have one.
    subscriber_relation = ""  # Or the lookup that leads from a subscriber to their several addresses.
    has_written_addresses = True  # They may be mentioned in other messages, so an erasure searches those.
    has_shared_addresses = False  # One may be a team's, so erasing a subscriber leaves what was sent straight to it.
    settings: ChannelSettings | None = None
    always_needs_worker = False  # Its queues are missed even while they are empty, since NotifyKit itself uses them.
    obeys_quiet_hours = False  # A subscriber's quiet hours hold its optional messages.

    @abstractmethod
    def validator(self, caller: Caller) -> Callable[[Fields], Message]:
        """Return a function that makes a message from the schema's fields, or raises a `Refusal`.

        One function serves a whole batch, so it can look up the tenant's set-up just once.
        """

    @abstractmethod
    def prepare(self, tenant: Tenant, deliveries: Sequence[Delivery]) -> Sequence[Parcel]:
        """Read from the database all that sending these will need, and return a parcel for each, in order."""

    @abstractmethod
    def send(self, parcel: Parcel) -> AttemptResult:
        """Make one attempt, within the deadline, without the database."""

    @abstractmethod
    def describe(self, body: bytes, private: bytes) -> Fields:
        """Return a message as the API's `payload`. For the operator, `private` is empty."""

    def accept(self, tenant: Tenant, messages: Mapping[Job, Message]) -> None:
        """Count new live jobs against a limit of its own, in the transaction that stores them, or raise a `Refusal`."""

    def rate_limit(self, destination: str) -> Rate | None:
        """Return the rate that a destination is known to take. The engine keeps to it, across all workers."""
        return None

    def simulate(self, parcel: Parcel) -> AttemptResult:
        """Stand in for `send`, for a test key's job. It must not contact anyone."""
        return AttemptResult(Accepted())

    def listed_among(self, tenant_id: UUID, targets: Collection[str], allowlist: Allowlist) -> set[str]:
        """Return the targets that `onlyDeliverTo` lets this channel reach. The rest are captured in the test inbox.

        A target is a recipient's normalized address, or the destination of a job that has no recipients.
        """
        return set()

    def capture(self, parcel: Parcel) -> AttemptResult:
        """Stand in for `send`, for a captured delivery. It must not contact anyone, or pretend that anyone answered."""
        return AttemptResult(Accepted())

    def may_send_separate_copies(self, body: bytes, allowlist: Allowlist | None) -> bool:
        """Return whether one try may send a message to its recipients in turn, and so stop after some of them."""
        return False

    def undeliverable(self, accepted: Mapping[Job, Parcel]) -> Mapping[Job, Failure]:
        """Return why `record` can no longer deliver some of these locked jobs. It is for `delivers_in_record`."""
        return {}

    def record(self, tenant: Tenant, sent: Sequence[tuple[Parcel, AttemptResult]]) -> None:
        """Store what these attempts showed about the far side, in the transaction that records them."""

    def summarize(self, body: bytes, private: bytes) -> Summary:
        return Summary(self.name, "")

    def title(self, private: bytes) -> str:
        """Return what the list of jobs calls a message. It is not given the body, which may be megabytes."""
        return ""

    def describe_parts(self, parts: Fields) -> Fields:
        """Return what a preview says about a template's rendered parts, besides showing them."""
        return {}

    def preview(self, body: bytes) -> str | None:
        """Return a message as an HTML page, if it is one."""
        return None

    def destination_named(self, text: str, tenant_id: UUID | None) -> str | None:
        """Return the destination that a pause or a filter means by this text, if it is one of this channel's."""
        return None

    def has_endpoint(self, tenant_id: UUID, endpoint_id: UUID) -> bool:
        return False

    def still_deliverable(self, jobs: QuerySet[Job]) -> QuerySet[Job]:
        """Return these jobs, of any channel, less this channel's whose destination is gone for good."""
        return jobs

    def normalize_address(self, text: str) -> str:
        """Return the one spelling of an address that jobs, suppressions and erasure use.

        Raise a `ValueError` whose text completes a sentence that starts with the field's name.
        """
        raise ValueError(f"is of no use, because the {self.name} channel has no addresses")

    def bare_address(self, text: str) -> str:
        """Return an address as a subscriber keeps it: as it was written, less a name. It raises in the same way."""
        return self.normalize_address(text)

    def address_in(self, text: str) -> str | None:
        """Return the normalized address, or None if the text is not one."""
        try:
            return self.normalize_address(text)
        except ValueError:
            return None

    def display_address(self, address: str) -> str:
        """Return a normalized address as people write it. Any other text is returned as it is."""
        return address

    def spellings(self, address: str) -> Spellings:
        """Return how an erasure finds a normalized address in content, errors and keys."""
        return Spellings(rf"(?<!\w){re.escape(address)}(?!\w)", address.lower())

    def remove_recipient(self, body: bytes, address: str) -> bytes:
        """Return a message's body without someone who has been erased, for the others who are still owed it."""
        return body


CHANNELS: dict[str, Channel[Any]] = {}


def register(channel: Channel[Any]) -> None:
    CHANNELS[channel.name] = channel


def event_channels() -> list[str]:
    return [name for name, channel in CHANNELS.items() if channel.carries_events]
