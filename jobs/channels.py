"""What the engine needs from a way of delivering. An app implements `Channel` and registers it when it is ready."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar
from uuid import UUID

from jobs.options import Options
from jobs.outcomes import AttemptResult
from notifykit.core.api.fields import Fields
from tenants.models import Tenant


@dataclass(frozen=True, slots=True)
class Caller:
    tenant: Tenant
    test: bool = False


@dataclass(frozen=True, slots=True)
class Message:
    """A validated request. Only its channel knows what the parts mean.

    The engine keeps a window for each `destination`, and finds jobs by their `recipients`. It encrypts the `private`
    part, which only the tenant sees again, and the `secret` part, which nobody does. `path` names the part of the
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


@dataclass(frozen=True, slots=True)
class Delivery:
    """A claimed job, as its channel sees it.

    `owed` has the recipients who are still to get it, or is None for all. `send_id` is for a provider's idempotency
    key: it is the job's id until a provider reports that it did not send what it had accepted.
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


Parcel = TypeVar("Parcel")


class Channel(Protocol[Parcel]):
    @property
    def name(self) -> str: ...

    @property
    def schema(self) -> type[Options]:
        """The fields of a sending request: the engine's options, and the channel's own."""

    def validator(self, sender: Caller) -> Callable[[Fields], Message]:
        """Gives a function that makes a message from the schema's fields, or raises a `Refusal`.

        One serves a whole batch, so it can look up the tenant's set-up just once.
        """

    def prepare(self, tenant: Tenant, deliveries: Sequence[Delivery]) -> Sequence[Parcel]:
        """Read from the database all that sending these will need, and give a parcel for each, in order."""

    def send(self, parcel: Parcel) -> AttemptResult:
        """Make one attempt, within the deadline, without the database."""

    def simulate(self, parcel: Parcel) -> AttemptResult:
        """Stand in for `send`, for a test key's job. Nothing may leave."""

    def record(self, tenant: Tenant, sent: Sequence[tuple[Parcel, AttemptResult]]) -> None:
        """Store what these attempts showed about the far side, in the transaction that records them."""

    def describe(self, body: bytes, private: bytes) -> Fields:
        """Show a message as the API's `payload`. For the operator, `private` is empty."""

    def destination_named(self, text: str) -> str | None:
        """The destination that a tenant means by this text, if it is one of this channel's."""


CHANNELS: dict[str, Channel[Any]] = {}


def register(channel: Channel[Any]) -> None:
    CHANNELS[channel.name] = channel
