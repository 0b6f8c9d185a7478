"""Emails a tenant's owners about endpoints that have been down for an hour, and again when they recover."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from django.db import transaction
from django.db.models import QuerySet

from jobs import destinations, time_limit
from jobs.alerts import alert
from jobs.models import Window
from tenants.models import Tenant
from tenants.notices import notify_owners
from webhooks.models import CHANNEL, ENDPOINT_PREFIX, Endpoint, endpoint_id_in

MAX_LISTED = 20


def endpoint_windows() -> QuerySet[Window]:
    """Return the windows of the endpoints that are switched on."""
    return Window.objects.filter(channel=CHANNEL, key__startswith=ENDPOINT_PREFIX, off_since=None)


@transaction.atomic
def report_endpoint_outages() -> None:
    """Report new outages and recoveries. Endpoints that go down together, as on a shared host, share one email."""
    down, recovered = destinations.take_outage_changes(endpoint_windows())
    for tenant, pairs in by_tenant(recovered):
        alert(f"All clear: an endpoint of {tenant} is taking events again.", count=len(pairs))
        notify_owners(tenant, "webhooks/endpoints_recovered_email.txt", email_context(pairs))
    for tenant, pairs in by_tenant(down):
        alert(f"An endpoint of {tenant} has been down for an hour.", count=len(pairs))
        notify_owners(tenant, "webhooks/endpoints_down_email.txt", email_context(pairs))


def by_tenant(windows: Sequence[Window]) -> Iterator[tuple[Tenant, list[tuple[Endpoint, Window]]]]:
    """Yield each tenant with its endpoints and their windows, leaving out deleted endpoints."""
    by_id = {endpoint_id_in(window.key): window for window in windows}
    groups = defaultdict(list)
    for endpoint in Endpoint.objects.select_related("tenant").in_bulk(list(filter(None, by_id))).values():
        groups[endpoint.tenant].append((endpoint, by_id[endpoint.id]))
    yield from groups.items()


def email_context(pairs: Sequence[tuple[Endpoint, Window]]) -> dict[str, object]:
    return {
        "count": len(pairs),
        "listed": pairs[:MAX_LISTED],
        "more": len(pairs[MAX_LISTED:]),
        "limit": time_limit.limit_in_words(),
    }
