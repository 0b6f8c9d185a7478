"""A destination that is switched off holds its jobs, with their attempts unspent, until they expire.

Each of these locks the destination's window. Recording does that before it calls a channel, so call them before
locking any row that a channel's `record` writes, and take no job or ordering key afterwards.
"""

from uuid import UUID

from django.db.models import F, QuerySet
from django.utils import timezone

from jobs import windows
from jobs.lanes import lanes_of
from jobs.models import Window
from jobs.tickets import ring


def lock(tenant_id: UUID, channel: str, destination: str) -> QuerySet[Window]:
    windows.create(tenant_id, channel, [destination])
    window = Window.objects.filter(tenant_id=tenant_id, channel=channel, key=destination)
    window.update(changed_at=timezone.now())
    return window


def switch_off(tenant_id: UUID, channel: str, destination: str) -> None:
    lock(tenant_id, channel, destination).filter(off_since=None).update(off_since=timezone.now())


def switch_on(tenant_id: UUID, channel: str, destination: str) -> None:
    """Forget what was learned of it, except an outage that its owners know of, which only a success ends."""
    lock(tenant_id, channel, destination).update(
        off_since=None,
        size=windows.FIRST_SIZE,
        failing_jobs=[],
        closed=False,
        held_until=timezone.now(),
        down_since=F("reported_down_since"),
        last_error_code="",
        last_error="",
        **windows.NO_LIMIT,
    )
    ring(lanes_of(tenant_id, channel))
