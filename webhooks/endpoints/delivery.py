"""Sending to an endpoint: its present URL and secrets, and what a 410 from it means."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from uuid import UUID

from django.utils import timezone

from jobs import destinations, time_limit
from jobs.channels import Delivery
from jobs.outcomes import AttemptResult, Call, Rejected, Throttled, TryLater
from notifykit.core.db.sql import adapted, placeholders
from tenants.models import Tenant
from tenants.notices import notify_owners
from webhooks.endpoints.actions import place_of
from webhooks.models import Endpoint, endpoint_id_in
from webhooks.schema import basic_authorization
from webhooks.sending import Parcel, Webhook, attempt, to_webhook
from webhooks.signing import unseal

GONE = Throttled("http_410", "The receiver answered 410, which switches its endpoint off")


def parcels_for(tenant: Tenant, deliveries: Sequence[Delivery]) -> dict[UUID, Parcel]:
    """By job, for those that go to an endpoint that still exists. Nothing is cached, so a change counts at once."""
    wanted = {each: endpoint_id for each in deliveries if (endpoint_id := endpoint_id_in(each.destination))}
    ids = set(wanted.values())
    sql = f"""
        SELECT endpoint.id, tenant_id, sealed_url, sealed FROM webhooks_endpoint endpoint
        JOIN webhooks_endpointsecret secret ON endpoint_id = endpoint.id
        WHERE endpoint.id IN {placeholders(ids)} AND tenant_id = %s AND (expires_at IS NULL OR expires_at > %s)
        ORDER BY secret.id
    """
    rows = list(Endpoint.objects.raw(sql, adapted([*ids, tenant.id, timezone.now()])))
    secrets: dict[UUID, tuple[str, ...]] = defaultdict(tuple)
    for row in rows:
        secrets[row.id] += (unseal(vars(row)["sealed"], row.owner("secret")),)
    webhooks = {row.id: empty_webhook(row) for row in rows}
    return {
        each.job_id: Parcel(each.job_id, replace(webhooks[id], payload=payload_in(each)), secrets[id], id)
        for each, id in wanted.items()
        if id in webhooks
    }


def empty_webhook(endpoint: Endpoint) -> Webhook:
    target = endpoint.target
    headers = {"Authorization": basic_authorization(target.login)} if target.login else {}
    return Webhook(target.url, "POST", headers, b"")


def payload_in(delivery: Delivery) -> bytes:
    return to_webhook(delivery.body, delivery.private, delivery.secret).payload


def attempt_endpoint(parcel: Parcel) -> Call:
    """Make one attempt. An endpoint may answer anything during a deploy, so no reply fails an event."""
    call = attempt(parcel)
    if call.status_code == 410:
        return replace(call, outcome=GONE)
    if call.status_code and isinstance(call.outcome, Rejected):
        return replace(call, outcome=TryLater(call.outcome.code, call.outcome.reason))
    return call


def switch_off_gone(tenant: Tenant, sent: Sequence[tuple[Parcel, AttemptResult]]) -> None:
    """The recording transaction holds these endpoints' windows, so nobody else is changing them."""
    gone = {
        (parcel.endpoint_id, parcel.webhook.url)
        for parcel, report in sent
        if parcel.endpoint_id and report.outcome == GONE
    }
    for endpoint_id, url in gone:
        still_on = tenant.endpoints.filter(id=endpoint_id, disabled_reason="")
        if (endpoint := still_on.first()) and endpoint.url == url:  # A 410 from its old URL says nothing of its new.
            still_on.update(disabled_reason=Endpoint.Off.GONE)
            destinations.switch_off(*place_of(endpoint))
            notify_owners(
                tenant, "webhooks/endpoint_gone_email.txt", {"endpoint": endpoint, "limit": time_limit.limit_in_words()}
            )
