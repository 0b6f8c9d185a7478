"""What happens to someone's keys and invitations when their access ends."""

import re

import pytest

from tenants.keys import create_key
from tenants.lifecycle import platform
from tenants.members import invite
from tenants.models import ApiKey, Invitation, Tenant, User
from tests.dashboard.accounts import test_members
from tests.support.client import Api

NO_MEMBERSHIPS = {"memberships-TOTAL_FORMS": 0, "memberships-INITIAL_FORMS": 0}


@pytest.fixture
def bob(make_pages):
    return make_pages("bob@example.com")


def make_key(pages, name, access="send"):
    return Api(pages.post("keys/", name=name, access=access).context["new_key"])


def working():
    return set(ApiKey.objects.filter(revoked_at=None).values_list("name", flat=True))


def choices_on(page, *, untick=None):
    """Return the fields that a browser would send for the page's list of keys."""
    ticked = re.findall(r'name="revoke" value="([^"]+)" checked', page.text)
    listed = re.search(r'name="listed" value="([^"]+)"', page.text)[1]
    return {"listed": listed, "revoke": [key for key in ticked if ApiKey.objects.get(id=key).name != untick]}


def member_path(pages, action):
    return f"members/{pages.user.memberships.get().id}/{action}/"


@pytest.mark.both_setups
def test_removal_revokes_the_ticked_keys_and_any_made_since_the_page_was_opened(pages, bob, make_tenant):
    make_key(pages, "Owner's")
    create_key(make_tenant("Globex"), "Elsewhere", by=bob.user)
    kept, ticked = make_key(bob, "Kept", "full"), make_key(bob, "Ticked", "full")
    page = pages.get(member_path(bob, "remove"))
    assert ticked.post("/keys", {"name": "Late"}).status_code == 201

    done = pages.post(member_path(bob, "remove"), **choices_on(page, untick="Kept"))

    assert "Revoked 2 keys." in done.text
    assert working() == {"Owner's", "Elsewhere", "Kept"}
    assert (kept.get("/usage").status_code, ticked.get("/usage").status_code) == (200, 401)
    assert "no longer has access" in kept.post("/keys", {"name": "Heir"}).body["error"]
    assert "No longer a member" in pages.get("keys/").text


def test_a_member_who_leaves_can_keep_no_key(pages, make_pages):
    member = make_pages("member@example.com", role="member")
    make_key(member, "Laptop")
    assert "Laptop" in member.get("members/leave/").text

    member.post("members/leave/", listed=str(ApiKey.objects.get().id))

    assert (working(), member.get().status_code) == (set(), 404)


def test_an_owner_who_is_made_a_member_loses_their_full_keys_and_the_content(pages, bob):
    for name, access in ("Full", "full"), ("Kept", "full"), ("Send", "send"):
        make_key(bob, name, access)
    page = pages.get(member_path(bob, "role"))

    pages.post(member_path(bob, "role"), role="member", **choices_on(page, untick="Kept"))

    assert (working(), bob.get("keys/").context["sees_content"]) == ({"Kept", "Send"}, False)


@pytest.mark.both_setups
def test_deactivation_ends_the_ticked_keys_and_the_invitations_for_good(operator, bob, client):
    make_key(bob, "Kept")
    make_key(bob, "Ticked")
    link, url = test_members.invite(bob, "guest@example.com"), f"/admin/tenants/user/{bob.user.id}/change/"
    fields = NO_MEMBERSHIPS | choices_on(operator.get(url), untick="Kept")
    operator.post(url, fields | {"is_active": "on"})
    assert (working(), client.get(link).status_code) == ({"Kept", "Ticked"}, 200)

    operator.post(url, fields)
    operator.post(url, fields | {"is_active": "on"})

    assert (working(), client.get(link).status_code) == ({"Kept"}, 404)


def test_the_invitation_of_someone_who_was_deactivated_earlier_lets_nobody_in(bob, client):
    link = test_members.invite(bob, "guest@example.com")

    User.objects.update(is_active=False)

    assert client.get(link).status_code == 404


def test_a_former_operator_loses_only_what_they_made_as_one(operator, bob, make_tenant):
    User.objects.update(is_staff=True, is_superuser=True)
    for tenant in bob.tenant, make_tenant("Globex"):
        invite(tenant, "guest@example.com", "owner", by=bob.user)
    for tenant in bob.tenant, platform():
        create_key(tenant, tenant.name, by=bob.user)

    operator.post(f"/admin/tenants/user/{bob.user.id}/change/", NO_MEMBERSHIPS | {"is_active": "on"})

    assert (working(), Invitation.objects.get().tenant) == ({"Acme"}, bob.tenant)


def test_a_suspended_tenant_can_take_access_away_but_not_give_it(pages, bob):
    make_key(pages, "Leaked")
    test_members.invite(pages, "guest@example.com")
    Tenant.objects.update(suspended=True)

    pages.post(f"keys/{ApiKey.objects.get().id}/revoke/")
    pages.post(f"members/invitations/{Invitation.objects.get().id}/revoke/")
    pages.post(member_path(bob, "role"), role="member")
    for path in "keys/", "members/", member_path(bob, "role"), member_path(bob, "content"):
        assert pages.post(path, role="owner", allowed="yes").status_code == 403, path
    pages.post(member_path(bob, "remove"))

    assert (working(), Invitation.objects.count(), pages.tenant.members.count()) == (set(), 0, 1)
