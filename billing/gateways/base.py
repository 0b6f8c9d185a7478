"""What billing needs from a gateway. An adapter translates; it writes nothing to the database."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Protocol
from urllib.parse import urlsplit

from billing.models import Customer, Payment, PaymentEvent, Subscription
from notifykit.core.errors import Unavailable
from notifykit.core.net import http
from tenants.models import Tenant


@dataclass(frozen=True)
class RemoteSubscription:
    """A subscription as its gateway has it now. Only payments that passed every check count towards its dates."""

    subscription: Subscription
    code: str
    plan: str
    product: str
    renews: bool
    over: bool = False
    period_start: datetime | None = None
    paid_through: datetime | None = None
    failed_at: datetime | None = None
    next_plan: str = ""
    payments: Sequence[Payment] = field(default_factory=list)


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
        """None if the address belongs to another customer."""

    def open_checkout(self, customer: Customer, plan: str, return_url: str) -> tuple[str, str]:
        """Gives its reference and its URL."""

    def fetch(self, customer: Customer, subscriptions: Sequence[Subscription]) -> list[RemoteSubscription]:
        """Leaves out the checkouts that have come to nothing so far."""

    def renewing(self, customer: Customer) -> dict[str, str]:
        """The product of each subscription that will be charged again, by its code."""

    def switch(self, customer: Customer, subscription: Subscription, plan: str) -> None:
        """Have `plan` charged from now on: a higher one at once, any other when the paid period ends."""

    def stop(self, subscription: Subscription, *, at_once: bool) -> None:
        """See that it is never charged again. Safe to repeat."""

    def card_url(self, subscription: Subscription, return_url: str) -> str: ...

    def is_signed(self, headers: Mapping[str, str], body: bytes) -> bool: ...

    def read_event(self, headers: Mapping[str, str], body: bytes, payload: object) -> PaymentEvent | None: ...


# Call a gateway's API, and read what it sends.

JSON = {"Accept": "application/json", "Content-Type": "application/json"}
TIMEOUT_SECONDS = 10  # Someone may be waiting for a page.
MAX_REPLY_BYTES = 8 * 2**20
MAX_PAGES = 20
WORD = re.compile(r"[!-~]{1,100}")


class GatewayFailed(Unavailable):
    """Says nothing about the subscription: its state is unknown, not lapsed."""


class NotListed(GatewayFailed):
    """The gateway answers, but without a subscription that it once had. Only the operator can know why."""


def call(label: str, method: str, url: str, headers: Mapping[str, str], payload: object) -> tuple[int, Any]:
    """Gives the status, and the body if it is JSON."""
    try:
        reply = http.request(
            method,
            url,
            headers={**JSON, **headers},
            body=b"" if payload is None else json.dumps(payload).encode(),
            guarded=False,  # The address is the operator's choice, not a tenant's.
            max_bytes=MAX_REPLY_BYTES,
            timeout=TIMEOUT_SECONDS,
            repeatable=method in http.IDEMPOTENT_METHODS,
        )
    except (http.ConnectFailed, http.ReplyLost) as error:
        raise GatewayFailed(f"{label} could not be reached. Try again in a few minutes. ({error})") from None
    try:
        return reply.status, json.loads(reply.body)
    except (ValueError, RecursionError):
        return reply.status, None


def refused(label: str, status: int, code: str) -> GatewayFailed:
    """The gateway's own sentence is left out, because it may repeat a token."""
    cause = f"{status}, {code}" if code else status
    advice = "Try again in a few minutes." if status == 429 or status >= 500 else "Tell the operator if it goes on."
    return GatewayFailed(f"{label} refused the request ({cause}). {advice}")


@contextmanager
def reading(label: str) -> Iterator[None]:
    """Decorates a function that takes the shape of a reply on trust."""
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError):
        raise GatewayFailed(f"{label} gave a reply that its API does not describe.") from None


def word_at(data: object, *path: str) -> str:
    """An id, a name or a number as text that is safe to store; empty if there is anything else at the path."""
    for name in path:
        data = data.get(name) if isinstance(data, dict) else None
    return str(data) if type(data) in (str, int) and WORD.fullmatch(str(data)) else ""


def moment(text: str) -> datetime:
    parsed = datetime.fromisoformat(text)
    return parsed.replace(tzinfo=parsed.tzinfo or UTC)


def web_url(text: str) -> str:
    if urlsplit(text).scheme not in ("http", "https") or not text.isprintable():
        raise ValueError("not a page")
    return text
