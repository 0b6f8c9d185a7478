"""A provider's post: checked, then parsed, then stored."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.events import digest, receive_events
from jobs.models import DeliveryLog, Job
from jobs.outcomes import Event
from notifykit.core.api.fields import storable
from notifykit.core.api.openapi.calls import SIGNED_POST, Received, documented
from notifykit.core.db.batches import BATCH
from notifykit.core.errors import TooLarge, Unauthorized
from providers.base import ADAPTERS, EventAdapter, ProviderEvent
from providers.credentials import unseal
from providers.models import Provider
from providers.routing import PLATFORM_PROVIDERS
from recipients.models import Suppression
from recipients.suppressions.lists import key_of, suppress_reported
from tenants.api import PublicAPIView
from tenants.lifecycle import PLATFORM_ID

# Which job a provider's event is about. A provider also reports on mail that we did not send.

ROUNDING = timedelta(seconds=1)  # SendGrid's times are in whole seconds.


def with_jobs(provider: Provider, events: Sequence[ProviderEvent]) -> Iterator[tuple[Job, ProviderEvent]]:
    message_ids = {event.message_id for event in events if event.message_id}
    logs = DeliveryLog.objects.filter(message_id__in=message_ids, message_id__gt="", provider=provider.type)
    sent = list(logs.values_list("message_id", "job_id"))
    named = {event.job_id for event in events if event.job_id} | {job_id for _, job_id in sent}
    jobs = {job.id: job for job in jobs_open_to(provider).filter(id__in=named)}
    by_message_id = {message_id: jobs[job_id] for message_id, job_id in sent if job_id in jobs}
    for event in events:
        job = (jobs.get(event.job_id) if event.job_id else None) or by_message_id.get(event.message_id)
        if job := job or job_of_late_bounce(provider, event):
            yield job, event


def jobs_open_to(provider: Provider) -> QuerySet[Job]:
    whose = Q(tenant=provider.tenant_id)
    if provider.tenant_id == PLATFORM_ID:
        whose |= Q(destination=PLATFORM_PROVIDERS)
    return Job.objects.filter(whose, channel="email", test=False)


def job_of_late_bounce(provider: Provider, event: ProviderEvent) -> Job | None:
    """A bounce that names only an address belongs to the last email that this provider took for it before then.

    Being stored on a job is what makes its replay harmless, so one that fits no job suppresses nobody.
    """
    if event.job_id or event.message_id or event.suppress != Suppression.Reason.HARD_BOUNCE:
        return None
    to_address = jobs_open_to(provider).filter(recipients__key=event.recipient)
    if to_address.filter(events__key=digest(event.key)).exists():
        return None
    taken = to_address.filter(logs__provider=provider.type, logs__accepted=True)
    return taken.filter(created_at__lt=event.occurred_at + ROUNDING).order_by("-id").first()


def receive_post(tenant_id: str, provider_type: str, headers: Mapping[str, str], body: bytes) -> None:
    """One refusal stands for every cause, so that it does not tell which tenants and providers exist."""
    adapter, provider = ADAPTERS[provider_type], provider_of(tenant_id, provider_type)
    secret = unseal(provider).get("eventSecret") if provider else None
    if not (provider and secret and isinstance(adapter, EventAdapter) and adapter.is_genuine(secret, headers, body)):
        raise Unauthorized("This event could not be verified with the provider's eventSecret")
    events = adapter.parse_events(headers, body)
    for start in range(0, len(events), BATCH):
        batch = [in_our_terms(provider, event) for event in events[start : start + BATCH]]
        if matched := list(with_jobs(provider, batch)):
            store(matched)


def provider_of(tenant_id: str, provider_type: str) -> Provider | None:
    try:
        tenant = UUID(tenant_id)
    except ValueError:
        return None
    return Provider.objects.filter(tenant=tenant, type=provider_type).first()


def in_our_terms(provider: Provider, event: ProviderEvent) -> ProviderEvent:
    recipient = storable(event.recipient, 320)
    address = key_of(recipient)
    return replace(
        event,
        key=f"{provider.type}/{event.key}",
        recipient=address or recipient,
        message_id=storable(event.message_id, 200),
        suppress=event.suppress if address else "",
    )


@transaction.atomic
def store(matched: Sequence[tuple[Job, ProviderEvent]]) -> None:
    """Only an event that is new suppresses, so a replay cannot undo a tenant's removal of the address."""
    stored = receive_events([(job, as_job_event(event)) for job, event in matched])
    new = {(row.job_id, row.key) for row in stored}
    lists: dict[UUID, list[tuple[UUID, str, str]]] = defaultdict(list)
    for job, event in matched:
        if event.suppress and (job.id, digest(event.key)) in new:
            lists[job.tenant_id].append((job.id, event.recipient, event.suppress))
    for tenant_id in sorted(lists):
        suppress_reported(tenant_id, lists[tenant_id])


def as_job_event(event: ProviderEvent) -> Event:
    return Event(
        event.type,
        event.recipient,
        event.key,
        event.detail,
        event.occurred_at,
        from_provider=True,
        message_id=event.message_id,
        unsent=event.unsent,
    )


MAX_POST_BYTES = 2 * 2**20  # SendGrid's, the largest, are cut at about 768 KB.


class EventSetupSerializer(serializers.Serializer[Any]):
    url = serializers.CharField(help_text="Where the provider must post its events.")
    status = serializers.ChoiceField(["registered", "registering", "manual", "not_set_up"])
    problem = serializers.CharField(allow_null=True)


class ProviderEventsView(PublicAPIView):
    @documented("Receive provider events", takes=SIGNED_POST, gives=Received, errors=[401, 503])
    def post(self, request: Request, provider_type: str, tenant_id: str) -> Response:
        """Verified by the provider's own scheme, with the provider's `eventSecret`."""
        body = request.read(MAX_POST_BYTES + 1)
        if len(body) > MAX_POST_BYTES:
            raise TooLarge(f"The request is larger than {MAX_POST_BYTES // 2**20} MB")
        receive_post(tenant_id, provider_type.upper(), request.headers, body)
        return Response({"received": True})
