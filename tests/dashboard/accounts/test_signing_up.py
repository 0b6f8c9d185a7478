from django.contrib.sessions.models import Session
from django.core import signing
from django.test import Client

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
