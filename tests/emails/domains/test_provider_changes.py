import pytest

pytestmark = pytest.mark.both_setups


def test_a_provider_added_later_gets_the_domains(connect, add, show, vendor):
    add()
    add("old.example")
    vendor.add_domain("old.example", verified=True)

    connect(vendor.provider)

    assert set(vendor.domains) == {"shop.example", "old.example"}
    assert (show()["status"], show("old.example")["status"]) == ("pending", "verified")


def test_removing_the_only_provider_that_verified_it_makes_it_pending(api, connect, add, show, sendgrid, resend):
    sendgrid.add_domain("shop.example", verified=True)
    connect(sendgrid.provider, resend.provider)
    assert add()["status"] == "verified"

    api.delete("/providers/SENDGRID")

    assert show()["status"] == "pending"


def test_a_send_only_key_leaves_the_check_to_the_provider(connect, add, vendor):
    connect(vendor.send_only_provider)

    domain = add()

    assert (domain["status"], domain["providers"][0]["status"]) == ("unchecked", "unmanaged")
    assert "own check stands in" in domain["providers"][0]["message"]
    assert not vendor.domains


def test_smtp_stands_in_for_as_long_as_it_is_there(api, connect, add, show, smtp):
    assert add()["status"] == "pending"
    connect(smtp.provider)
    assert show()["status"] == "unchecked"
    api.delete("/providers/SMTP")
    assert show()["status"] == "pending"


def test_a_change_of_key_starts_and_stops_managing_domains(api, connect, add, show, resend):
    connect(resend.send_only_provider)
    add()

    api.patch("/providers/RESEND", resend.provider)
    assert (show()["status"], list(resend.domains)) == ("pending", ["shop.example"])

    api.patch("/providers/RESEND", resend.send_only_provider)
    assert (show()["status"], show()["providers"][0]["status"]) == ("unchecked", "unmanaged")


def test_smtp_does_not_verify_a_domain_that_is_pending_elsewhere_but_sends_its_mail(
    api, connect, add, verify, sendgrid, smtp, worker
):
    connect(sendgrid.provider, smtp.provider)
    assert add()["status"] == "pending"

    api.send_email()
    api.send_email(**{"from": "hi@em.shop.example"})
    worker.drain()

    assert sorted(email.sender for email in smtp.received) == ["hi@shop.example", "noreply@shop.example"]
    sendgrid.publish_dns("shop.example")
    assert verify()["status"] == "verified"


def test_postmarks_account_token_is_removed_by_an_empty_one(api, connect, add, show, postmark):
    connect(postmark.provider)
    add()

    provider = api.patch("/providers/POSTMARK", {"accountToken": ""}).data

    assert (provider["credentials"]["accountToken"], provider["managesDomains"]) == (None, False)
    assert show()["status"] == "unchecked"
    assert api.patch("/providers/POSTMARK", {"apiKey": ""}).status_code == 400
