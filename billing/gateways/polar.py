"""The Polar gateway. Polar starts a period before it charges for it, so only paid orders show what is paid for."""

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

from billing.gateways.base import Gateway, GatewayFailed, NotListed, RemoteSubscription
from billing.gateways.calls import MAX_PAGES, call, checking_replies, parse_time, refused, web_url, word_at
from billing.models import Customer, Payment, PaymentEvent, Subscription
from notifykit.core.errors import Invalid, Refusal
from tenants.models import Tenant
from tenants.plans import rank

LABEL = "Polar"
CURRENCY = "USD"
PRICES_IN_CENTS = {"indie": 500, "startup": 1000}
RUNNING = ("active", "trialing", "past_due")
ENDED = ("canceled", "unpaid", "incomplete_expired")
STATUSES = {
    "paid": Payment.Status.PAID,
    "partially_refunded": Payment.Status.PARTLY_REFUNDED,
    "refunded": Payment.Status.REFUNDED,
}
BUYS_A_PERIOD = ("subscription_create", "subscription_cycle")
ORDER_TOLERANCE = timedelta(days=1)


class Polar(Gateway):
    name, label, currency = "polar", LABEL, CURRENCY
    switches_plans = True

    def __init__(self) -> None:
        self.products = settings.POLAR_PRODUCTS
        self.prices = {plan: price for plan, price in PRICES_IN_CENTS.items() if plan in self.products}
        self.live = "sandbox" not in urlsplit(settings.POLAR_URL).netloc

    @checking_replies(LABEL)
    def create_customer(self, tenant: Tenant, email: str) -> Customer | None:
        """Find or create the customer. This locks the checkout's address, so a payer cannot become another customer."""
        row = request("GET", f"/v1/customers/external/{tenant.id}", none_if=["ResourceNotFound"])
        if not row:
            row = request("POST", "/v1/customers/", {"email": email, "external_id": str(tenant.id)}, none_if=[422])
        return Customer(tenant=tenant, gateway=self.name, code=row["id"], email=row["email"]) if row else None

    @checking_replies(LABEL)
    def open_checkout(self, customer: Customer, plan: str, return_url: str) -> tuple[str, str]:
        checkout = {
            "products": [self.products[plan]],
            "external_customer_id": str(customer.tenant_id),
            "customer_email": customer.email,
            "success_url": return_url,
            "currency": CURRENCY.lower(),
            "allow_trial": False,
        }
        created = request("POST", "/v1/checkouts/", checkout)
        return created["id"], web_url(created["url"])

    @checking_replies(LABEL)
    def fetch(self, customer: Customer, subscriptions: Sequence[Subscription]) -> list[RemoteSubscription]:
        remotes = list_for(customer, "/v1/subscriptions/")
        orders = sorted(list_for(customer, "/v1/orders/"), key=lambda order: parse_time(order["created_at"]))
        found = []
        for sub in subscriptions:
            remote = next((row for row in remotes if row["id"] == sub.code or row["checkout_id"] == sub.checkout), None)
            if remote:
                its_orders = [order for order in orders if order["subscription_id"] == remote["id"]]
                found.append(read_subscription(sub, remote, its_orders))
            elif sub.code and sub.state != Subscription.State.ENDED:
                raise NotListed(f"{LABEL} does not list {sub.code}. Is the token of another organization?")
        return found

    @checking_replies(LABEL)
    def renewing(self, customer: Customer) -> dict[str, str]:
        return {row["id"]: row["product_id"] for row in list_for(customer, "/v1/subscriptions/") if renews(row)}

    def switch(self, customer: Customer, subscription: Subscription, plan: str) -> None:
        path = subscription_path(subscription)
        if not subscription.renews:
            request("PATCH", path, {"cancel_at_period_end": False})
        if plan == subscription.plan and not subscription.next_plan:
            return
        when = "invoice" if rank(plan) > rank(subscription.plan) else "next_period"
        try:
            request("PATCH", path, {"product_id": self.products[plan], "proration_behavior": when})
        except Refusal:
            if not subscription.renews:  # Or a declined upgrade would leave the old plan renewing.
                self.stop(subscription, at_once=False)
            raise

    def stop(self, subscription: Subscription, *, at_once: bool) -> None:
        method, change = ("DELETE", None) if at_once else ("PATCH", {"cancel_at_period_end": True})
        request(method, subscription_path(subscription), change, none_if=["AlreadyCanceledSubscription"])

    @checking_replies(LABEL)
    def card_url(self, subscription: Subscription, return_url: str) -> str:
        session = {"external_customer_id": str(subscription.tenant_id), "return_url": return_url}
        return web_url(request("POST", "/v1/customer-sessions/", session)["customer_portal_url"])

    def is_signed(self, headers: Mapping[str, str], body: bytes) -> bool:
        # A secret from before 8 September 2026 is the key itself. A later one is base64 but looks alike, so try both.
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


def request(method: str, path: str, payload: object = None, *, none_if: Collection[str | int] = ()) -> Any:
    """Call Polar and return its reply, or None if the status or the error's name is in `none_if`."""
    headers = {"Authorization": f"Bearer {settings.POLAR_TOKEN}", "Polar-Version": settings.POLAR_VERSION}
    status, reply = call(LABEL, method, settings.POLAR_URL + path, headers, payload)
    error = word_at(reply, "error")
    if 200 <= status < 300:
        return reply
    if status in none_if or error in none_if:
        return None
    if status == 402:
        raise Invalid("Your card was declined, so the plan has not changed. Change the card and try again.")
    if status == 404 and not error:
        raise GatewayFailed(f"{LABEL} does not know this API version. The operator must set NOTIFYKIT_POLAR_VERSION.")
    raise refused(LABEL, status, error)


def list_for(customer: Customer, path: str) -> list[Any]:
    rows = []
    for page in range(1, MAX_PAGES + 1):
        query = urlencode({"external_customer_id": customer.tenant_id, "limit": 100, "page": page})
        reply = request("GET", f"{path}?{query}")
        rows += reply["items"]
        if page >= reply["pagination"]["max_page"]:
            return [row for row in rows if row["customer_id"] == customer.code]
    raise GatewayFailed(f"{LABEL} listed more than {MAX_PAGES} pages for one customer.")


def renews(remote: Any) -> bool:
    return remote["status"] not in ENDED and not remote["cancel_at_period_end"]


def read_subscription(subscription: Subscription, remote: Any, orders: list[Any]) -> RemoteSubscription:
    # Whoever bought a product keeps its plan after the operator has put another in the settings.
    recorded = dict(subscription.payments.values_list("reference", "plan"))
    plans = {order["product_id"]: recorded[order["id"]] for order in orders if order["id"] in recorded}
    plans[subscription.product] = subscription.plan
    plans |= {product: plan for plan, product in settings.POLAR_PRODUCTS.items()}
    known = remote["product_id"] in plans and remote["currency"] == CURRENCY.lower()
    paid = [order for order in orders if order["status"] in STATUSES and order["currency"] == CURRENCY.lower()]
    periods = [order for order in paid if order["billing_reason"] in BUYS_A_PERIOD]
    start = paid_through = failed_at = None
    period_end = remote.get("current_period_end")
    if remote["status"] == "trialing":
        start, paid_through = parse_time(remote["current_period_start"]), parse_time(period_end)
    elif periods:
        start = parse_time(periods[-1]["created_at"])
        is_current = period_end and start >= parse_time(remote["current_period_start"]) - ORDER_TOLERANCE
        paid_through = parse_time(period_end) if is_current else start + relativedelta(months=1)
    if remote["status"] == "past_due":
        since = remote.get("past_due_at")
        failed_at = parse_time(since) if since else subscription.failed_at or timezone.now()
    product = paid_product(remote, paid, plans) if known else subscription.product
    next_product = word_at(remote, "pending_update", "product_id") or remote["product_id"]
    return RemoteSubscription(
        subscription,
        code=remote["id"],
        plan=plans[product],
        product=product,
        renews=renews(remote),
        ended=remote["status"] in ENDED or bool(periods and periods[-1]["status"] == "refunded"),
        period_start=start,
        paid_through=paid_through if known and remote["status"] in RUNNING else None,
        failed_at=failed_at,
        next_plan=plans.get(next_product, "") if remote.get("pending_update") or next_product != product else "",
        payments=[read_payment(order, plans.get(order["product_id"], subscription.plan)) for order in paid],
    )


def paid_product(remote: Any, paid: list[Any], plans: dict[str, str]) -> str:
    """Return the product that is paid for. After a refund, or a switch in Polar's portal, Polar shows a higher one."""
    kept = [order["product_id"] for order in paid if order["status"] != "refunded" and order["product_id"] in plans]
    product: str = min([remote["product_id"], *kept[-1:]], key=lambda product: rank(plans[product]))
    return product


def read_payment(order: Any, plan: str) -> Payment:
    return Payment(
        reference=order["id"],
        date=parse_time(order["created_at"]),
        amount=max(0, order["total_amount"]),
        currency=CURRENCY,
        plan=plan,
        status=STATUSES[order["status"]],
    )


def subscription_path(subscription: Subscription) -> str:
    return f"/v1/subscriptions/{quote(subscription.code, safe='')}"
