import hashlib
import hmac
from collections.abc import Mapping, Sequence
from typing import Any
from uuid import uuid4

from django.conf import settings
from django.utils import timezone

from billing.calls import GatewayFailed, reading, web_url, word_at
from billing.models import Customer, PaymentEvent, Subscription
from billing.paystack.reports import fetch_reports, product_of
from billing.paystack.service import CURRENCY, LABEL, RENEWING, ask, mode, rows_of, subscription_path
from billing.protocol import Gateway, Report
from notifykit.core.envelope import iso_time
from tenants.models import Tenant

KOBO = {"indie": 500_000, "startup": 1_000_000}


class Paystack(Gateway):
    name, label, currency = "paystack", LABEL, CURRENCY
    switches_plans = False

    def __init__(self) -> None:
        self.products = settings.PAYSTACK_PLANS
        self.prices = {plan: price for plan, price in KOBO.items() if plan in self.products}
        self.live = mode() == "live"

    @reading(LABEL)
    def create_customer(self, tenant: Tenant, email: str) -> Customer:
        made = ask("POST", "/customer", {"email": email})["data"]
        return Customer(
            tenant=tenant, gateway=self.name, code=made["customer_code"], number=str(made["id"]), email=email
        )

    @reading(LABEL)
    def open_checkout(self, customer: Customer, plan: str, return_url: str) -> tuple[str, str]:
        self.check_plan(plan)
        reference = f"nk-{uuid4().hex}"
        checkout = {
            "email": customer.email,
            "amount": self.prices[plan],
            "currency": CURRENCY,
            "plan": self.products[plan],
            "reference": reference,
            "callback_url": return_url,
            "metadata": {"cancel_action": return_url},
        }
        return reference, web_url(ask("POST", "/transaction/initialize", checkout)["data"]["authorization_url"])

    def check_plan(self, plan: str) -> None:
        """Paystack charges the plan's price whatever we ask for, and a payment that is too small would buy nothing."""
        try:
            remote = ask("GET", f"/plan/{self.products[plan]}")["data"]
        except GatewayFailed:
            return  # The call that follows names the cause, and the payment is checked in any case.
        if (remote["amount"], remote["currency"], remote["interval"]) != (self.prices[plan], CURRENCY, "monthly"):
            price = f"₦{self.prices[plan] // 100:,}"
            raise GatewayFailed(
                f"The {plan} plan at {LABEL} must cost {price} monthly, and does not. Tell the operator."
            )

    @reading(LABEL)
    def fetch(self, customer: Customer, subscriptions: Sequence[Subscription]) -> list[Report]:
        return fetch_reports(customer, subscriptions)

    @reading(LABEL)
    def renewing(self, customer: Customer) -> dict[str, str]:
        rows = rows_of(customer, "/subscription")
        return {row["subscription_code"]: product_of(row) for row in rows if row["status"] in RENEWING}

    @reading(LABEL)
    def switch(self, customer: Customer, subscription: Subscription, plan: str) -> None:
        assert subscription.paid_through
        self.check_plan(plan)
        successor = {
            "customer": customer.code,
            "plan": self.products[plan],
            "authorization": look_up(subscription)["authorization"]["authorization_code"],
            "start_date": iso_time(max(subscription.paid_through, timezone.now())),
        }
        self.stop(subscription, at_once=False)
        ask("POST", "/subscription", successor)

    @reading(LABEL)
    def stop(self, subscription: Subscription, *, at_once: bool) -> None:
        remote = look_up(subscription)  # For the token, and because a second disable is an error.
        if remote["status"] in RENEWING:
            ask("POST", "/subscription/disable", {"code": subscription.code, "token": remote["email_token"]})

    @reading(LABEL)
    def card_url(self, subscription: Subscription, return_url: str) -> str:
        return web_url(ask("GET", f"{path_of(subscription)}/manage/link")["data"]["link"])

    def is_signed(self, headers: Mapping[str, str], body: bytes) -> bool:
        expected = hmac.new(settings.PAYSTACK_SECRET_KEY.encode(), body, hashlib.sha512).hexdigest()
        return hmac.compare_digest(expected.encode(), headers.get("x-paystack-signature", "").encode(errors="replace"))

    def read_event(self, headers: Mapping[str, str], body: bytes, payload: object) -> PaymentEvent | None:
        kind = word_at(payload, "event")
        if not kind or word_at(payload, "data", "domain") not in (mode(), ""):
            return None
        event = PaymentEvent(
            gateway=self.name, type=kind, customer=word_at(payload, "data", "customer", "customer_code")
        )
        identity = body
        if kind == "refund.processed":
            amount = word_at(payload, "data", "amount")
            event.reference = word_at(payload, "data", "transaction_reference")
            event.refunded = int(amount) if amount.isdecimal() and len(amount) < 16 else 0
            if refund := word_at(payload, "data", "refund_reference"):  # Refunds add up, so each must count once.
                identity = f"{kind} {event.reference} {refund}".encode()
        elif kind.startswith("charge.dispute."):
            event.reference = word_at(payload, "data", "transaction", "reference")
        event.key = hashlib.sha256(identity).hexdigest()
        return event


def path_of(subscription: Subscription) -> str:
    if not subscription.code:
        raise GatewayFailed(f"{LABEL} is still setting up this subscription. Try again in a minute.")
    return subscription_path(subscription.code)


def look_up(subscription: Subscription) -> Any:
    return ask("GET", path_of(subscription))["data"]
