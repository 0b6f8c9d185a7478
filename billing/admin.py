"""Subscriptions and payment events in the console."""

from typing import Any

from django.contrib import admin, messages
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest

from billing.gateways import configured
from billing.models import Payment, PaymentEvent, Subscription
from billing.reconcile import reconcile
from notifykit.core.admin import ReadOnly
from notifykit.core.errors import Refusal


class BillingAdmin(ReadOnly, admin.ModelAdmin[Any]):
    list_select_related = ("tenant",)
    ordering = ("-id",)

    def has_module_permission(self, request: HttpRequest) -> bool:
        return bool(configured()) and super().has_module_permission(request)

    def has_reconcile_permission(self, request: HttpRequest) -> bool:
        return bool(configured()) and request.user.has_perm("billing.change_subscription")

    @admin.action(description="Reconcile now", permissions=["reconcile"])
    def reconcile_now(self, request: HttpRequest, rows: QuerySet[Any]) -> None:
        by_tenant = {row.tenant: row for row in rows if row.tenant}
        if not by_tenant:
            self.message_user(request, "These belong to no tenant, so there is nothing to do.", messages.WARNING)
        for tenant, row in by_tenant.items():
            try:
                reconcile(tenant)
            except Refusal as refusal:
                self.message_user(request, f"{tenant}: {refusal}", messages.ERROR)
            else:
                self.log_change(request, row, "Reconciled")
                self.message_user(request, f"Reconciled: {tenant} is on the {tenant.plan} plan.")


class PaymentInline(ReadOnly, admin.TabularInline[Payment, Subscription]):
    model = Payment
    ordering = ("-date",)


@admin.register(Subscription)
class SubscriptionAdmin(BillingAdmin):
    list_display = ("tenant", "plan", "gateway", "state", "renews", "paid_through")
    list_filter = ("state", "gateway", "plan", "paid_twice")
    search_fields = ("tenant__name", "=code", "=checkout")
    search_help_text = "A tenant's name, or the gateway's id of a subscription or a checkout."
    inlines = (PaymentInline,)
    actions = ("reconcile_now", "write_off")

    @admin.action(description="Write off, if the gateway no longer lists it", permissions=["reconcile"])
    def write_off(self, request: HttpRequest, rows: QuerySet[Subscription]) -> None:
        """End the subscriptions. Reconciling then restores any that the gateway still lists."""
        chosen = Subscription.objects.filter(id__in=[row.id for row in rows])
        with transaction.atomic():  # SQLite's writers queue only for transactions.
            chosen.update(state=Subscription.State.ENDED, renews=False)
        self.reconcile_now(request, chosen)


@admin.register(PaymentEvent)
class PaymentEventAdmin(BillingAdmin):
    actions = ("reconcile_now",)
    list_display = ("received_at", "gateway", "type", "tenant", "handled_at", "problem")
    list_filter = ("gateway", ("handled_at", admin.EmptyFieldListFilter))
    search_fields = ("tenant__name", "type", "=customer", "=reference")
    search_help_text = "A tenant's name, a type, or the gateway's id of a customer or a payment."
