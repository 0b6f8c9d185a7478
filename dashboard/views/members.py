"""The Members page: inviting people, changing their access and removing them."""

from functools import partial

from allauth.core import ratelimit
from django import forms
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize
from django.urls import path

from dashboard.access import (
    TenantRequest,
    owner_action,
    owner_page,
    redirect_to,
    render_page,
    require_not_suspended,
    tenant_page,
)
from dashboard.forms import post_data, refusals_on
from emails.platform import missing_for_platform_mail
from notifykit.core.errors import Forbidden
from tenants import members
from tenants.key_choices import key_choices, unticked_keys
from tenants.keys import working_keys
from tenants.models import Member


class InvitationForm(forms.Form):
    email = forms.EmailField(max_length=254, widget=forms.EmailInput({"placeholder": "ada@example.com"}))
    role = forms.ChoiceField(choices=Member.Role.choices, initial=Member.Role.MEMBER)
    content_allowed = forms.BooleanField(
        label="May see messages' content",
        required=False,
        help_text="Subjects, bodies and payloads, which can hold reset links. An owner always may.",
    )


@tenant_page
def list_members(request: TenantRequest) -> HttpResponse:
    form, invited = InvitationForm(post_data(request)), None
    if form.is_bound and not request.is_owner:
        raise PermissionDenied("Only an owner of this tenant can invite people.")
    if form.is_valid():
        with refusals_on(form):
            if not ratelimit.consume(request, action="invite"):
                raise Forbidden("You have sent many invitations. Try again in an hour.")
            # The link is shown in this response, because a redirect would have to store it.
            link = members.invite(request.tenant, by=request.user, **form.cleaned_data)
            invited = {"link": link, "email": form.cleaned_data["email"], "mailed": not missing_for_platform_mail()}
            form = InvitationForm()
    context = {
        "form": form,
        "invited": invited,
        "members": request.tenant.members.select_related("user").order_by("user__email"),
        "invitations": members.pending().filter(tenant=request.tenant).order_by("email"),
    }
    return render_page(request, "members.html", context)


@partial(owner_page, while_suspended=True)
def change_role(request: TenantRequest, member_id: int) -> HttpResponse:
    """Change a role. A GET asks before an owner is made a member, and lists their full keys."""
    member = members.find_member(request.tenant, id=member_id)
    if request.method != "POST":
        if not member.is_owner:
            return redirect_to(request, "members")
        keys = members.full_keys_of(member)
        context = {"member": member, "keys": keys, "key_choices": key_choices(keys)}
        return render_page(request, "members_demote.html", context)
    role = request.POST.get("role", "")
    if role == Member.Role.OWNER:
        require_not_suspended(request)
    revoked = members.change_role(member, role, revision=revision_seen(request), keep=unticked_keys(request))
    return redirect_to(request, "members", message=f"Role changed.{revoked_in_words(revoked)}")


@partial(owner_action, while_suspended=True)
def allow_content(request: TenantRequest, member_id: int) -> HttpResponse:
    member, allowed = members.find_member(request.tenant, id=member_id), request.POST.get("allowed") == "yes"
    if allowed:
        require_not_suspended(request)
    members.allow_content(member, allowed, revision=revision_seen(request))
    sees = "now sees" if allowed else "no longer sees"
    return redirect_to(request, "members", message=f"{member.user.email} {sees} content.")


@partial(owner_page, while_suspended=True)
def remove(request: TenantRequest, member_id: int) -> HttpResponse:
    return confirm_and_remove(request, members.find_member(request.tenant, id=member_id))


@partial(tenant_page, while_suspended=True)
def leave(request: TenantRequest) -> HttpResponse:
    return confirm_and_remove(request, members.find_member(request.tenant, user=request.user))


@partial(owner_action, while_suspended=True)
def revoke(request: TenantRequest, invitation_id: int) -> HttpResponse:
    members.revoke(request.tenant, invitation_id)
    return redirect_to(request, "members", message="Revoked. The link no longer works.")


def confirm_and_remove(request: TenantRequest, member: Member) -> HttpResponse:
    leaving = member.user == request.user
    if request.method != "POST":
        keys = members.keys_of(member)
        context = {
            "member": member,
            "leaving": leaving,
            "keys": keys,
            "key_choices": key_choices(keys),
            "unrecorded": working_keys().filter(tenant=request.tenant, created_by=None).count(),
        }
        return render_page(request, "members_remove.html", context)
    revoked = revoked_in_words(members.remove_member(member, by=request.user, keep=unticked_keys(request)))
    if not leaving:
        return redirect_to(request, "members", message=f"Removed {member.user.email}.{revoked}")
    messages.success(request, f"You have left {request.tenant.name}.{revoked}")
    return redirect("tenants")


def revision_seen(request: TenantRequest) -> int | None:
    """Return the revision of the member that the form's page showed."""
    try:
        return int(request.POST["revision"])
    except (KeyError, ValueError):
        return None


def revoked_in_words(count: int) -> str:
    return f" Revoked {count} key{pluralize(count)}." if count else ""


urlpatterns = [
    path("members/", list_members, name="members"),
    path("members/leave/", leave, name="members_leave"),
    path("members/<int:member_id>/role/", change_role, name="members_role"),
    path("members/<int:member_id>/content/", allow_content, name="members_content"),
    path("members/<int:member_id>/remove/", remove, name="members_remove"),
    path("members/invitations/<int:invitation_id>/revoke/", revoke, name="members_revoke"),
]
