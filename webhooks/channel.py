from collections.abc import Callable, Sequence
from uuid import UUID

from jobs.channels import Caller, Channel, Delivery, Message, Summary
from jobs.outcomes import AttemptResult
from notifykit.core.api.fields import Fields
from notifykit.core.api.parsing import RawJson
from notifykit.core.net.guard import BadUrl, parse_url
from tenants.models import Tenant
from webhooks.endpoints import delivery
from webhooks.endpoints.actions import DELETED
from webhooks.models import CHANNEL, destination_of, endpoint_id_in
from webhooks.schema import WebhookRequest
from webhooks.sending import Parcel, attempt, to_message, to_webhook
from webhooks.signing import signing_secrets


class WebhookChannel(Channel[Parcel | None]):
    name = CHANNEL
    schema = WebhookRequest
    detail_template = "webhooks/detail.html"

    def validator(self, caller: Caller) -> Callable[[Fields], Message]:
        return to_message

    def prepare(self, tenant: Tenant, deliveries: Sequence[Delivery]) -> list[Parcel | None]:
        """An event has no parcel if its endpoint has been deleted."""
        plain = [each for each in deliveries if endpoint_id_in(each.destination) is None]
        secrets = signing_secrets(tenant) if plain else ()
        parcels = delivery.parcels_for(tenant, deliveries) if len(plain) < len(deliveries) else {}
        for each in plain:
            parcels[each.job_id] = Parcel(each.job_id, to_webhook(each.body, each.private, each.secret), secrets)
        return [parcels.get(each.job_id) for each in deliveries]

    def send(self, parcel: Parcel | None) -> AttemptResult:
        if parcel is None:
            return AttemptResult(DELETED)
        call = delivery.attempt_endpoint(parcel) if parcel.endpoint_id else attempt(parcel)
        return AttemptResult(call.outcome, (call,))

    def record(self, tenant: Tenant, sent: Sequence[tuple[Parcel | None, AttemptResult]]) -> None:
        delivery.switch_off_gone(tenant, [(parcel, result) for parcel, result in sent if parcel])

    def describe(self, body: bytes, private: bytes) -> Fields:
        webhook = to_webhook(body, private, secret=None)
        payload = RawJson(webhook.payload.decode()) if webhook.payload else None
        return {"url": webhook.url, "method": webhook.method, "headers": webhook.headers, "payload": payload}

    def summarize(self, body: bytes, private: bytes) -> Summary:
        webhook = to_webhook(body, private, secret=None)
        return Summary(f"{webhook.method} webhook", webhook.url)

    def destination_named(self, text: str, tenant_id: UUID | None) -> str | None:
        if endpoint_id := endpoint_id_in(text):
            return destination_of(endpoint_id)
        try:
            return str(parse_url(text).origin)
        except BadUrl:
            return None
