"""The one place that decides a tenant's plan. It goes by the gateways' present state, never by what an event says."""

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

# Gather the present state of a tenant's subscriptions, from each gateway that the settings still reach.


def fetch(tenant: Tenant) -> tuple[list[RemoteSubscription], dict[str, Refusal]]:
    reports, problems = [], {}
    for customer in tenant.customers.all():
        subscriptions = list(customer.subscriptions.order_by("id"))
        if (gateway := gateway_of(customer)) is None:
            reports += [out_of_reach(own) for own in subscriptions if own.renews or own.state in Subscription.ENTITLED]
            continue
        try:
            reports += gateway.fetch(customer, subscriptions)
        except Refusal as refusal:
            problems[customer.gateway] = refusal
    return reports, problems


def out_of_reach(own: Subscription) -> RemoteSubscription:
    """No renewal can be seen now, so it lasts as long as it was paid for. Test money buys nothing under a live key."""
    was_a_test = own.gateway in configured() and not own.customer.live
    if own.renews and not was_a_test:
        notices.report_out_of_reach(own)
    return RemoteSubscription(
        own,
        code=own.code,
        plan=own.plan,
        product=own.product,
        renews=False,
        over=was_a_test or own.state not in Subscription.ENTITLED,
        period_start=own.period_start,
        paid_through=own.paid_through,
    )


# Where a change of plan takes two calls, it is stored first, and tried until the gateway has made it.

ONE_TRY = timedelta(minutes=1)


@transaction.atomic
def withdraw_wish(tenant: Tenant) -> None:
    tenant.subscriptions.filter(wished=True).update(wished=False)


def carry_out(wish: Subscription) -> None:
    gateway, old, now = gateway_of(wish.customer), wish.replaces, timezone.now()
    assert old
    assert old.paid_through
    if gateway is None or not rules.wish_stands(wish, list(wish.tenant.subscriptions.all()), now):
        withdraw_wish(wish.tenant)
        return
    unclaimed = Subscription.objects.filter(id=wish.id, wished=True).exclude(asked_at__gt=now - ONE_TRY)
    with transaction.atomic():
        if not unclaimed.update(asked_at=now, starts_at=max(old.paid_through, now)):
            return
    try:
        gateway.switch(wish.customer, old, wish.plan)
    except Refusal as refusal:
        raise Unavailable(f"{refusal} The change of plan is remembered, and will be tried again.") from None


State = Subscription.State

TRIES = 5
SOON = timedelta(minutes=2)
HOURLY = timedelta(hours=1)
WEEKLY = timedelta(days=7)


def reconcile(tenant: Tenant) -> None:
    """If a gateway cannot be asked, its subscriptions stay as they were, and this raises a Refusal."""
    if problems := settle(tenant):
        raise next(iter(problems.values()))


def settle(tenant: Tenant) -> dict[str, Refusal]:
    """Reconciles, and gives what went wrong at each gateway."""
    if not configured() and not tenant.subscriptions.exists():
        return {}
    problems = refresh(tenant)
    surplus = rules.surplus(list(tenant.subscriptions.all()))
    if stoppable := [own for own in surplus if own.gateway not in problems]:
        problems = act(tenant, stop, stoppable)
    if wished := list(tenant.subscriptions.filter(wished=True).exclude(gateway__in=problems)):
        problems |= act(tenant, carry_out, wished)
    tenant.refresh_from_db(fields=["plan", "plan_granted", "history_kept_until"])
    vars(tenant).pop("limits", None)
    return problems


def act(tenant: Tenant, step: Callable[[Subscription], None], subscriptions: list[Subscription]) -> dict[str, Refusal]:
    """Looks again even after a failure, because part of the step may have been done."""
    problems = {}
    for own in subscriptions:
        try:
            step(own)
        except Refusal as refusal:
            problems[own.gateway] = refusal
    return refresh(tenant) | problems


def stop(subscription: Subscription) -> None:
    """Time that is paid for is kept."""
    gateway_named(subscription.gateway).stop(subscription, at_once=subscription.state != State.ACTIVE)


def refresh(tenant: Tenant) -> dict[str, Refusal]:
    """No lock is held while fetching. If another reconcile lands meanwhile, ours may be stale and starts again."""
    with transaction.atomic():
        Account.objects.get_or_create(tenant=tenant)
    for _ in range(TRIES):
        account = Account.objects.get(tenant=tenant)
        reports, problems = fetch(tenant)
        with transaction.atomic():
            if Account.objects.filter(tenant=tenant, version=account.version).update(version=F("version") + 1):
                for report in reports:
                    record(report)
                subscriptions = list(tenant.subscriptions.all())
                decide(account, rules.current(subscriptions))
                for extra in rules.paid_twice(subscriptions):
                    notices.report_paid_twice(tenant, extra)
                account.due_at = timezone.now() + (SOON if problems else next_look(subscriptions))
                account.save(update_fields=["refilled_for", "due_at"])
                return problems
    raise Unavailable("This subscription is being updated. Try again in a moment.")


def record(report: RemoteSubscription) -> None:
    own, now = report.subscription, timezone.now()
    own.state, own.failed_at = rules.state_of(report, now), rules.failure_in(report, now)
    own.code, own.plan, own.product, own.next_plan = report.code, report.plan, report.product, report.next_plan
    own.renews, own.period_start, own.paid_through = report.renews, report.period_start, report.paid_through
    own.wished = False
    if not own.failed_at:
        own.warnings = 0
    own.save()
    known = dict(own.payments.values_list("reference", "status"))
    for payment in report.payments:
        if payment.reference not in known:
            own.payments.add(payment, bulk=False)
            known[payment.reference] = payment.status
        elif payment.status != known[payment.reference]:
            own.payments.filter(reference=payment.reference).update(status=payment.status)


def decide(account: Account, current: Subscription | None) -> None:
    tenant = lock_tenant_row(account.tenant_id)
    if tenant is None or tenant.plan_granted:
        return
    old_plan, plan = tenant.plan, current.plan if current else FREE.name
    if plan != old_plan:
        set_plan(tenant, plan)
    if current is None:
        if plan != old_plan:
            notices.announce_end(tenant, old_plan)
        return
    if current.period_start and current.paid_through:
        refill = account.refilled_for is None or current.period_start > account.refilled_for
        follow_payments(tenant, current.period_start, current.paid_through, refill=refill)
        if refill:
            account.refilled_for = current.period_start
    notices.warn_of_failure(tenant, current)


def next_look(subscriptions: Sequence[Subscription]) -> timedelta:
    now = timezone.now()
    waited = [now - own.created_at for own in subscriptions if own.state == State.PENDING]
    if rules.surplus(subscriptions) or any(own.wished for own in subscriptions):
        return SOON
    running = [own for own in subscriptions if own.paid_through and own.paid_through > now]
    disputed = Payment.objects.filter(subscription__in=running, status=Payment.Status.DISPUTED)
    usual = HOURLY if rules.current(subscriptions) or disputed.exists() else WEEKLY
    # An open checkout is watched less and less: its events may be lost, and its payer may never come back.
    return min([usual, *(max(SOON, time / 2) for time in waited)])
