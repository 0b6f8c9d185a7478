"""Chores that handle stored events, and check every account in turn in case its events were lost.

Single writes are in `atomic()` because SQLite's writers queue only for transactions.
"""

from collections.abc import Iterator
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from billing.gateways import configured
from billing.gateways.base import NotListed
from billing.models import Account, FormerCustomer, PaymentEvent, Subscription
from billing.reconcile import reconcile
from jobs.alerts import report_incident, resolve_incident
from notifykit.core.errors import Refusal
from tenants.models import Tenant, Usage

RETRY = timedelta(minutes=2)
BATCH_SIZE = 200


def handle_events() -> Iterator[None]:
    if not configured():
        return
    waiting = PaymentEvent.objects.filter(handled_at=None, due_at__lte=timezone.now()).order_by("due_at")
    by_tenant: dict[Tenant | None, list[int]] = {}
    for event in waiting[:BATCH_SIZE]:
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
    """Return the event's tenant. Customers are stored before checkout, so no match means some other sale."""
    if event.reference:
        tenants = Tenant.objects.filter(
            subscriptions__gateway=event.gateway, subscriptions__payments__reference=event.reference
        )
        if tenant := tenants.first():
            return tenant
    return Tenant.objects.filter(customers__gateway=event.gateway, customers__code=event.customer).first()


def release_usage() -> None:
    """Let usage reset by the calendar again where no payment will come, as when the operator removed the gateway."""
    subscriptions = Subscription.objects.filter(state__in=Subscription.ENTITLED, gateway__in=configured())
    frozen = Usage.objects.filter(paid=True).exclude(tenant__in=subscriptions.values("tenant"))
    if frozen.exists():
        with transaction.atomic():
            frozen.update(paid=False)


def reconcile_due() -> Iterator[None]:
    due = Account.objects.filter(due_at__lte=timezone.now()).select_related("tenant").order_by("due_at")
    for account in due[:BATCH_SIZE]:
        with transaction.atomic():
            Account.objects.filter(pk=account.pk).update(due_at=timezone.now() + RETRY)
        try_to_reconcile(account.tenant)
        yield
    resolve_incident("billing", "Subscriptions can be checked again.", quiet_for=5 * RETRY)


def try_to_reconcile(tenant: Tenant) -> str:
    """Reconcile a tenant. If that fails, alert the operator and return the reason."""
    try:
        reconcile(tenant)
    except NotListed as refusal:
        advice = "Restore the key, or write the subscription off in the console."
        report_incident(f"not listed {tenant.id}", f"{tenant} keeps its plan until you decide. {refusal} {advice}")
        return str(refusal)
    except Refusal as refusal:
        report_incident("billing", f"The subscription of {tenant} could not be checked. {refusal}")
        return str(refusal)
    return ""
