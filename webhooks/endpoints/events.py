"""An event becomes one ordinary job for each endpoint that wants it."""

from datetime import datetime
from fnmatch import fnmatchcase

from django.utils import timezone

from jobs import ordering
from jobs.models import RetryRule
from jobs.validation import Notification
from notifykit.core.envelope import to_json
from notifykit.core.fields import Fields
from tenants.models import Tenant
from webhooks.messages import for_endpoint
from webhooks.models import CHANNEL, Endpoint

ATTEMPTS = 10


def fan_out(tenant: Tenant, event: Fields) -> list[Notification]:
    payload = payload_of(event["type"], event["data"], timezone.now())
    endpoints = Endpoint.objects.filter(tenant=tenant, consumer=event.get("consumer", "")).only("event_types")
    return [
        notification_for(endpoint, payload, ordering_key=event.get("orderingKey"))
        for endpoint in sorted(endpoints, key=lambda endpoint: endpoint.id)
        if any(fnmatchcase(event["type"], pattern) for pattern in endpoint.event_types)
    ]


def payload_of(name: str, data: object, at: datetime) -> str:
    return to_json({"type": name, "timestamp": at, "data": data})


def notification_for(
    endpoint: Endpoint, payload: str, *, ordering_key: str | None = None, is_status: bool = False
) -> Notification:
    options: Fields = {"maxAttempts": ATTEMPTS}
    if ordering_key:
        options["orderingKey"] = ordering.scoped(ordering_key, endpoint.id)
    message = for_endpoint(endpoint.id, payload)
    return Notification(CHANNEL, message, options, counted=not is_status, silent=is_status, retry_rule=RetryRule.TIME)
