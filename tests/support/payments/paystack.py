import hmac
import re
from datetime import datetime
from uuid import uuid4

from dateutil.relativedelta import relativedelta

from tests.support.payments.base import FakeGateway, answer, find

KEY = "sk_test_example"
PAGE = 2  # Small, so that every test with a few payments turns pages.


def ok(data, **more):
    return answer(200, {"status": True, "message": "Done", "data": data, **more})


def error(status, code):
    return answer(status, {"status": False, "message": "Refused", "type": "validation_error", "code": code})


def month_after(moment):
    return moment + relativedelta(months=1, day=min(moment.day, 28))


class FakePaystack(FakeGateway):
    name = "paystack"
    settings = {"PAYSTACK_SECRET_KEY": KEY, "PAYSTACK_PLANS": {"indie": "PLN_indie", "startup": "PLN_startup"}}
    prices = {"PLN_indie": 500_000, "PLN_startup": 1_000_000}
    domain, key, disputes = "test", KEY, ()
    routes = (
        ("GET", "/dispute", "list_disputes"),
        ("POST", "/customer", "create_customer"),
        ("GET", r"/plan/(\w+)", "get_plan"),
        ("POST", "/transaction/initialize", "initialize"),
        ("GET", "/transaction", "list_charges"),
        ("GET", r"/transaction/verify/([\w.=-]+)", "verify"),
        ("GET", "/subscription", "list_subscriptions"),
        ("POST", "/subscription", "create_subscription"),
        ("POST", "/subscription/disable", "disable"),
        ("GET", r"/subscription/(\w+)", "get_subscription"),
        ("GET", r"/subscription/(\w+)/manage/link", "manage_link"),
    )

    def sign(self, body, event_id=None, key=None):
        key = self.key if key is None else key
        return {"x-paystack-signature": hmac.new(key.encode(), body, "sha512").hexdigest()}

    def emit(self, kind, data):
        self.add_event(kind, {"event": kind, "data": {"domain": self.domain, **data}})

    # What happens at Paystack

    def billing(self):
        """The subscriptions that will be charged again."""
        return [row for row in self.subscriptions if row["status"] in ("active", "attention")]

    def period_end(self):
        return self.subscriptions[-1]["due"]

    def pay(self, checkout_url, **changes):
        checkout = self.checkouts.pop(checkout_url.rpartition("/")[2])
        customer, reference = self.customer(checkout["email"]), checkout["reference"]
        self.subscribe(customer, checkout["plan"], month_after(self.clock.now()))
        self.charge(customer, checkout["plan"], {"reference": reference, "metadata": checkout["metadata"], **changes})
        return f"{checkout['callback_url']}?trxref={reference}&reference={reference}"

    def renew(self, **changes):
        row = self.subscriptions[-1]
        charge = self.charge(row["customer"], row["plan"]["plan_code"], changes)
        self.invoice(row, "active", {"status": "success", "paid": 1, "transaction": charge["id"]}, "invoice.update")

    def fail_renewal(self, status="attention"):
        invoice = {"status": "pending", "paid": False, "transaction": {}}
        self.invoice(self.subscriptions[-1], status, invoice, "invoice.payment_failed", "invoice.update")

    def end(self):
        """The subscriptions that were cancelled reach their last day."""
        while row := find(self.subscriptions, status="non-renewing"):
            row["status"] = "completed"
            self.emit("subscription.disable", row | {"status": "complete"})

    def refund(self, *, part=False):
        charge = self.charges[-1]
        charge["status"] = "reversed"
        amount = str(charge["amount"] // (2 if part else 1))
        refund = {"transaction_reference": charge["reference"], "refund_reference": uuid4().hex, "amount": amount}
        self.emit("refund.processed", refund)

    def dispute(self):
        row = {"domain": self.domain, "status": "awaiting-merchant-feedback", "resolution": None}
        row |= {"transaction": {"reference": self.charges[-1]["reference"]}, "createdAt": self.clock.now()}
        self.disputes = [*self.disputes, row]
        self.emit("charge.dispute.create", row)

    def resolve(self, resolution):
        self.disputes[-1].update(status="resolved", resolution=resolution)
        self.emit("charge.dispute.resolve", self.disputes[-1])

    def customer(self, email):
        if not find(self.customers, email=email):
            self.customers.append(
                {"id": len(self.customers) + 1, "customer_code": f"CUS_{uuid4().hex}", "email": email}
            )
        return find(self.customers, email=email)

    def subscribe(self, customer, plan, due):
        row = {
            "subscription_code": f"SUB_{uuid4().hex}",
            "domain": self.domain,
            "status": "active",
            "customer": customer,
        }
        row |= {"plan": {"plan_code": plan}, "amount": self.prices[plan], "createdAt": self.clock.now()}
        row |= {"email_token": f"tok_{uuid4().hex}", "authorization": {"authorization_code": "AUTH_card"}}
        self.subscriptions.append(row | {"due": due, "next_payment_date": due, "most_recent_invoice": None})
        self.emit("subscription.create", self.subscriptions[-1])

    def charge(self, customer, plan, changes):
        row = {"id": len(self.charges) + 1, "domain": self.domain, "status": "success", "reference": uuid4().hex}
        row |= {"amount": self.prices[plan], "currency": "NGN", "paid_at": self.clock.now(), "metadata": 0}
        row |= {"customer": customer, "plan": {"plan_code": plan}, "authorization": {"authorization_code": "AUTH_card"}}
        self.charges.append(row | changes)
        self.emit("charge.success", self.charges[-1])
        return self.charges[-1]

    def invoice(self, row, status, invoice, *kinds):
        assert row in self.billing(), "Paystack does not charge a disabled subscription."
        due = month_after(self.clock.now())
        row.update(status=status, due=due, next_payment_date=due, most_recent_invoice=invoice)
        for kind in kinds:
            self.emit(kind, {**invoice, "subscription": row, "customer": row["customer"]})

    # Its API

    def refuse(self, request):
        return None if request.headers["Authorization"] == f"Bearer {self.key}" else error(401, "invalid_Key")

    def create_customer(self, given):
        return ok(self.customer(given["email"]))

    def get_plan(self, given, code):
        if code not in self.prices:
            return error(404, "not_found")
        return ok({"plan_code": code, "amount": self.prices[code], "currency": "NGN", "interval": "monthly"})

    def initialize(self, given):
        reference = given["reference"]
        if reference in self.checkouts or not re.fullmatch(r"[A-Za-z0-9.=-]+", reference):
            return error(400, "duplicate_reference")
        if not (given.get("amount") and given.get("email") and given.get("plan") in self.prices):
            return error(400, "invalid_params")
        self.checkouts[reference] = given
        return ok({"authorization_url": f"{self.url}/pay/{reference}", "access_code": "a", "reference": reference})

    def page_of(self, rows, given):
        rows = [row for row in reversed(rows) if str(row["customer"]["id"]) == given["customer"]]
        return self.page(rows, given)

    def list_disputes(self, given):
        return self.page([row for row in self.disputes if row["createdAt"].isoformat() >= given["from"]], given)

    def page(self, rows, given):
        start = (int(given["page"]) - 1) * PAGE
        return ok(rows[start : start + PAGE], meta={"total": len(rows), "pageCount": -(-len(rows) // PAGE)})

    def list_charges(self, given):
        """The list never shows a plan, and it has the checkouts that nobody has paid too."""
        unpaid = {"id": 0, "domain": self.domain, "status": "abandoned", "paid_at": None, "currency": "NGN"}
        abandoned = [
            unpaid | {"reference": reference, "amount": one["amount"], "customer": self.customer(one["email"])}
            for reference, one in self.checkouts.items()
        ]
        return self.page_of([row | {"plan": {}} for row in self.charges + abandoned], given)

    def verify(self, given, reference):
        if not (row := find(self.charges, reference=reference)):
            return error(400, "transaction_not_found")
        return ok(row | {"plan": row["plan"].get("plan_code"), "plan_object": row["plan"]})

    def list_subscriptions(self, given):
        """As in Paystack's own example, the list leaves the invoice out."""
        rows = [{name: row[name] for name in row if name != "most_recent_invoice"} for row in self.subscriptions]
        return self.page_of(rows, given)

    def get_subscription(self, given, code):
        row = find(self.subscriptions, subscription_code=code)
        return ok(row) if row else error(404, "not_found")

    def manage_link(self, given, code):
        return ok({"link": f"{self.url}/card"}) if find(self.subscriptions, subscription_code=code) else error(404, "")

    def create_subscription(self, given):
        customer = find(self.customers, customer_code=given["customer"])
        if not customer or given["authorization"] != "AUTH_card":
            return error(400, "invalid_params")
        if find(self.billing(), customer=customer, plan={"plan_code": given["plan"]}):
            return error(400, "duplicate_subscription")
        self.subscribe(customer, given["plan"], datetime.fromisoformat(given["start_date"]))
        return ok(self.subscriptions[-1] | {"customer": customer["id"], "plan": 1})  # Only their ids.

    def disable(self, given):
        if not (row := find(self.billing(), subscription_code=given["code"], email_token=given["token"])):
            return error(404, "not_found")
        row.update(status="non-renewing", next_payment_date=None)
        self.emit("subscription.not_renew", row)
        return ok(None)
