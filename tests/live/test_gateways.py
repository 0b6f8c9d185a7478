"""Buying a plan with test money."""

import time

import pytest

from billing import actions
from billing.gateways import gateway_named, polar
from billing.gateways.base import GatewayFailed
from billing.models import Subscription
from tests.billing.conftest import Shop
from tests.live.keys import spoiled
from tests.live.services import GATEWAYS, POLAR, for_each
from tests.support import contracts

POLL_SECONDS = 3  # Both test modes allow 100 calls a minute, and reconciling makes several.


@pytest.fixture
def remote(service):
    return gateway_named(service.type.lower())


@pytest.fixture
def shop(service, remote, make_tenant, receiver):
    """Yield a tenant with a customer at the gateway. Afterwards stop what it bought, and delete what can be deleted."""
    shop = Shop(make_tenant("NotifyKit's live tests", "free"))
    shop.form = {"email": service.read("EMAIL"), "return_url": f"{receiver.url}/back"}
    customer = actions.customer_for(shop.tenant, remote, shop.form["email"])
    if service == POLAR:
        yield shop
        polar.request("DELETE", f"/v1/customers/{customer.code}")  # Which ends their subscriptions.
    else:
        earlier = remote.renewing(customer)  # The address may have been a customer before.
        yield shop
        for code in remote.renewing(customer).keys() - earlier:
            remote.stop(Subscription(code=code), at_once=True)


@pytest.fixture
def reconcile_until(shop, wait_until):
    def reconcile_until(condition):
        def holds():
            actions.reconcile(shop.tenant)
            if condition():
                return True
            time.sleep(POLL_SECONDS)
            return False

        wait_until(holds, timeout=60, describe=lambda: shop.subscription)

    return reconcile_until


@for_each(GATEWAYS)
def test_a_wrong_key_is_refused(service, remote, tenant, settings):
    key = service.settings[0]
    setattr(settings, f"{service.type}_{key}", spoiled(service.read(key)))

    with pytest.raises(GatewayFailed, match=r"refused the request \(401"):
        remote.create_customer(tenant, service.read("EMAIL"))


@for_each(GATEWAYS)
def test_each_plan_has_a_checkout_that_grants_nothing_while_it_is_unpaid(shop, remote):
    urls = {contracts.assert_checkout_grants_nothing(shop, remote, plan) for plan in remote.prices}

    assert len(urls) == len(remote.prices) > 0


@for_each(GATEWAYS)
def test_a_plan_is_bought_downgraded_and_cancelled(ask_person, shop, remote, reconcile_until):
    *lower_plans, plan = remote.prices
    subscriptions = shop.tenant.subscriptions

    ask_person(shop.checkout(remote, plan))
    reconcile_until(lambda: shop.status == (plan, "active") and subscriptions.get().code)

    [payment] = actions.past_payments(shop.tenant)
    assert (payment.plan, payment.status, payment.currency) == (plan, "paid", remote.currency)
    assert payment.amount >= remote.prices[plan]  # Fees and tax may be added.
    assert 24 <= (shop.subscription.paid_through - payment.date).days <= 31
    assert actions.card_url(shop.tenant, return_url=shop.form["return_url"])

    if lower_plans:
        assert actions.change_plan(shop.tenant, lower_plans[0], **shop.form) is None
        reconcile_until(lambda: not subscriptions.filter(pending_change=True).exists())
        assert (shop.status, shop.subscription.next_plan) == ((plan, "active"), lower_plans[0])

    actions.cancel(shop.tenant)
    reconcile_until(lambda: shop.status == (plan, "cancelling"))
    assert not remote.renewing(shop.tenant.customers.get()).keys() & {one.code for one in subscriptions.all()}
