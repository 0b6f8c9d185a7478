import pytest

from billing import actions
from notifykit.core.errors import Refusal
from tenants.deletion import delete_tenant
from tenants.lifecycle import set_plan
from tenants.models import Tenant
from tests.support.receiver import Reply


def test_an_upgrade_leaves_one_subscription_billing_and_the_old_one_cannot_touch_it(shop, gateway):
    shop.buy(gateway)
    shop.change(gateway, "startup")
    assert (shop.status, len(gateway.billing())) == (("startup", "active"), 1)

    gateway.end()
    shop.receive_events(gateway)
    assert (shop.status, shop.payments) == (("startup", "active"), [("startup", "paid"), ("indie", "paid")])


def test_an_abandoned_paystack_upgrade_changes_nothing(shop, paystack):
    shop.buy(paystack)
    assert actions.change_plan(shop.tenant, "startup", **shop.form)
    actions.reconcile(shop.tenant)

    assert (shop.status, len(paystack.billing())) == (("indie", "active"), 1)


def test_a_declined_polar_upgrade_changes_nothing_not_even_a_cancellation(shop, polar):
    shop.buy(polar)
    actions.cancel(shop.tenant)
    polar.declines = True

    with pytest.raises(Refusal, match="declined"):
        shop.change(polar, "startup")
    assert (shop.status, polar.billing()) == (("indie", "cancelling"), [])


def test_a_downgrade_waits_for_the_end_of_the_period_with_no_gap(shop, gateway):
    shop.buy(gateway, "startup")
    shop.change(gateway, "indie")
    assert (shop.status, shop.subscription.next_plan, len(gateway.billing())) == (("startup", "active"), "indie", 1)

    gateway.reach_period_end()
    gateway.end()
    shop.receive_events(gateway)
    assert shop.status[0] != "free"
    gateway.renew()
    shop.receive_events(gateway)
    assert (shop.status, shop.payments) == (("indie", "active"), [("indie", "paid"), ("startup", "paid")])
    assert Tenant.objects.get(id=shop.tenant.id).history_kept_until


def test_a_downgrade_can_be_taken_back(shop, gateway):
    shop.buy(gateway, "startup")
    shop.change(gateway, "indie")
    shop.change(gateway, "startup")
    gateway.reach_period_end()
    gateway.end()
    gateway.renew()
    shop.receive_events(gateway)

    assert (shop.status, len(gateway.billing()), shop.payments) == (("startup", "active"), 1, [("startup", "paid")] * 2)


def test_cancelling_keeps_the_plan_until_the_subscription_ends(shop, gateway):
    shop.buy(gateway, "startup")
    shop.change(gateway, "indie")
    actions.cancel(shop.tenant)
    actions.cancel(shop.tenant)
    shop.receive_events(gateway)
    assert (shop.status, gateway.billing()) == (("startup", "cancelling"), [])

    gateway.end()
    shop.receive_events(gateway)
    assert shop.status == ("free", "free")


def test_cancelling_and_taking_it_back_does_not_refill_the_quota(shop, gateway):
    shop.buy(gateway)
    shop.use(3000)
    actions.cancel(shop.tenant)
    shop.change(gateway, "indie")

    assert (shop.status, shop.used, len(gateway.billing())) == (("indie", "active"), 3000, 1)


def test_a_granted_plan_is_kept_and_its_tenant_can_still_stop_paying(shop, gateway):
    shop.buy(gateway)
    set_plan(shop.tenant, "unlimited", granted=True)
    actions.reconcile(shop.tenant)
    assert (shop.status, shop.subscription.gateway, shop.subscription.renews) == (
        ("unlimited", "granted"),
        gateway.name,
        True,
    )

    actions.cancel(shop.tenant)
    gateway.end()
    shop.receive_events(gateway)
    assert (shop.subscription, gateway.billing()) == (actions.SubscriptionStatus("unlimited", "granted"), [])
    with pytest.raises(Refusal, match="operator"):
        shop.checkout(gateway)


@pytest.mark.both_setups
def test_deleting_a_tenant_stops_its_billing_or_does_not_happen(shop, gateway):
    gateway.pay(shop.checkout(gateway))
    gateway.outage = Reply(503)
    with pytest.raises(Refusal, match="Try again"):
        delete_tenant(shop.tenant)
    assert Tenant.objects.get(id=shop.tenant.id).deleted_at is None

    gateway.outage = None
    delete_tenant(shop.tenant)
    assert gateway.billing() == []


def test_a_refund_also_stops_the_downgrade_that_was_to_follow(shop, gateway):
    shop.buy(gateway, "startup")
    shop.change(gateway, "indie")
    gateway.refund()
    shop.receive_events(gateway)

    assert (shop.status, gateway.billing()) == (("free", "free"), [])


def test_a_paystack_downgrade_whose_reply_is_lost_is_found_and_can_be_cancelled(shop, paystack):
    def lose_the_reply(request):
        reply = paystack.respond(request)
        return None if (request.method, request.target) == ("POST", "/subscription") else reply

    shop.buy(paystack, "startup")
    paystack.receiver.respond = lose_the_reply
    with pytest.raises(Refusal, match="could not be reached"):
        shop.change(paystack, "indie")
    assert shop.subscription.next_plan == "indie"

    actions.cancel(shop.tenant)
    assert paystack.billing() == []
