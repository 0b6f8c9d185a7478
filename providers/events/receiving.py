"""Verify a provider's request, find the job that each event in it is about, and store the event there."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from jobs.events import digest, receive_events
from jobs.models import DeliveryLog, Job
from notifykit.core.db.batches import BATCH_SIZE, delete_in_batches
from notifykit.core.errors import Unauthorized
from notifykit.core.ids import parse_id
from providers.events.base import EventAdapter, Keyword, Post, ProviderEvent, Token, on_keywords
from providers.events.registering import events_url
from providers.http import Body
from providers.models import EventToken, Provider
from providers.routing import PLATFORM_PROVIDERS
from recipients.channel import topic_keys_of
from recipients.models import Suppression
from recipients.suppressions.lists import Entry, suppress_reported
from tenants.lifecycle import PLATFORM_ID

ROUNDING = timedelta(seconds=1)  # Some providers' times are in whole seconds.
CLOCK_MARGIN = timedelta(hours=1)  # A token's row outlasts it, even if the machine that purges is ahead.


def receive_post(tenant_id: str, name: str, headers: Mapping[str, str], body: bytes, query: str = "") -> Body | None:
    """Act on a post, and return the reply that its provider expects, if that is not the usual one."""
    # One refusal stands for every cause, so that it does not tell which tenants and providers exist.
    refusal = Unauthorized("This event could not be verified with the provider's eventSecret or topicArn")
    provider = provider_of(tenant_id, name)
    if provider is None or not isinstance(adapter := provider.adapter, EventAdapter):
        raise refusal
    credentials, post = provider.unseal(), Post(headers, body, events_url(provider), query)
    if not (credentials.get(adapter.event_field) and adapter.is_genuine(credentials, post)):
        raise refusal
    if token := adapter.token_in(post):
        is_its_own = bind_token(token)
        if not is_its_own:
            raise refusal
    adapter.answer_handshake(credentials, post)
    events = adapter.parse_events(post)
    for start in range(0, len(events), BATCH_SIZE):
        if matched := list(with_jobs(provider, events[start : start + BATCH_SIZE])):
            store(provider, matched)
    if keywords := adapter.keywords_in(credentials, post):
        on_keywords[provider.channel](provider.tenant_id, keywords)
    return adapter.event_reply


def provider_of(tenant_id: str, name: str) -> Provider | None:
    if not (tenant := parse_id(tenant_id)):
        return None
    providers = Provider.objects.filter(tenant=tenant)
    return next((provider for provider in providers if provider.is_called(name)), None)


@transaction.atomic
def bind_token(token: Token) -> bool:
    """Bind a new token to its content, and return whether this is the content that it first came with.

    Tokens are not kept by tenant, because tenants who share an account at a provider share its signing key too.
    """
    first = {"content": digest(token.content), "expires_at": token.expires_at}
    row, _ = EventToken.objects.get_or_create(token=digest(token.value), defaults=first)
    return row.content == first["content"]


def purge_event_tokens() -> Iterator[None]:
    yield from delete_in_batches(EventToken.objects.filter(expires_at__lt=timezone.now() - CLOCK_MARGIN))


def with_jobs(provider: Provider, events: Sequence[ProviderEvent]) -> Iterator[tuple[Job, ProviderEvent]]:
    """Yield each event with its job. A provider also reports on messages that we did not send, and those have none."""
    message_ids = {event.message_id for event in events if event.message_id}
    logs = DeliveryLog.objects.filter(message_id__in=message_ids, message_id__gt="", provider=provider.type)
    sent = list(logs.values_list("message_id", "job_id"))
    named = {event.job_id for event in events if event.job_id} | {job_id for _, job_id in sent}
    jobs = {job.id: job for job in jobs_open_to(provider).filter(id__in=named)}
    by_message_id = {message_id: jobs[job_id] for message_id, job_id in sent if job_id in jobs}
    for event in events:
        # An event that names a job is about no other. At Mailgun, two senders can choose the same message id.
        job = jobs.get(event.job_id) if event.job_id else by_message_id.get(event.message_id)
        if job := job or job_of_late_bounce(provider, event):
            yield job, event


def jobs_open_to(provider: Provider) -> QuerySet[Job]:
    whose = Q(tenant=provider.tenant_id)
    if provider.tenant_id == PLATFORM_ID:
        whose |= Q(destination=PLATFORM_PROVIDERS)
    return Job.objects.filter(whose, channel=provider.channel, test=False)


def job_of_late_bounce(provider: Provider, event: ProviderEvent) -> Job | None:
    """Return the job of a bounce that names only an address: the last that such a provider took for it before then.

    Being stored on a job is what makes its replay harmless, so one that fits no job suppresses nobody.
    """
    if event.job_id or event.message_id or event.suppress != Suppression.Reason.HARD_BOUNCE:
        return None
    to_address = jobs_open_to(provider).filter(recipients__key=event.recipient)
    if to_address.filter(events__key=digest(event.key)).exists():
        return None
    taken = to_address.filter(logs__provider=provider.type, logs__accepted=True)
    return taken.filter(created_at__lt=event.occurred_at + ROUNDING).order_by("-id").first()


@transaction.atomic
def store(provider: Provider, matched: Sequence[tuple[Job, ProviderEvent]]) -> None:
    """Store events. Only a new one suppresses, so a replay cannot undo a tenant's removal of the address."""
    stored = receive_events(matched)
    new = {(row.job_id, row.key) for row in stored}
    reports: dict[UUID, list[tuple[UUID, Entry]]] = defaultdict(list)
    listing = [(job, event) for job, event in matched if event.suppress and (job.id, digest(event.key)) in new]
    leaving = [job for job, event in listing if event.suppress == Suppression.Reason.UNSUBSCRIBE]
    topics = topic_keys_of(leaving) if leaving else {}
    for job, event in listing:
        if event.suppress == Suppression.Reason.REPLIED_STOP:
            on_keywords[provider.channel](job.tenant_id, [stop_behind(job, event)])
            continue
        reports[job.tenant_id].append((job.id, Entry(event.recipient, event.suppress)))
        # A provider's own link does not say how much they meant to leave, so they leave the message's topic too.
        if event.suppress == Suppression.Reason.UNSUBSCRIBE and (topic := topics.get(job.id)):
            reports[job.tenant_id].append((job.id, Entry(event.recipient, event.suppress, topic=topic)))
    for tenant_id in sorted(reports):
        suppress_reported(tenant_id, provider.channel, reports[tenant_id])


def stop_behind(job: Job, event: ProviderEvent) -> Keyword:
    """Return the STOP for which a message was refused. It dates from the send, so a START since then outranks it."""
    calls = job.logs.filter(Q(message_id=event.message_id) | Q(unknown=True))
    sent_at = calls.values_list("created_at", flat=True).last() or event.occurred_at
    return Keyword(event.recipient, stops=True, key=event.key, sent_at=sent_at)
