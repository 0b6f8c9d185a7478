"""What an owner can do about a tenant's plan. None of it sets the plan: each asks the gateway, then reconciles."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from django.db import transaction
from django.utils import timezone

from billing import rules
from billing.chores import remember_open_checkouts
from billing.gateways import gateway_named, gateway_of
from billing.gateways.base import Gateway
from billing.models import Account, Customer, FormerCustomer, Payment, Subscription
from billing.reconcile import reconcile, settle, stop, withdraw_wish
from notifykit.core.errors import Conflict, Invalid, Refusal
from tenants.models import Tenant
from tenants.plans import FREE, rank

# Begin subscriptions. Each is stored before anyone can pay for it.


def open_checkout(
    tenant: Tenant, gateway: Gateway, plan: str, *, email: str, return_url: str, replaces: Subscription | None = None
) -> str:
    customer = customer_for(tenant, gateway, email)
    reference, url = gateway.open_checkout(customer, plan, return_url)
    expect_subscription(customer, gateway, plan, checkout=reference, replaces=replaces)
    return url


@transaction.atomic
def expect_subscription(
    customer: Customer, gateway: Gateway, plan: str, *, checkout: str = "", replaces: Subscription | None
) -> None:
    """Without a checkout it is a wish, which the reconciler has the gateway make."""
    now = timezone.now()
    Account.objects.update_or_create(tenant=customer.tenant, defaults={"due_at": now})
    customer.subscriptions.create(
        tenant=customer.tenant,
        gateway=gateway.name,
        plan=plan,
        product=gateway.products[plan],
        price=gateway.prices[plan],
        checkout=checkout,
        replaces=replaces,
        wished=not checkout,
        created_at=now,
    )


def customer_for(tenant: Tenant, gateway: Gateway, email: str) -> Customer:
    """The gateway is asked each time, because a customer that was made with another key is a stranger to it.

    It has one customer for an address, so an owner's second tenant pays under a tagged form of it.
    """
    name, _, domain = email.rpartition("@")
    used = tenant.customers.filter(gateway=gateway.name).order_by("-id").values_list("email", flat=True)
    former = FormerCustomer.objects.filter(gateway=gateway.name).exclude(tenant_id=tenant.id)
    for address in dict.fromkeys([*used, email, f"{name}+{tenant.id.hex[:8]}@{domain}"]):
        made = gateway.create_customer(tenant, address)
        if made is None or former.filter(code=made.code).exists():
            continue
        made.live = gateway.live
        with transaction.atomic():
            Customer.objects.bulk_create([made], ignore_conflicts=True)
        if customer := tenant.customers.filter(gateway=gateway.name, code=made.code).first():
            return customer
    raise Conflict(f"{gateway.label} does not accept {email} for this tenant. Ask another owner to pay.")


__all__ = [
    "SubscriptionStatus",
    "cancel",
    "card_url",
    "change_plan",
    "finish_checkout",
    "past_payments",
    "reconcile",
    "standing_of",
    "start_checkout",
    "stop_charging",
]

State = Subscription.State


@dataclass(frozen=True)
class SubscriptionStatus:
    """`state` is free, granted, active, cancelling or grace. `renews` says that a card will be charged again."""

    plan: str
    state: str
    gateway: str | None = None
    paid_through: datetime | None = None
    grace_until: datetime | None = None
    next_plan: str | None = None
    renews: bool = False


def standing_of(tenant: Tenant) -> SubscriptionStatus:
    """Asks no gateway. A granted plan may have a subscription beside it, which its owner can still cancel."""
    plan, granted = Tenant.objects.values_list("plan", "plan_granted").get(id=tenant.id)
    subscriptions = list(tenant.subscriptions.all())
    current, continuing = rules.current(subscriptions), rules.continuing(subscriptions)
    if current is None:
        return SubscriptionStatus(plan, "granted" if granted or plan != FREE.name else "free")
    continuing = next((own for own in subscriptions if own.wished), continuing)
    state = State.ACTIVE if continuing and current.state == State.CANCELLING else current.state
    next_plan = (continuing.next_plan or continuing.plan) if continuing else None
    return SubscriptionStatus(
        plan,
        "granted" if granted else str(state),
        gateway=current.gateway,
        paid_through=current.paid_through,
        grace_until=current.grace_until,
        next_plan=None if next_plan == current.plan else next_plan,
        renews=continuing is not None,
    )


def start_checkout(tenant: Tenant, gateway: str, plan: str, *, email: str, return_url: str) -> str:
    chosen = gateway_named(gateway)
    check_for_sale(tenant, chosen, plan)
    if current := present_subscription(tenant, gateway):
        raise Conflict(f"You already pay through {current.gateway.title()}. Change that plan, or let it end first.")
    return open_checkout(tenant, chosen, plan, email=email, return_url=return_url)


def finish_checkout(tenant: Tenant) -> SubscriptionStatus:
    """Anyone can open the return page, so it is only one more reason to look."""
    reconcile(tenant)
    return standing_of(tenant)


def change_plan(tenant: Tenant, plan: str, *, email: str, return_url: str) -> str | None:
    """Gives a URL when the change needs a checkout. The present plan takes back a cancellation or downgrade."""
    if plan == FREE.name:
        cancel(tenant)
        return None
    current = required(present_subscription(tenant))
    gateway = reach(current)
    check_for_sale(tenant, gateway, plan)
    failing = current.state == State.GRACE
    if not gateway.switches_plans and (failing or rank(plan) > rank(current.plan)):
        return open_checkout(tenant, gateway, plan, email=email, return_url=return_url, replaces=current)
    if failing:
        raise Conflict("The last payment failed. Change the card first, or cancel and choose a plan afresh.")
    continuing = rules.continuing(list(tenant.subscriptions.all()))
    wished = tenant.subscriptions.filter(wished=True).exists()
    withdraw_wish(tenant)
    if continuing and plan == (continuing.next_plan or continuing.plan):
        if wished:
            return None
        raise Conflict(f"Your subscription already renews on the {plan} plan.")
    if not gateway.switches_plans:
        if continuing and continuing != current:
            stop(continuing)
        expect_subscription(current.customer, gateway, plan, replaces=current)
        reconcile(tenant)
        return None
    try:
        gateway.switch(current.customer, current, plan)
    except Refusal:
        with suppress(Refusal):
            reconcile(tenant)  # Part of it may have been done, and the page must show that.
        raise
    reconcile(tenant)
    return None


def cancel(tenant: Tenant) -> None:
    """The plan lasts as long as it is paid for."""
    withdraw_wish(tenant)
    settle(tenant)  # Stopping is worth a try even if looking fails.
    reach(required(rules.current(list(tenant.subscriptions.all()))))
    for subscription in tenant.subscriptions.filter(renews=True):
        stop(subscription)
    reconcile(tenant)


def stop_charging(tenant: Tenant) -> None:
    """Comes before a deletion, and refuses it if a card might go on being charged."""
    if tenant.subscriptions.exists():
        withdraw_wish(tenant)
        reconcile(tenant)
        for subscription in tenant.subscriptions.filter(renews=True):
            stop(subscription)
        remember_open_checkouts(tenant)


def card_url(tenant: Tenant, *, return_url: str) -> str:
    subscriptions = list(tenant.subscriptions.all())
    subscription = required(rules.continuing(subscriptions) or rules.current(subscriptions))
    return reach(subscription).card_url(subscription, return_url)


def past_payments(tenant: Tenant) -> list[Payment]:
    """Newest first, as of the last reconcile."""
    return list(Payment.objects.filter(subscription__tenant=tenant).order_by("-date"))


def present_subscription(tenant: Tenant, chosen: str = "") -> Subscription | None:
    """Looks first, so that a payment whose events are late is not made twice. One gateway's outage spares the other."""
    problems = settle(tenant)
    current = rules.current(list(tenant.subscriptions.all()))
    if problem := problems.get(current.gateway if current else chosen):
        raise problem
    return current


def reach(subscription: Subscription) -> Gateway:
    if gateway := gateway_of(subscription.customer):
        return gateway
    raise Conflict(f"This subscription at {subscription.gateway.title()} cannot be changed here now. Ask the operator.")


def required(subscription: Subscription | None) -> Subscription:
    if subscription is None:
        raise Conflict("There is no subscription. Choose a plan to start one.")
    return subscription


def check_for_sale(tenant: Tenant, gateway: Gateway, plan: str) -> None:
    if plan not in gateway.prices:
        raise Invalid(f"That plan is not sold through {gateway.label}.")
    if standing_of(tenant).state == "granted":
        raise Conflict("The operator gave you your plan, so only the operator can change it.")
