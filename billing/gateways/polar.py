import hashlib
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from dateutil.relativedelta import relativedelta
from django.conf import settings
from django.utils import timezone
from standardwebhooks import Webhook, WebhookVerificationError

from billing.gateways.base import (
    MAX_PAGES,
    Gateway,
    GatewayFailed,
    NotListed,
    RemoteSubscription,
    call,
    moment,
    reading,
    refused,
    web_url,
    word_at,
)
from billing.models import Customer, Payment, PaymentEvent, Subscription
from notifykit.core.errors import Invalid, Refusal
from tenants.models import Tenant
from tenants.plans import rank

LABEL = "Polar"
CURRENCY = "USD"
RUNNING = ("active", "trialing", "past_due")
OVER = ("canceled", "unpaid", "incomplete_expired")


def ask(method: str, path: str, payload: object = None, *, none_if: Collection[str | int] = ()) -> Any:
    """`none_if` lists the statuses and the names of errors that the caller expects."""
    headers = {"Authorization": f"Bearer {settings.POLAR_TOKEN}", "Polar-Version": settings.POLAR_VERSION}
    status, reply = call(LABEL, method, settings.POLAR_URL + path, headers, payload)
    error = word_at(reply, "error")
    if status < 300:
        return reply
    if status in none_if or error in none_if:
        return None
    if status == 402:
        raise Invalid("Your card was declined, so the plan has not changed. Change the card and try again.")
    if status == 404 and not error:
        raise GatewayFailed(f"{LABEL} does not know this API version. The operator must set NOTIFYKIT_POLAR_VERSION.")
    raise refused(LABEL, status, error)


def rows_of(customer: Customer, path: str) -> list[Any]:
    rows = []
    for page in range(1, MAX_PAGES + 1):
        reply = ask(
            "GET", f"{path}?{urlencode({'external_customer_id': customer.tenant_id, 'limit': 100, 'page': page})}"
        )
        rows += reply["items"]
        if page >= reply["pagination"]["max_page"]:
            return [row for row in rows if row["customer_id"] == customer.code]
    raise GatewayFailed(f"{LABEL} listed more than {MAX_PAGES} pages for one customer.")


def renews(remote: Any) -> bool:
    return remote["status"] not in OVER and not remote["cancel_at_period_end"]


# Work out what is paid for. Polar moves the period on before it charges for it, so only paid orders count.

STATUSES = {
    "paid": Payment.Status.PAID,
    "partially_refunded": Payment.Status.PARTLY_REFUNDED,
    "refunded": Payment.Status.REFUNDED,
}
BUYS_A_PERIOD = ("subscription_create", "subscription_cycle")
CLOSE_ENOUGH = timedelta(days=1)


def fetch_reports(customer: Customer, subscriptions: Sequence[Subscription]) -> list[RemoteSubscription]:
    remotes = rows_of(customer, "/v1/subscriptions/")
    orders = sorted(rows_of(customer, "/v1/orders/"), key=lambda order: moment(order["created_at"]))
    reports = []
    for own in subscriptions:
        remote = next((row for row in remotes if row["id"] == own.code or row["checkout_id"] == own.checkout), None)
        if remote:
            reports.append(report(own, remote, [order for order in orders if order["subscription_id"] == remote["id"]]))
        elif own.code and own.state != Subscription.State.ENDED:
            raise NotListed(f"{LABEL} does not list {own.code}. Is the token of another organization?")
    return reports


def report(own: Subscription, remote: Any, orders: list[Any]) -> RemoteSubscription:
    # Whoever bought a product keeps its plan after the operator has put another in the settings.
    recorded = dict(own.payments.values_list("reference", "plan"))
    plans = {order["product_id"]: recorded[order["id"]] for order in orders if order["id"] in recorded}
    plans |= {own.product: own.plan} | {product: plan for plan, product in settings.POLAR_PRODUCTS.items()}
    known = remote["product_id"] in plans and remote["currency"] == CURRENCY.lower()
    paid = [order for order in orders if order["status"] in STATUSES and order["currency"] == CURRENCY.lower()]
    periods = [order for order in paid if order["billing_reason"] in BUYS_A_PERIOD]
    start = paid_through = failed_at = None
    if remote["status"] == "trialing":
        start, paid_through = moment(remote["current_period_start"]), moment(remote["current_period_end"])
    elif periods:
        start = moment(periods[-1]["created_at"])
        present = remote["current_period_end"] and start >= moment(remote["current_period_start"]) - CLOSE_ENOUGH
        paid_through = moment(remote["current_period_end"]) if present else start + relativedelta(months=1)
    if remote["status"] == "past_due":
        failed_at = moment(remote["past_due_at"]) if remote.get("past_due_at") else own.failed_at or timezone.now()
    product = paid_product(remote, paid, plans) if known else own.product
    coming = word_at(remote, "pending_update", "product_id") or remote["product_id"]
    return RemoteSubscription(
        own,
        code=remote["id"],
        plan=plans[product],
        product=product,
        renews=renews(remote),
        over=remote["status"] in OVER or bool(periods and periods[-1]["status"] == "refunded"),
        period_start=start,
        paid_through=paid_through if known and remote["status"] in RUNNING else None,
        failed_at=failed_at,
        next_plan=plans.get(coming, "") if remote.get("pending_update") or coming != product else "",
        payments=[payment(order, plans.get(order["product_id"], own.plan)) for order in paid],
    )


def paid_product(remote: Any, paid: list[Any], plans: dict[str, str]) -> str:
    """A subscription can be on a higher product than its orders paid for: after a refund, or a switch in the portal."""
    kept = [order["product_id"] for order in paid if order["status"] != "refunded" and order["product_id"] in plans]
    product: str = min([remote["product_id"], *kept[-1:]], key=lambda product: rank(plans[product]))
    return product


def payment(order: Any, plan: str) -> Payment:
    return Payment(
        reference=order["id"],
        date=moment(order["created_at"]),
        amount=max(0, order["total_amount"]),
        currency=CURRENCY,
        plan=plan,
        status=STATUSES[order["status"]],
    )


CENTS = {"indie": 500, "startup": 1000}


class Polar(Gateway):
    name, label, currency = "polar", LABEL, CURRENCY
    switches_plans = True

    def __init__(self) -> None:
        self.products = settings.POLAR_PRODUCTS
        self.prices = {plan: price for plan, price in CENTS.items() if plan in self.products}
        self.live = "sandbox" not in urlsplit(settings.POLAR_URL).netloc

    @reading(LABEL)
    def create_customer(self, tenant: Tenant, email: str) -> Customer | None:
        """Made before the checkout, which locks the address: a payer could otherwise become another's customer."""
        made = ask("GET", f"/v1/customers/external/{tenant.id}", none_if=["ResourceNotFound"]) or ask(
            "POST", "/v1/customers/", {"email": email, "external_id": str(tenant.id)}, none_if=[422]
        )
        return Customer(tenant=tenant, gateway=self.name, code=made["id"], email=made["email"]) if made else None

    @reading(LABEL)
    def open_checkout(self, customer: Customer, plan: str, return_url: str) -> tuple[str, str]:
        checkout = {
            "products": [self.products[plan]],
            "external_customer_id": str(customer.tenant_id),
            "customer_email": customer.email,
            "success_url": return_url,
            "currency": CURRENCY.lower(),
            "allow_trial": False,
        }
        made = ask("POST", "/v1/checkouts/", checkout)
        return made["id"], web_url(made["url"])

    @reading(LABEL)
    def fetch(self, customer: Customer, subscriptions: Sequence[Subscription]) -> list[RemoteSubscription]:
        return fetch_reports(customer, subscriptions)

    @reading(LABEL)
    def renewing(self, customer: Customer) -> dict[str, str]:
        return {row["id"]: row["product_id"] for row in rows_of(customer, "/v1/subscriptions/") if renews(row)}

    def switch(self, customer: Customer, subscription: Subscription, plan: str) -> None:
        path = path_of(subscription)
        if not subscription.renews:
            ask("PATCH", path, {"cancel_at_period_end": False})
        if plan == subscription.plan and not subscription.next_plan:
            return
        when = "invoice" if rank(plan) > rank(subscription.plan) else "next_period"
        try:
            ask("PATCH", path, {"product_id": self.products[plan], "proration_behavior": when})
        except Refusal:
            if not subscription.renews:  # Or a declined upgrade would leave the old plan renewing.
                self.stop(subscription, at_once=False)
            raise

    def stop(self, subscription: Subscription, *, at_once: bool) -> None:
        method, change = ("DELETE", None) if at_once else ("PATCH", {"cancel_at_period_end": True})
        ask(method, path_of(subscription), change, none_if=["AlreadyCanceledSubscription"])

    @reading(LABEL)
    def card_url(self, subscription: Subscription, return_url: str) -> str:
        session = {"external_customer_id": str(subscription.tenant_id), "return_url": return_url}
        return web_url(ask("POST", "/v1/customer-sessions/", session)["customer_portal_url"])

    def is_signed(self, headers: Mapping[str, str], body: bytes) -> bool:
        """A secret made before 8 September 2026 is the key as it stands. A later one is base64, and looks the same."""
        secret: str = settings.POLAR_WEBHOOK_SECRET
        keys: list[str | bytes] = [secret, secret.encode()] if secret.removeprefix("whsec_") else []
        for key in keys:
            with suppress(WebhookVerificationError, ValueError, OverflowError, RuntimeError):
                Webhook(key).verify(body, dict(headers), json_parse=False)
                return True
        return False

    def read_event(self, headers: Mapping[str, str], body: bytes, payload: object) -> PaymentEvent | None:
        if not (kind := word_at(payload, "type")):
            return None
        key = hashlib.sha256(headers["webhook-id"].encode()).hexdigest()
        return PaymentEvent(gateway=self.name, key=key, type=kind, customer=word_at(payload, "data", "customer_id"))


def path_of(subscription: Subscription) -> str:
    return f"/v1/subscriptions/{quote(subscription.code, safe='')}"
