"""One attempt at an email: a pass over its providers, in order."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from emails.message import Email
from emails.skipping import without_recipients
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
    Temporary,
    Throttled,
    TryLater,
    Unknown,
)
from providers.base import ADAPTERS, QUOTA_SPENT, RATE_LIMITED, SENDER_REFUSED, STILL_SENDING, SendIds
from providers.credentials import for_use, unseal
from providers.health import seconds_held
from providers.models import Provider


@dataclass(frozen=True, slots=True)
class Parcel:
    """`skipped` says why each suppressed recipient is left out, and `complete` makes `email` whole.

    The credentials of `providers` are still encrypted. Those in `unverified` do not know the sender's domain, and
    `waits` stand for those that have yet to say whether they do. A `restricted` email may use fewer providers than
    others with its destination.
    """

    delivery: Delivery
    email: Email
    skipped: Mapping[str, str]
    complete: Callable[[Email], Email]
    providers: Sequence[Provider] = ()
    unverified: Sequence[Provider] = ()
    waits: Sequence[Failure] = ()
    restricted: bool = False


def send_through(parcel: Parcel) -> AttemptResult:
    if not parcel.providers and not parcel.waits:
        return AttemptResult(nowhere_to_send(parcel))
    email = parcel.email
    calls: list[Call] = []
    failures: list[Failure] = []
    events: list[Event] = []
    recipients: list[RecipientOutcome] = []
    for provider in parcel.providers:
        report = ask(provider, email, parcel.delivery)
        calls += [replace(call, provider=provider.type) for call in report.calls]
        if isinstance(report.outcome, Accepted) or ends_the_pass(report.outcome, report, parcel.delivery):
            return AttemptResult(
                report.outcome, tuple(calls), (*events, *report.events), (*recipients, *report.recipients)
            )
        failures.append(report.outcome)
        if not (took_some(report) or is_last_word(parcel, failures)):
            report = without_refusals(report)
        events += report.events
        recipients += report.recipients
        settled = {one.key for one in report.recipients if one.status}
        email = replace(email, only_to=frozenset(one.key for one in email.envelope) - settled)
    failure = combined([*failures, *parcel.waits])
    if isinstance(failure, Temporary) and any(type(one) is Declined for one in failures):
        # A provider that works refused only this message, so no other job need wait with it.
        failure = Deferred(failure.code, failure.reason, maybe_sent=failure.maybe_sent)
    elif parcel.restricted or any(isinstance(one, Declined) for one in failures):
        failure = replace(failure, scope=Scope.PATH)  # Other mail may have a provider that works.
    return AttemptResult(failure, tuple(calls), tuple(events), tuple(recipients))


def ends_the_pass(failure: Failure, report: AttemptResult, delivery: Delivery) -> bool:
    if failure.maybe_sent:
        return delivery.at_most_once or failure.code == STILL_SENDING
    return isinstance(failure, Rejected | Postponed) or (isinstance(failure, Deferred) and took_some(report))


def took_some(report: AttemptResult) -> bool:
    return any(isinstance(call.outcome, Accepted) for call in report.calls)


def is_last_word(parcel: Parcel, failures: Sequence[Failure]) -> bool:
    asked_all = len(failures) == len(parcel.providers) and not parcel.waits
    return asked_all and all(isinstance(failure, Declined) for failure in failures)


def without_refusals(report: AttemptResult) -> AttemptResult:
    """Whoever only "failed" here may yet be reached by another provider or attempt. A bounce stays true."""
    return replace(
        report,
        events=tuple(event for event in report.events if event.type != "failed"),
        recipients=tuple(one for one in report.recipients if one.status != RecipientStatus.FAILED),
    )


def nowhere_to_send(parcel: Parcel) -> Rejected:
    if parcel.unverified:
        reason = f"{parcel.email.sender.domain} is no longer verified at any provider that this email may use."
        return Rejected(SENDER_REFUSED, f"{reason} Verify it, then retry this job.")
    if parcel.email.shared:
        return Rejected("no_provider", "The platform has no email provider any more. Ask the operator.")
    if parcel.restricted:
        return Rejected("no_provider", "No provider takes marketing mail. Turn that on for one, then retry this job.")
    missing = f"{' or '.join(parcel.email.pinned) or 'email'} provider"
    return Rejected(
        "no_provider", f"No {missing} is set up any more. Add one with POST /api/v1/providers, then retry this job."
    )


def ask(provider: Provider, email: Email, delivery: Delivery) -> AttemptResult:
    if wait := seconds_held(provider):
        problem = provider.problems.get("account", {})
        if problem.get("code") == QUOTA_SPENT:
            return AttemptResult(Throttled(QUOTA_SPENT, problem["message"], wait))
        return AttemptResult(Throttled(RATE_LIMITED, f"{provider.get_type_display()} has asked us to wait", wait))
    adapter = ADAPTERS[provider.type]
    if email.only_to is not None and not adapter.has_envelope:
        email = without_recipients(email, {one.key for one in email.recipients} - email.only_to)

    def send() -> AttemptResult:
        credentials = for_use(provider, unseal(provider))
        return adapter.send(credentials, email, SendIds(delivery.job_id, delivery.send_id, provider.id))

    first = send()
    if not (adapter.idempotent and is_in_doubt(first)):
        return first
    second = send()
    # Anything but a verdict on the email leaves the first call's doubt standing.
    decides = isinstance(second.outcome, Accepted | Rejected) or is_in_doubt(second)
    return replace(second, outcome=second.outcome if decides else first.outcome, calls=first.calls + second.calls)


def is_in_doubt(report: AttemptResult) -> bool:
    return isinstance(report.outcome, Failure) and report.outcome.maybe_sent


def combined(failures: Sequence[Failure]) -> Failure:
    """Return the outcome of a pass in which no provider took the email, and none found fault with it."""
    chosen = min(failures, key=urgency)
    troubles = [one for one in failures if isinstance(one, Outage | TryLater | Throttled)]
    if isinstance(chosen, Outage | TryLater) and len(troubles) > 1:
        # The destination is held no longer than until its first provider is ready again.
        after = min(one.after or 0 for one in troubles) or None
        if all(isinstance(one, TryLater) for one in troubles):
            chosen = replace(chosen, after=after)
        else:
            chosen = Outage(chosen.code, chosen.reason, after, saw_message=any(map(may_be_its_own, troubles)))
    return replace(chosen, maybe_sent=any(failure.maybe_sent for failure in failures))


def may_be_its_own(failure: Failure) -> bool:
    return isinstance(failure, TryLater) or (isinstance(failure, Outage) and failure.saw_message)


def urgency(failure: Failure) -> tuple[int, float]:
    """Rank failures: a lost reply must be paid for, and after it comes whichever may deliver the email soonest."""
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
