"""The outcomes of a send. A channel says whose fault a failure is, and the engine decides what that costs the job."""

from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime
from enum import Enum, auto

from django.db import models
from django.utils import timezone

# Error codes that several modules use.
BLOCKED_ADDRESS = "blocked_address"
EXPIRED = "expired"
PROXY_UNAVAILABLE = "proxy_unavailable"
QUIET_HOURS = "quiet_hours"
RATE_LIMITED = "rate_limited"  # Throttled, for a moment.
SERVER_BUSY = "server_busy"
UNKNOWN_OUTCOME = "unknown_outcome"

FAILURE_EVENTS = ("failed", "bounced")
STOPPED = "suppressed"  # The error code of a job that a suppression or a preference stopped.


class Scope(Enum):
    """Which other jobs a failure says something about."""

    DESTINATION = auto()
    PATH = auto()  # Only those with the same `Message.path`.
    PATH_OR_MORE = auto()  # The same, until different paths fail in a row. Then it is the whole destination.


@dataclass(frozen=True)
class Accepted:
    message_id: str = ""


@dataclass(frozen=True)
class Failure:
    """`code` is for programs and `reason` for people. Neither may hold a secret.

    `maybe_sent` says that the far side may have accepted the message, so another try could be a duplicate.
    """

    code: str
    reason: str
    _: KW_ONLY
    scope: Scope = Scope.DESTINATION
    maybe_sent: bool = False


class Rejected(Failure):
    """The message is at fault, and nobody would take it. The job fails now."""


class Declined(Failure):
    """This provider will not take this message, but another may. With no other, the job fails now."""


class SenderFault(Declined):
    """This provider takes nothing from this sender."""


class AccountFault(Failure):
    """The tenant's key or login is refused. The job fails now, until so many have that it counts as an outage."""


@dataclass(frozen=True)
class Unknown(Failure):
    """No reply came. It always spends an attempt, because the message may have arrived."""

    maybe_sent: bool = field(default=True, kw_only=True)


@dataclass(frozen=True)
class Temporary(Failure):
    """A later try may succeed. `after` is how many seconds the far side asked us to wait."""

    after: float | None = None


class TryLater(Temporary):
    """The message may be at fault. It spends an attempt, until so many jobs have failed that it counts as an outage."""


class Deferred(Temporary):
    """Some recipients cannot take it yet. The job waits alone, and spends no attempt."""


@dataclass(frozen=True)
class Outage(Temporary):
    """The far side is down. Its jobs wait, and spend no attempts.

    `saw_message` says that the message could have caused the reply, so a job that keeps getting it while others
    succeed does spend attempts.
    """

    saw_message: bool = field(default=False, kw_only=True)


class Throttled(Temporary):
    """The far side wants less traffic. Its jobs slow down, and spend no attempts."""


class AtLimit(Throttled):
    """A limit that we keep ourselves has no room until `after`. Its jobs wait just that long, and do not slow down."""


class Postponed(Temporary):
    """This server was short of something, such as open files. The job waits a moment, and nothing else is affected."""


@dataclass(frozen=True)
class Rescheduled(Failure):
    """It must not go before `until`. Nothing was tried, so it spends no attempt and no time, and leaves no log."""

    until: datetime


Outcome = Accepted | Failure


@dataclass(frozen=True)
class Call:
    """One exchange with the far side, and one line of the job's log."""

    outcome: Outcome
    provider: str = ""  # Its type.
    provider_name: str = ""
    status_code: int | None = None
    excerpt: str = ""
    at: datetime = field(default_factory=timezone.now)


class RecipientStatus(models.TextChoices):
    """What became of one recipient. A status replaces only those above it, because events arrive in any order."""

    OWED = "", "As its job: owed the message until that completes"
    SENT = "sent"
    FAILED = "failed"
    SUPPRESSED = "suppressed"
    DELIVERED = "delivered"
    BOUNCED = "bounced"
    COMPLAINED = "complained"
    CAPTURED = "captured", "Sent to the test inbox instead"


@dataclass(frozen=True)
class RecipientOutcome:
    key: str
    status: RecipientStatus
    detail: str = ""
    message_id: str = ""  # Of their copy, if each recipient was sent one of their own.


class Unsent(models.TextChoices):
    """Why a provider that accepted a message did not send it."""

    ERROR = "error", "A retry may succeed"
    SUPPRESSED = "suppressed", "The provider suppresses the address"


@dataclass(frozen=True)
class Event:
    """Something that happened to a message for one recipient. Events with the same `key` are stored once a job.

    One that is `from_provider` proves that the provider took the message, unless it is one of `FAILURE_EVENTS`.
    `message_id` says which copy of the message it is about, as in `Accepted`.
    """

    type: str
    recipient: str
    key: str
    detail: str = ""
    occurred_at: datetime = field(default_factory=timezone.now)
    from_provider: bool = False
    message_id: str = ""
    unsent: Unsent | None = None


@dataclass(frozen=True)
class AttemptResult:
    """One attempt: its outcome, and the calls that led to it.

    `recipients` names those for whom the attempt went differently from the job as a whole. `max_in_flight` is how
    many jobs its destination takes at once, where that is known.
    """

    outcome: Outcome
    calls: tuple[Call, ...] = ()
    events: tuple[Event, ...] = ()
    recipients: tuple[RecipientOutcome, ...] = ()
    max_in_flight: int | None = None
