import pytest

from providers.base import CredentialsRefused, ProviderUnreachable
from tests.support.contracts import assert_domain_is_deleted, assert_domain_is_made
from tests.support.receiver import Reply


@pytest.mark.parametrize("name", ["shop.example", "send.shop.example"])
def test_a_domain_is_made_found_verified_and_deleted(vendor, adapter, credentials, name):
    keys = credentials(vendor)

    made = assert_domain_is_made(adapter, keys, name)

    wanted = [(record["type"], record["name"], record["value"]) for record in vendor.domains[name].records]
    assert [(record.type, record.name, record.value) for record in made.records] == wanted
    with pytest.raises(CredentialsRefused, match="already"):
        adapter.create_domain(keys, name)
    vendor.publish_dns(name)
    assert adapter.verify_domain(keys, name, made.id).verified
    assert_domain_is_deleted(adapter, keys, name, made)


def test_a_domain_is_found_beyond_the_first_page(vendor, adapter, credentials):
    for number in range(510):
        vendor.add_domain(f"shop{number}.example")

    assert adapter.find_domain(credentials(vendor), "shop509.example").id == str(vendor.domains["shop509.example"].id)


def test_a_strange_reply_is_not_taken_for_a_missing_domain(vendor, adapter, credentials):
    for reply in [Reply(200, body="<html>"), Reply(200, body="{}"), Reply(404, body="<html>"), Reply(503)]:
        vendor.server.reply_with(reply)
        with pytest.raises(ProviderUnreachable):
            adapter.find_domain(credentials(vendor), "shop.example")
        with pytest.raises(ProviderUnreachable):
            adapter.verify_domain(credentials(vendor), "shop.example", "1")
