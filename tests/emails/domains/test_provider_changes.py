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

    assert (domain["status"], domain["providers"][0]["status"]) == ("verified", "unmanaged")
    assert "own check stands in" in domain["providers"][0]["message"]
    assert not vendor.domains


def test_smtp_stands_in_for_as_long_as_it_is_there(api, connect, add, show, smtp):
    assert add()["status"] == "pending"
    connect(smtp.provider)
    assert show()["status"] == "verified"
    api.delete("/providers/SMTP")
    assert show()["status"] == "pending"


def test_a_change_of_key_starts_and_stops_managing_domains(api, connect, add, show, resend):
    connect(resend.send_only_provider)
    add()

    api.patch("/providers/RESEND", resend.provider)
    assert (show()["status"], list(resend.domains)) == ("pending", ["shop.example"])

    api.patch("/providers/RESEND", resend.send_only_provider)
    assert (show()["status"], show()["providers"][0]["status"]) == ("verified", "unmanaged")
