"""One try at a push: each device on its own and all at once, and then one outcome for the job."""

import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from uuid import UUID

from cachetools import TTLCache

from jobs import backoff
from jobs.outcomes import (
    SERVER_BUSY,
    Accepted,
    AccountFault,
    AtLimit,
    AttemptResult,
    Declined,
    Deferred,
    Event,
    Failure,
    Outage,
    Postponed,
    RecipientOutcome,
    RecipientStatus,
    Rejected,
    TryLater,
    Unknown,
)
from providers.failover import Parcel, combined, send_with_failover
from push.intake import AND
from push.message import DEAD, WRONG_KEY, Push
from push.targets import FCM, address_of

NO_THREAD = AttemptResult(Postponed(SERVER_BUSY, "NotifyKit could not start a thread"))
IN_FLIGHT_WHILE_SILENT = 4  # For the jobs of a destination at which some devices do not answer.
HANG_SECONDS = 1  # A call that fails sooner holds nobody up.
NOT_ANSWERING = AttemptResult(Deferred("unreachable", "Its service is not answering, so the other devices went first"))

# By tenant and service, those whose last call from this process hung. Whoever holds one's lock may call it.
hanging: TTLCache[tuple[UUID, str], threading.Lock] = TTLCache(maxsize=10_000, ttl=600)
hanging_lock = threading.Lock()

# With a test key, these tokens stand for trouble. Every other device gets the push.
UNAVAILABLE = TryLater("unavailable", "A simulation of a service that is down")
FAILS_ONCE = address_of("test-retry")
TEST_FAILURES = {
    address_of("test-dead"): Rejected(DEAD, "A simulation of a token that is no longer registered"),
    address_of("test-fail"): Rejected("message_refused", "A simulation of a service that refuses the push"),
    address_of("test-outage"): UNAVAILABLE,
    FAILS_ONCE: UNAVAILABLE,
}


@dataclass(frozen=True)
class Unconfirmed(Unknown, Deferred):
    """Some devices may have it. The job spends an attempt, as after any lost reply, but it waits alone."""


def send_to_devices(parcel: Parcel[Push]) -> AttemptResult:
    send = send_unless_hanging if AND in parcel.delivery.destination and parcel.providers else send_to_device
    return job_result(parcel, all_at_once(parcel.message.owed, lambda address: send(parcel, address)))


def simulate_devices(parcel: Parcel[Push]) -> AttemptResult:
    def simulate(address: str) -> AttemptResult:
        has_recovered = address == FAILS_ONCE and parcel.delivery.tried_before
        return AttemptResult(Accepted() if has_recovered else TEST_FAILURES.get(address, Accepted()))

    return job_result(parcel, {address: simulate(address) for address in parcel.message.owed})


def all_at_once(addresses: tuple[str, ...], send: Callable[[str], AttemptResult]) -> dict[str, AttemptResult]:
    """Send to each address in a thread of its own, so that a try takes only as long as its slowest device."""
    if len(addresses) == 1:
        return {addresses[0]: send(addresses[0])}
    results, futures = dict.fromkeys(addresses, NO_THREAD), []

    def run(address: str) -> None:
        results[address] = send(address)

    with ThreadPoolExecutor(len(addresses), thread_name_prefix="push") as pool:
        for address in addresses:
            with suppress(RuntimeError):  # No thread could start. The send stays queued for those that did.
                futures.append(pool.submit(run, address))
    for future in futures:
        future.result()
    return results


def send_unless_hanging(parcel: Parcel[Push], address: str) -> AttemptResult:
    """Send to a device, unless its service hangs and another call is already waiting for it.

    The window of several services stays open while one is down, so calls to that one could otherwise fill it.
    """
    service = parcel.providers[0].tenant_id, parcel.message.current_attempt.targets[address].service
    with hanging_lock:
        probe = hanging.get(service) or threading.Lock()
    if not probe.acquire(blocking=False):
        return NOT_ANSWERING
    try:
        started, result = time.monotonic(), send_to_device(parcel, address)
    finally:
        probe.release()
    with hanging_lock:
        if isinstance(result.outcome, Unknown | Outage) and time.monotonic() - started >= HANG_SECONDS:
            hanging[service] = hanging.get(service, probe)
        else:
            hanging.pop(service, None)
    return result


def send_to_device(parcel: Parcel[Push], address: str) -> AttemptResult:
    push = replace(parcel.message, only_to=frozenset([address]))
    providers = [provider for provider in parcel.providers if provider.type == push.target.type]
    if not providers:
        return AttemptResult(Rejected("no_provider", f"There is no {push.target.type} provider that it may use"))
    if push.target.type == FCM:
        return send_with_failover(replace(parcel, message=push, providers=providers))
    # Every key pair would call the same endpoint, so the next is tried only if this one is not the subscription's.
    result = AttemptResult(Accepted())
    for provider in providers:
        latest = send_with_failover(replace(parcel, message=push, providers=[provider]))
        result = replace(latest, calls=result.calls + latest.calls)
        if isinstance(result.outcome, Accepted) or result.outcome.code != WRONG_KEY:
            break
    return result


def job_result(parcel: Parcel[Push], results: Mapping[str, AttemptResult]) -> AttemptResult:
    """Return the job's result from its devices'. Those that took it, or refused it for good, are not tried again."""
    accepted: list[Accepted] = []
    refusals: list[Failure] = []
    owed: list[Failure] = []
    recipients, events = [], []
    for address, result in results.items():
        if isinstance(outcome := result.outcome, Accepted):
            accepted.append(outcome)
            recipients.append(RecipientOutcome(address, RecipientStatus.SENT, "", outcome.message_id))
        elif isinstance(outcome, Rejected | Declined):
            refusals.append(outcome)
            status = RecipientStatus.BOUNCED if outcome.code == DEAD else RecipientStatus.FAILED
            recipients.append(RecipientOutcome(address, status, outcome.reason))
            events.append(Event(status.value, address, f"{status.value}/{address}", outcome.reason))
        else:
            owed.append(outcome)
            recipients.append(RecipientOutcome(address, RecipientStatus.OWED, outcome.reason))
    calls = tuple(call for result in results.values() for call in result.calls)
    limits = [result.max_in_flight for result in results.values() if result.max_in_flight]
    if owed:
        outcome = failure_of_job(parcel, owed)
        if isinstance(outcome, Unconfirmed):
            limits.append(IN_FLIGHT_WHILE_SILENT)
    else:
        outcome = accepted[0] if accepted else refusals[0]
    if len(accepted) == len(results):
        recipients = []  # The job's own status says it all.
    return AttemptResult(outcome, calls, tuple(events), tuple(recipients), min(limits, default=None))


def failure_of_job(parcel: Parcel[Push], failures: list[Failure]) -> Failure:
    """Return the outcome of a try that left these devices owed.

    It may hold other jobs only if every device failed at one service. They could otherwise reach those that work.
    """
    failure = combined(failures)
    is_general = len(failures) == len(parcel.message.devices) and AND not in parcel.delivery.destination
    if is_general or parcel.delivery.test:
        return failure
    if failure.maybe_sent:
        return Unconfirmed(failure.code, failure.reason)
    is_brief_limit = isinstance(failure, AtLimit) and (failure.after or 0) <= backoff.LAST_PROBE
    if is_brief_limit or isinstance(failure, Postponed):
        return failure
    if all(isinstance(each, AccountFault) for each in failures):
        return Declined(failure.code, failure.reason)  # Once the account is fixed, a retry reaches just these devices.
    return Deferred(failure.code, failure.reason)
