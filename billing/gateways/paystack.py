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
from notifykit.core.api.envelope import iso_time
from tenants.models import Tenant

LABEL = "Paystack"
CURRENCY = "NGN"
RENEWING = ("active", "attention")
DISMISSED = (("resolved", "declined"), ("archived", "declined"), ("archived", None))
PAGE = 100


def mode() -> str:
    return "live" if settings.PAYSTACK_SECRET_KEY.startswith("sk_live_") else "test"


def ask(method: str, path: str, payload: object = None) -> Any:
    headers = {"Authorization": f"Bearer {settings.PAYSTACK_SECRET_KEY}"}
    status, reply = call(LABEL, method, settings.PAYSTACK_URL + path, headers, payload)
    if status >= 300 or reply["status"] is not True:
        raise refused(LABEL, status, word_at(reply, "code"))
    return reply


def rows_of(customer: Customer, path: str) -> list[Any]:
    """Paystack's documents spell the filters in two ways, so both are sent and each row is checked."""
    rows = listed(path, {"customer": customer.number, "customer_code": customer.code})
    return [row for row in rows if word_at(row, "customer", "customer_code") == customer.code]


def verified(reference: str) -> Any:
    """Return a transaction with its plan, which is always empty in the list of transactions."""
    return ask("GET", f"/transaction/verify/{quote(reference, safe='')}")["data"]


def subscription_path(code: str) -> str:
    return f"/subscription/{quote(code, safe='')}"


def disputed_since(day: date) -> set[str]:
    """The references of payments whose dispute is open or lost. This list has no filter by customer."""
    return {
        word_at(row, "transaction", "reference")
        for row in listed("/dispute", {"from": day.isoformat()})
        if (row["status"], row["resolution"]) not in DISMISSED
    }


def listed(path: str, filters: Mapping[str, str]) -> list[Any]:
    rows = []
    for page in range(1, MAX_PAGES + 1):
        reply = ask("GET", f"{path}?{urlencode({**filters, 'perPage': PAGE, 'per_page': PAGE, 'page': page})}")
        rows += reply["data"]
        if page >= int(reply["meta"]["pageCount"]):
            return [row for row in rows if row["domain"] == mode()]
    raise GatewayFailed(f"{LABEL} listed more than {MAX_PAGES} pages of {path}.")


# Work out what is paid for. A date at Paystack moves on after a failed charge too, so only transactions count.

CLOSE_ENOUGH = timedelta(minutes=10)
APPEARS_WITHIN = timedelta(days=1)
A_LATER_PERIOD = timedelta(days=14)
LAST_BILLING_DAY = 28
WAS_PAID = ("success", "reversal-pending", "reversed")


def fetch_reports(customer: Customer, subscriptions: Sequence[Subscription]) -> list[RemoteSubscription]:
    remotes = {row["subscription_code"]: row for row in rows_of(customer, "/subscription")}
    charges = [row for row in rows_of(customer, "/transaction") if row["status"] in WAS_PAID]
    charges = sorted(with_plans(charges, subscriptions), key=paid_at)
    firsts = {own: row for own in subscriptions for row in charges if row["reference"] == own.checkout}
    codes = link(subscriptions, firsts, remotes)
    for own in subscriptions:
        lost = (own.code and own.code not in remotes) or (own.checkout and own.period_start and own not in firsts)
        if lost and own.state != Subscription.State.ENDED:
            raise NotListed(f"{LABEL} does not list {own.code or own.checkout}. Is the key of another account?")
    linked = {own: with_invoice(own, remotes[code]) for own, code in codes.items() if code in remotes}
    paid = {own: [row] for own, row in firsts.items()}
    for row in charges:
        if row not in firsts.values() and (renewed := renewed_by(row, linked)):
            paid.setdefault(renewed, []).append(row)
    found = [own for own in subscriptions if own in linked or (own in paid and not own.code)]
    disputed = disputed_since(paid_at(charges[0]).date() - timedelta(days=1)) if paid else set()
    return [report(own, linked.get(own), paid.get(own, []), disputed) for own in found]


def with_plans(charges: list[Any], subscriptions: Sequence[Subscription]) -> list[Any]:
    """Add the plan to each charge that may be a new payment. That takes a call each, so the others stay without."""
    recorded = set(Payment.objects.filter(subscription__in=subscriptions).values_list("reference", flat=True))
    completed = []
    for charge in charges:
        if charge["reference"] not in recorded and any(pays_for(own, charge) for own in subscriptions):
            completed.append(charge | {"plan": product_of(verified(charge["reference"]))})
        else:
            completed.append(charge)
    return completed


def with_invoice(own: Subscription, remote: Any) -> Any:
    """Return the subscription with its latest invoice, which the list of subscriptions may leave out."""
    if "most_recent_invoice" in remote or own.state == Subscription.State.ENDED:
        return remote
    return ask("GET", subscription_path(remote["subscription_code"]))["data"]


def link(
    subscriptions: Sequence[Subscription], firsts: dict[Subscription, Any], remotes: dict[str, Any]
) -> dict[Subscription, str]:
    """A first charge does not name its subscription. They share only the customer, the plan and the time."""
    codes = {own: own.code for own in subscriptions if own.code}
    for own in sorted(subscriptions, key=lambda own: (own not in firsts, not own.wished)):
        if own.code or not (own in firsts or own.asked_at):
            continue
        began = paid_at(firsts[own]) if own in firsts else own.created_at
        latest = APPEARS_WITHIN if own in firsts else (own.asked_at or began) - began + CLOSE_ENOUGH
        lags = {
            code: moment(row["createdAt"]) - began
            for code, row in remotes.items()
            if product_of(row) == own.product and code not in codes.values()
        }
        if near := [(abs(lag), code) for code, lag in lags.items() if -CLOSE_ENOUGH <= lag <= latest]:
            codes[own] = min(near)[1]
    return codes


def renewed_by(charge: Any, linked: dict[Subscription, Any]) -> Subscription | None:
    for own, remote in linked.items():
        invoice = remote.get("most_recent_invoice")
        named = word_at(invoice, "transaction") or word_at(invoice, "transaction", "id")
        if named == str(charge["id"]) or own.payments.filter(reference=charge["reference"]).exists():
            return own
    began = {own: moment(remote["createdAt"]) for own, remote in linked.items() if own.product == product_of(charge)}
    return max((own for own in began if began[own] < paid_at(charge)), key=began.__getitem__, default=None)


def report(own: Subscription, remote: Any, charges: list[Any], disputed: set[str]) -> RemoteSubscription:
    payments = [payment(own, charge, disputed) for charge in charges if pays_for(own, charge)]
    start = payments[-1].date if payments else None
    paid_through = next_billing_date(start) if start else own.starts_at
    if remote:
        status = remote["status"]
    else:  # The subscription appears a moment after its first charge, or never if the payer used no card.
        status = "active" if start and timezone.now() < start + APPEARS_WITHIN else "non-renewing"
    failed_at = own.failed_at if start == own.period_start else None
    if paid_through and not failed_at and remote and has_failed(remote, paid_through):
        failed_at = min(timezone.now(), paid_through)
    return RemoteSubscription(
        own,
        code=remote["subscription_code"] if remote else "",
        plan=own.plan,
        product=own.product,
        renews=status in RENEWING,
        over=status in ("cancelled", "completed", "complete")
        or bool(charges and not payments)
        or bool(payments and payments[-1].status in Payment.TAKEN_BACK),
        period_start=start,
        paid_through=paid_through,
        failed_at=failed_at,
        payments=payments,
    )


def has_failed(remote: Any, paid_through: datetime) -> bool:
    """The status may lag behind the invoice. An invoice is also unpaid in the three days before it is due."""
    invoice = remote.get("most_recent_invoice") or {}
    if invoice.get("paid") and invoice.get("status") not in ("attention", "failed"):  # A failed one can say "paid".
        return False
    next_charge = remote.get("next_payment_date")
    moved_on = bool(invoice and next_charge and moment(next_charge) > paid_through + A_LATER_PERIOD)
    return remote["status"] == "attention" or moved_on


def pays_for(own: Subscription, charge: Any) -> bool:
    """Anyone with the public key can pay any amount under any plan and address."""
    return (
        charge["currency"] == CURRENCY
        and int(charge["amount"]) >= own.price
        and product_of(charge) in (own.product, "")
    )


def payment(own: Subscription, charge: Any, disputed: set[str]) -> Payment:
    """A transaction does not show how much was refunded; only the signed events do."""
    reference, amount = charge["reference"], int(charge["amount"])
    events = list(PaymentEvent.objects.filter(gateway=own.gateway, reference=reference))
    refunded = sum(event.refunded for event in events)
    if reference in disputed:
        status = Payment.Status.DISPUTED
    elif refunded:
        status = Payment.Status.REFUNDED if refunded >= own.price else Payment.Status.PARTLY_REFUNDED
    else:
        status = Payment.Status.REFUNDED if charge["status"] == "reversed" else Payment.Status.PAID
    return Payment(
        reference=reference, date=paid_at(charge), amount=amount, currency=CURRENCY, plan=own.plan, status=status
    )


def product_of(row: Any) -> str:
    return word_at(row, "plan", "plan_code") or word_at(row, "plan_object", "plan_code") or word_at(row, "plan")


def paid_at(charge: Any) -> datetime:
    return moment(charge["paid_at"])


def next_billing_date(start: datetime) -> datetime:
    return start + relativedelta(months=1, day=min(start.day, LAST_BILLING_DAY))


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
    def fetch(self, customer: Customer, subscriptions: Sequence[Subscription]) -> list[RemoteSubscription]:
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
