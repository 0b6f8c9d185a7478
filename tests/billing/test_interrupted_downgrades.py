import pytest

from billing import actions
from notifykit.core.errors import Refusal
from tests.support.receiver import Reply


@pytest.fixture(autouse=True)
def interrupted(shop, paystack):
    shop.buy(paystack, "startup")
    paystack.create_subscription = lambda fields: Reply(500)
    with pytest.raises(Refusal, match="remembered"):
        shop.change(paystack, "indie")
    del paystack.create_subscription


@pytest.mark.parametrize("days", [1, 33])
def test_the_reconciler_finishes_it(shop, paystack, clock, days):
    assert (shop.status, shop.subscription.next_plan) == (("startup", "active"), "indie")
    clock.advance(days=days)
    shop.run_reconciler()
    paystack.reach_period_end()
    paystack.end()
    paystack.renew()
    shop.receive_events(paystack)

    assert (shop.status, len(paystack.billing())) == (("indie", "active"), 1)
    assert shop.payments == [("indie", "paid"), ("startup", "paid")]


@pytest.mark.parametrize("then", ["cancel", "refund", "stay"])
def test_what_happens_later_overrules_it(shop, paystack, clock, then):
    if then == "cancel":
        actions.cancel(shop.tenant)
    elif then == "refund":
        paystack.refund()
    else:
        shop.change(paystack, "startup")
    clock.advance(hours=2)
    shop.run_reconciler()

    assert [row["plan"]["plan_code"] for row in paystack.billing()] == (["PLN_startup"] if then == "stay" else [])
