"""What the email channel needs from each kind of provider. An adapter never retries or touches the database."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, Protocol, runtime_checkable
from uuid import UUID

from emails.message import Email
from jobs import backoff
from jobs.outcomes import AttemptResult, Throttled, Unsent
from notifykit.core.api.fields import Fields, Schema
from notifykit.core.errors import Invalid

# Outcome codes that mean the same at every provider, and that failover acts on.
BAD_KEY = "provider_refused"  # AccountFault: no email gets out until the tenant mends its account.
QUOTA_SPENT = "quota_spent"  # Throttled, for long.
RATE_LIMITED = "rate_limited"  # Throttled, for a moment.
SENDER_REFUSED = "domain_unverified"  # SenderFault.
SENDER_DEFERRED = "sender_deferred"  # Deferred, because of the sender.
POLICY_REFUSED = "policy_refused"  # Declined.
STILL_SENDING = "still_sending"  # Unknown, and an earlier try is at this provider, so no other may be asked.


def quota_spent(reason: str, seconds: float | None = None) -> Throttled:
    return Throttled(QUOTA_SPENT, reason, seconds or backoff.scaled(backoff.QUOTA).total_seconds())


class SendIds(NamedTuple):
    """`send` is for an idempotency key, as `Delivery.send_id`. `provider` is the id of the account, if it is stored."""

    job: UUID
    send: UUID
    provider: int | None = None


class CredentialsRefused(Invalid):
    code = "provider_refused"


class ProviderUnreachable(Invalid):
    code = "provider_unreachable"


@dataclass(frozen=True)
class Abilities:
    """What one set of credentials may do besides sending."""

    manages_domains: bool = False
    registers_events: bool = False


class Adapter(Protocol):
    @property
    def schema(self) -> type[Schema]:
        """The fields of its credentials. One that takes events has `eventSecret`."""

    @property
    def idempotent(self) -> bool:
        """Whether sending one job twice makes one email."""

    @property
    def has_envelope(self) -> bool:
        """Whether it can send to `Email.envelope` alone. If not, it is given an email that names nobody else."""

    def check(self, credentials: Fields) -> Abilities:
        """Try them with the provider, without sending, and raise a `Refusal` that says what is wrong."""

    def check_change(self, old: Fields, new: Fields, given: Collection[str]) -> None:
        """Raise a `Refusal` if a stored secret, one that is not among the fields `given`, would go somewhere new."""

    def mask(self, credentials: Fields) -> Fields:
        """What may be shown, and stored unencrypted."""

    def send(self, credentials: Fields, email: Email, ids: SendIds) -> AttemptResult:
        """Make one call, within the deadline. Whatever the provider does is an outcome, never an exception."""


@dataclass(frozen=True)
class DnsRecord:
    """`name` is a full host name. `verified` is the provider's word, where it gives one."""

    type: str
    name: str
    value: str
    priority: int | None = None
    verified: bool | None = None


@dataclass(frozen=True)
class RemoteDomain:
    id: str
    verified: bool
    records: Sequence[DnsRecord]


@runtime_checkable
class DomainAdapter(Protocol):
    """Each of these raises `CredentialsRefused`, with the provider's reason, or `ProviderUnreachable`."""

    def find_domain(self, credentials: Fields, name: str) -> RemoteDomain | None: ...

    def create_domain(self, credentials: Fields, name: str) -> RemoteDomain: ...

    def verify_domain(self, credentials: Fields, name: str, remote_id: str) -> RemoteDomain | None:
        """Ask the provider to look at the DNS. None if it no longer has the domain."""

    def delete_domain(self, credentials: Fields, remote_id: str) -> None:
        """One that has already gone counts as deleted."""


@dataclass(frozen=True)
class ProviderEvent:
    """`type` is one of `EVENT_TYPES`. `key` is the same when the provider repeats it.

    `job_id` is from our metadata, and `message_id` is as in `Accepted`. `suppress` is a reason for a suppression.
    `unsent` is set on a `failed` event that says that the message never left the provider.
    """

    type: str
    key: str
    recipient: str
    occurred_at: datetime
    job_id: UUID | None = None
    message_id: str = ""
    detail: str = ""
    suppress: str = ""
    unsent: Unsent | None = None


EVENT_TYPES = (
    "accepted",
    "delivered",
    "deferred",
    "bounced",
    "failed",
    "complained",
    "unsubscribed",
    "opened",
    "clicked",
)


@runtime_checkable
class EventAdapter(Protocol):
    def new_event_secret(self) -> str | None:
        """Where the secret is ours to choose. Commit it before `register_events`, which is tested with it."""

    def register_events(self, credentials: Fields, url: str) -> str:
        """Make or adopt the provider's webhook for this URL, and give its secret. Raises as `DomainAdapter` does."""

    def is_genuine(self, secret: str, headers: Mapping[str, str], body: bytes) -> bool:
        """Never raises, and parses nothing of the body."""

    def parse_events(self, headers: Mapping[str, str], body: bytes) -> list[ProviderEvent]:
        """Leaves out what is unknown or malformed. Raises `Invalid` if the body as a whole is."""


ADAPTERS: dict[str, Adapter] = {}


def register_adapter(provider_type: str, adapter: Adapter) -> None:
    ADAPTERS[provider_type] = adapter
