"""What a provider's adapter implements, and the registry of adapters."""

import builtins
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar
from uuid import UUID

from rest_framework import serializers
from rest_framework.exceptions import ValidationError

from jobs import backoff
from jobs.outcomes import RATE_LIMITED as RATE_LIMITED
from jobs.outcomes import AttemptResult, Throttled
from notifykit.core.api.fields import Fields, Schema, SingleLineField, built
from notifykit.core.errors import Invalid
from recipients.message import PersonalMessage

# Outcome codes that mean the same at every provider, and that failover acts on.
BAD_KEY = "provider_refused"  # AccountFault: nothing gets out until the tenant fixes its account.
QUOTA_SPENT = "quota_spent"  # Throttled, for long.
SENDER_REFUSED = "domain_unverified"  # SenderFault.
SENDER_DEFERRED = "sender_deferred"  # Deferred, because of the sender.
POLICY_REFUSED = "policy_refused"  # Declined.
STILL_SENDING = "still_sending"  # Unknown, and an earlier try is at this provider, so no other may be asked.

EVENT_SECRET = "eventSecret"  # The field of the credentials with which a provider's events are verified.
MASK = "********"
FLAT_FIELDS = (serializers.CharField, serializers.ChoiceField, serializers.IntegerField, serializers.BooleanField)


@dataclass(frozen=True, kw_only=True)
class OutgoingMessage(PersonalMessage):
    """A message that leaves through providers.

    `pinned` names the only providers that it may use. A `shared` one uses the platform's, as its tenant's plan said
    when it was accepted.
    """

    pinned: tuple[str, ...] = ()
    shared: bool = False

    @property
    def pinning(self) -> Fields:
        """The fields of a job's payload that name the providers which it may use."""
        provider, fallback, *_ = (*self.pinned, None, None)
        return {"provider": provider, "fallback": fallback}

    @property
    def origin(self) -> str:
        """The part of its sender that a provider may refuse while it takes others, such as a domain."""
        return "this sender"


M = TypeVar("M", bound=OutgoingMessage)


class SendIds(NamedTuple):
    """`send` is for an idempotency key, as `Delivery.send_id`. `provider` is the account's id, if it is stored.

    `capped` says that the account has a `maxConnections`. `events_url` is where it can post events, if it can.
    """

    job: UUID
    send: UUID
    provider: int | None = None
    capped: bool = False
    events_url: str = ""


@dataclass(frozen=True)
class Abilities:
    """What one set of credentials may do. Each field is stored in the `Provider` column of its name."""

    manages_domains: bool = False
    registers_events: bool = False
    send_rate: float | None = None  # Recipients a second, if the provider says.
    notice: str = ""  # What else limits the account, such as a sandbox.


@dataclass(frozen=True, kw_only=True)
class Preset:
    """A form for one service that an adapter reaches. It names a nested field by its path, as `oauth.clientId`."""

    key: str
    label: str
    summary: str
    fixed: Fields  # The values that make a provider one of these. The form does not ask for them.
    inputs: Mapping[str, Mapping[str, str]]  # What it asks for, in order, each with any other label or help text.
    required: Collection[str]
    initial: Fields
    limits: Fields  # The service's own, as the API takes them.


class CredentialsRefused(Invalid):
    code = "provider_refused"


class ProviderUnreachable(Invalid):
    code = "provider_unreachable"


class SecretField(SingleLineField):
    """A secret that a service has issued."""

    def __init__(self, *, max_length: int = 500, **options: Any) -> None:
        super().__init__(max_length=max_length, write_only=True, **options)

    def to_internal_value(self, data: object) -> str:
        key = super().to_internal_value(data)
        if not re.fullmatch(r"[!-~]+", key):
            raise ValidationError("must be the key alone, in ASCII and without blanks")
        if "****" in key:
            raise ValidationError("is masked; give the whole key, or leave the field out to keep it")
        return key


class KeyField(SecretField):
    """An API key. Its last characters are shown."""


class Adapter(ABC, Generic[M]):
    """Translates between one channel's messages and one kind of provider. It never retries or uses the database.

    `schema` has the fields of its credentials, and the API and the dashboard's form follow from it. A `write_only`
    field is a secret, also inside a nested schema.
    """

    channel: str
    type: str
    label: str
    summary = ""  # A line about it, for the page on which providers are added.
    schema: builtins.type[Schema]
    presets: tuple[Preset, ...] = ()
    idempotent = False  # Whether sending one job twice makes one message.
    has_envelope = False  # Whether it can send to `owed` alone. If not, it gets a message that names nobody else.

    @abstractmethod
    def check(self, credentials: Fields) -> Abilities:
        """Try the credentials with the provider, without sending. Raise a `Refusal` that says what is wrong."""

    @abstractmethod
    def send(self, credentials: Fields, message: M, ids: SendIds) -> AttemptResult:
        """Make one call, within the deadline. Whatever the provider does is an outcome, never an exception."""

    def read_limits(self, credentials: Fields) -> Abilities:
        """Return at least `send_rate` and `notice`, or raise a `Refusal`. Override it if that takes fewer calls."""
        return self.check(credentials)

    def kept(self, old: Fields, given: Fields) -> Fields:
        """Return the stored credentials that a change is merged into, without any that it makes obsolete."""
        return old

    def check_change(self, old: Fields, new: Fields, given: Collection[str]) -> None:
        """Raise a `Refusal` if a stored secret, one that is not among the paths `given`, would go somewhere new."""

    def for_platform(self, credentials: Fields) -> Fields:
        """Return the credentials as they are used when they are the operator's own."""
        return credentials

    def count_connections(self, provider_id: int) -> int:
        """Return how many connections this process has open to an account, if idle ones count in `maxConnections`."""
        return 0

    def close_idle(self, provider_id: int, count: int) -> None:
        """Close up to `count` of those that are idle."""

    def mask(self, credentials: Fields) -> Fields:
        """Return what may be shown of the credentials, and stored unencrypted."""
        return masked(self.fields, credentials)

    def secrets_in(self, credentials: Fields) -> list[str]:
        values = by_path(credentials)
        return [str(values[path]) for path, field in self.paths.items() if field.write_only and values.get(path)]

    def preset_of(self, credentials: Fields) -> Preset | None:
        values = by_path(credentials)
        return next((preset for preset in self.presets if preset.fixed.items() <= values.items()), None)

    @cached_property
    def fields(self) -> dict[str, Any]:
        return dict(built(self.schema).fields)

    @cached_property
    def paths(self) -> dict[str, Any]:
        """The fields that hold a value, with those of a nested schema under paths such as `oauth.clientId`."""
        return dict(innermost(self.fields))


ADAPTERS: dict[str, Adapter[Any]] = {}


def register(*adapters: Adapter[Any]) -> None:
    for adapter in adapters:
        for path, field in adapter.paths.items():
            if not isinstance(field, FLAT_FIELDS):
                raise TypeError(f"{adapter.type}'s {path} could hide a secret from `mask`: nest only a plain Schema")
        ADAPTERS[adapter.type] = adapter


def adapters_for(channel: str) -> list[Adapter[Any]]:
    return [adapter for adapter in ADAPTERS.values() if adapter.channel == channel]


def innermost(fields: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, field in fields.items():
        if isinstance(field, Schema) and not field.write_only:  # `register` refuses that: each secret is marked itself.
            yield from innermost(field.fields, f"{prefix}{name}.")
        else:
            yield prefix + name, field


def by_path(values: Mapping[str, Any], prefix: str = "") -> Fields:
    """Return nested values as one level, whose keys are paths."""
    flat: Fields = {}
    for name, value in values.items():
        flat |= by_path(value, f"{prefix}{name}.") if isinstance(value, Mapping) else {prefix + name: value}
    return flat


def nested(flat: Mapping[str, Any]) -> Fields:
    """Undo `by_path`."""
    values: Fields = {}
    for path, value in flat.items():
        *parents, name = path.split(".")
        inner = values
        for parent in parents:
            inner = inner.setdefault(parent, {})
        inner[name] = value
    return values


def masked(fields: Mapping[str, Any], credentials: Fields) -> Fields:
    shown: Fields = {}
    for name, field in fields.items():
        value = credentials.get(name)
        if isinstance(field, Schema):
            shown |= {name: masked(field.fields, value)} if value else {}
        elif not field.write_only:
            shown[name] = value
        elif value and isinstance(field, KeyField) and name != EVENT_SECRET and len(value) >= 20:
            shown[name] = MASK + value[-4:]  # Enough to tell two keys apart.
        else:
            shown[name] = MASK if value else None
    return shown


def without_secrets(text: str, secrets: Iterable[str]) -> str:
    """Mask the secrets in a server's reply, which may repeat one, perhaps cut short."""
    for secret in secrets:
        text = text.replace(secret, MASK)
        if len(secret) > 12 and secret[:12] in text:
            text = re.sub(re.escape(secret[:12]) + r"\S*", MASK, text)
    return text


def quota_spent(reason: str, seconds: float | None = None) -> Throttled:
    return Throttled(QUOTA_SPENT, reason, seconds or backoff.scaled(backoff.QUOTA).total_seconds())
