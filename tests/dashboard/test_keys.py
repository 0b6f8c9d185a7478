import re

import pytest

from tests.support.client import Api
from webhooks.signing import signing_secrets

OWN = "whsec_" + "a" * 64


@pytest.mark.parametrize(
    ("access", "prefix", "status"), [("full", "nh_", 200), ("send", "nh_", 403), ("test", "nh_test_", 403)]
)
def test_a_key_is_shown_once_has_its_access_and_can_be_revoked(pages, tenant, access, prefix, status):
    page = pages.post("keys/", name="<Shop>", access=access)

    [key] = re.findall(prefix + "[0-9a-f]{64}", page.text)
    assert (page.redirect_chain, "no-store" in page["Cache-Control"]) == ([], True)
    assert "&lt;Shop&gt;" in page.text
    assert key not in pages.get("keys/").text + str(dict(pages.client.session)) + str(pages.client.cookies)
    assert Api(key, tenant=tenant).get("/providers").status_code == status

    assert "No keys yet" in pages.post(f"keys/{tenant.keys.get().id}/revoke/").text
    assert Api(key, tenant=tenant).get("/providers").status_code == 401


def test_the_secret_rotates_with_overlap_or_at_once_and_can_be_removed(pages, tenant):
    new = pages.post("keys/secret/").context["new_secret"]
    assert signing_secrets(tenant) == (tenant.signing_secret, new)
    assert new not in (page := pages.get("keys/").text)
    assert "Also signs until" in page

    assert OWN not in pages.post("keys/secret/", secret=OWN, immediately="on").text
    assert signing_secrets(tenant) == (OWN,)

    assert "Not set" in pages.post("keys/secret/remove/").text
    assert signing_secrets(tenant) == ()


def test_a_bad_secret_is_refused_and_not_echoed(pages):
    page = pages.post("keys/secret/", secret="hunter2")

    assert list(page.context["form"].errors) == ["secret"]
    assert "hunter2" not in page.text


@pytest.mark.parametrize("path", ["keys/secret/", "keys/secret/remove/", "providers/SMTP/remove/"])
def test_only_an_owner_destroys_the_tenants_credentials(make_pages, path):
    assert make_pages("member@example.com", role="member").post(path).status_code == 403


def test_a_member_cannot_create_a_key_that_could_do_what_only_an_owner_may(make_pages, tenant):
    member = make_pages("member@example.com", role="member")

    assert "Only an owner" in member.post("keys/", name="Mine", access="full").text
    member.post("keys/", name="Mine", access="send")

    assert list(tenant.keys.values_list("scope", flat=True)) == ["send"]


def test_the_form_offers_a_member_only_the_keys_that_they_may_create(pages, make_pages):
    member = make_pages("member@example.com", role="member")

    offered = [re.findall(r'<option value="(\w+)"', user.get("keys/").text) for user in (pages, member)]

    assert offered == [["full", "send", "test"], ["send", "test"]]


def test_the_list_names_each_maker_and_a_member_revokes_only_their_own_keys(pages, make_pages, tenant, api):
    member = make_pages("member@example.com", role="member")
    for user in pages, member:
        user.post("keys/", name=user.user.email, access="send")
    page = member.get("keys/").text
    assert all(text in page for text in ("Made by owner@example.com", "Made by member@", "Maker not recorded"))
    assert page.count("/revoke/") == 1

    for key in tenant.keys.all():
        member.post(f"keys/{key.id}/revoke/")

    assert [key.name for key in tenant.keys.exclude(revoked_at=None)] == ["member@example.com"]
