from datetime import timedelta

import pytest
from django.contrib.sessions.models import Session
from django.test import Client
from django.utils import timezone

from ops.chores import purge_expired
from ops.onboarding import onboard_operator
from tenants.lifecycle import create_tenant
from tenants.models import CacheEntry
from tests.dashboard.accounts.conftest import PASSWORD, sign_in, signed_in_as


def test_the_first_operator_lands_in_the_first_tenant_with_no_mail_set_up(clean_slate):
    first = onboard_operator()

    page = sign_in(first.operator.email.upper(), first.password)

    assert page.request["PATH_INFO"].startswith(f"/t/{first.new_tenant.tenant.id}/")
    assert first.operator.password.startswith("argon2")


def test_the_front_page_leads_to_the_last_tenant_or_the_first_or_the_list(ada):
    client = sign_in(ada.email).client
    assert client.get("/")["Location"] == "/tenants/"

    first, second = create_tenant("A", owner=ada), create_tenant("B", owner=ada)
    assert str(first.id) in client.get("/")["Location"]

    client.get(f"/t/{second.id}/members/")
    assert str(second.id) in client.get("/")["Location"]


def test_the_admins_own_form_signs_nobody_in(clean_slate):
    first = onboard_operator()

    page = Client().post("/admin/login/", {"username": first.operator.email, "password": first.password}, follow=True)

    assert (page.request["PATH_INFO"], signed_in_as(page)) == ("/accounts/login/", None)


@pytest.mark.both_setups
def test_five_wrong_passwords_lock_an_account_for_a_while(ada):
    for _ in range(5):
        sign_in(ada.email, "wrong")

    page = sign_in(ada.email)

    assert (signed_in_as(page), "Too many failed" in page.text) == (None, True)


def test_guesses_count_against_the_client_behind_the_proxy_whatever_it_claims(ada):
    for n in range(10):
        sign_in(f"{n}@example.com", "wrong", headers={"X-Forwarded-For": f"198.51.100.{n}, 203.0.113.1"})

    assert not signed_in_as(sign_in(ada.email, headers={"X-Forwarded-For": "203.0.113.1"}))
    assert signed_in_as(sign_in(ada.email, headers={"X-Forwarded-For": "203.0.113.2"}))


def test_the_stored_session_is_no_cookie_and_signing_out_ends_it(ada, settings):
    client = sign_in(ada.email).client
    cookie, stored = client.cookies[settings.SESSION_COOKIE_NAME].value, Session.objects.get().session_key

    def opens(value):
        return Client(headers={"Cookie": f"{settings.SESSION_COOKIE_NAME}={value}"}).get("/tenants/").status_code == 200

    assert (opens(cookie), opens(stored)) == (True, False)
    client.post("/accounts/logout/")
    assert not opens(cookie)


def test_a_cookie_that_names_no_live_session_is_never_reused(ada, settings):
    client = sign_in(ada.email).client
    expired = client.cookies[settings.SESSION_COOKIE_NAME].value
    Session.objects.update(expire_date=timezone.now() - timedelta(days=1))

    assert client.get("/tenants/").status_code == 302
    assert client.cookies[settings.SESSION_COOKIE_NAME].value == ""

    client.cookies[settings.SESSION_COOKIE_NAME] = expired
    assert signed_in_as(sign_in(ada.email, client=client)) == ada.email
    assert client.cookies[settings.SESSION_COOKIE_NAME].value != expired


@pytest.mark.both_setups
def test_expired_sessions_and_counts_are_purged(ada):
    sign_in(ada.email)
    yesterday = timezone.now() - timedelta(days=1)
    Session.objects.update(expire_date=yesterday)
    client = sign_in(ada.email, PASSWORD).client
    assert CacheEntry.objects.update(expires=yesterday)

    list(purge_expired())

    assert (Session.objects.count(), CacheEntry.objects.count()) == (1, 0)
    assert client.get("/tenants/").status_code == 200
