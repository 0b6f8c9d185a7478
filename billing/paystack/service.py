from collections.abc import Mapping
from datetime import date
from typing import Any
from urllib.parse import quote, urlencode

from django.conf import settings

from billing.calls import MAX_PAGES, GatewayFailed, call, refused, word_at
from billing.models import Customer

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
