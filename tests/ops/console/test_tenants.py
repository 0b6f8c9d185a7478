from urllib.parse import urlsplit

from django.test import Client

from tenants.lifecycle import platform, set_plan
from tenants.models import Tenant, Usage, User
from tests.support.client import Api
from tests.support.pages import form_on

LIST = "/admin/tenants/tenant/"


def send(api):
    return api.post("/notifications/webhook", {"url": "http://127.0.0.1:9/", "payload": {"n": 1}}).status_code


def test_a_new_tenants_keys_work_and_are_shown_once(operator, logged):
    page = operator.post(f"{LIST}add/", {"name": "Globex", "plan": "indie", "owner": "OPS@example.com"})
    new = page.context["new"]

    assert all(secret in page.text for secret in (new.api_key, new.test_api_key, new.signing_secret))
    assert "no-store" in page["Cache-Control"]
    assert send(Api(new.api_key)) == 202
    assert new.tenant.members.get().user == operator.user
    assert new.api_key not in operator.get(f"{LIST}{new.tenant.id}/change/").text
    assert logged() == [("Globex", "Created on the indie plan")]


def test_an_unknown_owner_is_refused_beside_the_field(operator):
    page = operator.post(f"{LIST}add/", {"name": "Globex", "plan": "free", "owner": "who@example.com"})

    assert page.context["form"].errors == {"owner": ["No user has this email."]}
    assert not Tenant.objects.filter(name="Globex").exists()


def test_a_custom_quota_holds_until_its_usage_is_reset(operator, act, api, tenant, logged):
    fields = {"name": "Acme", "plan": "indie", "jobs_per_month": 1}
    operator.post(f"{LIST}{tenant.id}/change/", {**fields, "members-TOTAL_FORMS": 0, "members-INITIAL_FORMS": 0})
    period_end = Usage.objects.get(tenant=tenant).period_end
    assert [send(api), send(api)] == [202, 403]
    assert "1 of 1" in operator.get(LIST).text

    act(LIST, "reset_usage", tenant.id)

    assert [send(api), send(api)] == [202, 403]
    assert Usage.objects.get(tenant=tenant).period_end == period_end
    assert logged() == [("Acme", "Plan: unlimited → indie; Jobs per month: empty → 1"), ("Acme", "Usage reset")]


def test_a_suspension_refuses_keys_until_it_is_lifted_and_spares_the_platform(act, api, tenant, logged):
    act(LIST, "suspend", tenant.id, platform().id)
    assert (send(api), platform().suspended) == (403, False)

    act(LIST, "reinstate", tenant.id)

    assert send(api) == 202
    assert logged() == [("Acme", "Suspended"), ("Acme", "Suspension lifted")]


def test_a_pause_holds_one_tenants_jobs_until_it_is_resumed(act, api, make_api, tenant, receiver, worker, logged):
    act(LIST, "pause", tenant.id)
    held, other = api.send_webhook(url=receiver.url)["jobId"], make_api()
    worker.start()
    other.wait_for(other.send_webhook(url=receiver.url)["jobId"])
    assert api.job(held)["waiting"]["reason"] == "paused"

    act(LIST, "resume", tenant.id)

    api.wait_for(held)
    assert logged() == [("Acme", "Paused"), ("Acme", "Resumed")]


def test_a_revoked_key_is_refused(act, api, tenant, logged):
    key = tenant.keys.get()

    act("/admin/tenants/apikey/", "revoke", key.id)

    assert send(api) == 401
    assert logged() == [(str(key), "Revoked")]


def test_a_form_that_was_opened_earlier_changes_only_what_was_edited(operator, act, tenant, logged):
    path = f"{LIST}{tenant.id}/change/"
    set_plan(tenant, "indie")
    form = form_on(operator.get(path))
    set_plan(tenant, "free")
    Tenant.objects.filter(id=tenant.id).update(suspended=True, jobs_per_month=5)

    refused = operator.post(path, form | {"sends_per_minute": "-1"})
    operator.post(path, form_on(refused) | {"sends_per_minute": "7"})

    tenant.refresh_from_db()
    assert (tenant.suspended, tenant.plan, tenant.plan_granted) == (True, "free", False)
    assert (tenant.jobs_per_month, tenant.sends_per_minute) == (5, 7)
    assert logged() == [("Acme", "Sends per minute: empty → 7")]

    form = form_on(operator.get(path))
    del form["suspended"]
    operator.post(path, form)
    tenant.refresh_from_db()
    assert not tenant.suspended


def test_a_user_is_made_an_owner_and_a_newcomer_is_invited(operator, tenant, logged):
    path, ada = f"{LIST}{tenant.id}/owner/", User.objects.create_user("ada@example.com")
    assert path in operator.get(f"{LIST}{tenant.id}/change/").text

    assert "is an owner of Acme" in operator.post(path, {"email": ada.email}, follow=True).text
    page = operator.post(path, {"email": "bob@example.com"})
    assert page.context["link"] in page.text
    browser = Client()
    browser.force_login(User.objects.create_user("bob@example.com"))
    browser.post(urlsplit(page.context["link"]).path)

    assert dict(tenant.members.values_list("user__email", "role")) == {ada.email: "owner", "bob@example.com": "owner"}
    assert logged() == [("Acme", "Made ada@example.com an owner"), ("Acme", "Invited bob@example.com as an owner")]


def test_the_platform_gets_no_owner_and_a_deactivated_user_becomes_none(operator, tenant):
    User.objects.create_user("ada@example.com", is_active=False)

    assert operator.post(f"{LIST}{platform().id}/owner/", {"email": "bob@example.com"}).status_code == 403
    assert "has been deactivated" in operator.post(f"{LIST}{tenant.id}/owner/", {"email": "ada@example.com"}).text
    assert not tenant.members.exists()
