"""Pure functions that say what state a subscription is in, and which of a tenant's subscriptions counts."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from billing.gateways.base import RemoteSubscription
from billing.models import GRACE, Subscription
from tenants.plans import rank

State = Subscription.State

# A renewal is charged some time around the end of its period, not on the second.
LEEWAY = timedelta(days=1)


def failure_in(remote: RemoteSubscription, now: datetime) -> datetime | None:
    """Return when the renewal failed, if it did. A missing one has failed too, whatever the status says."""
    missing = remote.renews and remote.paid_through and now > remote.paid_through + LEEWAY
    return remote.failed_at or (remote.paid_through if missing else None)


def state_of(remote: RemoteSubscription, now: datetime) -> Subscription.State:
    if remote.ended:
        return State.ENDED
    if remote.paid_through is None:
        return State.PENDING
    if failed_at := failure_in(remote, now):
        return State.GRACE if remote.renews and now < failed_at + GRACE else State.ENDED
    if remote.period_start is None and not remote.renews:
        return State.ENDED
    if remote.period_start is None and now < remote.paid_through - LEEWAY:
        return State.SCHEDULED
    if remote.renews:
        return State.ACTIVE
    return State.CANCELLING if now < remote.paid_through else State.ENDED


def best(subscriptions: Iterable[Subscription]) -> Subscription | None:
    def merit(sub: Subscription) -> tuple[bool, int, bool, bool, int]:
        return sub.state in (State.ACTIVE, State.CANCELLING), rank(sub.plan), bool(sub.period_start), sub.renews, sub.id

    return max(subscriptions, key=merit, default=None)


def current(subscriptions: Sequence[Subscription]) -> Subscription | None:
    """Return the subscription that decides the plan."""
    return best(sub for sub in subscriptions if sub.state in Subscription.ENTITLED)


def continuing(subscriptions: Sequence[Subscription]) -> Subscription | None:
    """Return the subscription that may be charged again."""
    if current(subscriptions) is None:
        return None
    return best(sub for sub in subscriptions if sub.renews and sub.state not in (State.PENDING, State.ENDED))


def surplus(subscriptions: Sequence[Subscription]) -> list[Subscription]:
    """Return those that would be charged for nothing, being replaced, refunded or out of grace."""
    kept = continuing(subscriptions)
    return [sub for sub in subscriptions if sub.renews and sub != kept and sub.state != State.PENDING]


def paid_twice(subscriptions: Sequence[Subscription]) -> list[Subscription]:
    """Return the checkouts, not yet reported, that bought time which another covers. An upgrade is not one."""
    bought = [sub for sub in subscriptions if sub.checkout and sub.state in (State.ACTIVE, State.CANCELLING)]
    replaced = {sub.replaces_id for sub in subscriptions if sub.period_start}
    rivals = [sub for sub in bought if sub.id not in replaced and not sub.paid_twice]
    return [sub for sub in rivals if sub != best(rivals)]


def change_still_applies(change: Subscription, subscriptions: Sequence[Subscription], now: datetime) -> bool:
    """Return False if the subscription that a pending change follows has been replaced, refunded or left unpaid."""
    if active := current(subscriptions):
        return active.id == change.replaces_id and active.state != State.GRACE
    end = next(sub.paid_through for sub in subscriptions if sub.id == change.replaces_id)
    return end is not None and end <= now < end + GRACE  # An outage may have delayed it past the end.
