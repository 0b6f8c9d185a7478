import pytest

from billing.actions import reconcile
from billing.quota_warnings import warn_of_quotas
from tenants.lifecycle import platform, set_plan
from tenants.models import Usage, User
from tests.support.receiver import Reply

POSTS = ("billing/checkout/", "billing/change/", "billing/cancel/", "billing/card/")
GETS = ("billing/", "billing/payments/", "billing/return/")


@pytest.fixture
def tenant(make_tenant):
    return make_tenant(plan="free")


def destination_of(page):
    return page["Refresh"].removeprefix("0; url=")


def subscribe(pages, gateway, plan="indie"):
    gateway.pay(destination_of(pages.post("billing/checkout/", gateway=gateway.name, plan=plan)))
    return pages.get("billing/return/")


def actions_on(page):
    return {offer.plan.name: offer.action for offer in page.context["offers"] if offer.action}


def statuses_for(pages):
    return {pages.get(path).status_code for path in GETS} | {pages.post(path).status_code for path in POSTS}


def test_without_payment_settings_there_is_no_billing_page(pages):
    assert statuses_for(pages) == {404}
    assert "/billing/" not in pages.get().text


def test_only_owners_have_the_page(pages, make_pages, paystack):
    member = make_pages("member@example.com", role="member")

    assert statuses_for(member) == {403}
    assert ["/billing/" in user.get().text for user in (pages, member)] == [True, False]


def test_the_platform_buys_no_plan(pages, paystack):
    User.objects.update(is_superuser=True)

    assert pages.get(f"/t/{platform().id}/billing/").status_code == 404


def test_each_plan_is_offered_in_naira_and_in_dollars(pages, paystack, polar):
    text = pages.get("billing/").text

    for offer in "₦5,000 with Paystack", "₦10,000 with Paystack", "$5 with Polar", "$10 with Polar":
        assert f"Pay {offer}" in text


def test_coming_back_without_paying_grants_nothing(pages, gateway):
    pages.post("billing/checkout/", gateway=gateway.name, plan="indie")

    assert "You are on the Free plan" in pages.get("billing/return/").text


@pytest.mark.parametrize(
    "fields", [{}, {"gateway": "polar", "plan": "indie"}, {"gateway": "paystack", "plan": "unlimited"}]
)
def test_what_is_not_for_sale_is_refused(pages, paystack, fields):
    assert "notice error" in pages.post("billing/checkout/", **fields).text
    assert not paystack.checkouts


def test_an_upgrade_starts_at_once_and_each_payment_is_listed(pages, gateway):
    assert actions_on(subscribe(pages, gateway)) == {"startup": "upgrade"}

    if (page := pages.post("billing/change/", plan="startup")).has_header("Refresh"):
        gateway.pay(destination_of(page))
        page = pages.get("billing/return/")

    assert "You are on the Startup plan" in page.text
    assert pages.get("billing/payments/").text.count(">Paid<") == 2


def test_a_downgrade_waits_for_the_periods_end_and_can_be_taken_back(pages, gateway):
    subscribe(pages, gateway, "startup")

    page = pages.post("billing/change/", plan="indie")

    assert "You are on the Startup plan" in page.text
    assert "Then you move to the Indie plan" in page.text
    assert actions_on(page) == {"startup": "keep"}
    assert "It renews on" in pages.post("billing/change/", plan="startup").text


def test_a_cancelled_plan_lasts_as_long_as_it_is_paid_for(pages, gateway):
    subscribe(pages, gateway)

    text = pages.post("billing/cancel/").text

    assert "You are on the Indie plan" in text
    assert "Then you move to the Free plan" in text
    assert "Cancel subscription" not in text


def test_a_card_is_changed_at_the_gateway(pages, gateway):
    subscribe(pages, gateway)

    assert destination_of(pages.post("billing/card/")) == f"{gateway.url}/card"


def test_a_failed_renewal_shows_a_way_to_pay(pages, gateway, tenant):
    subscribe(pages, gateway)
    gateway.reach_period_end()
    gateway.fail_renewal()
    reconcile(tenant)
    pages.client.force_login(pages.user)  # A month has passed.

    text = pages.get("billing/").text

    assert "The renewal was not paid" in text
    assert ("Pay for Indie now" in text) == (gateway.name == "paystack")


def test_the_pages_open_while_the_gateway_is_down(pages, gateway):
    subscribe(pages, gateway)
    gateway.outage = Reply(503)

    assert "You are on the Indie plan" in pages.get("billing/").text
    assert ">Paid<" in pages.get("billing/payments/").text
    assert "Try again in a few minutes" in pages.get("billing/return/").text
    assert "Try again in a few minutes" in pages.post("billing/cancel/").text


def test_a_granted_plan_offers_nothing_but_its_subscription_can_be_cancelled(pages, gateway, tenant):
    subscribe(pages, gateway)
    set_plan(tenant, "unlimited", granted=True)

    page = pages.get("billing/")

    assert actions_on(page) == {}
    assert "is still charged" in page.text
    assert "is still charged" not in pages.post("billing/cancel/").text


def test_a_quota_email_leads_to_the_billing_page(pages, paystack, tenant, settings, mailoutbox):
    settings.EMAIL_BACKEND = "django.core.mail.backends.locmem.EmailBackend"
    Usage.objects.filter(tenant=tenant).update(used=80)

    list(warn_of_quotas())

    assert mailoutbox[0].body.endswith(pages.url("billing/"))


def test_deleting_a_tenant_says_what_happens_to_its_subscription(pages, paystack):
    assert "subscription" not in pages.get("settings/delete/").text
    subscribe(pages, paystack)

    page = pages.get("settings/delete/").text

    assert "subscription through Paystack will be cancelled" in page
    assert "is not refunded" in page
    assert "Its subscription is cancelled." in pages.post("settings/delete/", name="Acme").text
