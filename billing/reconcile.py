"""The one place that decides a tenant's plan. It goes by the gateways' current state, never by what an event says."""

from collections.abc import Callable, Sequence
from datetime import timedelta

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from billing import notices, rules
from billing.gateways import configured, gateway_named, gateway_of
from billing.gateways.base import RemoteSubscription
from billing.models import Account, Payment, Subscription
from notifykit.core.errors import Refusal, Unavailable
from tenants.lifecycle import lock_tenant_row, set_plan
from tenants.limits import follow_payments
from tenants.models import Tenant
from tenants.plans import FREE

State = Subscription.State
Problems = dict[str, Refusal]  # By the gateway's name.

MAX_TRIES = 5
CHANGE_LEASE = timedelta(minutes=1)
SOON = timedelta(minutes=2)
HOURLY = timedelta(hours=1)
WEEKLY = timedelta(days=7)


def reconcile(tenant: Tenant) -> None:
    """Bring a tenant's plan up to date. If a gateway fails, leave its subscriptions alone and raise a `Refusal`."""
    problems = reconcile_each_gateway(tenant)
    if problems:
        raise next(iter(problems.values()))


def reconcile_each_gateway(tenant: Tenant) -> Problems:
    """Bring a tenant's plan up to date, and return what went wrong at each gateway."""
    if not configured() and not tenant.subscriptions.exists():
        return {}
    problems = refresh(tenant)
    surplus = rules.surplus(list(tenant.subscriptions.all()))
    if stoppable := [sub for sub in surplus if sub.gateway not in problems]:
        problems = apply_and_refresh(tenant, stop, stoppable)
    if changes := list(tenant.subscriptions.filter(pending_change=True).exclude(gateway__in=problems)):
        problems |= apply_and_refresh(tenant, request_change, changes)
    tenant.refresh_from_db(fields=["plan", "plan_granted", "history_kept_until"])
    return problems


def stop(subscription: Subscription) -> None:
    """Stop a subscription's renewals. Time that is paid for is kept."""
    gateway_named(subscription.gateway).stop(subscription, at_once=subscription.state != State.ACTIVE)


@transaction.atomic  # Even for one write, because SQLite's writers queue only for transactions.
def drop_pending_change(tenant: Tenant) -> None:
    tenant.subscriptions.filter(pending_change=True).update(pending_change=False)


def request_change(change: Subscription) -> None:
    """Ask the gateway to make a pending change. That takes two calls, so it is stored, and retried until it is made."""
    gateway, old, now = gateway_of(change.customer), change.replaces, timezone.now()
    assert old
    assert old.paid_through
    if gateway is None or not rules.change_still_applies(change, list(change.tenant.subscriptions.all()), now):
        drop_pending_change(change.tenant)
        return
    free = Subscription.objects.filter(id=change.id, pending_change=True).exclude(requested_at__gt=now - CHANGE_LEASE)
    with transaction.atomic():
        if not free.update(requested_at=now, starts_at=max(old.paid_through, now)):
            return
    try:
        gateway.switch(change.customer, old, change.plan)
    except Refusal as refusal:
        raise Unavailable(f"{refusal} The change of plan is remembered, and will be tried again.") from None


def apply_and_refresh(tenant: Tenant, step: Callable[[Subscription], None], targets: list[Subscription]) -> Problems:
    """Apply `step` to each subscription. Refresh even after a failure, because part of the step may have been done."""
    problems = {}
    for subscription in targets:
        try:
            step(subscription)
        except Refusal as refusal:
            problems[subscription.gateway] = refusal
    return refresh(tenant) | problems


def refresh(tenant: Tenant) -> Problems:
    """Fetch and store the gateways' state. Fetching holds no lock, so start again if another refresh lands first."""
    with transaction.atomic():
        Account.objects.get_or_create(tenant=tenant)
    for _ in range(MAX_TRIES):
        account = Account.objects.get(tenant=tenant)
        remotes, problems = fetch(tenant)
        with transaction.atomic():
            if not Account.objects.filter(tenant=tenant, version=account.version).update(version=F("version") + 1):
                continue
            for remote in remotes:
                store(remote)
            subscriptions = list(tenant.subscriptions.all())
            apply_plan(account, rules.current(subscriptions))
            for extra in rules.paid_twice(subscriptions):
                notices.report_paid_twice(tenant, extra)
            account.due_at = timezone.now() + (SOON if problems else check_interval(subscriptions))
            account.save(update_fields=["refilled_for", "due_at"])
            return problems
    raise Unavailable("This subscription is being updated. Try again in a moment.")


def fetch(tenant: Tenant) -> tuple[list[RemoteSubscription], Problems]:
    remotes, problems = [], {}
    for customer in tenant.customers.all():
        subscriptions = list(customer.subscriptions.order_by("id"))
        if (gateway := gateway_of(customer)) is None:
            remotes += [unreachable(sub) for sub in subscriptions if sub.renews or sub.state in Subscription.ENTITLED]
            continue
        try:
            remotes += gateway.fetch(customer, subscriptions)
        except Refusal as refusal:
            problems[customer.gateway] = refusal
    return remotes, problems


def unreachable(subscription: Subscription) -> RemoteSubscription:
    """Report a subscription that the settings no longer reach, and return it as one that ends with its paid time."""
    was_a_test = subscription.gateway in configured() and not subscription.customer.live
    if subscription.renews and not was_a_test:
        notices.report_unreachable(subscription)
    return RemoteSubscription(
        subscription,
        code=subscription.code,
        plan=subscription.plan,
        product=subscription.product,
        renews=False,
        ended=was_a_test or subscription.state not in Subscription.ENTITLED,  # A live key ends what test money bought.
        period_start=subscription.period_start,
        paid_through=subscription.paid_through,
    )


def store(remote: RemoteSubscription) -> None:
    """Copy a gateway's state and payments to our subscription."""
    subscription, now = remote.subscription, timezone.now()
    for name in ("code", "plan", "product", "next_plan", "renews", "period_start", "paid_through"):
        setattr(subscription, name, getattr(remote, name))
    subscription.state = rules.state_of(remote, now)
    subscription.failed_at = rules.failure_in(remote, now)
    subscription.pending_change = False
    if not subscription.failed_at:
        subscription.warnings = 0
    subscription.save()
    known = dict(subscription.payments.values_list("reference", "status"))
    for payment in remote.payments:
        if payment.reference not in known:
            subscription.payments.add(payment, bulk=False)
            known[payment.reference] = payment.status
        elif payment.status != known[payment.reference]:
            subscription.payments.filter(reference=payment.reference).update(status=payment.status)


def apply_plan(account: Account, current: Subscription | None) -> None:
    """Set the tenant's plan and usage period from its current subscription, unless the operator granted the plan."""
    tenant = lock_tenant_row(account.tenant_id)
    if tenant is None or tenant.plan_granted:
        return
    old_plan, plan = tenant.plan, current.plan if current else FREE.name
    if plan != old_plan:
        set_plan(tenant, plan)
        if current is None:
            notices.announce_end(tenant, old_plan)
    if current is None:
        return
    if current.period_start and current.paid_through:
        refill = account.refilled_for is None or current.period_start > account.refilled_for
        follow_payments(tenant, current.period_start, current.paid_through, refill=refill)
        if refill:
            account.refilled_for = current.period_start
    notices.warn_of_failure(tenant, current)


def check_interval(subscriptions: Sequence[Subscription]) -> timedelta:
    if rules.surplus(subscriptions) or any(sub.pending_change for sub in subscriptions):
        return SOON
    now = timezone.now()
    running = [sub for sub in subscriptions if sub.paid_through and sub.paid_through > now]
    disputed = Payment.objects.filter(subscription__in=running, status=Payment.Status.DISPUTED)
    usual = HOURLY if rules.current(subscriptions) or disputed.exists() else WEEKLY
    # An open checkout is checked less and less often: its events may be lost, and its payer may never come back.
    ages = [now - sub.created_at for sub in subscriptions if sub.state == State.PENDING]
    return min([usual, *(max(SOON, age / 2) for age in ages)])
