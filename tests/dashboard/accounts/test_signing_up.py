import re

import pytest
from django.contrib.sessions.models import Session
from django.core import signing
from django.test import Client

from tenants.lifecycle import create_tenant
from tenants.models import Tenant, Usage, User
from tests.dashboard.accounts.conftest import PASSWORD, confirmed, sign_in, signed_in_as


def sign_up(client, email):
    return client.post("/accounts/signup/", {"email": email, "password1": PASSWORD}, follow=True)


def test_sign_up_is_closed_by_default(ada):
    assert "Sign-up is closed" in sign_up(Client(), "bob@example.com").text
    assert "Create an account" not in Client().get("/accounts/login/").text
    sign_in(ada.email).client.post("/tenants/", {"name": "Mine"})

    assert (User.objects.count(), ada.memberships.count()) == (1, 0)


def test_a_newcomer_needs_the_emailed_code_which_the_session_table_does_not_show(mailed, settings):
    settings.SIGNUP_OPEN, client = True, Client()

    assert not signed_in_as(sign_up(client, "Bob@Example.com"))
    code, stored = mailed("bob@example.com"), Session.objects.get().session_data
    payload = signing.b64_decode(stored.split(":")[0].encode())
    assert code.encode() not in payload
    assert not stored.startswith(".")  # Nor is it merely compressed.

    assert not signed_in_as(client.post("/accounts/confirm-email/", {"code": "WRONG"}, follow=True))
    assert signed_in_as(client.post("/accounts/confirm-email/", {"code": code}, follow=True)) == "bob@example.com"


def test_a_user_gets_one_free_quota_even_by_deleting_the_tenant(ada, settings):
    settings.SIGNUP_OPEN, client = True, sign_in(ada.email).client

    def create(name):
        return client.post("/tenants/", {"name": name}).status_code == 302

    def delete(name):
        client.post(f"/t/{Tenant.objects.get(name=name, plan='free').id}/settings/delete/", {"name": name})

    assert (create("Unused"), create("Second")) == (True, False)
    delete("Unused")
    assert create("Used")
    Usage.objects.filter(tenant__name="Used").update(used=1)
    delete("Used")
    assert not create("Third")
    assert "You can create another on" in client.get("/tenants/").text


@pytest.mark.both_setups
@pytest.mark.parametrize(("ending", "may_create"), [("removed", True), ("left", False), ("suspended", False)])
def test_a_creator_who_is_removed_can_make_another_tenant_but_leaving_brings_no_new_quota(
    ada, make_pages, settings, ending, may_create
):
    settings.SIGNUP_OPEN, client = True, sign_in(ada.email).client
    bob = make_pages("bob@example.com", tenant=create_tenant("First", plan="free", owner=ada))
    Usage.objects.update(used=1)
    Tenant.objects.update(suspended=ending == "suspended")

    remover = client if ending == "left" else bob.client
    remover.post(bob.url(f"members/{ada.memberships.get().id}/remove/"))
    bob.post("settings/delete/", name="First")
    client.post("/tenants/", {"name": "Second"})

    assert [member.tenant.name for member in ada.memberships.all()] == ["Second"] * may_create


@pytest.fixture
def quick_retries(settings):
    settings.SIGNUP_OPEN, settings.ACCOUNT_RATE_LIMITS = True, {"confirm_email": None}


@pytest.mark.both_setups
def test_signing_up_again_sends_a_code_and_ends_the_earlier_try(mailed, quick_retries):
    first, second = Client(), Client()
    first.post("/accounts/signup/", {"email": "bob@example.com", "password1": "the first password"})
    earlier_code = mailed("bob@example.com")

    sign_up(second, "Bob@example.com")

    assert not signed_in_as(first.post("/accounts/confirm-email/", {"code": earlier_code}, follow=True))
    assert signed_in_as(second.post("/accounts/confirm-email/", {"code": mailed("bob@example.com")}, follow=True))
    assert not signed_in_as(sign_in("bob@example.com", "the first password"))
    assert signed_in_as(sign_in("bob@example.com"))


def test_no_page_tells_which_addresses_have_accounts_and_a_confirmed_one_is_left_alone(ada, mailed, quick_retries):
    def text_after(path, email):
        page = Client().post(path, {"email": email, "password1": "a stranger's password"}, follow=True)
        assert "Enter the code" in page.text
        return re.sub("<[^>]+>", "", page.text).replace(email, "")

    for path in "/accounts/password/reset/", "/accounts/signup/":
        assert len({text_after(path, email) for email in (ada.email, "new@example.com", "new@example.com")}) == 1

    assert signed_in_as(sign_in(ada.email))


def test_without_mail_no_page_says_that_a_code_was_sent(ada, settings):
    settings.SIGNUP_OPEN, client = True, confirmed(sign_in(ada.email).client)

    for page in (
        Client().get("/accounts/password/reset/"),
        Client().post("/accounts/password/reset/", {"email": ada.email}, follow=True),
        client.get("/accounts/email/"),
        client.post("/accounts/email/", {"email": "new@example.com", "action_add": ""}, follow=True),
        sign_up(Client(), "bob@example.com"),
    ):
        assert "no email will come" in page.text
        assert not re.search(r"(?i)\b(sent|send|we email|on its way)\b", page.text)


def test_a_forgotten_password_is_reset_with_a_code(ada, mailed):
    client = Client()
    client.post("/accounts/password/reset/", {"email": ada.email})
    client.post("/accounts/password/reset/confirm/", {"code": mailed(ada.email)})
    twice = {"password1": "a new passphrase", "password2": "a new passphrase"}
    done = client.post("/accounts/password/reset/complete/", twice, follow=True)

    assert 'href="/accounts/login/">Sign in' in done.text
    assert not signed_in_as(sign_in(ada.email))
    assert signed_in_as(sign_in(ada.email, "a new passphrase"))


def test_a_new_address_counts_once_its_code_is_entered(ada, mailed):
    client = confirmed(sign_in(ada.email).client)
    client.post("/accounts/email/", {"email": "new@example.com", "action_add": ""})
    assert not signed_in_as(sign_in("new@example.com"))

    client.post("/accounts/confirm-email/", {"code": mailed("new@example.com")})

    assert signed_in_as(sign_in("new@example.com")) == "new@example.com"
    assert not signed_in_as(sign_in("ada@example.com"))
