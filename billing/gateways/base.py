"""The interface of a gateway. A gateway writes nothing to the database."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from billing.models import Customer, Payment, PaymentEvent, Subscription
from notifykit.core.errors import Unavailable
from tenants.models import Tenant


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
