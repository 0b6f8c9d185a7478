"""The Paystack gateway. Its dates move on even after a failed charge, so only transactions show what is paid for."""

import hashlib
import hmac
from collections.abc import Mapping, Sequence
from datetime import date, datetime, timedelta
from typing import Any
from urllib.parse import quote, urlencode
from uuid import uuid4

from dateutil.relativedelta import relativedelta
from django.conf import settings
from django.utils import timezone

from billing.gateways.base import Gateway, GatewayFailed, NotListed, RemoteSubscription
from billing.gateways.calls import MAX_PAGES, call, checking_replies, parse_time, refused, web_url, word_at
from billing.models import Customer, Payment, PaymentEvent, Subscription
from notifykit.core.api.envelope import iso_time
from tenants.models import Tenant

LABEL = "Paystack"
CURRENCY = "NGN"
PRICES_IN_KOBO = {"indie": 500_000, "startup": 1_000_000}
RENEWING = ("active", "attention")
DISMISSED = (("resolved", "declined"), ("archived", "declined"), ("archived", None))
WAS_PAID = ("success", "reversal-pending", "reversed")
PAGE_SIZE = 100
CLOCK_TOLERANCE = timedelta(minutes=10)
APPEARS_WITHIN = timedelta(days=1)  # How long after its first charge a subscription may be created.
NEXT_PERIOD_GAP = timedelta(days=14)  # A payment date this far past the paid time belongs to the next period.
LAST_BILLING_DAY = 28


class Paystack(Gateway):
    name, label, currency = "paystack", LABEL, CURRENCY
    switches_plans = False

    def __init__(self) -> None:
        self.products = settings.PAYSTACK_PLANS
        self.prices = {plan: price for plan, price in PRICES_IN_KOBO.items() if plan in self.products}
        self.live = mode() == "live"

    @checking_replies(LABEL)
    def create_customer(self, tenant: Tenant, email: str) -> Customer:
        created = request("POST", "/customer", {"email": email})["data"]
        return Customer(
            tenant=tenant, gateway=self.name, code=created["customer_code"], number=str(created["id"]), email=email
        )

    @checking_replies(LABEL)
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
        return reference, web_url(request("POST", "/transaction/initialize", checkout)["data"]["authorization_url"])

    def check_plan(self, plan: str) -> None:
        """Raise if Paystack's price differs from ours. It charges its own, and too small a payment buys nothing."""
        try:
            remote = request("GET", f"/plan/{self.products[plan]}")["data"]
        except GatewayFailed:
            return  # The call that follows names the cause, and the payment is checked in any case.
        if (remote["amount"], remote["currency"], remote["interval"]) != (self.prices[plan], CURRENCY, "monthly"):
            price = f"₦{self.prices[plan] // 100:,}"
            raise GatewayFailed(
                f"The {plan} plan at {LABEL} must cost {price} monthly, and does not. Tell the operator."
            )

    @checking_replies(LABEL)
    def fetch(self, customer: Customer, subscriptions: Sequence[Subscription]) -> list[RemoteSubscription]:
        remotes = {row["subscription_code"]: row for row in list_for(customer, "/subscription")}
        charges = [row for row in list_for(customer, "/transaction") if row["status"] in WAS_PAID]
        add_plans(charges, subscriptions)
        charges.sort(key=paid_at)
        first_charges = {sub: row for sub in subscriptions for row in charges if row["reference"] == sub.checkout}
        codes = match_codes(subscriptions, first_charges, remotes)
        for sub in subscriptions:
            unlisted = sub.code and sub.code not in remotes
            charge_unlisted = sub.checkout and sub.period_start and sub not in first_charges
            if (unlisted or charge_unlisted) and sub.state != Subscription.State.ENDED:
                raise NotListed(f"{LABEL} does not list {sub.code or sub.checkout}. Is the key of another account?")
        linked = {sub: with_invoice(sub, remotes[code]) for sub, code in codes.items() if code in remotes}
        paid = {sub: [row] for sub, row in first_charges.items()}
        for row in charges:
            if row not in first_charges.values() and (renewed := renewed_by(row, linked)):
                paid.setdefault(renewed, []).append(row)
        found = [sub for sub in subscriptions if sub in linked or (sub in paid and not sub.code)]
        disputed = disputed_since(paid_at(charges[0]).date() - timedelta(days=1)) if paid else set()
        return [read_subscription(sub, linked.get(sub), paid.get(sub, []), disputed) for sub in found]

    @checking_replies(LABEL)
    def renewing(self, customer: Customer) -> dict[str, str]:
        rows = list_for(customer, "/subscription")
        return {row["subscription_code"]: product_of(row) for row in rows if row["status"] in RENEWING}

    @checking_replies(LABEL)
    def switch(self, customer: Customer, subscription: Subscription, plan: str) -> None:
        assert subscription.paid_through
        self.check_plan(plan)
        successor = {
            "customer": customer.code,
            "plan": self.products[plan],
            "authorization": retrieve(subscription.code)["authorization"]["authorization_code"],
            "start_date": iso_time(max(subscription.paid_through, timezone.now())),
        }
        self.stop(subscription, at_once=False)
        request("POST", "/subscription", successor)

    @checking_replies(LABEL)
    def stop(self, subscription: Subscription, *, at_once: bool) -> None:
        remote = retrieve(subscription.code)  # For the token, and because a second disable is an error.
        if remote["status"] in RENEWING:
            request("POST", "/subscription/disable", {"code": subscription.code, "token": remote["email_token"]})

    @checking_replies(LABEL)
    def card_url(self, subscription: Subscription, return_url: str) -> str:
        return web_url(request("GET", f"{subscription_path(subscription.code)}/manage/link")["data"]["link"])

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


def mode() -> str:
    return "live" if settings.PAYSTACK_SECRET_KEY.startswith("sk_live_") else "test"


def request(method: str, path: str, payload: object = None) -> Any:
    headers = {"Authorization": f"Bearer {settings.PAYSTACK_SECRET_KEY}"}
    status, reply = call(LABEL, method, settings.PAYSTACK_URL + path, headers, payload)
    if status >= 300 or reply["status"] is not True:
        raise refused(LABEL, status, word_at(reply, "code"))
    return reply


def list_for(customer: Customer, path: str) -> list[Any]:
    """Return a customer's rows. Paystack's documents spell the filter in two ways, so send both and check each row."""
    rows = list_all(path, {"customer": customer.number, "customer_code": customer.code})
    return [row for row in rows if word_at(row, "customer", "customer_code") == customer.code]


def retrieve(code: str) -> Any:
    return request("GET", subscription_path(code))["data"]


def subscription_path(code: str) -> str:
    if not code:
        raise GatewayFailed(f"{LABEL} is still setting up this subscription. Try again in a minute.")
    return f"/subscription/{quote(code, safe='')}"


def disputed_since(day: date) -> set[str]:
    """Return the references of payments whose dispute is open or lost. This list has no filter by customer."""
    return {
        word_at(row, "transaction", "reference")
        for row in list_all("/dispute", {"from": day.isoformat()})
        if (row["status"], row["resolution"]) not in DISMISSED
    }


def list_all(path: str, filters: Mapping[str, str]) -> list[Any]:
    rows = []
    for page in range(1, MAX_PAGES + 1):
        query = urlencode({**filters, "perPage": PAGE_SIZE, "per_page": PAGE_SIZE, "page": page})
        reply = request("GET", f"{path}?{query}")
        rows += reply["data"]
        if page >= int(reply["meta"]["pageCount"]):
            return [row for row in rows if row["domain"] == mode()]
    raise GatewayFailed(f"{LABEL} listed more than {MAX_PAGES} pages of {path}.")


def add_plans(charges: list[Any], subscriptions: Sequence[Subscription]) -> None:
    """Add the plan to each charge that may be a new payment. The list omits it, and it takes a call each."""
    recorded = set(Payment.objects.filter(subscription__in=subscriptions).values_list("reference", flat=True))
    for charge in charges:
        if charge["reference"] not in recorded and any(pays_for(sub, charge) for sub in subscriptions):
            verified = request("GET", f"/transaction/verify/{quote(charge['reference'], safe='')}")
            charge["plan"] = product_of(verified["data"])


def with_invoice(subscription: Subscription, remote: Any) -> Any:
    """Return the subscription with its latest invoice, which the list of subscriptions may leave out."""
    if "most_recent_invoice" in remote or subscription.state == Subscription.State.ENDED:
        return remote
    return retrieve(remote["subscription_code"])


def match_codes(
    subscriptions: Sequence[Subscription], first_charges: dict[Subscription, Any], remotes: dict[str, Any]
) -> dict[Subscription, str]:
    """Return each subscription's code at Paystack. A first charge names none, so match by plan and by time."""
    codes = {sub: sub.code for sub in subscriptions if sub.code}
    for subscription in sorted(subscriptions, key=lambda sub: (sub not in first_charges, not sub.pending_change)):
        if subscription.code:
            continue
        if subscription in first_charges:
            began, max_lag = paid_at(first_charges[subscription]), APPEARS_WITHIN
        elif subscription.requested_at:
            began = subscription.created_at
            max_lag = subscription.requested_at - began + CLOCK_TOLERANCE
        else:
            continue
        lags = {
            code: parse_time(row["createdAt"]) - began
            for code, row in remotes.items()
            if product_of(row) == subscription.product and code not in codes.values()
        }
        if near := [(abs(lag), code) for code, lag in lags.items() if -CLOCK_TOLERANCE <= lag <= max_lag]:
            codes[subscription] = min(near)[1]
    return codes


def renewed_by(charge: Any, linked: dict[Subscription, Any]) -> Subscription | None:
    """Return the subscription that a charge renews: the one that names it, or else the newest on its plan."""
    for subscription, remote in linked.items():
        invoice = remote.get("most_recent_invoice")
        named = word_at(invoice, "transaction") or word_at(invoice, "transaction", "id")
        if named == str(charge["id"]) or subscription.payments.filter(reference=charge["reference"]).exists():
            return subscription
    product = product_of(charge)
    began = {sub: parse_time(remote["createdAt"]) for sub, remote in linked.items() if sub.product == product}
    return max((sub for sub in began if began[sub] < paid_at(charge)), key=began.__getitem__, default=None)


def read_subscription(
    subscription: Subscription, remote: Any, charges: list[Any], disputed: set[str]
) -> RemoteSubscription:
    payments = [read_payment(subscription, charge, disputed) for charge in charges if pays_for(subscription, charge)]
    start = payments[-1].date if payments else None
    paid_through = next_billing_date(start) if start else subscription.starts_at
    if remote:
        status = remote["status"]
    else:  # The subscription appears a moment after its first charge, or never if the payer used no card.
        status = "active" if start and timezone.now() < start + APPEARS_WITHIN else "non-renewing"
    failed_at = subscription.failed_at if start == subscription.period_start else None
    if paid_through and not failed_at and remote and has_failed(remote, paid_through):
        failed_at = min(timezone.now(), paid_through)
    return RemoteSubscription(
        subscription,
        code=remote["subscription_code"] if remote else "",
        plan=subscription.plan,
        product=subscription.product,
        renews=status in RENEWING,
        ended=status in ("cancelled", "completed", "complete")
        or bool(charges and not payments)
        or bool(payments and payments[-1].status in Payment.TAKEN_BACK),
        period_start=start,
        paid_through=paid_through,
        failed_at=failed_at,
        payments=payments,
    )


def has_failed(remote: Any, paid_through: datetime) -> bool:
    """Return whether the renewal failed. The status may lag, and an invoice is unpaid for 3 days before it is due."""
    invoice = remote.get("most_recent_invoice") or {}
    if invoice.get("paid") and invoice.get("status") not in ("attention", "failed"):  # A failed one can say "paid".
        return False
    next_charge = remote.get("next_payment_date")
    moved_on = bool(invoice and next_charge and parse_time(next_charge) > paid_through + NEXT_PERIOD_GAP)
    return remote["status"] == "attention" or moved_on


def pays_for(subscription: Subscription, charge: Any) -> bool:
    """Return whether a charge is good for this subscription. With the public key, anyone can pay any amount."""
    return (
        charge["currency"] == CURRENCY
        and int(charge["amount"]) >= subscription.price
        and product_of(charge) in (subscription.product, "")
    )


def read_payment(subscription: Subscription, charge: Any, disputed: set[str]) -> Payment:
    """Return a charge as an unsaved payment. Only the signed events show how much of it was refunded."""
    reference, amount = charge["reference"], int(charge["amount"])
    events = PaymentEvent.objects.filter(gateway=subscription.gateway, reference=reference)
    refunded = sum(event.refunded for event in events)
    if reference in disputed:
        status = Payment.Status.DISPUTED
    elif refunded:
        status = Payment.Status.REFUNDED if refunded >= subscription.price else Payment.Status.PARTLY_REFUNDED
    else:
        status = Payment.Status.REFUNDED if charge["status"] == "reversed" else Payment.Status.PAID
    return Payment(
        reference=reference,
        date=paid_at(charge),
        amount=amount,
        currency=CURRENCY,
        plan=subscription.plan,
        status=status,
    )


def product_of(row: Any) -> str:
    return word_at(row, "plan", "plan_code") or word_at(row, "plan_object", "plan_code") or word_at(row, "plan")


def paid_at(charge: Any) -> datetime:
    return parse_time(charge["paid_at"])


def next_billing_date(start: datetime) -> datetime:
    return start + relativedelta(months=1, day=min(start.day, LAST_BILLING_DAY))
