"""What a tenant can do to its endpoints. Locks go in one order: the tenant, the endpoint's window, the endpoint."""

from datetime import datetime
from functools import partial
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from jobs import destinations
from jobs.actions import end_backoffs, fail, in_batches, retry_job, send_now
from jobs.channels import Caller
from jobs.content import shown_parts
from jobs.excerpts import MASK
from jobs.intake import enqueue
from jobs.models import PENDING, WAITS_FOR_AN_ENDPOINT, Job, Pause, State
from jobs.outcomes import Rejected
from jobs.pauses import resume
from jobs.search import jobs_of
from notifykit.core.api.fields import Fields, validated
from notifykit.core.api.parsing import RawJson
from notifykit.core.db.batches import batches_of_ids
from notifykit.core.errors import Conflict, Invalid, NotFound, truncate
from operations.bulk import retry_each
from operations.kinds import Kind, Run, Steps
from tenants.lifecycle import lock_tenant_row
from tenants.models import Tenant
from webhooks import signing
from webhooks.catalogue import catalogue_of, check_patterns
from webhooks.endpoints.events import payload_of, report_endpoint, request_for
from webhooks.endpoints.schema import DISABLED, TEST_EVENT, EndpointOptions, status_events
from webhooks.models import CHANNEL, Endpoint
from webhooks.sending import to_webhook

MAX_ENDPOINTS = 10_000
MAX_PER_CONSUMER = 100  # And so the most jobs that one event can make.
MAX_FOR_STATUS = 5
DELETED = Rejected("endpoint_deleted", "Its endpoint was deleted")
MISSING = "There is no endpoint with this id"


def endpoints_of(tenant: Tenant, consumer: str | None = None) -> QuerySet[Endpoint]:
    return tenant.endpoints.all() if consumer is None else tenant.endpoints.filter(consumer=consumer)


def find_endpoint(tenant: Tenant, endpoint_id: UUID | str, consumer: str | None = None) -> Endpoint:
    try:
        return endpoints_of(tenant, consumer).get(id=UUID(str(endpoint_id)))
    except (ValueError, Endpoint.DoesNotExist):
        raise NotFound(MISSING) from None


@transaction.atomic
def create_endpoint(tenant: Tenant, fields: Fields, *, most: int | None = None) -> tuple[Endpoint, str]:
    """Create an endpoint from the validated fields of `NewEndpoint`, and return it and its secret.

    `most` is a lower limit on the number that its consumer has.
    """
    lock_tenant_row(tenant.id)
    endpoint = Endpoint(tenant=tenant, consumer=fields.get("consumer", ""), event_types=[])
    if tenant.endpoints.count() >= MAX_ENDPOINTS:
        raise Invalid(f"A tenant can have at most {MAX_ENDPOINTS:,} endpoints")
    siblings = endpoints_of(tenant, endpoint.consumer).count()
    if most and siblings >= most:
        raise Invalid(f"You can have at most {most} endpoints. Delete one first")
    if siblings >= MAX_PER_CONSUMER:
        raise Invalid(f"At most {MAX_PER_CONSUMER} endpoints can share a consumer, or have none", field="consumer")
    endpoint.target = fields["url"]
    subscribe(endpoint, fields["eventTypes"])
    set_options(endpoint, fields)
    endpoint.save(force_insert=True)
    return endpoint, rotate_endpoint_secret(endpoint, secret=fields.get("secret"))


@transaction.atomic
def change_endpoint(endpoint: Endpoint, fields: Fields, *, version: str = "") -> Endpoint:
    """Apply the validated fields of `EndpointChange`. Waiting jobs follow a new URL, but headers stay behind.

    Given the `version` that its editor saw, raise `Conflict` if the endpoint has changed since.
    """
    lock_tenant_row(endpoint.tenant_id)
    destinations.lock(*window_of(endpoint))
    lock_and_reload(endpoint)
    if version and version != endpoint.version:
        message = "This endpoint was changed after you opened the page. Save again to replace that."
        raise Conflict(f"{message} {in_words(endpoint)}")
    was_enabled, old, old_headers = endpoint.enabled, endpoint.target, endpoint.headers
    # The URL is shown without its login, so sending back what was shown must not drop that.
    new = fields.get("url", old)
    moved = new.url != old.url or bool(new.login and new.login != old.login)
    if new.origin != old.origin:
        fields = fields | {"headers": without_stored(fields.get("headers", {}))}
    if moved:
        endpoint.target = new
    set_options(endpoint, fields)
    if "eventTypes" in fields:
        subscribe(endpoint, fields["eventTypes"])
    if fields.get("enabled", was_enabled) != was_enabled:
        endpoint.disabled_reason = Endpoint.Off.MANUAL if was_enabled else ""
    starts_again = moved or endpoint.headers != old_headers or not was_enabled
    if starts_again:
        endpoint.failing_since = endpoint.failed_at = None
    endpoint.save()
    if not endpoint.enabled:
        destinations.switch_off(*window_of(endpoint))
    elif starts_again:
        destinations.switch_on(*window_of(endpoint))
    return endpoint


def in_words(endpoint: Endpoint) -> str:
    parts = [
        f"It now goes to {truncate(endpoint.url, 200)}, for {truncate(', '.join(endpoint.event_types), 200)}",
        endpoint.headers and f"with the headers {truncate(', '.join(endpoint.headers), 100)}",
        endpoint.rate_limit and f"at most {endpoint.rate_limit}",
        endpoint.description and f"described as “{truncate(endpoint.description, 200)}”",
    ]
    return ", ".join(str(part) for part in parts if part)


def without_stored(headers: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if value != MASK}


def set_options(endpoint: Endpoint, fields: Fields) -> None:
    """Apply the fields of `EndpointOptions`, once the endpoint has its URL. The caller saves it."""
    endpoint.description = fields.get("description", endpoint.description)
    if "headers" in fields and fields["headers"] != endpoint.masked_headers:
        endpoint.headers = unmasked(fields["headers"], endpoint.headers)
    if endpoint.target.login and "authorization" in map(str.lower, endpoint.headers):
        raise Invalid("must not hold a login when there is an Authorization header", field="url")
    if "rateLimit" in fields:
        before, rate = endpoint.rate_limit, fields["rateLimit"] or {}
        endpoint.rate_count, endpoint.rate_seconds = rate.get("count"), rate.get("seconds")
        if endpoint.rate_limit != before:
            destinations.set_limit(*window_of(endpoint), endpoint.rate_limit)


def unmasked(given: dict[str, str], stored: dict[str, str]) -> dict[str, str]:
    """Return the headers with the stored value in place of each masked one."""
    values = {name.lower(): value for name, value in stored.items()}
    for name, value in given.items():
        if value == MASK and name.lower() not in values:
            raise Invalid(f"{name[:100]} has no stored value, so give one", field="headers")
    headers = {name: values[name.lower()] if value == MASK else value for name, value in given.items()}
    return dict(validated(EndpointOptions, {"headers": headers})["headers"])  # Only now is their size known.


def delete_endpoint(endpoint: Endpoint) -> None:
    """Delete an endpoint and fail its waiting jobs. Its window stays open, so that any job missed fails in its turn."""
    with transaction.atomic():
        destinations.set_limit(*window_of(endpoint), None)
        destinations.switch_on(*window_of(endpoint))
        lock_and_reload(endpoint)
        Endpoint.objects.filter(id=endpoint.id).delete()
    for pause in pauses_naming(endpoint):
        resume(pause)
    in_batches(partial(fail, failure=DELETED), jobs_to(endpoint).filter(state__in=PENDING))


def switch_off(endpoint: Endpoint, reason: Endpoint.Off, error: str) -> None:
    """Switch an endpoint off for what it has answered, and send the status event. The caller has locked its window."""
    endpoint.disabled_reason = reason
    endpoint.save(update_fields=["disabled_reason"])
    destinations.switch_off(*window_of(endpoint))
    report_endpoint(DISABLED, endpoint, since=endpoint.failing_since, error=error)


def pauses_naming(endpoint: Endpoint) -> QuerySet[Pause]:
    return Pause.objects.filter(tenant=endpoint.tenant_id, by=Pause.By.TENANT, destination=endpoint.destination)


def own_pauses(endpoint: Endpoint) -> QuerySet[Pause]:
    """Return the pauses that its tenant has put on this endpoint by name, for every type of event."""
    return pauses_naming(endpoint).filter(event_type="")


def resume_endpoint(endpoint: Endpoint) -> None:
    for pause in own_pauses(endpoint):
        resume(pause)


@transaction.atomic
def rotate_endpoint_secret(endpoint: Endpoint, *, secret: str | None = None, immediately: bool = False) -> str:
    lock_and_reload(endpoint)
    return signing.replace_secret(endpoint.secrets, endpoint.owner("secret"), secret=secret, immediately=immediately)


def current_secret(endpoint: Endpoint) -> str:
    if (row := endpoint.secrets.filter(expires_at=None).first()) is None:
        raise NotFound(MISSING)
    return signing.unseal(row.sealed, endpoint.owner("secret"))


def send_test_event(endpoint: Endpoint, event_type: str = TEST_EVENT, *, counted: bool = True) -> UUID:
    """Send a test event as an ordinary job, whatever types the endpoint subscribes to, and return the job's id."""
    data: object = {"endpointId": endpoint.id}
    if event_type != TEST_EVENT:
        if (entry := catalogue_of(endpoint.tenant).filter(name=event_type).first()) is None:
            raise Invalid("is not in the catalogue", field="eventType")
        data = RawJson(entry.example or "{}")
    return send_one(endpoint, event_type, payload_of(event_type, data, timezone.now()), counted=counted)


def send_again(job: Job) -> UUID:
    """Have an event's job tried now, and return the job's id. One that was delivered is copied, using no quota."""
    endpoint = find_endpoint(job.tenant, str(job.endpoint_id))
    if job.state == State.FAILED:
        retry_job(job)
    elif job.state != State.COMPLETED:
        send_now(job)
    elif (parts := shown_parts(job)) is None:
        raise Conflict("This event's content is no longer kept, so it cannot be sent again", code="erased")
    else:
        return send_one(endpoint, job.event_type, to_webhook(*parts, secret=None).payload.decode(), counted=False)
    return job.id


def send_one(endpoint: Endpoint, event_type: str, payload: str, *, counted: bool) -> UUID:
    return enqueue(Caller(endpoint.tenant), [request_for(endpoint, event_type, payload, counted=counted)])[0].job_id


def replay_run(endpoint: Endpoint, since: datetime, *, with_waiting: bool = False) -> Run:
    """Return the input of `REPLAY`. `with_waiting` also takes events that wait for their next try."""
    fields: Fields = {"endpoint": str(endpoint.id), "since": since.isoformat()}
    return Run(endpoint.tenant, fields | {"withWaiting": True} if with_waiting else fields)


def subscribe(endpoint: Endpoint, event_types: list[str]) -> None:
    named = [name for name in event_types if name in status_events()]
    if endpoint.consumer:
        # It may keep a name that was an ordinary type when it subscribed, but it gets no status event.
        if added := [name for name in named if name not in endpoint.event_types]:
            raise Invalid(f"{added[0]} is a status event, only for endpoints with no consumer", field="eventTypes")
        named = []
    others = Endpoint.objects.filter(tenant=endpoint.tenant_id, wants_status=True).exclude(id=endpoint.id)
    if named and others.count() >= MAX_FOR_STATUS:
        raise Invalid(f"At most {MAX_FOR_STATUS} endpoints can subscribe to status events", field="eventTypes")
    check_patterns(endpoint.tenant, [pattern for pattern in event_types if pattern not in endpoint.event_types])
    endpoint.event_types, endpoint.wants_status = event_types, bool(named)


def replay_failures(run: Run) -> Steps[Fields]:
    """Retry the endpoint's jobs that have failed since then, the expired ones included."""
    endpoint, since = find_endpoint(run.tenant, run.fields["endpoint"]), datetime.fromisoformat(run.fields["since"])
    if run.fields.get("withWaiting") and not run.stage:
        for ids in batches_of_ids(backing_off(endpoint, since).filter(failed_at__lte=run.asked_at)):
            with transaction.atomic():
                run.checkpoint["count"] = run.checkpoint.get("count", 0) + end_backoffs(ids)
                run.save()
            yield
    return (yield from retry_each(run, failed_since(endpoint, since)))


def failed_since(endpoint: Endpoint, since: datetime) -> QuerySet[Job]:
    return jobs_to(endpoint).filter(state=State.FAILED, finished_at__gte=since)


def backing_off(endpoint: Endpoint, since: datetime) -> QuerySet[Job]:
    waiting = jobs_to(endpoint).filter(WAITS_FOR_AN_ENDPOINT, endpoint_id=endpoint.id)
    return waiting.filter(state=State.BACKOFF, failed_at__gte=since)


def jobs_to(endpoint: Endpoint) -> QuerySet[Job]:
    return jobs_of(Caller(endpoint.tenant)).filter(channel=CHANNEL, destination=endpoint.destination)


def window_of(endpoint: Endpoint) -> tuple[UUID, str, str]:
    return endpoint.tenant_id, CHANNEL, endpoint.destination


def lock_and_reload(endpoint: Endpoint) -> None:
    try:
        endpoint.refresh_from_db(from_queryset=Endpoint.objects.select_for_update())
    except Endpoint.DoesNotExist:
        raise NotFound(MISSING) from None


REPLAY = Kind("replay", replay_failures)
