"""The interface of a gateway, and helpers for calling its API. A gateway writes nothing to the database."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Protocol
from urllib.parse import urlsplit

from billing.models import Customer, Payment, PaymentEvent, Subscription
from notifykit.core.errors import Unavailable
from notifykit.core.net.services import CallFailed, call_json
from tenants.models import Tenant

TIMEOUT_SECONDS = 10  # Someone may be waiting for a page.
MAX_PAGES = 20
WORD = re.compile(r"[!-~]{1,100}")


@dataclass(frozen=True)
class RemoteSubscription:
    """A subscription as its gateway has it now. Only payments that passed every check count towards its dates."""

    subscription: Subscription
    code: str
    plan: str
    product: str
    renews: bool
    ended: bool = False
    period_start: datetime | None = None
    paid_through: datetime | None = None
    failed_at: datetime | None = None
    next_plan: str = ""
    payments: Sequence[Payment] = ()


class Gateway(Protocol):
    """Every call to the network raises `GatewayFailed` when it does not succeed."""

    name: str
    label: str
    currency: str
    products: Mapping[str, str]
    prices: Mapping[str, int]
    live: bool  # Its key moves real money.
    switches_plans: bool  # Without this, another plan takes another subscription.

    def create_customer(self, tenant: Tenant, email: str) -> Customer | None:
        """Return an unsaved customer, or None if the address belongs to another one."""

    def open_checkout(self, customer: Customer, plan: str, return_url: str) -> tuple[str, str]:
        """Start a checkout, and return its reference and its URL."""

    def fetch(self, customer: Customer, subscriptions: Sequence[Subscription]) -> list[RemoteSubscription]:
        """Return the current state of these subscriptions, leaving out checkouts that are still unpaid."""

    def renewing(self, customer: Customer) -> dict[str, str]:
        """Return the product of each subscription that will be charged again, by its code."""

    def switch(self, customer: Customer, subscription: Subscription, plan: str) -> None:
        """Change the plan: to a higher one at once, and to any other when the paid period ends."""

    def stop(self, subscription: Subscription, *, at_once: bool) -> None:
        """Make sure that the subscription is never charged again. This is safe to repeat."""

    def card_url(self, subscription: Subscription, return_url: str) -> str: ...

    def is_signed(self, headers: Mapping[str, str], body: bytes) -> bool: ...

    def read_event(self, headers: Mapping[str, str], body: bytes, payload: object) -> PaymentEvent | None: ...


class GatewayFailed(Unavailable):
    """A call failed. The subscription's state is then unknown, which does not mean that it has lapsed."""


class NotListed(GatewayFailed):
    """The gateway answers, but without a subscription that it once had. Only the operator can know why."""


def call(label: str, method: str, url: str, headers: Mapping[str, str], payload: object) -> tuple[int, Any]:
    """Call a gateway's API, and return the status and the reply's JSON."""
    try:
        return call_json(method, url, payload, headers=headers, timeout=TIMEOUT_SECONDS)
    except CallFailed as error:
        raise GatewayFailed(f"{label} could not be reached. Try again in a few minutes. ({error})") from None


def refused(label: str, status: int, code: str) -> GatewayFailed:
    """Return the error for a refused call. It omits the gateway's own message, which may repeat a token."""
    cause = f"{status}, {code}" if code else status
    advice = "Try again in a few minutes." if status == 429 or status >= 500 else "Tell the operator if it goes on."
    return GatewayFailed(f"{label} refused the request ({cause}). {advice}")


@contextmanager
def checking_replies(label: str) -> Iterator[None]:
    """Raise `GatewayFailed` if the decorated function meets a reply of an unexpected shape."""
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError):
        raise GatewayFailed(f"{label} returned a reply that its API does not describe.") from None


def word_at(data: object, *path: str) -> str:
    """Return the id, name or number at `path` as text that is safe to store, or "" if anything else is there."""
    for name in path:
        data = data.get(name) if isinstance(data, dict) else None
    return str(data) if type(data) in (str, int) and WORD.fullmatch(str(data)) else ""


def parse_time(text: str) -> datetime:
    parsed = datetime.fromisoformat(text)
    return parsed.replace(tzinfo=parsed.tzinfo or UTC)


def web_url(text: str) -> str:
    if urlsplit(text).scheme not in ("http", "https") or not text.isprintable():
        raise ValueError("not a page")
    return text
