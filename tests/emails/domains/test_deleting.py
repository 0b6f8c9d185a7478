import pytest

pytestmark = pytest.mark.both_setups


PATH = "/domains/shop.example"


def test_a_domain_that_we_created_is_removed_at_the_provider(api, connect, add, verify, vendor):
    connect(vendor.provider)
    add()
    verify()

    assert api.delete(PATH).data == {"domain": "shop.example", "deleted": True, "leftAt": {}}
    assert not vendor.domains
    assert api.get(PATH).status_code == 404


def test_an_adopted_domain_stays_at_the_provider(api, connect, add, vendor):
    vendor.add_domain("shop.example", verified=False)
    connect(vendor.provider)
    add()

    assert api.delete(PATH).data["deleted"]
    assert "shop.example" in vendor.domains


def test_a_shared_domain_goes_with_its_last_tenant(api, make_api, connect, add, vendor):
    other = make_api()
    for one in api, other:
        connect(vendor.provider, api=one)
        add(api=one)

    assert api.delete(PATH).data["deleted"]
    assert "shop.example" in vendor.domains
    other.delete(PATH)
    assert not vendor.domains


def test_it_stays_for_a_tenant_with_a_send_only_key(api, make_api, connect, add, resend):
    other = make_api()
    connect(resend.provider)
    connect(resend.send_only_provider, api=other)
    add()
    add(api=other)

    assert api.delete(PATH).data["deleted"]
    assert "shop.example" in resend.domains


def test_the_reply_names_a_provider_that_still_has_it(api, connect, add, sendgrid, resend):
    connect(sendgrid.provider, resend.provider)
    add()
    sendgrid.down = True

    assert list(api.delete(PATH).data["leftAt"]) == ["SENDGRID"]
    assert not resend.domains
    assert api.get(PATH).status_code == 404
