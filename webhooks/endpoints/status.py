"""Status events tell a tenant's own endpoints what became of its jobs, in the transaction that makes the change.

They have no ordering key and take no quota, so storing one waits for no lock.
"""

import logging
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from jobs.channels import Sender
from jobs.intake import enqueue
from jobs.models import Job, JobEvent, Recipient
from jobs.outcomes import FAILURE_EVENTS, Call
from notifykit.core.fields import Fields
from notifykit.core.logs import bare_traceback
from notifykit.core.outages import is_outage
from notifykit.core.sql import load, marks
from tenants.tenants import PLATFORM_ID, cached_tenant
from webhooks.endpoints.events import notification_for, payload_of
from webhooks.endpoints.schema import STATUS_EVENTS
from webhooks.models import Endpoint, endpoint_id_in

logger = logging.getLogger(__name__)


class Change(NamedTuple):
    name: str
    job: Job
    event: JobEvent | None = None


def report_endings(ended: Sequence[Job], calls: Sequence[tuple[Job, Call]]) -> None:
    report([Change(f"job.{job.state}", job) for job in ended])


def report_events(events: Sequence[JobEvent]) -> None:
    report([Change(f"{event.job.channel}.{event.type}", event.job, event) for event in events])


def report(changes: Sequence[Change]) -> None:
    by_tenant: dict[UUID, list[Change]] = defaultdict(list)
    for change in changes:
        job = change.job
        if change.name in STATUS_EVENTS and not (job.silent or job.test or job.tenant_id == PLATFORM_ID):
            by_tenant[job.tenant_id].append(change)
    if not by_tenant:
        return
    sql = f"SELECT * FROM webhooks_endpoint WHERE wants_status AND tenant_id IN {marks(by_tenant)}"
    for endpoint in load(Endpoint, sql, *by_tenant):
        if wanted := [change for change in by_tenant[endpoint.tenant_id] if change.name in endpoint.event_types]:
            try:
                tell(endpoint, wanted)
            except Exception as error:  # Losing the change itself would send its job again.
                if is_outage(error):
                    raise
                extra = {"tenant_id": endpoint.tenant_id, "trace": bare_traceback(error)}
                logger.error("Status events for %s were lost to %s", endpoint, type(error).__name__, extra=extra)


@transaction.atomic
def tell(endpoint: Endpoint, changes: Sequence[Change]) -> None:
    if (tenant := cached_tenant(endpoint.tenant_id)) is None:
        return
    recipients: dict[UUID, list[str]] = defaultdict(list)
    rows = Recipient.objects.filter(job__in=[change.job.id for change in changes if change.event is None])
    for job_id, key in rows.order_by("id").values_list("job", "key"):
        recipients[job_id].append(key)
    payloads = [payload_for(change, recipients[change.job.id]) for change in changes]
    enqueue(Sender(tenant), [notification_for(endpoint, payload, is_status=True) for payload in payloads])


def payload_for(change: Change, recipients: list[str]) -> str:
    name, job, event = change
    data: Fields = {
        "jobId": job.id,
        "type": job.channel,
        "status": job.status,
        "campaign": job.campaign or None,
        "endpointId": endpoint_id_in(job.destination),
    }
    if event:
        error = event.detail if event.type in FAILURE_EVENTS else ""  # That of a click is the link, which is content.
        data |= {"recipient": event.recipient or None, "errorCode": None, "errorMessage": error or None}
        return payload_of(name, data, event.occurred_at)
    data |= {"recipient": next(iter(recipients), None), "recipients": recipients}
    data |= {"errorCode": job.error_code or None, "errorMessage": job.error_message or None}
    return payload_of(name, data, job.finished_at or timezone.now())
