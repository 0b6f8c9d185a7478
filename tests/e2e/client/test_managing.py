import pytest

from notifykit_client import Email, NotifyKit, Webhook

pytestmark = pytest.mark.only_on("embedded")


def test_paused_jobs_can_be_cancelled_and_failed_ones_retried(live, receiver, campaign, wait_until):
    receiver.reply_with(404)
    webhook = Webhook(url=receiver.url, payload={}, campaign=campaign)
    pause = live.pauses.add(campaign=campaign)
    first, _ = live.send_batch([webhook] * 2)
    assert list(live.pauses.list()) == [pause]
    assert live.jobs.get(first.job_id).waiting.reason == "paused"
    live.jobs.cancel(first.job_id)
    assert live.campaigns.cancel(campaign) == 1
    live.pauses.remove(pause.id)

    failed = live.send(webhook).job_id
    wait_until(lambda: live.campaigns.get(campaign).counts["failed"])
    assert live.jobs.retry_failed(campaign=campaign, dry_run=True) == 1
    receiver.reply_with(200)
    live.jobs.retry(failed)
    wait_until(lambda: live.jobs.get(failed).status == "completed")


def test_a_loop_that_deletes_from_a_list_without_a_cursor_misses_nothing(server):
    client = NotifyKit(server.url, server.create_tenant().key)
    client.configuration.apply(event_types=[{"name": f"shop/{number}", "definition": {}} for number in range(102)])

    for event_type in client.event_types.list():
        client.event_types.delete(event_type.type)

    assert list(client.event_types.list()) == []


def test_a_list_with_a_cursor_is_fetched_as_the_loop_goes_and_misses_nothing(live, proxy, account):
    emails = [f"kim+{number}/a@mail.example" for number in range(102)]
    live.suppressions.import_csv("\n".join(["email", "ada@mail.example", *emails]).encode(), reason="manual")
    entries = NotifyKit(proxy.url, account["apiKey"]).suppressions.list(q="kim+")

    live.suppressions.remove(first := next(entries).email)

    assert len(proxy.received) == 1
    assert sorted([first, *(entry.email for entry in entries)]) == sorted(emails)


def test_a_provider_a_domain_and_a_sender_are_enough_to_send(live, make_smtp, wait_until):
    smtp = make_smtp(security="none")
    live.providers.add(
        "SMTP", host=smtp.host, port=smtp.port, security="none", username="mailer", password=smtp.password
    )
    live.providers.order("SMTP")
    assert live.domains.add("shop.example").providers[0].status == "unmanaged"
    key = live.domains.add_dkim_key("shop.example")
    assert (key.status, key.record.name) == ("pending", f"{key.selector}._domainkey.shop.example")
    assert live.domains.get("shop.example").dkim == [key]
    assert live.domains.stop_dkim_signing("shop.example").dkim == []
    live.account.set_sender("billing@shop.example")

    live.send(Email(to="ada@example.com", subject="Hello", text="Hello."))

    wait_until(lambda: smtp.received)
    assert (live.account.sender(), live.account.usage().plan) == ("billing@shop.example", "unlimited")
    assert live.domains.remove("shop.example") == {}
    live.providers.remove("SMTP")
    assert list(live.providers.list()) == []


def test_two_providers_of_a_type_are_managed_by_name(server, make_smtp, wait_until):
    client, smtp = NotifyKit(server.url, server.create_tenant().tenant["apiKey"]), make_smtp(security="none")
    login = {"host": smtp.host, "port": smtp.port, "security": "none", "username": "mailer", "password": smtp.password}
    client.providers.add(type="SMTP", **login)
    client.providers.add("SMTP", name="backup", **login)

    assert client.providers.change(type="SMTP", marketing=False).name == "SMTP"
    assert client.providers.change(name="backup", marketing=True).name == "backup"
    client.providers.order("backup", "SMTP")

    listed = [(provider.name, provider.channel, provider.marketing) for provider in client.providers.list()]
    assert listed == [("backup", "email", True), ("SMTP", "email", False)]
    assert list(client.providers.list(channel="webhook")) == []
    job_id = client.send(Email(from_="shop@shop.example", to="ada@example.com", subject="Hello", text="Hello.")).job_id
    wait_until(lambda: client.jobs.get(job_id).status == "completed")
    [log] = client.jobs.get(job_id).delivery_logs
    assert (log.used_provider, log.provider_name) == ("SMTP", "backup")

    with pytest.raises(TypeError, match="exactly one of name and type"):
        client.providers.remove("backup", type="SMTP")
    client.providers.remove(type="SMTP")
    assert [provider.name for provider in client.providers.list()] == ["backup"]


def test_a_key_is_created_listed_and_revoked(live, server):
    made = live.keys.create("Shop", test=True)
    assert made.key not in repr(made)
    assert NotifyKit(server.url, made.key).send(Email(to="ada@example.com", subject="Hi", text="Hi")).job_id
    assert next(key for key in live.keys.list() if key.id == made.id).last_used_at

    live.keys.revoke(made.id)

    assert made.id not in [key.id for key in live.keys.list()]
