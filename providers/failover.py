"""One try at a message: a pass over its providers, in order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from jobs import backoff
from jobs.channels import Delivery
from jobs.outcomes import (
    Accepted,
    AccountFault,
    AttemptResult,
    Call,
    Declined,
    Deferred,
    Event,
    Failure,
    Outage,
    Postponed,
    RecipientOutcome,
    RecipientStatus,
    Rejected,
    Scope,
    SenderFault,
    Temporary,
    Throttled,
    TryLater,
    Unknown,
)
from providers.base import QUOTA_SPENT, RATE_LIMITED, SENDER_REFUSED, STILL_SENDING, M, OutgoingMessage, SendIds
from providers.events.registering import working_events_url
from providers.health import seconds_held
from providers.limits import within_limits
from providers.models import Provider
from recipients.channel import Parcel as ScreenedParcel


@dataclass(frozen=True)
class Parcel(ScreenedParcel[M]):
    """All that sending a message needs, so that it can be sent without the database."""

    providers: Sequence[Provider] = ()  # To try in this order. Their credentials are still encrypted.
    refusals: Mapping[Provider, SenderFault] = field(default_factory=dict)  # Those that do not know the sender.
    waits: Sequence[Failure] = ()  # One for each provider that has yet to say whether it does.
    restricted: bool = False  # It may use fewer providers than other messages with its destination.


def send_with_failover(parcel: Parcel[M]) -> AttemptResult:
    if not parcel.providers and not parcel.waits:
        return AttemptResult(nowhere_to_send(parcel))
    return replace(try_in_order(parcel), max_in_flight=max_in_flight(parcel))


def max_in_flight(parcel: Parcel[M]) -> int | None:
    """Return how many sends the message's destination takes at once, so that the engine starts no more than that."""
    limits = [provider.max_connections or 0 for provider in parcel.providers]
    return sum(limits) if all(limits) and not parcel.restricted else None


def try_in_order(parcel: Parcel[M]) -> AttemptResult:
    message = parcel.message
    calls: list[Call] = []
    failures: list[Failure] = []
    events: list[Event] = []
    recipients: list[RecipientOutcome] = []
    for provider in parcel.providers:
        result = try_provider(provider, message, parcel.delivery, is_last=provider is parcel.providers[-1])
        calls += [replace(call, provider=provider.type, provider_name=provider.name) for call in result.calls]
        if isinstance(result.outcome, Accepted) or ends_the_pass(result.outcome, result, parcel.delivery):
            recipients += result.recipients
            return AttemptResult(result.outcome, tuple(calls), (*events, *result.events), tuple(recipients))
        failures.append(result.outcome)
        if not (took_some(result) or is_last_word(parcel, failures)):
            result = without_refusals(result)
        events += result.events
        recipients += result.recipients
        settled = {recipient.key for recipient in result.recipients if recipient.status}
        message = replace(message, only_to=frozenset(message.owed) - settled)
    failure = combined([*failures, *parcel.waits])
    if isinstance(failure, Temporary) and any(type(each) is Declined for each in failures):
        # A provider that works refused only this message, so no other job need wait with it.
        failure = Deferred(failure.code, failure.reason, maybe_sent=failure.maybe_sent)
    elif parcel.restricted or any(isinstance(each, Declined) for each in failures):
        failure = replace(failure, scope=Scope.PATH)  # Other messages may have a provider that works.
    return AttemptResult(failure, tuple(calls), tuple(events), tuple(recipients))


def ends_the_pass(failure: Failure, result: AttemptResult, delivery: Delivery) -> bool:
    if failure.maybe_sent:
        return delivery.at_most_once or failure.code == STILL_SENDING
    return isinstance(failure, Rejected | Postponed) or (isinstance(failure, Deferred) and took_some(result))


def took_some(result: AttemptResult) -> bool:
    return any(isinstance(call.outcome, Accepted) for call in result.calls)


def is_last_word(parcel: Parcel[M], failures: Sequence[Failure]) -> bool:
    asked_all = len(failures) == len(parcel.providers) and not parcel.waits
    return asked_all and all(isinstance(failure, Declined) for failure in failures)


def without_refusals(result: AttemptResult) -> AttemptResult:
    """Drop the recipients who only `failed` here, whom another provider or try may reach. A bounce stays true."""
    return replace(
        result,
        events=tuple(event for event in result.events if event.type != "failed"),
        recipients=tuple(recipient for recipient in result.recipients if recipient.status != RecipientStatus.FAILED),
    )


def nowhere_to_send(parcel: Parcel[M]) -> Rejected:
    message, channel = parcel.message, parcel.channel
    if parcel.refusals:
        reason = f"{message.origin} is no longer verified at any provider that this {channel} may use."
        return Rejected(SENDER_REFUSED, f"{reason} Verify it, then retry this job.")
    if message.shared:
        return Rejected("no_provider", f"The platform has no {channel} provider any more. Ask the operator.")
    if parcel.restricted:
        return Rejected("no_provider", "No provider takes marketing mail. Turn that on for one, then retry this job.")
    reason = f"No {' or '.join(message.pinned) or channel} provider is set up any more."
    return Rejected("no_provider", f"{reason} Add one with POST /api/v1/providers, then retry this job.")


def try_provider(provider: Provider, message: OutgoingMessage, delivery: Delivery, *, is_last: bool) -> AttemptResult:
    """Send through one provider, unless it is held or at a limit. If the reply is lost and it is safe, call again."""
    if wait := seconds_held(provider):
        problem = provider.problems.get("account", {})
        if problem.get("code") == QUOTA_SPENT:
            return AttemptResult(Throttled(QUOTA_SPENT, problem["message"], wait))
        return AttemptResult(Throttled(RATE_LIMITED, f"{provider.label} has asked us to wait", wait))
    adapter = provider.adapter
    if message.only_to is not None and not adapter.has_envelope:
        message = message.without(set(message.addresses) - message.only_to)
    capped, events_url = bool(provider.max_connections), working_events_url(provider)
    ids = SendIds(delivery.job_id, delivery.send_id, provider.id, capped=capped, events_url=events_url)
    send = partial(adapter.send, provider.for_use(provider.unseal()), message, ids)
    weight = provider.weight_of(len(message.owed))

    first = within_limits(provider, send, weight=weight, may_wait=is_last)
    if not (adapter.idempotent and is_in_doubt(first)):
        return first
    second = within_limits(provider, send, weight=weight, may_wait=is_last)
    # Anything but a verdict on the message leaves the first call in doubt.
    decides = isinstance(second.outcome, Accepted | Rejected) or is_in_doubt(second)
    return replace(second, outcome=second.outcome if decides else first.outcome, calls=first.calls + second.calls)


def is_in_doubt(result: AttemptResult) -> bool:
    return isinstance(result.outcome, Failure) and result.outcome.maybe_sent


def combined(failures: Sequence[Failure]) -> Failure:
    """Return the outcome of a pass in which no provider took the message, and none found fault with it."""
    chosen = min(failures, key=urgency)
    troubles = [each for each in failures if isinstance(each, Outage | TryLater | Throttled)]
    if isinstance(chosen, Outage | TryLater) and len(troubles) > 1:
        # The destination is held no longer than until its first provider is ready again.
        after = min(each.after or 0 for each in troubles) or None
        if all(isinstance(each, TryLater) for each in troubles):
            chosen = replace(chosen, after=after)
        else:
            chosen = Outage(chosen.code, chosen.reason, after, saw_message=any(map(may_be_the_message, troubles)))
    return replace(chosen, maybe_sent=any(failure.maybe_sent for failure in failures))


def may_be_the_message(failure: Failure) -> bool:
    return isinstance(failure, TryLater) or (isinstance(failure, Outage) and failure.saw_message)


def urgency(failure: Failure) -> tuple[int, float]:
    """Rank failures: a lost reply must be paid for, and after it comes whichever may deliver the message soonest."""
    match failure:
        case Unknown():
            return 0, 0
        case Deferred():
            return 1, 0
        case Throttled():
            return 2 if (failure.after or 0) <= backoff.LAST_PROBE else 4, failure.after or 0
        case Outage() | TryLater():
            return 3, 0
        case AccountFault():
            return 5, 0
        case _:
            return 6, 0
