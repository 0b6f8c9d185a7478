import pytest
from django.test import Client

from billing import actions
from notifykit.core.errors import Refusal
from tenants.models import User


def test_without_its_settings_a_plan_ends_with_its_paid_time_and_returns_with_them(
    shop, gateway, settings, clock, alerts
):
    shop.buy(gateway)
    settings.PAYSTACK_SECRET_KEY = settings.POLAR_TOKEN = ""
    clock.advance(days=20)
    shop.run_reconciler()
    assert shop.status == ("indie", "cancelling")
    with pytest.raises(Refusal, match="Ask the operator"):
        actions.cancel(shop.tenant)

    clock.advance(days=12)
    shop.run_reconciler()
    assert shop.status == ("free", "free")
    assert ["may still be charged" in text for text in alerts()] == [True]

    gateway.renew()
    for name, value in gateway.settings.items():
        setattr(settings, name, value)
    shop.receive_events(gateway)
    assert shop.status == ("indie", "active")


def test_a_live_key_ends_test_subscriptions_and_sees_new_payments(shop, paystack, settings, clock):
    shop.buy(paystack, "startup")
    paystack.become_another_account()
    paystack.domain = "live"
    paystack.key = settings.PAYSTACK_SECRET_KEY = "sk_live_example"
    clock.advance(hours=2)
    shop.run_reconciler()
    assert shop.status == ("free", "free")

    shop.buy(paystack)
    assert shop.status == ("indie", "active")


def test_under_another_accounts_key_the_operator_is_asked_once_and_decides(shop, gateway, clock, alerts):
    shop.buy(gateway, "startup")
    gateway.become_another_account()
    for _ in range(2):
        clock.advance(days=45)
        shop.run_reconciler()
    assert shop.status == ("startup", "active")
    assert ["write the subscription off" in text for text in alerts()] == [True]

    operator = Client()
    operator.force_login(User.objects.create_superuser("root@example.com"))
    chosen = {"action": "write_off", "_selected_action": shop.tenant.subscriptions.get().id}
    operator.post("/admin/billing/subscription/", chosen)
    assert shop.status == ("free", "free")

    shop.buy(gateway)
    assert shop.status == ("indie", "active")
