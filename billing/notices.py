"""Emails to a tenant's owners, and alerts to the operator. Each is sent once."""

from datetime import timedelta

from django.utils import timezone

from billing.models import Subscription
from jobs.alerts import report_incident
from tenants.models import Tenant
from tenants.notices import notify_owners

REMIND_BEFORE = timedelta(days=2)


def warn_of_failure(tenant: Tenant, subscription: Subscription) -> None:
    """Email the owners when the grace period starts, and once more shortly before it ends."""
    if subscription.grace_until is None:
        return
    due = 2 if timezone.now() >= subscription.grace_until - REMIND_BEFORE else 1
    if Subscription.objects.filter(id=subscription.id, warnings__lt=due).update(warnings=due):
        context = {"subscription": subscription, "reminder": subscription.warnings > 0}
        notify_owners(tenant, "billing/payment_failed_email.txt", context)


def announce_end(tenant: Tenant, plan: str) -> None:
    notify_owners(tenant, "billing/plan_ended_email.txt", {"plan": plan})


def report_paid_twice(tenant: Tenant, extra: Subscription) -> None:
    Subscription.objects.filter(id=extra.id).update(paid_twice=True)
    payment = extra.payments.latest("date") if extra.payments.exists() else extra.checkout
    report_incident(f"paid twice {extra.id}", f"{tenant} paid twice. Refund {payment} at {extra.gateway.title()}.")
    notify_owners(tenant, "billing/paid_twice_email.txt", {"subscription": extra, "payment": payment})


def report_unreachable(subscription: Subscription) -> None:
    text = (
        f"The settings no longer reach {subscription.code or subscription.checkout}, which is {subscription}. "
        "It ends with its paid time. Restore them, or cancel it there: it may still be charged."
    )
    report_incident(f"out of reach {subscription.id}", text)


def report_late_payment(gateway: str, code: str) -> None:
    text = f"A deleted tenant's checkout was paid. Its subscription {code} is being stopped: refund it at {gateway}."
    report_incident(f"paid late {code}"[:100], text)
