"""The chores: act on stored events, and look at every account in turn in case its events were lost."""

from collections.abc import Iterator
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from billing import notices
from billing.gateways import configured, gateway_named
from billing.gateways.base import NotListed
from billing.models import Account, Customer, FormerCustomer, PaymentEvent, Subscription
from billing.reconcile import reconcile
from jobs.alerts import report_all_clear, report_trouble
from notifykit.core.errors import Refusal
from tenants.models import Tenant, Usage

RETRY = timedelta(minutes=2)
AT_A_TIME = 200


def handle_events() -> Iterator[None]:
    if not configured():
        return
    waiting = PaymentEvent.objects.filter(handled_at=None, due_at__lte=timezone.now()).order_by("due_at")
    by_tenant: dict[Tenant | None, list[int]] = {}
    for event in waiting[:AT_A_TIME]:
        by_tenant.setdefault(tenant_of(event), []).append(event.id)
        with transaction.atomic():
            FormerCustomer.objects.filter(gateway=event.gateway, code=event.customer).update(due_at=timezone.now())
    for tenant, ids in by_tenant.items():
        events = PaymentEvent.objects.filter(id__in=ids)
        with transaction.atomic():
            events.update(tenant=tenant, due_at=timezone.now() + RETRY)  # Whatever happens next, others get a turn.
        problem = try_to_reconcile(tenant) if tenant else ""
        with transaction.atomic():
            events.update(problem=problem, handled_at=None if problem else timezone.now())
        yield


def tenant_of(event: PaymentEvent) -> Tenant | None:
    """Customers are stored before their checkout, so an event that matches nobody is about some other sale."""
    if event.reference:
        tenants = Tenant.objects.filter(
            subscriptions__gateway=event.gateway, subscriptions__payments__reference=event.reference
        )
        if tenant := tenants.first():
            return tenant
    return Tenant.objects.filter(customers__gateway=event.gateway, customers__code=event.customer).first()


def release_usage() -> None:
    """No payment will come through a gateway that the operator has removed, so the calendar takes over again."""
    subscriptions = Subscription.objects.filter(state__in=Subscription.ENTITLED, gateway__in=configured())
    held = Usage.objects.filter(paid=True).exclude(tenant__in=subscriptions.values("tenant"))
    if held.exists():
        with transaction.atomic():
            held.update(paid=False)


def reconcile_due() -> Iterator[None]:
    due = Account.objects.filter(due_at__lte=timezone.now()).select_related("tenant").order_by("due_at")
    for account in due[:AT_A_TIME]:
        with transaction.atomic():
            Account.objects.filter(pk=account.pk).update(due_at=timezone.now() + RETRY)
        try_to_reconcile(account.tenant)
        yield
    report_all_clear("billing", "Subscriptions can be checked again.", quiet_for=5 * RETRY)


def try_to_reconcile(tenant: Tenant) -> str:
    """Gives what went wrong, if anything did."""
    try:
        reconcile(tenant)
    except NotListed as refusal:
        advice = "Restore the key, or write the subscription off in the console."
        report_trouble(f"not listed {tenant.id}", f"{tenant} keeps its plan until you decide. {refusal} {advice}")
        return str(refusal)
    except Refusal as refusal:
        report_trouble("billing", f"The subscription of {tenant} could not be checked. {refusal}")
        return str(refusal)
    return ""


# A checkout can be paid after its tenant is deleted. The subscription is then stopped, and the operator told.

SOON = timedelta(minutes=2)
WATCHED_FOR = timedelta(days=30)  # After this, only an event prompts a look.


@transaction.atomic
def remember_open_checkouts(tenant: Tenant) -> None:
    now = timezone.now()
    for customer in tenant.customers.all():
        unpaid = customer.subscriptions.filter(state=Subscription.State.PENDING)
        if products := sorted({own.product for own in unpaid}):
            facts = {"tenant_id": tenant.id, "number": customer.number, "products": products}
            FormerCustomer.objects.update_or_create(
                gateway=customer.gateway, code=customer.code, defaults={**facts, "left_at": now, "due_at": now}
            )


def stop_late_payers() -> Iterator[None]:
    now = timezone.now()
    due = FormerCustomer.objects.filter(due_at__lte=now, gateway__in=configured())
    gone = due.exclude(tenant_id__in=Tenant.objects.filter(deleted_at=None).values("id"))
    for former in gone.order_by("due_at")[:AT_A_TIME]:
        age = now - former.left_at
        next_look = now + max(SOON, age / 2) if age < WATCHED_FOR else None
        try:
            stop_subscriptions(former)
        except Refusal as refusal:
            report_trouble("billing", f"The open checkout of a deleted tenant could not be checked. {refusal}")
            next_look = now + SOON
        with transaction.atomic():  # An event that came meanwhile has moved the time, and keeps its turn.
            FormerCustomer.objects.filter(id=former.id, due_at=former.due_at).update(due_at=next_look)
        yield


def stop_subscriptions(former: FormerCustomer) -> None:
    gateway = gateway_named(former.gateway)
    customer = Customer(tenant_id=former.tenant_id, code=former.code, number=former.number)
    for code, product in gateway.renewing(customer).items():
        if product in former.products:
            notices.report_late_payment(gateway.label, code)
            gateway.stop(Subscription(code=code), at_once=True)
