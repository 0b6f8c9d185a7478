import pytest


def test_a_refunded_upgrade_leaves_the_plan_that_is_still_paid_for(shop, gateway):
    shop.buy(gateway)
    shop.change(gateway, "startup")
    gateway.refund()
    shop.receive_events(gateway)

    assert shop.status[0] == "indie"


def test_a_switch_in_polars_portal_counts_once_an_order_pays_for_it(shop, polar):
    shop.buy(polar)
    polar.change(polar.subscriptions[-1], product_id="p_startup")
    shop.receive_events(polar)
    assert (shop.status, shop.subscription.next_plan) == (("indie", "active"), "startup")

    polar.reach_period_end()
    polar.cycle()
    shop.receive_events(polar)
    assert shop.status[0] == "indie"
    polar.collect()
    shop.receive_events(polar)
    assert shop.status == ("startup", "active")


@pytest.mark.parametrize(
    ("resolution", "status", "payment"),
    [("declined", ("indie", "cancelling"), "paid"), ("merchant-accepted", ("free", "free"), "disputed")],
)
def test_a_dispute_and_its_outcome_are_found_without_events(shop, paystack, clock, resolution, status, payment):
    shop.buy(paystack)
    paystack.dispute()
    clock.advance(hours=2)
    shop.run_reconciler()
    assert shop.status == ("free", "free")

    paystack.resolve(resolution)
    clock.advance(hours=2)
    shop.run_reconciler()
    assert (shop.status, shop.payments) == (status, [("indie", payment)])


def test_a_failed_invoice_that_paystack_marks_as_paid_starts_grace(shop, paystack):
    shop.buy(paystack)
    paystack.reach_period_end()
    paystack.fail_renewal()
    paystack.subscriptions[-1]["most_recent_invoice"].update(status="attention", paid=1)
    shop.receive_events(paystack)

    assert shop.status == ("indie", "grace")
