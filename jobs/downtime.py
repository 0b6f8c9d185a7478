"""Find the outages that have lasted long enough to tell of, and those that were told of and are over."""

from datetime import timedelta
from typing import TypeVar

from django.db.models import F, Q, QuerySet
from django.utils import timezone

from jobs.models import Downtime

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
