import pytest

from billing import actions
from billing.gateways import configured
from notifykit import environment
from notifykit.core.errors import Refusal
from tests.support.contracts import assert_checkout_grants_nothing


def test_without_settings_there_is_no_gateway_and_no_plan_changes(make_tenant):
    tenant = make_tenant(plan="indie")
    actions.reconcile(tenant)

    assert configured() == {}
    assert actions.status_of(tenant) == actions.SubscriptionStatus("indie", "granted")


def test_paying_raises_the_limits_and_the_payment_is_listed(shop, gateway, make_api):
    shop.buy(gateway)

    usage = make_api(tenant=shop.tenant).get("/usage").data
    assert (usage["plan"], usage["limit"]) == ("indie", 4000)
    [payment] = actions.past_payments(shop.tenant)
    assert (payment.amount, payment.currency) == {"paystack": (500_000, "NGN"), "polar": (500, "USD")}[gateway.name]
    assert abs(shop.subscription.paid_through - gateway.period_end()).total_seconds() < 5
    assert actions.card_url(shop.tenant, return_url="https://notify.example") == f"{gateway.url}/card"


def test_reconciling_after_a_checkout_grants_only_what_was_paid(shop, gateway):
    url = assert_checkout_grants_nothing(shop, gateway)

    gateway.pay(url)
    actions.reconcile(shop.tenant)
    assert actions.status_of(shop.tenant).plan == "indie"


def test_metadata_does_not_choose_the_plan(shop, gateway):
    shop.buy(gateway, "indie", metadata={"plan": "startup"})

    assert shop.status == ("indie", "active")


@pytest.mark.parametrize(
    "change",
    [
        {"amount": 500_000},
        {"currency": "GHS"},
        {"domain": "live"},
        {"status": "abandoned"},
        {"plan": {"plan_code": "PLN_indie"}},
        {"reference": "chosen-by-the-payer"},
        {"customer": {"id": 1, "customer_code": "CUS_other"}},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_signed_paystack_charge_that_does_not_check_out_grants_nothing(shop, paystack, change):
    shop.buy(paystack, "startup", **change)

    assert shop.status == ("free", "free")


@pytest.mark.parametrize("change", [{"amount": 507_500}, {"plan": {}}, {"metadata": ""}])
def test_fees_and_loose_shapes_do_not_spoil_a_paystack_charge(shop, paystack, change):
    shop.buy(paystack, **change)

    assert shop.status == ("indie", "active")


@pytest.mark.parametrize(
    "change", [{"product_id": "p_other"}, {"currency": "eur"}, {"status": "incomplete"}, {"checkout_id": "other"}]
)
def test_a_polar_subscription_that_does_not_check_out_grants_nothing(shop, polar, change):
    shop.buy(polar, **change)

    assert shop.status == ("free", "free")


def test_a_paystack_plan_with_another_price_is_refused_before_anyone_pays(shop, paystack):
    paystack.prices = {"PLN_indie": 400_000}

    with pytest.raises(Refusal, match="must cost ₦5,000 monthly"):
        shop.checkout(paystack)


def test_a_subscription_announced_before_its_charge_is_not_lost(shop, paystack):
    paystack.pay(shop.checkout(paystack))
    (created, charged), charge = paystack.events, paystack.charges.pop()
    shop.receive_events(paystack, created)
    assert shop.status == ("free", "free")

    paystack.charges.append(charge)
    shop.receive_events(paystack, charged)
    actions.cancel(shop.tenant)
    assert (shop.status, paystack.billing()) == (("indie", "cancelling"), [])


def test_a_charge_announced_before_its_subscription_exists_is_linked_later(shop, paystack, clock):
    paystack.pay(shop.checkout(paystack))
    subscription = paystack.subscriptions.pop()
    shop.receive_events(paystack)
    assert shop.status == ("indie", "active")

    paystack.subscriptions.append(subscription)
    clock.advance(hours=1)
    shop.run_reconciler()
    assert shop.tenant.subscriptions.get().code == subscription["subscription_code"]


def test_two_tenants_of_one_owner_pay_apart(make_shop, gateway):
    first, second = make_shop(), make_shop()
    first.buy(gateway)
    second.buy(gateway)
    actions.cancel(first.tenant)

    assert (first.status, second.status) == (("indie", "cancelling"), ("indie", "active"))
    assert first.payments == second.payments == [("indie", "paid")]


def test_a_second_gateway_is_refused_while_one_is_paid_even_if_no_event_came(shop, paystack, polar):
    paystack.pay(shop.checkout(paystack))

    with pytest.raises(Refusal, match="already pay through Paystack"):
        shop.checkout(polar)


def test_of_two_checkouts_that_are_both_paid_only_the_higher_renews(shop, paystack, polar):
    first, second = shop.checkout(paystack, "startup"), shop.checkout(polar, "indie")
    paystack.pay(first)
    polar.pay(second)
    shop.receive_events(polar)

    assert (shop.status, len(paystack.billing()), polar.billing()) == (("startup", "active"), 1, [])


@pytest.mark.parametrize("plan", ["unlimited", "free", "", "\0"])
def test_only_plans_for_sale_can_be_bought(shop, polar, plan):
    with pytest.raises(Refusal, match="not sold"):
        shop.checkout(polar, plan)


def test_plan_settings_may_have_blanks_and_capitals():
    assert environment.products(" Indie = PLN_a, startup=PLN_b,") == {"indie": "PLN_a", "startup": "PLN_b"}


@pytest.mark.parametrize("text", ["PLN_a", "gold=PLN_a", "indie=", "indie=a,startup=a", "indie=a,indie=b", ","])
def test_ambiguous_plan_settings_are_refused(text):
    with pytest.raises(ValueError, match="an id of its own"):
        environment.products(text)
