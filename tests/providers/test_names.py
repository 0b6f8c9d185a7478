import time

import pytest

from providers.accounts import MAX_PROVIDERS
from tests.support.vendors import connect


@pytest.fixture
def backup(api, server, make_smtp):
    backup = make_smtp()
    assert api.post("/providers", backup.provider | {"name": "Backup"}).status_code == 201
    return backup


def names(api, query=""):
    return [provider["name"] for provider in api.get(f"/providers{query}").data["data"]]


def test_a_second_provider_of_a_type_needs_a_name_of_its_own(api, server, backup):
    for name in None, "smtp", "BACKUP":
        reply = api.post("/providers", server.provider | {"name": name})
        assert (reply.status_code, "another name" in reply.body["error"]) == (409, True)

    assert names(api) == names(api, "?channel=email") == ["SMTP", "Backup"]
    assert names(api, "?channel=webhook") == []


@pytest.mark.parametrize("name", ["order", "Providers", "platform", "add", "resend", "a,b", "a/b", "ü", "-a", "a" * 41])
def test_a_name_that_would_be_ambiguous_in_a_url_or_a_pause_is_refused(api, smtp, name):
    reply = api.post("/providers", smtp.provider | {"name": name})

    assert (reply.status_code, reply.body["details"][0]["field"]) == (400, "name")


def test_a_name_stands_wherever_a_type_does_in_any_case(api, server, backup, deliver):
    job = deliver(provider="backup")
    [log] = job["deliveryLogs"]
    assert (log["usedProvider"], log["providerName"], job["destination"]) == ("SMTP", "Backup", "BACKUP")
    assert (len(server.received), len(backup.received)) == (0, 1)

    assert api.put("/providers/order", {"order": ["BACKUP", "smtp"]}).status_code == 200
    assert api.patch("/providers/backup", {"marketing": False}).data["name"] == "Backup"
    assert api.patch("/providers/backup", {"name": "other"}).body["error"] == "name: cannot be changed"
    assert names(api) == ["Backup", "SMTP"]

    assert api.post("/pauses", {"destination": "backup"}).data["destination"] == "BACKUP"
    assert api.post("/pauses", {"destination": "bakup"}).status_code == 400
    assert api.job(api.send_email(provider="Backup")["jobId"])["waiting"]["reason"] == "paused"

    assert api.delete("/providers/BACKUP").data == {"name": "Backup", "type": "SMTP", "deleted": True}
    assert names(api) == ["SMTP"]


def test_a_pause_outlasts_the_removal_of_a_provider_and_the_return_of_its_name(api, backup):
    waiting = api.job(api.send_email(provider="Backup", fallback="SMTP")["jobId"])
    api.post("/pauses", {"destination": "Backup"})
    api.delete("/providers/Backup")

    assert api.post("/pauses", {"destination": waiting["destination"]}).status_code == 201
    assert api.job(waiting["id"])["waiting"]["reason"] == "paused"
    api.post("/providers", backup.provider | {"name": "backup"})
    assert api.job(api.send_email(provider="backup")["jobId"])["waiting"]["reason"] == "paused"


def test_a_late_bounce_finds_mail_that_another_key_of_the_account_sent(api, sendgrid, tenant, deliver):
    sendgrid.add_domain("shop.example")
    api.post("/providers", sendgrid.send_only_provider | {"eventSecret": sendgrid.event_secret})
    api.post("/providers", sendgrid.send_only_provider | {"name": "bulk"})
    deliver(**{"from": "billing@shop.example"}, provider="bulk")
    headers, body = sendgrid.event("hard_bounce", sg_message_id=None, timestamp=time.time() + 5)

    assert api.post(f"/webhooks/sendgrid/{tenant.id}", raw=body, headers=headers).status_code == 200
    assert [entry["address"] for entry in api.get("/suppressions").data["data"]] == ["ada@example.com"]


def test_an_unknown_name_is_refused_with_the_known_ones(api, backup, post_email):
    reply = post_email(api, provider="bakup")

    assert (reply.status_code, reply.body["details"][0]["field"]) == (400, "provider")
    assert "SMTP, Backup" in reply.body["error"]


def test_trouble_at_one_provider_is_not_counted_against_another_of_its_type(api, server, backup, deliver):
    for _ in range(3):
        server.reply_with("MAIL", "451 4.3.0 Not now")
        deliver()

    assert [provider["status"] for provider in api.get("/providers").data["data"]] == ["failing", "ok"]


def test_each_provider_has_its_own_event_url_and_secret(api, resend, tenant, make_api, deliver):
    connect(api, resend)
    second = resend.send_only_provider | {"name": "second", "eventSecret": resend.event_secret}
    url = api.post("/providers", second).data["events"]["url"]
    job = deliver(**{"from": "billing@shop.example"}, provider="second")
    headers, body = resend.event("delivered", resend.received[-1])

    assert url.endswith(f"/webhooks/second/{tenant.id}")
    assert api.post(f"/webhooks/resend/{tenant.id}", raw=body, headers=headers).status_code == 401
    assert api.post(f"/webhooks/second/{tenant.id}", raw=body, headers=headers).status_code == 200
    assert [event["type"] for event in api.job(job["id"])["events"]] == ["delivered"]


def test_a_domain_that_two_providers_share_at_one_account_is_deleted_there(api, resend):
    for name in "first", "second":
        assert api.post("/providers", resend.provider | {"name": name}).status_code == 201
    added = api.post("/domains", {"domain": "new.example"}).data

    assert [provider["name"] for provider in added["providers"]] == ["first", "second"]
    assert api.delete("/domains/new.example").data["leftAt"] == {}
    assert resend.domains == {}


def test_a_tenant_has_a_limited_number_of_providers(api, resend):
    for number in range(MAX_PROVIDERS):
        assert api.post("/providers", resend.send_only_provider | {"name": f"p{number}"}).status_code == 201

    assert api.post("/providers", resend.send_only_provider).body["code"] == "too_many_providers"
