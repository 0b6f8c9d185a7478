"""A checkout can be paid after its tenant is deleted. Its subscription is then stopped, and the operator alerted."""

from collections.abc import Iterator
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from billing import notices
from billing.gateways import configured, gateway_named
from billing.models import Customer, FormerCustomer, Subscription
from billing.reconcile import SOON
from jobs.alerts import report_incident
from notifykit.core.errors import Refusal
from tenants.models import Tenant

BATCH_SIZE = 200
WATCHED_FOR = timedelta(days=30)  # After this, only an event prompts a check.


@transaction.atomic
def remember_open_checkouts(tenant: Tenant) -> None:
    now = timezone.now()
    for customer in tenant.customers.all():
        unpaid = customer.subscriptions.filter(state=Subscription.State.PENDING)
        if products := sorted({subscription.product for subscription in unpaid}):
            fields = {"tenant_id": tenant.id, "number": customer.number, "products": products}
            FormerCustomer.objects.update_or_create(
                gateway=customer.gateway, code=customer.code, defaults={**fields, "left_at": now, "due_at": now}
            )


def stop_late_payers() -> Iterator[None]:
    now = timezone.now()
    due = FormerCustomer.objects.filter(due_at__lte=now, gateway__in=configured())
    deleted = due.exclude(tenant_id__in=Tenant.objects.filter(deleted_at=None).values("id"))
    for former in deleted.order_by("due_at")[:BATCH_SIZE]:
        age = now - former.left_at
        next_check = now + max(SOON, age / 2) if age < WATCHED_FOR else None
        try:
            stop_subscriptions(former)
        except Refusal as refusal:
            report_incident("billing", f"The open checkout of a deleted tenant could not be checked. {refusal}")
            next_check = now + SOON
        with transaction.atomic():  # SQLite's writers queue only for transactions.
            # If an event has moved `due_at` meanwhile, that earlier check stands.
            FormerCustomer.objects.filter(id=former.id, due_at=former.due_at).update(due_at=next_check)
        yield


def stop_subscriptions(former: FormerCustomer) -> None:
    gateway = gateway_named(former.gateway)
    customer = Customer(tenant_id=former.tenant_id, code=former.code, number=former.number)
    for code, product in gateway.renewing(customer).items():
        if product in former.products:
            notices.report_late_payment(gateway.label, code)
            gateway.stop(Subscription(code=code), at_once=True)
