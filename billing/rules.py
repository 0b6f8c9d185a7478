"""What a gateway's report means, and which of a tenant's subscriptions counts. Nothing here has an effect."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from billing.gateways.base import RemoteSubscription
from billing.models import GRACE, Subscription
from tenants.plans import rank

State = Subscription.State

# A renewal is charged some time around the end of its period, not on the second.
LEEWAY = timedelta(days=1)


def failure_in(report: RemoteSubscription, now: datetime) -> datetime | None:
    """A renewal that is simply missing has failed too, whatever the status says."""
    missing = report.renews and report.paid_through and now > report.paid_through + LEEWAY
    return report.failed_at or (report.paid_through if missing else None)


def state_of(report: RemoteSubscription, now: datetime) -> Subscription.State:
    if report.over:
        return State.ENDED
    if report.paid_through is None:
        return State.PENDING
    if failed_at := failure_in(report, now):
        return State.GRACE if report.renews and now < failed_at + GRACE else State.ENDED
    if report.period_start is None and not report.renews:
        return State.ENDED
    if report.period_start is None and now < report.paid_through - LEEWAY:
        return State.SCHEDULED
    if report.renews:
        return State.ACTIVE
    return State.CANCELLING if now < report.paid_through else State.ENDED


def best(subscriptions: Iterable[Subscription]) -> Subscription | None:
    def merit(own: Subscription) -> tuple[bool, int, bool, bool, int]:
        return own.state in (State.ACTIVE, State.CANCELLING), rank(own.plan), bool(own.period_start), own.renews, own.id

    return max(subscriptions, key=merit, default=None)


def current(subscriptions: Sequence[Subscription]) -> Subscription | None:
    """The one that gives the plan."""
    return best(own for own in subscriptions if own.state in Subscription.ENTITLED)


def continuing(subscriptions: Sequence[Subscription]) -> Subscription | None:
    """The one that may be charged again."""
    if current(subscriptions) is None:
        return None
    return best(own for own in subscriptions if own.renews and own.state not in (State.PENDING, State.ENDED))


def surplus(subscriptions: Sequence[Subscription]) -> list[Subscription]:
    """Those that would be charged for nothing: replaced, refunded or out of grace."""
    kept = continuing(subscriptions)
    return [own for own in subscriptions if own.renews and own != kept and own.state != State.PENDING]


def paid_twice(subscriptions: Sequence[Subscription]) -> list[Subscription]:
    """Checkouts that bought time which another covers, and that nobody has been told of. An upgrade is not one."""
    bought = [own for own in subscriptions if own.checkout and own.state in (State.ACTIVE, State.CANCELLING)]
    replaced = {own.replaces_id for own in subscriptions if own.period_start}
    rivals = [own for own in bought if own.id not in replaced and not own.paid_twice]
    return [own for own in rivals if own != best(rivals)]


def wish_stands(wish: Subscription, subscriptions: Sequence[Subscription], now: datetime) -> bool:
    """It falls when what it was to follow is replaced, refunded or unpaid. An outage may carry it past the end."""
    if present := current(subscriptions):
        return present.id == wish.replaces_id and present.state != State.GRACE
    end = next(own.paid_through for own in subscriptions if own.id == wish.replaces_id)
    return end is not None and end <= now < end + GRACE
