import pytest

from billing.actions import reconcile, start_checkout
from billing.chores import handle_events
from billing.models import PaymentEvent
from tests.support.receiver import Reply

SUBSCRIPTIONS, EVENTS = "/admin/billing/subscription/", "/admin/billing/paymentevent/"


@pytest.fixture
def tenant(make_tenant):
    return make_tenant(plan="free")


@pytest.fixture
def paid(tenant, polar):
    """Paid at the gateway, which has sent no event yet."""
    polar.pay(start_checkout(tenant, "polar", "indie", email="ada@example.com", return_url="http://localhost/"))
    return tenant.subscriptions.get()


@pytest.fixture
def choose_plan(operator, tenant):
    def choose_plan(plan):
        fields = {"name": "Acme", "plan": plan, "members-TOTAL_FORMS": 0, "members-INITIAL_FORMS": 0}
        page = operator.post(f"/admin/tenants/tenant/{tenant.id}/change/", fields, follow=True)
        tenant.refresh_from_db()
        return page

    return choose_plan


def test_without_billing_the_menu_leaves_it_out(operator):
    assert "/admin/billing/" not in operator.get("/admin/").text


def test_subscriptions_and_events_can_be_read_but_not_changed(operator, paid, polar):
    polar.deliver()
    list(handle_events())

    for path, row in (SUBSCRIPTIONS, paid), (EVENTS, PaymentEvent.objects.first()):
        assert path in operator.get("/admin/").text
        assert f"{path}{row.id}/change/" in operator.get(path, {"q": "Acme"}).text
        assert operator.get(f"{path}{row.id}/change/").status_code == 200
        assert operator.post(f"{path}{row.id}/change/").status_code == 403


def test_reconcile_now_finds_a_payment_whose_events_were_lost(act, paid, logged):
    assert "Acme is on the indie plan" in act(SUBSCRIPTIONS, "reconcile_now", paid.id).text
    assert logged() == [(str(paid), "Reconciled")]


def test_reconcile_now_says_when_the_gateway_is_down(act, paid, polar, logged):
    polar.outage = Reply(503)

    assert "Polar refused the request (503)" in act(SUBSCRIPTIONS, "reconcile_now", paid.id).text
    assert logged() == []


def test_a_plan_that_the_operator_granted_lasts_until_it_is_revoked(choose_plan, paid, tenant):
    reconcile(tenant)

    assert "still charged for indie" in choose_plan("unlimited").text
    reconcile(tenant)
    assert (tenant.plan, tenant.plan_granted) == ("unlimited", True)

    choose_plan("free")
    assert (tenant.plan, tenant.plan_granted) == ("indie", False)


def test_a_revoked_grant_keeps_the_history_for_a_while(choose_plan, tenant):
    choose_plan("startup")
    choose_plan("free")

    assert (tenant.plan, tenant.plan_granted) == ("free", False)
    assert tenant.history_kept_until
