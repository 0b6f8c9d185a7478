"""Paystack's list of transactions names neither a plan nor a subscription, and only the latest invoice is shown."""

import pytest

from billing import actions
from notifykit.core.errors import Unavailable
from tests.support.receiver import Reply


def test_a_renewal_counts_when_the_next_invoice_has_already_replaced_its_own(shop, paystack):
    shop.buy(paystack)
    shop.use(50)
    paystack.reach_period_end()
    paystack.renew()
    paystack.subscriptions[-1]["most_recent_invoice"] = {"status": "pending", "paid": False, "transaction": None}
    shop.run_reconciler()

    assert (shop.status, shop.used, shop.payments) == (("indie", "active"), 0, [("indie", "paid")] * 2)


def test_every_renewal_whose_events_were_lost_is_found(shop, paystack):
    shop.buy(paystack)
    for _ in range(3):
        paystack.reach_period_end()
        paystack.renew()
    shop.run_reconciler()

    assert shop.payments == [("indie", "paid")] * 4


@pytest.mark.parametrize("plan", [{}, {"plan_code": "PLN_other"}])
def test_a_payment_for_something_else_is_no_renewal(shop, paystack, plan):
    shop.buy(paystack)
    shop.use(50)
    paystack.reach_period_end()
    paystack.charge(paystack.customers[0], "PLN_indie", {"plan": plan})
    shop.receive_events(paystack)

    assert (shop.used, shop.payments) == (50, [("indie", "paid")])


def test_a_payment_is_verified_until_it_is_recorded_and_then_no_more(shop, paystack):
    paystack.pay(shop.checkout(paystack))
    paystack.verify = lambda fields, reference: Reply(503)
    with pytest.raises(Unavailable):
        actions.reconcile(shop.tenant)

    del paystack.verify
    actions.reconcile(shop.tenant)
    paystack.receiver.received.clear()
    actions.reconcile(shop.tenant)

    assert shop.status == ("indie", "active")
    assert [request.target for request in paystack.receiver.received if "/verify/" in request.target] == []
