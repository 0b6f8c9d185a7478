"""Write down what came of attempts. It is safe to repeat: a job whose lease has passed on is left alone."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from datetime import datetime
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from jobs import ordering, statements, transitions, windows
from jobs.channels import CHANNELS
from jobs.content import inbox_copy
from jobs.events import proved_sent, store_events
from jobs.models import DeliveryLog, Job, State, Window
from jobs.outcomes import Accepted, AccountFault, Call, Failure, Rejected, Report, Throttled, Unknown
from jobs.redaction import without_text
from jobs.sending import Result
from jobs.tickets import ring
from notifykit.core.fields import storable
from notifykit.core.outages import is_outage
from notifykit.core.sql import insert, update
from tenants.tenants import cached_tenant

MAX_EXCERPT_LENGTH = 1000

logger = logging.getLogger(__name__)


def record(results: Sequence[Result]) -> None:
    """Raises only when the database is away. One result that cannot be stored does not hold up the others."""
    try:
        record_together(results)
    except Exception as error:
        if is_outage(error):
            raise
        first = results[0]
        ids = {"job_id": first.claim.job.id, "tenant_id": first.claim.job.tenant_id}
        if len(results) > 1:
            for result in results:
                record([result])
        elif (bare := Result(first.claim, Report(first.report.outcome), delivery=first.delivery)) != first:
            logger.exception("Only the outcome of a job can be recorded", extra=ids)
            record([bare])
        else:
            logger.exception("A job cannot be recorded, so its lease will run out", extra=ids)


@transaction.atomic
def record_together(results: Sequence[Result]) -> None:
    ordering.lock(result.claim.job for result in results)
    leases = statements.lock_leases([result.claim.job.id for result in results])
    results = [redacted(one) if leases.get((one.claim.job.id, one.claim.lease)) else one for one in results]
    # While its lease stands, a job is as it was claimed. It is copied because this may be rolled back and repeated.
    ours = {copy(one.claim.job): one for one in results if (one.claim.job.id, one.claim.lease) in leases}

    calls = [(job, call) for job, result in ours.items() for call in calls_in(result.report)]
    insert([log_of(job, call) for job, call in calls])
    rehearsed = [(job, one) for job, one in ours.items() if job.test and isinstance(one.report.outcome, Accepted)]
    insert([inbox_copy(job, result.delivery) for job, result in rehearsed if result.delivery])
    move_on(ours, calls)
    store_events((job, event) for job, result in ours.items() for event in result.report.events)

    by_channel: dict[tuple[UUID, str], list[Result]] = defaultdict(list)
    for result in results:
        if ours.get(result.claim.job) is result:
            by_channel[result.claim.job.tenant_id, result.claim.job.channel].append(result)
    for (tenant_id, channel), group in sorted(by_channel.items()):
        update_windows(tenant_id, channel, group)
        sent = [(one.parcel, one.report) for one in group if one.parcel is not None and not one.claim.job.test]
        if sent and (tenant := cached_tenant(tenant_id)):
            CHANNELS[channel].record(tenant, sent)


def redacted(result: Result) -> Result:
    """A person in the job may have been erased while it was in flight."""
    result.claim.job.redacted = True
    return replace(result, report=without_text(result.report), delivery=None)


def move_on(results: dict[Job, Result], calls: Sequence[tuple[Job, Call]]) -> None:
    completed: list[Job] = []
    failed: dict[Job, Failure] = {}
    proved = proved_sent([job for job, result in results.items() if not isinstance(result.report.outcome, Accepted)])
    for job, result in results.items():
        outcome = Accepted() if job.id in proved else result.report.outcome
        job.attempts += not isinstance(outcome, Throttled)
        match outcome:
            case Accepted():
                completed.append(job)
            case Throttled():
                transitions.release(job, outcome, state=State.READY)
                ring([job.lane])
            case Unknown() if job.at_most_once:
                failed[job] = transitions.left_unknown(outcome)
            case Rejected() | AccountFault():
                failed[job] = outcome
            case _ if job.attempts >= job.max_attempts:
                failed[job] = outcome
            case _:
                transitions.back_off(job, outcome)
    transitions.end(completed=completed, failed=failed, calls=calls)


def update_windows(tenant_id: UUID, channel: str, results: Sequence[Result]) -> None:
    now, names = timezone.now(), {result.claim.job.destination for result in results}
    for window in statements.lock_windows(tenant_id, channel, names):
        before = dict(vars(window))
        for result in results:
            claim, report = result.claim, result.report
            # A job that was turned down without a call says nothing of its destination, and neither does a rehearsal.
            if claim.job.destination == window.destination and (
                report.calls or not isinstance(report.outcome, Rejected)
            ):
                outcome = Accepted() if claim.job.test else report.outcome
                windows.learn(window, claim.job.id, outcome, crowded=claim.crowded, now=now)
        if changed := {name for name, value in vars(window).items() if value != before[name]}:
            save_window(window, changed, now)


def save_window(window: Window, changed: set[str], now: datetime) -> None:
    if changed == {"size"}:  # The usual case.
        update(Window, [window.id], size=window.size, changed_at=now)
    else:
        window.changed_at = now
        window.save()


def calls_in(report: Report) -> Sequence[Call]:
    return report.calls or [Call(report.outcome)]


def log_of(job: Job, call: Call) -> DeliveryLog:
    outcome = call.outcome
    if isinstance(outcome, Unknown):
        reason = f"{outcome.reason.rstrip('.')}. If it did arrive, a later try is a duplicate."
        outcome = replace(outcome, reason=reason)
    return DeliveryLog(
        job_id=job.id,
        attempt=job.attempts + 1,
        accepted=isinstance(outcome, Accepted),
        unknown=isinstance(outcome, Unknown),
        provider=call.provider,
        message_id=storable(outcome.message_id, 200) if isinstance(outcome, Accepted) else "",
        status_code=call.status_code,
        excerpt=storable(call.excerpt, MAX_EXCERPT_LENGTH),
        created_at=call.at,
        **({} if isinstance(outcome, Accepted) else transitions.error_fields(outcome)),
    )
