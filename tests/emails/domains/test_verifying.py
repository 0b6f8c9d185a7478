import pytest

from notifykit.environment import dns_server


def test_a_domain_is_verified_once_the_provider_sees_its_records(connect, add, verify, vendor):
    connect(vendor.provider)
    add()
    assert verify()["status"] == "pending"

    vendor.publish_dns("shop.example")
    verify()  # Resend answers in the background.
    domain = verify()

    assert domain["status"] == domain["providers"][0]["status"] == "verified"
    assert {record["status"] for record in domain["providers"][0]["records"]} == {"verified"}


def test_it_says_which_record_is_missing_or_wrong(connect, add, verify, vendor, nameserver):
    connect(vendor.provider)
    first, second, *_ = add()["providers"][0]["records"]
    nameserver.publish(first["type"], first["name"], "old.example")

    [status] = verify()["providers"]

    assert [(one["status"], one["found"]) for one in status["records"][:2]] == [
        ("wrong", ["old.example"]),
        ("missing", []),
    ]
    assert f"{first['name']} is wrong: found old.example." in status["message"]
    assert f"{second['name']} is missing." in status["message"]


def test_published_records_wait_for_the_providers_word(connect, add, verify, vendor, nameserver):
    connect(vendor.provider)
    for record in add()["providers"][0]["records"]:
        nameserver.publish(record["type"], record["name"], record["value"])

    [status] = verify()["providers"]

    assert status["status"] == "pending"
    assert {record["status"] for record in status["records"]} == {"published"}


def test_a_broken_resolver_does_not_call_a_record_missing(connect, add, verify, resend, nameserver):
    connect(resend.provider)
    add()
    nameserver.broken = True

    domain = verify()

    assert {record["status"] for record in domain["providers"][0]["records"]} == {"unchecked"}
    assert domain["dmarc"] is None


@pytest.mark.parametrize(
    ("name", "value", "dmarc"),
    [
        ("_dmarc.mail.shop.example", "v=DMARC1; p=none", True),
        ("_dmarc.shop.example", "v=DMARC1; p=reject", True),
        ("_dmarc.shop.example", "v=spf1 -all", False),
    ],
)
def test_it_says_whether_there_is_a_dmarc_record(add, verify, nameserver, name, value, dmarc):
    add("mail.shop.example")
    nameserver.publish("TXT", name, value)

    assert verify("mail.shop.example")["dmarc"] is dmarc


@pytest.mark.parametrize("trouble", ["outage", "revoked key"])
def test_trouble_at_the_provider_never_unverifies(connect, add, verify, vendor, trouble):
    vendor.add_domain("shop.example", verified=True)
    connect(vendor.provider)
    add()
    if trouble == "outage":
        vendor.down = True
    else:
        vendor.revoke_keys()

    domain = verify()

    assert domain["status"] == "verified"
    assert domain["providers"][0]["problem"]


def test_a_domain_deleted_at_the_provider_is_registered_again_and_pending(connect, add, verify, vendor):
    vendor.add_domain("shop.example", verified=True)
    connect(vendor.provider)
    add()
    del vendor.domains["shop.example"]

    assert verify()["status"] == "pending"
    assert "shop.example" in vendor.domains


@pytest.mark.parametrize(("text", "server"), [("10.0.0.2", ("10.0.0.2", 53)), ("[fd00::2]:5353", ("fd00::2", 5353))])
def test_the_operator_can_name_the_resolver(text, server):
    assert dns_server(text) == server


@pytest.mark.parametrize("text", ["dns.example", "10.0.0.2:dns", "[fd00::2"])
def test_a_resolver_must_be_an_address(text):
    with pytest.raises(ValueError, match="must be an IP address"):
        dns_server(text)
