"""A provider's post: checked, then parsed, then stored."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from uuid import UUID

from django.db import transaction

from jobs.events import digest, receive_events
from jobs.models import Job
from jobs.outcomes import Event
from notifykit.core.batches import BATCH
from notifykit.core.errors import Unauthorized
from notifykit.core.fields import storable
from providers.adapters import ADAPTERS, EventAdapter, ProviderEvent
from providers.credentials import unseal
from providers.events.matching import with_jobs
from providers.models import Provider
from providers.suppressions.lists import key_of, suppress_reported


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
