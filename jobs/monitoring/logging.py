"""Logs what happens to jobs, once it is committed. It logs error codes only: a reason may quote a message."""

import logging
from collections.abc import Iterable, Sequence
from functools import partial
from uuid import UUID

from django.db import transaction

from jobs.idempotency import Receipt
from jobs.models import Job, State
from jobs.outcomes import STOPPED, Call, Failure

logger = logging.getLogger("jobs.journal")  # Operators filter their logs by this name.


def log_accepted(tenant_id: UUID, receipts: Iterable[Receipt]) -> None:
    """Log new jobs. Call it on their request's thread, whose id the lines carry. A listener may run on another's."""
    if logger.isEnabledFor(logging.DEBUG):
        for job_id, channel, duplicate in receipts:
            if not duplicate:
                log(logging.DEBUG, "Job accepted", Job(id=job_id, tenant_id=tenant_id, channel=channel))


def log_results(ended: Sequence[Job], calls: Sequence[tuple[Job, Call]]) -> None:
    for job, call in calls:
        if isinstance(call.outcome, Failure) and call.outcome.code != STOPPED:
            code, status = call.outcome.code, call.status_code
            log(logging.INFO, "Attempt failed", job, provider=call.provider_name, code=code, status=status)
    for job in ended:
        if job.was_stopped:
            log(logging.INFO, "Job stopped", job)
        elif job.state == State.FAILED:
            log(logging.WARNING, "Job failed", job, attempts=job.attempts, code=job.error_code)
        else:
            log(logging.DEBUG, f"Job {job.state}", job, attempts=job.attempts)


def log(level: int, message: str, job: Job, **fields: object) -> None:
    if logger.isEnabledFor(level):
        extra = {"job_id": job.id, "tenant_id": job.tenant_id, "channel": job.channel, **fields}
        transaction.on_commit(partial(logger.log, level, message, extra=extra))
