import base64
import hmac
import time
from uuid import uuid4

from dateutil.relativedelta import relativedelta

from tests.support.payments.base import FakeGateway, answer, find
from tests.support.receiver import Reply

TOKEN = "polar_oat_example"
SECRET = "whsec_Ab1Ab1Ab1Ab1Ab1Ab1Ab1Ab1Ab1Ab1Ab1Ab1Ab1Ab1Q"
NEW_KEY, OLD_KEY = base64.b64decode(SECRET.removeprefix("whsec_") + "="), SECRET.encode()
PRICES = {"p_indie": 500, "p_startup": 1000}
PAGE = 2  # Small, so that every test with a few payments turns pages.


def error(status, name):
    return answer(status, {"error": name, "detail": "Refused"})


class FakePolar(FakeGateway):
    name = "polar"
    settings = {
        "POLAR_TOKEN": TOKEN,
        "POLAR_WEBHOOK_SECRET": SECRET,
        "POLAR_PRODUCTS": {"indie": "p_indie", "startup": "p_startup"},
    }
    declines = False
    routes = (
        ("POST", "/v1/customers/", "create_customer"),
        ("GET", "/v1/customers/external/([^/]+)", "get_customer"),
        ("DELETE", "/v1/customers/([^/]+)", "delete_customer"),
        ("POST", "/v1/checkouts/", "create_checkout"),
        ("GET", "/v1/subscriptions/", "list_subscriptions"),
        ("PATCH", "/v1/subscriptions/([^/]+)", "update"),
        ("DELETE", "/v1/subscriptions/([^/]+)", "revoke"),
        ("GET", "/v1/orders/", "list_orders"),
        ("POST", "/v1/customer-sessions/", "create_session"),
    )

    def sign(self, body, event_id="evt_1", key=NEW_KEY, age=0):
        now = str(int(time.time()) - age)
        signature = base64.b64encode(hmac.digest(key, f"{event_id}.{now}.".encode() + body, "sha256")).decode()
        return {"webhook-id": event_id, "webhook-timestamp": now, "webhook-signature": f"v1,{signature}"}

    def emit(self, data, *kinds):
        for kind in kinds:
            self.add_event(kind, {"type": kind, "timestamp": self.clock.now(), "api_version": "2026-10", "data": data})

    def change(self, row, *kinds, **changes):
        row.update(changes)
        self.emit(row, "subscription.updated", *(f"subscription.{kind}" for kind in kinds))
        return answer(200, row)

    # What happens at Polar

    def running(self):
        return [row for row in self.subscriptions if row["status"] in ("active", "past_due")]

    def billing(self):
        """The subscriptions that will be charged again."""
        return [row for row in self.running() if not row["cancel_at_period_end"]]

    def period_end(self):
        return self.subscriptions[-1]["current_period_end"]

    def pay(self, checkout_url, **changes):
        checkout_id = checkout_url.rpartition("/")[2]
        checkout = self.checkouts.pop(checkout_id)
        customer = find(self.customers, external_id=checkout["external_customer_id"])
        assert not find(self.running(), customer_id=customer["id"]), "Polar allows a customer one subscription."
        row = {"id": str(uuid4()), "status": "active", "product_id": checkout["products"][0], "currency": "usd"}
        row |= {"checkout_id": checkout_id, "customer_id": customer["id"], "customer": customer, **self.new_period()}
        row |= {"cancel_at_period_end": False, "past_due_at": None, "pending_update": None, **changes}
        self.subscriptions.append(row)
        self.change(row, "created", "active")
        self.order(row, "subscription_create")
        self.collect()
        return checkout["success_url"].replace("{CHECKOUT_ID}", checkout_id)

    def cycle(self):
        """The period moves on before its charge."""
        row = self.subscriptions[-1]
        assert row in self.billing(), "Polar does not charge a cancelled subscription."
        self.change(row, "cycled", **self.new_period(), **(row["pending_update"] or {}), pending_update=None)
        self.order(row, "subscription_cycle")

    def collect(self):
        self.charges[-1].update(status="paid", paid=True)
        self.emit(self.charges[-1], "order.paid")
        if self.subscriptions[-1]["status"] == "past_due":
            self.change(self.subscriptions[-1], "active", status="active", past_due_at=None)

    def renew(self):
        if self.charges[-1]["paid"]:
            self.cycle()
        self.collect()

    def fail_renewal(self):
        self.cycle()
        self.change(self.subscriptions[-1], "past_due", status="past_due", past_due_at=self.clock.now())

    def end(self):
        """The subscriptions that were cancelled reach their last day."""
        while row := find(self.running(), cancel_at_period_end=True):
            self.change(row, "canceled", "revoked", status="canceled")

    def refund(self, *, part=False):
        order = self.charges[-1]
        order["status"] = "partially_refunded" if part else "refunded"
        order["refunded_amount"] = order["total_amount"] // (2 if part else 1)
        self.emit(order, "order.refunded")

    def new_period(self):
        now = self.clock.now()
        return {"current_period_start": now, "current_period_end": now + relativedelta(months=1)}

    def order(self, row, reason):
        order = {name: row[name] for name in ("product_id", "customer_id", "checkout_id", "currency")}
        order |= {"id": str(uuid4()), "subscription_id": row["id"], "billing_reason": reason, "status": "pending"}
        order |= {"paid": False, "total_amount": PRICES.get(row["product_id"], 1), "created_at": self.clock.now()}
        self.charges.append(order)
        self.emit(order, "order.created")

    # Its API

    def refuse(self, request):
        if request.headers["Polar-Version"] != "2026-10":
            return answer(404, {"detail": "Not Found"})
        return None if request.headers["Authorization"] == f"Bearer {TOKEN}" else error(401, "Unauthorized")

    def create_customer(self, given):
        if find(self.customers, email=given["email"]) or find(self.customers, external_id=given["external_id"]):
            return error(422, "PolarRequestValidationError")
        self.customers.append({"id": str(uuid4()), **given})
        return answer(201, self.customers[-1])

    def get_customer(self, given, external_id):
        customer = find(self.customers, external_id=external_id)
        return answer(200, customer) if customer else error(404, "ResourceNotFound")

    def delete_customer(self, given, code):
        if not (customer := find(self.customers, id=code)):
            return error(404, "ResourceNotFound")
        self.customers.remove(customer)
        while row := find(self.running(), customer_id=code):
            self.revoke(given, row["id"])
        return Reply(204)

    def create_checkout(self, given):
        if not set(given["products"]) <= set(PRICES) or given["currency"] != "usd":
            return error(422, "PolarRequestValidationError")
        self.checkouts[checkout_id := str(uuid4())] = given
        return answer(201, {"id": checkout_id, "url": f"{self.url}/pay/{checkout_id}"})

    def page_of(self, rows, given):
        if int(given["limit"]) > 100:
            return error(422, "RequestValidationError")
        customer = find(self.customers, external_id=given["external_customer_id"])
        rows = [row for row in reversed(rows) if customer and row["customer_id"] == customer["id"]]
        start, pagination = (
            (int(given["page"]) - 1) * PAGE,
            {"total_count": len(rows), "max_page": -(-len(rows) // PAGE)},
        )
        return answer(200, {"items": rows[start : start + PAGE], "pagination": pagination})

    def list_subscriptions(self, given):
        return self.page_of(self.subscriptions, given)

    def list_orders(self, given):
        return self.page_of(self.charges, given)

    def update(self, given, code):
        row = find(self.running(), id=code)
        if not row or (row["cancel_at_period_end"] and given.get("cancel_at_period_end") is not False):
            return error(403, "AlreadyCanceledSubscription")
        if "cancel_at_period_end" in given:
            return self.change(row, "canceled" if given["cancel_at_period_end"] else "uncanceled", **given)
        if given["proration_behavior"] == "next_period":
            return self.change(row, pending_update={"product_id": given["product_id"]})
        if self.declines:
            return error(402, "PaymentFailed")
        reply = self.change(row, product_id=given["product_id"], pending_update=None)
        if given["proration_behavior"] == "invoice":
            self.order(row, "subscription_update")
            self.collect()
        return reply

    def revoke(self, given, code):
        row = find(self.running(), id=code)
        return self.change(row, "revoked", status="canceled") if row else error(403, "AlreadyCanceledSubscription")

    def create_session(self, given):
        if not find(self.customers, external_id=given["external_customer_id"]):
            return error(422, "PolarRequestValidationError")
        return answer(201, {"customer_portal_url": f"{self.url}/card"})
