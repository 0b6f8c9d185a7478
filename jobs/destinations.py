"""A destination that is switched off holds its jobs, with their attempts unspent, until they expire.

Each of these locks the destination's window. Recording does that before it calls a channel, so call them before
locking any row that a channel's `record` writes, and take no job or ordering key afterwards.
"""

from datetime import timedelta
from typing import TypeVar
from uuid import UUID

from django.db.models import F, Q, QuerySet
from django.utils import timezone

from jobs.engine import windows
from jobs.models import Downtime, Window
from jobs.options import lanes_of
from jobs.tickets import wake_workers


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
    wake_workers(lanes_of(tenant_id, channel))


# Find the outages that have lasted long enough to tell of, and those that were told of and are over.

LONG_OUTAGE = timedelta(hours=1)

Row = TypeVar("Row", bound=Downtime)


def long_down() -> Q:
    """One failure that nothing followed is no outage, so it must also have failed well into the hour."""
    return Q(down_since__lte=timezone.now() - LONG_OUTAGE, failed_at__gte=F("down_since") + LONG_OUTAGE / 2)


def unreported(rows: QuerySet[Row]) -> QuerySet[Row]:
    return rows.filter(long_down(), reported_down_since=None)


def recovered(rows: QuerySet[Row]) -> QuerySet[Row]:
    """It may have gone down again since."""
    over = Q(down_since=None) | Q(down_since__gt=F("reported_down_since"))
    return rows.filter(over, reported_down_since__isnull=False)


def take_news(rows: QuerySet[Row]) -> tuple[list[Row], list[Row]]:
    """Return those that are newly down, and those that have recovered. Tell of them in the same transaction.

    Rows that a worker has locked are left for the next time.
    """
    up = list(recovered(rows).order_by("pk").select_for_update(skip_locked=True, no_key=True))
    rows.filter(pk__in=[row.pk for row in up]).update(reported_down_since=None)
    down = list(unreported(rows).order_by("pk").select_for_update(skip_locked=True, no_key=True))
    rows.filter(pk__in=[row.pk for row in down]).update(reported_down_since=F("down_since"))
    return down, up


def lift_holds(tenant_id: UUID, channel: str) -> None:
    """Let the tenant's destinations be tried now, because it has changed its set-up."""
    now = timezone.now()
    Window.objects.filter(tenant_id=tenant_id, channel=channel, held_until__gt=now).update(
        held_until=now, **windows.NO_LIMIT
    )
