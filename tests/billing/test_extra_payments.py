import pytest
from django.test import Client

from billing import actions
from billing.deleted_tenants import stop_late_payers
from notifykit.core.errors import Unavailable
from tenants.deletion import delete_tenant, erase
from tenants.models import Tenant, User
from tests.support.receiver import Reply


def test_no_checkout_opens_while_the_gateway_cannot_say_what_was_paid(shop, gateway):
    gateway.pay(shop.checkout(gateway))
    gateway.list_subscriptions = lambda fields: Reply(429)

    with pytest.raises(Unavailable, match="429"):
        shop.checkout(gateway)
    assert gateway.checkouts == {}


def test_no_second_upgrade_opens_while_paystack_cannot_say_what_was_paid(shop, paystack):
    shop.buy(paystack)
    paystack.pay(actions.change_plan(shop.tenant, "startup", **shop.form))
    paystack.list_charges = lambda fields: Reply(429)

    with pytest.raises(Unavailable, match="429"):
        shop.change(paystack, "startup")


@pytest.mark.parametrize("plans", [("indie", "startup"), ("startup", "indie"), ("indie", "indie")])
def test_the_extra_of_two_paid_checkouts_is_reported_once(shop, paystack, alerts, mail, plans):
    for url in [shop.checkout(paystack, plan) for plan in plans]:
        paystack.pay(url)
        shop.receive_events(paystack)
    actions.cancel(shop.tenant)

    extra = paystack.charges[plans.index("indie")]["reference"]
    assert alerts() == [f"Ada & Co paid twice. Refund {extra} at Paystack."]
    assert [message.subject for message in mail] == ["Ada & Co was paid for twice"]


def test_an_upgrade_is_no_extra_payment(shop, gateway, alerts):
    shop.buy(gateway)
    shop.change(gateway, "startup")

    assert alerts() == []


@pytest.mark.parametrize("event_arrives", [True, False])
def test_a_checkout_paid_after_a_deletion_is_stopped_and_reported(
    shop, make_shop, gateway, clock, alerts, event_arrives
):
    url = shop.checkout(gateway)
    delete_tenant(shop.tenant)
    list(erase(Tenant.objects.filter(id=shop.tenant.id)))
    clock.advance(days=40 if event_arrives else 0)
    list(stop_late_payers())
    make_shop().buy(gateway)  # The same owner starts again.
    gateway.pay(url)
    if event_arrives:
        shop.receive_events(gateway)
    clock.advance(minutes=3)
    list(stop_late_payers())

    assert gateway.billing() == gateway.subscriptions[:1]
    assert ["refund it" in text for text in alerts()] == [True]


def test_the_owner_of_a_suspended_tenant_can_cancel_and_nothing_else(shop, gateway, mail):
    shop.buy(gateway)
    Tenant.objects.filter(id=shop.tenant.id).update(suspended=True)
    owner, page = Client(), f"/t/{shop.tenant.id}/billing"
    owner.force_login(User.objects.get(email="ada@shop.example"))

    assert owner.post(f"{page}/change/", {"plan": "startup"}).status_code == 403
    owner.post(f"{page}/cancel/")
    assert (shop.status, gateway.billing()) == (("indie", "cancelling"), [])
