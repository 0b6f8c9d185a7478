"""How an endpoint is doing."""

from collections.abc import Sequence
from typing import NamedTuple

from jobs.channels import Sender
from jobs.models import Job, Window
from jobs.pauses import is_paused, pauses_on
from jobs.search import search_jobs
from tenants.models import Tenant
from webhooks.models import CHANNEL, Endpoint

RECENT = 20
LOOK_BACK = 10_000


class Standing(NamedTuple):
    endpoint: Endpoint
    state: str
    window: Window | None


def standings_of(tenant: Tenant, endpoints: Sequence[Endpoint]) -> list[Standing]:
    ours = Window.objects.filter(tenant=tenant, channel=CHANNEL, key__in=[one.destination for one in endpoints])
    windows, pauses = {window.key: window for window in ours}, pauses_on(tenant.id)

    def standing_of(endpoint: Endpoint) -> Standing:
        window = windows.get(endpoint.destination)
        if not endpoint.enabled:
            state = "gone" if endpoint.disabled_reason == Endpoint.Off.GONE else "off"
        elif is_paused(pauses, CHANNEL, "", endpoint.destination):
            state = "paused"
        else:
            state = "failing" if window and (window.closed or window.failing_jobs) else "active"
        return Standing(endpoint, state, window)

    return [standing_of(endpoint) for endpoint in endpoints]


def recent_jobs(tenant: Tenant, endpoint: Endpoint) -> list[Job]:
    """History has no index by destination, which every send would pay for, so only the newest webhooks are read."""
    webhooks = search_jobs(Sender(tenant), {"type": CHANNEL})
    newest = webhooks.order_by("-test", "-id").values("id")[:LOOK_BACK]
    return list(Job.objects.filter(id__in=newest, destination=endpoint.destination).order_by("-id")[:RECENT])
