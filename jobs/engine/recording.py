"""Stores the results of attempts. It is safe to repeat, because a job whose lease has changed is left alone."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from uuid import UUID

from django.utils import timezone

from jobs import recipients, sandbox
from jobs.channels import CHANNELS
from jobs.content import capture
from jobs.engine import blame, ordering, queries, transitions
from jobs.engine.blame import Blame
from jobs.engine.retries import retry_or_fail
from jobs.engine.sending import Result
from jobs.events import proved_sent, revise_endings, store_events, unsent_among
from jobs.models import INBOX, DeliveryLog, Job, State
from jobs.outcomes import (
    Accepted,
    AttemptResult,
    Call,
    Failure,
    RecipientOutcome,
    RecipientStatus,
    Rescheduled,
    TryLater,
)
from jobs.redaction import without_text
from notifykit.core.api.fields import storable
from notifykit.core.db.outages import is_outage
from notifykit.core.db.planning import prepared_transaction
from notifykit.core.db.sql import build, insert, update
from tenants.lifecycle import cached_tenant

MAX_EXCERPT_LENGTH = 1000
FIRST_LINES_KEPT = 20
LAST_LINES_KEPT = 80
NOT_STORED = TryLater("internal_error", "NotifyKit could not store it. The worker's log says why.")

logger = logging.getLogger(__name__)


def record(results: Sequence[Result]) -> None:
    """Store the results, or raise if the database is unavailable. A bad result does not hold up the others."""
    try:
        record_together(results)
    except Exception as error:
        if is_outage(error):
            raise
        first = results[0]
        ids = {"job_id": first.claim.job.id, "tenant_id": first.claim.job.tenant_id}
        outcome = NOT_STORED if is_yet_to_be_stored(first) else first.attempt.outcome
        bare = replace(first, attempt=AttemptResult(outcome), parcel=None)
        if len(results) > 1:
            for result in results:
                record([result])
        elif first != bare:
            logger.exception("Only the outcome of a job can be recorded", extra=ids)
            record([bare])
        else:
            logger.exception("A job cannot be recorded, so its lease will run out", extra=ids)


@prepared_transaction()
def record_together(results: Sequence[Result]) -> None:
    ordering.lock(result.claim.job for result in results)
    leases = queries.lock_leases([result.claim.job.id for result in results])
    ours: dict[Job, Result] = {}
    for result in results:
        is_redacted = leases.get((result.claim.job.id, result.claim.lease))
        if is_redacted is not None:  # The lease is still ours, so the job is as it was claimed.
            current = redacted(result) if is_redacted else result
            ours[copy(result.claim.job)] = current  # A copy, because this may be rolled back and repeated.

    ours |= failed_after_all(ours)
    for job, result in list(ours.items()):
        if isinstance(outcome := result.attempt.outcome, Rescheduled):
            transitions.reschedule(job, outcome)
            del ours[job]
    captured = {job: result for job, result in ours.items() if result.captured}
    if captured:
        mark_captured(captured)
    tried = {job: result for job, result in ours.items() if not result.only_captured}
    calls = [
        (job, call) for job, result in tried.items() for call in result.attempt.calls or [Call(result.attempt.outcome)]
    ]
    insert([log_of(job, call) for job, call in calls])
    if long_failing := [job.id for job in ours if job.failing_since]:
        trim_logs(long_failing)
    tests = [(job, result) for job, result in ours.items() if job.test and isinstance(result.attempt.outcome, Accepted)]
    insert([capture(job, result.delivery) for job, result in tests if result.delivery])
    recipients.save_outcomes((job, outcome) for job, result in ours.items() for outcome in result.attempt.recipients)

    # Turns skip a locked window, so the usual work, completing jobs, is done before any is locked.
    failures = complete_accepted(ours, calls)
    now, groups = timezone.now(), by_tenant_and_channel(tried.values())
    blames: dict[UUID, Blame] = {}
    for (tenant_id, channel), group in groups:
        blames |= blame.assign(tenant_id, channel, group, now)
    failed = {}
    for job, failure in failures.items():
        if ending := retry_or_fail(job, failure, blames.get(job.id, Blame()), now):
            failed[job] = ending
    if failed:
        transitions.end(failed=failed)

    events = store_events((job, event) for job, result in ours.items() for event in result.attempt.events)
    revise_endings([event for event in events if event.type == "failed" and event.job.state == State.COMPLETED])
    for (tenant_id, channel), group in groups:
        live = [result for result in group if not result.claim.job.test]
        sent = [(result.parcel, result.attempt) for result in live if result.parcel is not None]
        if sent and (tenant := cached_tenant(tenant_id)):
            CHANNELS[channel].record(tenant, sent)
    sandbox.keep_live_copies([capture(job, result.delivery) for job, result in captured.items() if result.delivery])


def is_yet_to_be_stored(result: Result) -> bool:
    """Return whether a result is accepted only on condition that its channel's `record` delivers the message."""
    job = result.claim.job
    is_live = not job.test and not result.only_captured
    return CHANNELS[job.channel].delivers_in_record and is_live and isinstance(result.attempt.outcome, Accepted)


def failed_after_all(results: Mapping[Job, Result]) -> dict[Job, Result]:
    """Return a new result for each job that is yet to be stored, and that its channel can no longer store."""
    parcels: dict[str, dict[Job, object]] = defaultdict(dict)
    for job, result in results.items():
        if is_yet_to_be_stored(result):
            parcels[job.channel][job] = result.parcel
    return {
        job: replace(results[job], attempt=AttemptResult(failure))
        for channel, accepted in parcels.items()
        for job, failure in CHANNELS[channel].undeliverable(accepted).items()
    }


def mark_captured(results: Mapping[Job, Result]) -> None:
    """Note on these jobs, in their logs and on their recipients that they went to the test inbox."""
    for job in results:
        job.captured = True
    update(Job, [job.id for job in results], captured=True)
    insert([log_of(job, Call(Accepted(), provider=INBOX)) for job in results])
    keys = ((job, key) for job, result in results.items() for key in result.captured)
    recipients.save_outcomes((job, RecipientOutcome(key, RecipientStatus.CAPTURED)) for job, key in keys)


def redacted(result: Result) -> Result:
    """Return the result without its text, because a person in the job was erased while it was in flight."""
    result.claim.job.redacted = True
    return replace(result, attempt=without_text(result.attempt), delivery=None)


def complete_accepted(results: Mapping[Job, Result], calls: Sequence[tuple[Job, Call]]) -> dict[Job, Failure]:
    """End the jobs that were accepted, or that an event proves were. Return the failures of the rest."""
    outcomes = {job: result.attempt.outcome for job, result in results.items()}
    failures = {job: outcome for job, outcome in outcomes.items() if isinstance(outcome, Failure)}
    accepted = {job: outcome.message_id for job, outcome in outcomes.items() if isinstance(outcome, Accepted)}
    accepted |= proved_sent(failures)
    for job in accepted:
        job.attempts += 1
    unsent = unsent_among(accepted)
    transitions.end(completed=[job for job in accepted if job not in unsent], failed=unsent, calls=calls)
    return {job: failure for job, failure in failures.items() if job not in accepted}


def by_tenant_and_channel(results: Iterable[Result]) -> list[tuple[tuple[UUID, str], list[Result]]]:
    """Return the groups in one order, in which every worker takes their locks."""
    groups = defaultdict(list)
    for result in results:
        groups[result.claim.job.tenant_id, result.claim.job.channel].append(result)
    return sorted(groups.items())


def trim_logs(job_ids: Sequence[UUID]) -> None:
    """Delete the middle of logs that a long outage has filled, except acceptances and the first unknown outcome."""
    lines = defaultdict(list)
    for line in DeliveryLog.objects.filter(job__in=job_ids).values_list("id", "job", "accepted", "unknown", named=True):
        lines[line.job].append(line)
    surplus = []
    for log in lines.values():
        first_unknown = next((line for line in log if line.unknown), None)
        middle = log[FIRST_LINES_KEPT:-LAST_LINES_KEPT]
        surplus += [line.id for line in middle if not line.accepted and line is not first_unknown]
    DeliveryLog.objects.filter(id__in=surplus).delete()


def log_of(job: Job, call: Call) -> DeliveryLog:
    outcome = call.outcome
    if isinstance(outcome, Failure) and outcome.maybe_sent:
        reason = f"{outcome.reason.rstrip('.')}. If it did arrive, a later try is a duplicate."
        outcome = replace(outcome, reason=reason)
    log = build(
        DeliveryLog,
        job_id=job.id,
        attempt=job.attempts + 1,
        accepted=isinstance(outcome, Accepted),
        unknown=isinstance(outcome, Failure) and outcome.maybe_sent,
        provider=call.provider,
        provider_name=call.provider_name,
        message_id=storable(outcome.message_id, 200) if isinstance(outcome, Accepted) else "",
        status_code=call.status_code,
        created_at=call.at,
        **({} if isinstance(outcome, Accepted) else transitions.error_fields(outcome)),
    )
    if not job.sensitive:  # The reply may echo the message.
        log.excerpt = storable(call.excerpt, MAX_EXCERPT_LENGTH)
    return log
