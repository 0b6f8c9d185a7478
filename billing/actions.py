"""What an owner can do about a tenant's plan. None of it sets the plan: each asks the gateway, then reconciles."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from django.db import transaction
from django.utils import timezone

from billing import rules
from billing.deleted_tenants import remember_open_checkouts
from billing.gateways import gateway_named, gateway_of
from billing.gateways.base import Gateway
from billing.models import Account, Customer, FormerCustomer, Payment, Subscription
from billing.reconcile import drop_pending_change, reconcile, reconcile_each_gateway, stop
from notifykit.core.errors import Conflict, Invalid, Refusal
from tenants.models import Tenant
from tenants.plans import FREE, rank

State = Subscription.State


@dataclass(frozen=True)
class SubscriptionStatus:
    """What the Billing page shows about a tenant's plan."""

    plan: str
    state: str  # free, granted, active, cancelling or grace
    gateway: str | None = None
    paid_through: datetime | None = None
    grace_until: datetime | None = None
    next_plan: str | None = None
    renews: bool = False  # A card will be charged again.


def status_of(tenant: Tenant) -> SubscriptionStatus:
    """Return the stored status. A tenant with a granted plan may also have a subscription, which it can cancel."""
    plan, granted = Tenant.objects.values_list("plan", "plan_granted").get(id=tenant.id)
    subscriptions = list(tenant.subscriptions.all())
    current, continuing = rules.current(subscriptions), rules.continuing(subscriptions)
    if current is None:
        return SubscriptionStatus(plan, "granted" if granted or plan != FREE.name else "free")
    continuing = next((sub for sub in subscriptions if sub.pending_change), continuing)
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
    current = refresh_current(tenant, gateway)
    if current:
        raise Conflict(f"You already pay through {current.gateway.title()}. Change that plan, or let it end first.")
    return open_checkout(tenant, chosen, plan, email=email, return_url=return_url)


def change_plan(tenant: Tenant, plan: str, *, email: str, return_url: str) -> str | None:
    """Return a URL if the change needs a checkout. Choosing the current plan undoes a cancellation or a downgrade."""
    if plan == FREE.name:
        cancel(tenant)
        return None
    current = required(refresh_current(tenant))
    gateway = gateway_for(current)
    check_for_sale(tenant, gateway, plan)
    failing = current.state == State.GRACE
    if not gateway.switches_plans and (failing or rank(plan) > rank(current.plan)):
        return open_checkout(tenant, gateway, plan, email=email, return_url=return_url, replaces=current)
    if failing:
        raise Conflict("The last payment failed. Change the card first, or cancel and choose a plan again.")
    continuing = rules.continuing(list(tenant.subscriptions.all()))
    had_pending_change = tenant.subscriptions.filter(pending_change=True).exists()
    drop_pending_change(tenant)
    if continuing and plan == (continuing.next_plan or continuing.plan):
        if had_pending_change:
            return None
        raise Conflict(f"Your subscription already renews on the {plan} plan.")
    if gateway.switches_plans:
        try:
            gateway.switch(current.customer, current, plan)
        except Refusal:
            with suppress(Refusal):
                reconcile(tenant)  # Part of it may have been done, and the page must show that.
            raise
    else:
        if continuing and continuing != current:
            stop(continuing)
        create_subscription(current.customer, gateway, plan, replaces=current)
    reconcile(tenant)
    return None


def cancel(tenant: Tenant) -> None:
    """Stop all renewals. The plan lasts as long as it is paid for."""
    drop_pending_change(tenant)
    reconcile_each_gateway(tenant)  # Stopping is worth a try even if this fails.
    gateway_for(required(rules.current(list(tenant.subscriptions.all()))))  # Raises if there is nothing we can stop.
    for subscription in tenant.subscriptions.filter(renews=True):
        stop(subscription)
    reconcile(tenant)


def stop_charging(tenant: Tenant) -> None:
    """Stop all renewals before a tenant is deleted. Raises if a card might go on being charged."""
    if tenant.subscriptions.exists():
        drop_pending_change(tenant)
        reconcile(tenant)
        for subscription in tenant.subscriptions.filter(renews=True):
            stop(subscription)
        remember_open_checkouts(tenant)


def card_url(tenant: Tenant, *, return_url: str) -> str:
    subscriptions = list(tenant.subscriptions.all())
    subscription = required(rules.continuing(subscriptions) or rules.current(subscriptions))
    return gateway_for(subscription).card_url(subscription, return_url)


def past_payments(tenant: Tenant) -> list[Payment]:
    """Return the payments as of the last reconcile, newest first."""
    return list(Payment.objects.filter(subscription__tenant=tenant).order_by("-date"))


def refresh_current(tenant: Tenant, chosen: str = "") -> Subscription | None:
    """Reconcile and return the current subscription, so that nobody pays again while a payment's events are late."""
    problems = reconcile_each_gateway(tenant)
    current = rules.current(list(tenant.subscriptions.all()))
    if problem := problems.get(current.gateway if current else chosen):  # The other gateway's outage does not matter.
        raise problem
    return current


def gateway_for(subscription: Subscription) -> Gateway:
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
    if status_of(tenant).state == "granted":
        raise Conflict("The operator gave you your plan, so only the operator can change it.")


def open_checkout(
    tenant: Tenant, gateway: Gateway, plan: str, *, email: str, return_url: str, replaces: Subscription | None = None
) -> str:
    customer = customer_for(tenant, gateway, email)
    reference, url = gateway.open_checkout(customer, plan, return_url)
    create_subscription(customer, gateway, plan, checkout=reference, replaces=replaces)
    return url


@transaction.atomic
def create_subscription(
    customer: Customer, gateway: Gateway, plan: str, *, checkout: str = "", replaces: Subscription | None
) -> None:
    """Store a subscription before anyone can pay for it. Without a checkout, it is a pending change of plan."""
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
        pending_change=not checkout,
        created_at=now,
    )


def customer_for(tenant: Tenant, gateway: Gateway, email: str) -> Customer:
    """Return the tenant's customer. Always ask the gateway, which does not know those created with another key.

    A gateway has one customer for each address, so an owner's second tenant pays under a tagged form of it.
    """
    name, _, domain = email.rpartition("@")
    used = tenant.customers.filter(gateway=gateway.name).order_by("-id").values_list("email", flat=True)
    former = FormerCustomer.objects.filter(gateway=gateway.name).exclude(tenant_id=tenant.id)
    for address in dict.fromkeys([*used, email, f"{name}+{tenant.id.hex[:8]}@{domain}"]):
        created = gateway.create_customer(tenant, address)
        if created is None or former.filter(code=created.code).exists():
            continue
        created.live = gateway.live
        with transaction.atomic():  # SQLite's writers queue only for transactions.
            Customer.objects.bulk_create([created], ignore_conflicts=True)
        if customer := tenant.customers.filter(gateway=gateway.name, code=created.code).first():
            return customer
    raise Conflict(f"{gateway.label} does not accept {email} for this tenant. Ask another owner to pay.")
