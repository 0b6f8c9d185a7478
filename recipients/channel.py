"""The base of every channel that reaches people. It asks for their consent just before each try."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar
from uuid import UUID

from django.utils.text import capfirst

from jobs.channels import CHANNELS, Channel, Delivery, Summary
from jobs.content import open_part
from jobs.models import Content, Job
from jobs.outcomes import (
    QUIET_HOURS,
    STOPPED,
    Accepted,
    AttemptResult,
    Event,
    Failure,
    RecipientOutcome,
    RecipientStatus,
    Rejected,
    Rescheduled,
)
from recipients.message import PersonalMessage
from recipients.preferences.consent import Send, Verdict, decide
from recipients.suppressions.lists import Reason
from tenants.models import Tenant

# What comes before the rules in a skipped recipient's detail, and in a stopped job's error.
SKIPPED = "Suppressed: "
ALL_LISTED = "Every recipient is on the suppression list: "
NOT_SENT = "It was not sent, because "
IN_QUIET_HOURS = "It is held until the recipient's quiet hours end"
MAX_SIZE_FOR_TOPIC = 256 * 1024  # A message's topic is in its body, and no larger one is read for it.
REASONS_IN_WORDS = {
    Reason.HARD_BOUNCE.value: "an earlier message found that the address is dead",
    Reason.COMPLAINT.value: "the recipient reported an earlier message as spam",
    Reason.UNSUBSCRIBE.value: "the address has unsubscribed from all marketing",
    Reason.MANUAL.value: "the address was blocked by hand",
    Reason.REPLIED_STOP.value: "the recipient replied STOP",
}


M = TypeVar("M", bound=PersonalMessage)


@dataclass(frozen=True)
class Parcel(Generic[M]):
    """A message as it may be sent, perhaps to nobody. `skipped` says why each address of this send is left out.

    With a `hold`, it must wait, and that is the try's outcome.
    """

    channel: str
    delivery: Delivery
    message: M
    skipped: Mapping[str, str]
    complete: Callable[[M], M]
    hold: Failure | None

    @property
    def will_leave(self) -> bool:
        return bool(self.message.owed) and not (self.hold or self.delivery.test or self.delivery.captured)


P = TypeVar("P", bound=Parcel[Any])


class PersonalChannel(Channel[P], Generic[M, P]):
    """A subclass sets `message_class`, writes `deliver`, and makes its parcels from those that `screened` returns."""

    message_class: type[M]
    has_keywords = False  # People can reply STOP and START.

    @abstractmethod
    def deliver(self, parcel: P) -> AttemptResult:
        """Make one attempt at the addresses that are owed it, within the deadline, without the database."""

    def is_set_up(self, tenant: Tenant) -> bool:
        """Return whether the tenant has what this channel needs in order to send, such as a provider."""
        return True

    def simulate_delivery(self, parcel: P) -> AttemptResult:
        """Return what a test key's message meets in place of the far side."""
        return AttemptResult(Accepted())

    def completer(self, tenant: Tenant, messages: Sequence[M]) -> Callable[[M], M]:
        """Return a function that adds, without the database, what these messages lack as they are stored."""
        return lambda message: message

    def screened(self, tenant: Tenant, deliveries: Sequence[Delivery]) -> list[Parcel[M]]:
        """Return a parcel for each delivery, without those who must not get it."""
        messages = [replace(self.message_class.from_bytes(each.body), only_to=each.owed) for each in deliveries]
        verdicts = decide(tenant.id, self.name, {send for message in messages for send in sends_of(message)})
        complete, parcels = self.completer(tenant, messages), []
        for delivery, stored in zip(deliveries, messages, strict=True):
            theirs = {send.address: verdicts[send] for send in sends_of(stored) if send in verdicts} if verdicts else {}
            message, skipped = without_stopped(stored, theirs)
            ends = [theirs[address].quiet_until for address in message.owed if address in theirs]
            until = max(filter(None, ends), default=None)
            hold = Rescheduled(QUIET_HOURS, IN_QUIET_HOURS, until) if until else None
            parcels.append(Parcel(self.name, delivery, message, skipped, complete, hold))
        return parcels

    def send(self, parcel: P) -> AttemptResult:
        return unless_stopped(parcel, self.deliver)

    def simulate(self, parcel: P) -> AttemptResult:
        return unless_stopped(parcel, self.simulate_delivery)

    def capture(self, parcel: P) -> AttemptResult:
        return unless_stopped(parcel, super().capture)

    def title(self, private: bytes) -> str:
        return private.decode()

    def summarize(self, body: bytes, private: bytes) -> Summary:
        return Summary(self.title(private) or self.name, ", ".join(self.message_class.from_bytes(body).addresses))

    def remove_recipient(self, body: bytes, address: str) -> bytes:
        return self.message_class.from_bytes(body).without({address}).to_bytes()


def personal_channels() -> dict[str, PersonalChannel[Any, Any]]:
    return {name: channel for name, channel in CHANNELS.items() if isinstance(channel, PersonalChannel)}


def topic_keys_of(jobs: Collection[Job]) -> dict[UUID, str]:
    """Return the topic of each job whose content is kept, unless it is sensitive or large."""
    classes = {name: channel.message_class for name, channel in personal_channels().items()}
    readable = {job.id: job for job in jobs if not job.sensitive and job.size <= MAX_SIZE_FOR_TOPIC}
    keys = {}
    for content in Content.objects.filter(job__in=readable, job__channel__in=classes).only("body"):
        job = readable[content.job_id]
        keys[job.id] = classes[job.channel].from_bytes(open_part(job.tenant_id, content, "body")).topic
    return keys


def sends_of(message: PersonalMessage) -> list[Send]:
    subscriber_id = UUID(message.subscriber_id) if message.subscriber_id else None
    copies = message.copies if subscriber_id else ()
    return [
        Send(address, message.marketing, message.topic, None if address in copies else subscriber_id)
        for address in message.addresses
    ]


def without_stopped(message: M, verdicts: Mapping[str, Verdict]) -> tuple[M, dict[str, str]]:
    """Return the message as it may be sent, and why each address of this send is left out."""
    if not (stopped := {address: verdict.reason for address, verdict in verdicts.items() if verdict.reason}):
        return message, {}
    allowed = replace(message.without(stopped), only_to=frozenset(message.owed).difference(stopped))
    return allowed, {address: stopped[address] for address in message.owed if address in stopped}


def unless_stopped(parcel: P, send: Callable[[P], AttemptResult]) -> AttemptResult:
    """Send to whoever is left, and add those who were skipped to the result."""
    if parcel.hold:
        return AttemptResult(parcel.hold)
    if parcel.message.owed:
        whole = parcel.complete(parcel.message)
        result = send(parcel if whole is parcel.message else replace(parcel, message=whole))
    elif parcel.skipped:
        result = AttemptResult(Rejected(STOPPED, why_stopped(parcel.skipped.values())))
    else:
        result = AttemptResult(Rejected("recipient_refused", "No recipient is left who has not refused it"))
    if not parcel.skipped:
        return result
    skipped = [(address, SKIPPED + reason) for address, reason in parcel.skipped.items()]
    events = tuple(Event("failed", address, f"suppressed/{address}", why) for address, why in skipped)
    suppressed = tuple(RecipientOutcome(address, RecipientStatus.SUPPRESSED, why) for address, why in skipped)
    return replace(result, events=events + result.events, recipients=suppressed + result.recipients)


def why_stopped(reasons: Collection[str]) -> str:
    listed = ", ".join(sorted(set(reasons)))
    if set(reasons) <= set(Reason.values):
        return ALL_LISTED + listed
    return NOT_SENT + listed


def rules_in_words(text: str) -> str:
    """Return the rules in a stopped job's error or a skipped recipient's detail, for a page. Other text is kept."""
    for prefix in SKIPPED, ALL_LISTED, NOT_SENT:
        if text.startswith(prefix):
            rules = text.removeprefix(prefix).split(", ")
            return str(capfirst(", ".join(REASONS_IN_WORDS.get(rule, rule) for rule in rules)))
    return text
