from tenants.lifecycle import platform
from tenants.models import Tenant, Usage
from tests.support.client import Api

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
