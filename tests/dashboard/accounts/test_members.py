import re
from urllib.parse import urlsplit

import pytest
from django.test import Client
from django.utils import timezone

from tenants.models import Invitation, Member, User
from tests.dashboard.accounts.conftest import sign_in, signed_in_as
from tests.dashboard.accounts.test_signing_up import sign_up


def invite(pages, email, role="member", **fields):
    return urlsplit(pages.post("members/", email=email, role=role, **fields).context["invited"]["link"]).path


def test_with_no_mail_and_sign_up_closed_the_link_lets_in_its_address_once(pages):
    link, client = invite(pages, "Bob@Example.com"), Client()
    token = link.split("/")[2]
    assert token not in str(Invitation.objects.values().get()) + pages.get("members/").text

    assert "Create an account" in client.get(link).text
    assert "Use the address that was invited" in sign_up(client, "eve@example.com").text
    assert signed_in_as(sign_up(client, "bob@example.com")) == "bob@example.com"
    client.post(link)

    assert pages.tenant.members.get(user__email="bob@example.com").role == "member"
    assert client.get(link).status_code == 404


def test_with_mail_the_link_alone_does_not_prove_an_address(pages, mailed):
    link, client = invite(pages, "bob@example.com"), Client()
    assert mailed("bob@example.com", r"/invitations/\S+") == link
    client.get(link)

    assert not signed_in_as(sign_up(client, "bob@example.com"))
    assert signed_in_as(client.post("/accounts/confirm-email/", {"code": mailed("bob@example.com")}, follow=True))


def test_an_invitation_is_no_use_to_another_address(pages, ada):
    sign_in(ada.email).client.post(invite(pages, "bob@example.com"))

    assert not ada.memberships.exists()


@pytest.mark.parametrize("ending", ["expired", "revoked", "replaced", "inviter removed"])
def test_an_invitation_that_has_ended_lets_nobody_in(pages, make_pages, ada, ending):
    inviter = make_pages("inviter@example.com")
    link = invite(inviter, ada.email)
    match ending:
        case "expired":
            Invitation.objects.update(expires_at=timezone.now())
        case "revoked":
            pages.post(f"members/invitations/{Invitation.objects.get().id}/revoke/")
        case "replaced":
            invite(pages, ada.email)
        case "inviter removed":
            pages.post(f"members/{inviter.user.memberships.get().id}/remove/")

    assert sign_in(ada.email).client.post(link).status_code == 404


@pytest.mark.both_setups
def test_the_last_owner_can_neither_leave_nor_step_down(pages, make_pages):
    own, other = pages.user.memberships.get(), make_pages("bob@example.com", role="member").user.memberships.get()
    for path in "members/leave/", f"members/{own.id}/remove/", f"members/{own.id}/role/":
        assert "needs an owner" in pages.post(path, role="member").text

    pages.post(f"members/{other.id}/role/", role="owner")
    pages.post("members/leave/")

    assert list(Member.objects.values_list("id", "role")) == [(other.id, "owner")]
    assert User.objects.count() == 2


def test_a_member_manages_neither_people_nor_settings(pages, make_pages):
    member = make_pages("bob@example.com", role="member")
    own = member.user.memberships.get().id

    about_a_member = [f"members/{own}/{action}/" for action in ("role", "content", "remove")]
    for path in "members/", *about_a_member, "settings/", "settings/delete/":
        assert member.post(path, role="owner", email="eve@example.com", name="Acme").status_code == 403, path


@pytest.mark.parametrize("fields", [{}, {"content_allowed": "on"}])
def test_an_invitation_says_whether_the_member_sees_content(pages, ada, fields):
    page = sign_in(ada.email).client.post(invite(pages, ada.email, **fields), follow=True)

    assert page.context["sees_content"] == bool(fields)


@pytest.mark.both_setups
def test_a_page_opened_earlier_cannot_undo_a_newer_change_of_access(pages, make_pages):
    bob = make_pages("bob@example.com", role="member").user
    path = f"members/{bob.memberships.get().id}"

    def revision_shown():
        return re.search(r'name="revision" value="(\d+)"', pages.get("members/").text)[1]

    earlier = revision_shown()
    pages.post(f"{path}/role/", role="owner", revision=earlier)
    pages.post(f"{path}/role/", role="member")

    for action in "role", "content":
        page = pages.post(f"{path}/{action}/", role="owner", allowed="yes", revision=earlier)
        assert "changed after you opened the page" in page.text
    assert not bob.memberships.get().sees_content

    for allowed in "yes", "no":
        pages.post(f"{path}/content/", allowed=allowed, revision=revision_shown())
        assert bob.memberships.get().sees_content == (allowed == "yes")
