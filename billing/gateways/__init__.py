"""The payment gateways that the operator has set up."""

from django.conf import settings

from billing.gateways.base import Gateway
from billing.gateways.paystack import Paystack
from billing.gateways.polar import Polar
from billing.models import Customer
from notifykit.core.errors import Invalid


def configured() -> dict[str, Gateway]:
    gateways: list[Gateway] = []
    if settings.PAYSTACK_SECRET_KEY and settings.PAYSTACK_PLANS:
        gateways.append(Paystack())
    if settings.POLAR_TOKEN and settings.POLAR_PRODUCTS:
        gateways.append(Polar())
    return {gateway.name: gateway for gateway in gateways}


def gateway_named(name: str) -> Gateway:
    if gateway := configured().get(name):
        return gateway
    raise Invalid("That way to pay is not set up here. Ask the operator.")


def gateway_of(customer: Customer) -> Gateway | None:
    """Return the customer's gateway, or None if its settings are gone or its key changed between test and live."""
    gateway = configured().get(customer.gateway)
    return gateway if gateway and gateway.live == customer.live else None
