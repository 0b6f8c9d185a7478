"""The Members page: inviting people, changing their roles and removing them."""

from allauth.core import ratelimit
from django import forms
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import path

from dashboard.access import (
    TenantRequest,
    owner_action,
    redirect_to,
    render_page,
    tenant_action,
    tenant_page,
)
from dashboard.forms import post_data, refusals_on
from emails.platform import missing_for_platform_mail
from notifykit.core.errors import Forbidden
from tenants import members
from tenants.models import Member


class InvitationForm(forms.Form):
    email = forms.EmailField(max_length=254, widget=forms.EmailInput({"placeholder": "ada@example.com"}))
    role = forms.ChoiceField(choices=Member.Role.choices, initial=Member.Role.MEMBER)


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


@owner_action
def change_role(request: TenantRequest, member_id: int) -> HttpResponse:
    members.change_role(members.find_member(request.tenant, id=member_id), request.POST.get("role", ""))
    return redirect_to(request, "members", message="Role changed.")


@owner_action
def remove(request: TenantRequest, member_id: int) -> HttpResponse:
    member = members.find_member(request.tenant, id=member_id)
    members.remove_member(member)
    return redirect_to(request, "members", message=f"Removed {member.user.email}. Revoke any API keys that they hold.")


@tenant_action
def leave(request: TenantRequest) -> HttpResponse:
    members.remove_member(members.find_member(request.tenant, user=request.user))
    messages.success(request, f"You have left {request.tenant.name}.")
    return redirect("tenants")


@owner_action
def revoke(request: TenantRequest, invitation_id: int) -> HttpResponse:
    members.revoke(request.tenant, invitation_id)
    return redirect_to(request, "members", message="Revoked. The link no longer works.")


urlpatterns = [
    path("members/", list_members, name="members"),
    path("members/leave/", leave, name="members_leave"),
    path("members/<int:member_id>/role/", change_role, name="members_role"),
    path("members/<int:member_id>/remove/", remove, name="members_remove"),
    path("members/invitations/<int:invitation_id>/revoke/", revoke, name="members_revoke"),
]
