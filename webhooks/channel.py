"""The channel that the queue calls for webhooks and for endpoints' events."""

from collections.abc import Callable, Collection, Sequence
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet

from jobs.channels import Allowlist, Caller, Channel, Delivery, Message, Summary
from jobs.models import Job, destination_of, endpoint_id_in
from jobs.outcomes import AttemptResult, Postponed
from notifykit.core.api.fields import Fields
from notifykit.core.api.parsing import RawJson
from notifykit.core.net.guard import BadUrl, parse_url
from tenants.models import Tenant
from webhooks.endpoints.actions import DELETED
from webhooks.endpoints.delivery import attempt_endpoint, parcels_for, record_attempts
from webhooks.models import CHANNEL, Endpoint
from webhooks.schema import WebhookRequest
from webhooks.sending import Parcel, attempt, is_listed, to_message, to_webhook
from webhooks.signing import signing_secrets

MOVED = Postponed("endpoint_changed", "Its endpoint's URL was changed as it was about to be sent")


class WebhookChannel(Channel[Parcel | None]):
    name = CHANNEL
    label = "Webhook"
    schema = WebhookRequest
    carries_events = True
    always_needs_worker = True
    detail_template = "webhooks/detail.html"

    def validator(self, caller: Caller) -> Callable[[Fields], Message]:
        return to_message

    def prepare(self, tenant: Tenant, deliveries: Sequence[Delivery]) -> list[Parcel | None]:
        """Return a parcel for each delivery, or None for an event whose endpoint has been deleted."""
        direct = [delivery for delivery in deliveries if endpoint_id_in(delivery.destination) is None]
        secrets = signing_secrets(tenant) if direct else ()
        parcels = parcels_for(tenant, deliveries) if len(direct) < len(deliveries) else {}
        for delivery in direct:
            webhook = to_webhook(delivery.body, delivery.private, delivery.secret)
            parcels[delivery.job_id] = Parcel(delivery.job_id, webhook, secrets)
        return [parcels.get(delivery.job_id) for delivery in deliveries]

    def send(self, parcel: Parcel | None) -> AttemptResult:
        if parcel is None:
            return AttemptResult(DELETED)
        if parcel.allowlist is not None and not is_listed(parcel.webhook.url, parcel.allowlist):
            return AttemptResult(MOVED)  # Since `listed_among` read it. The next try is captured.
        call = attempt_endpoint(parcel) if parcel.endpoint_id else attempt(parcel)
        return AttemptResult(call.outcome, (call,))

    def listed_among(self, tenant_id: UUID, targets: Collection[str], allowlist: Allowlist) -> set[str]:
        ids = {target: endpoint_id_in(target) for target in targets}
        urls = {target: target for target in targets if ids[target] is None}
        urls |= {each.destination: each.url for each in Endpoint.objects.filter(id__in=filter(None, ids.values()))}
        return {target for target, url in urls.items() if is_listed(url, allowlist)}

    def record(self, tenant: Tenant, sent: Sequence[tuple[Parcel | None, AttemptResult]]) -> None:
        record_attempts(tenant, [(parcel, result) for parcel, result in sent if parcel])

    def describe(self, body: bytes, private: bytes) -> Fields:
        webhook = to_webhook(body, private, secret=None)
        payload = RawJson(webhook.payload.decode()) if webhook.payload else None
        return {"url": webhook.url, "method": webhook.method, "headers": webhook.headers, "payload": payload}

    def summarize(self, body: bytes, private: bytes) -> Summary:
        webhook = to_webhook(body, private, secret=None)
        return Summary(f"{webhook.method} webhook", webhook.url)

    def title(self, private: bytes) -> str:
        return private.decode()

    def still_deliverable(self, jobs: QuerySet[Job]) -> QuerySet[Job]:
        return jobs.filter(Q(endpoint_id=None) | Exists(Endpoint.objects.filter(id=OuterRef("endpoint_id"))))

    def has_endpoint(self, tenant_id: UUID, endpoint_id: UUID) -> bool:
        return Endpoint.objects.filter(tenant=tenant_id, id=endpoint_id).exists()

    def destination_named(self, text: str, tenant_id: UUID | None) -> str | None:
        if endpoint_id := endpoint_id_in(text):
            return destination_of(endpoint_id)
        try:
            return str(parse_url(text).origin)
        except BadUrl:
            return None
