"""Keeps Discord from blocking this installation's IP address, as it does after 10,000 refusals in 10 minutes.

Each room has its own rate, so nothing else bounds a tenant with thousands of bad URLs. Sends that are under way are not
counted yet, and the limits leave room for them.
"""

from collections.abc import Iterable, Iterator
from datetime import timedelta
from uuid import UUID

from django.db.models import Count, Min, Q
from django.utils import timezone

from chat.models import DiscordRefusal
from chat.services import Discord, service_at
from jobs.outcomes import RATE_LIMITED, AtLimit, Call
from notifykit.core.db.batches import delete_in_batches
from recipients.subscribers.rooms import host_and_port

COUNTED_STATUSES = (401, 403, 429)
PERIOD = timedelta(minutes=10)
MAX_FOR_TENANT = 500
CROWDED = 4000  # Past this many in all, the rest is kept for the tenants that have caused few.
MAX_FOR_TENANT_IF_CROWDED = 10
MAX_IN_ALL = 8000
LEAST_WAIT = timedelta(seconds=30)


def is_at_discord(room: str) -> bool:
    """Return whether a room is on Discord's own hosts. A relay calls Discord from its own address."""
    return isinstance(service_at(host_and_port(room)[0]), Discord)


def count_refusals(tenant_id: UUID, calls: Iterable[Call]) -> None:
    refused = (call for call in calls if call.status_code in COUNTED_STATUSES)
    DiscordRefusal.objects.bulk_create(DiscordRefusal(tenant_id=tenant_id, at=call.at) for call in refused)


def wait_for_discord(tenant_id: UUID) -> AtLimit | None:
    """Return why a tenant must not call Discord now, or None if it may."""
    since, its_own = timezone.now() - PERIOD, Q(tenant=tenant_id)
    recent = DiscordRefusal.objects.filter(at__gt=since).aggregate(
        total=Count("id"), own=Count("id", filter=its_own), oldest=Min("at")
    )
    if recent["own"] >= (MAX_FOR_TENANT_IF_CROWDED if recent["total"] >= CROWDED else MAX_FOR_TENANT):
        whose = "your"
    elif recent["total"] >= MAX_IN_ALL:
        whose = "this installation's"
    else:
        return None
    reason = f"Discord has refused too many of {whose} messages in the last 10 minutes"
    return AtLimit(RATE_LIMITED, reason, max(recent["oldest"] - since, LEAST_WAIT).total_seconds())


def purge_discord_refusals() -> Iterator[None]:
    yield from delete_in_batches(DiscordRefusal.objects.filter(at__lt=timezone.now() - PERIOD))
