from datetime import timedelta

import pytest

from billing import actions, chores
from jobs import retention
from jobs.models import Job
from notifykit.core.errors import Forbidden
from notifykit.core.ids import first_id_at
from tenants.lifecycle import set_plan
from tenants.limits import take_quota


@pytest.mark.both_setups
def test_usage_resets_when_a_new_period_is_paid_and_not_before(shop, gateway, clock):
    shop.buy(gateway)
    shop.use(4000)
    gateway.reach_period_end()
    clock.advance(minutes=5)
    shop.run_reconciler()
    assert shop.status == ("indie", "active")
    with pytest.raises(Forbidden, match="when the next period is paid"):
        take_quota(shop.tenant, ["webhook"])

    gateway.renew()  # At Paystack, this charge has no metadata.
    events = list(gateway.events)
    shop.receive_events(gateway)
    assert shop.used == 0

    shop.use(7)
    shop.receive_events(gateway, *events)
    actions.reconcile(shop.tenant)
    assert shop.used == 7


def test_a_polar_period_that_moved_on_without_a_payment_refills_nothing(shop, polar):
    shop.buy(polar)
    shop.use(50)
    polar.reach_period_end()
    polar.cycle()
    shop.receive_events(polar)

    assert (shop.status, shop.used) == (("indie", "active"), 50)


def test_grace_runs_seven_days_from_the_failure_with_emails_and_then_billing_stops(shop, gateway, clock, mail):
    shop.buy(gateway)
    shop.use(50)
    gateway.reach_period_end()
    gateway.fail_renewal()
    shop.receive_events(gateway)
    assert (shop.status, shop.used) == (("indie", "grace"), 50)
    assert abs(shop.subscription.grace_until - clock.now() - timedelta(days=7)) < timedelta(minutes=1)

    for _ in range(6):
        clock.advance(days=1, hours=3)
        shop.run_reconciler()
        assert shop.status == ("indie", "grace")
    clock.advance(hours=7)
    shop.run_reconciler()

    assert (shop.status, gateway.billing(), shop.used) == (("free", "free"), [], 0)
    assert [message.subject for message in mail] == [
        "The payment for Ada & Co failed",
        "Reminder: the payment for Ada & Co failed",
        "Ada & Co is now on the free plan",
    ]


def test_a_failure_that_paystack_still_calls_active_is_seen(shop, paystack, clock):
    shop.buy(paystack)
    paystack.reach_period_end()
    paystack.fail_renewal(status="active")
    shop.receive_events(paystack)

    assert shop.status == ("indie", "grace")


def test_paying_during_grace_ends_it(shop, gateway, clock):
    shop.buy(gateway)
    shop.use(50)
    gateway.reach_period_end()
    gateway.fail_renewal()
    shop.receive_events(gateway)
    clock.advance(days=2)
    if gateway.name == "polar":
        gateway.renew()
    else:
        shop.change(gateway, "indie")
    clock.advance(days=8)
    shop.run_reconciler()

    assert (shop.status, shop.used, len(gateway.billing())) == (("indie", "active"), 0, 1)


def test_a_full_refund_ends_the_plan_and_the_billing(shop, gateway):
    shop.buy(gateway)
    gateway.refund()
    shop.receive_events(gateway)

    assert (shop.status, shop.payments, gateway.billing()) == (("free", "free"), [("indie", "refunded")], [])


def test_a_partial_refund_keeps_the_plan(shop, gateway):
    shop.buy(gateway)
    gateway.refund(part=True)
    shop.receive_events(gateway, *gateway.events * 2)

    assert (shop.status, shop.payments) == (("indie", "active"), [("indie", "partly refunded")])


def test_a_dispute_ends_the_plan_and_the_billing(shop, paystack):
    shop.buy(paystack)
    paystack.dispute()
    shop.receive_events(paystack)

    assert (shop.status, shop.payments, paystack.billing()) == (("free", "free"), [("indie", "disputed")], [])


@pytest.mark.both_setups
def test_history_outlasts_a_downgrade_by_thirty_days(make_tenant, clock):
    tenant, then = make_tenant(plan="startup"), clock.now() - timedelta(days=100)
    times = {"created_at": then, "due_at": then, "finished_at": then}
    Job.objects.create(id=first_id_at(then), tenant=tenant, state="completed", priority=5, size=0, **times)
    set_plan(tenant, "indie")

    for days, left in (29, 1), (2, 0):
        clock.advance(days=days)
        list(retention.purge_history())
        assert Job.objects.count() == left


def test_usage_follows_the_calendar_again_once_the_gateway_is_removed(shop, polar, clock, settings):
    shop.buy(polar)
    shop.use(50)
    clock.advance(days=32)
    chores.release_usage()
    assert shop.used == 50

    settings.POLAR_TOKEN = ""
    chores.release_usage()
    assert (shop.status[0], shop.used) == ("indie", 0)
