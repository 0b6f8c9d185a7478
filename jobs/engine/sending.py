"""Calls a channel for claimed jobs. An exception in the channel fails that one job."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from jobs.channels import CHANNELS, Delivery
from jobs.content import delivery_of
from jobs.echoes import without_echoes
from jobs.engine import queries
from jobs.engine.claiming import Claim
from jobs.events import count_unsent_copies
from jobs.models import Job
from jobs.outcomes import SERVER_BUSY, AttemptResult, Postponed, Rejected
from jobs.recipients import owed_by_job
from notifykit.core.db.outages import is_outage
from notifykit.core.logging import bare_traceback
from notifykit.core.net.sockets import is_shortage
from tenants.lifecycle import cached_tenant

ERASED = Rejected("erased", "Its recipient was erased as it was about to be sent")

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Prepared:
    claim: Claim
    parcel: object
    delivery: Delivery


@dataclass(frozen=True, slots=True)
class Result:
    """A claim and its attempt, to be recorded. It has no `parcel` if the channel did not finish the attempt."""

    claim: Claim
    attempt: AttemptResult
    parcel: object = None
    delivery: Delivery | None = None


def prepare(claims: Sequence[Claim]) -> Sequence[Prepared | Result]:
    """Make one lane's claims ready to send. Raise only if the database is unavailable."""
    try:
        return prepare_together(claims)
    except Exception as error:
        if is_outage(error):
            raise
        if len(claims) == 1:
            return [Result(claims[0], crashed(claims[0].job, error, maybe_sent=False))]
        return [item for claim in claims for item in prepare([claim])]


def send(prepared: Prepared) -> Result:
    job = prepared.claim.job
    channel = CHANNELS[job.channel]
    try:
        attempt = channel.simulate(prepared.parcel) if job.test else channel.send(prepared.parcel)
    except Exception as error:
        return Result(prepared.claim, crashed(job, error, maybe_sent=not job.test))
    attempt = without_echoes(attempt, prepared.delivery, sensitive=job.sensitive)
    return Result(prepared.claim, attempt, prepared.parcel, prepared.delivery)


def prepare_together(claims: Sequence[Claim]) -> Sequence[Prepared | Result]:
    lane = claims[0].job.lane
    if (tenant := cached_tenant(lane.tenant_id)) is None:
        raise LookupError("The tenant has been deleted")
    contents = queries.contents([claim.job.id for claim in claims])
    if erased := [claim for claim in claims if claim.job.id not in contents]:
        rest = [claim for claim in claims if claim not in erased]
        return [*(Result(claim, AttemptResult(ERASED)) for claim in erased), *(prepare(rest) if rest else ())]
    tried = [claim.job.id for claim in claims if claim.job.started_at]
    owed = owed_by_job(tried) if tried else {}  # Even an empty query is slow for the ORM to build.
    unsent = count_unsent_copies(owed.keys()) if owed else {}
    deliveries = [
        # Each is taken out as it is decrypted, so that the turn's messages are not all held twice.
        delivery_of(job, contents.pop(job.id), owed=owed.get(job.id), unsent_copies=unsent.get(job.id, 0))
        for job in (claim.job for claim in claims)
    ]
    parcels = CHANNELS[lane.channel].prepare(tenant, deliveries)
    return [Prepared(*parts) for parts in zip(claims, parcels, deliveries, strict=True)]


def crashed(job: Job, error: Exception, *, maybe_sent: bool) -> AttemptResult:
    """Log a channel's exception, and return a result that fails the job, or postpones it if this server ran short."""
    # An exception's text may quote a header or a body, so only its type and its place are kept.
    name = type(error).__name__
    extra = {"job_id": job.id, "tenant_id": job.tenant_id, "trace": bare_traceback(error)}
    logger.error("Sending job %s raised %s", job.id, name, extra=extra)
    if isinstance(error, MemoryError) or is_shortage(error):
        reason = "NotifyKit was short of memory or open files"
        return AttemptResult(Postponed(SERVER_BUSY, reason, maybe_sent=maybe_sent))
    reason = f"NotifyKit met an unexpected {name}. The worker's log says where."
    return AttemptResult(Rejected("internal_error", reason))
