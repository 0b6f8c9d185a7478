"""The pages outside any tenant."""

from typing import cast

from django import forms
from django.contrib.auth.decorators import login_required
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import include, path
from django.views.decorators.cache import never_cache

from dashboard.access import LAST_TENANT, memberships_of
from dashboard.accounts.adapters import INVITATION
from dashboard.forms import post_data, refusals_on
from tenants.lifecycle import create_own_tenant, why_cannot_create
from tenants.members import accept, find_invitation
from tenants.models import User
from webhooks.signing import rotate_secret


class TenantForm(forms.Form):
    name = forms.CharField(label="Name of a new tenant", max_length=100, help_text="You can change it later.")


@login_required
def home(request: HttpRequest) -> HttpResponse:
    ids = [str(tenant.id) for tenant in memberships_of(cast(User, request.user))]
    if not ids:
        return redirect("tenants")
    last = request.session.get(LAST_TENANT)
    return redirect("overview", last if last in ids else ids[0])


@never_cache
@login_required
def list_tenants(request: HttpRequest) -> HttpResponse:
    user, form = cast(User, request.user), TenantForm(post_data(request))
    if form.is_valid():
        with refusals_on(form), transaction.atomic():
            tenant = create_own_tenant(user, form.cleaned_data["name"])
            rotate_secret(tenant)
            return redirect("overview", tenant.id)
    context = {"form": form, "memberships": memberships_of(user).values(), "obstacle": why_cannot_create(user)}
    return render(request, "dashboard/tenants.html", context)


@never_cache
def open_invitation(request: HttpRequest, token: str) -> HttpResponse:
    invitation = find_invitation(token)
    if invitation is None:
        return render(request, "dashboard/invitation.html", status=404)
    form = forms.Form(post_data(request))
    if not request.user.is_authenticated:
        request.session[INVITATION] = token
    elif form.is_valid():
        with refusals_on(form):
            accept(invitation, request.user)
            return redirect("overview", invitation.tenant_id)
    return render(request, "dashboard/invitation.html", {"invitation": invitation, "form": form})


urlpatterns = [
    path("", home, name="home"),
    path("tenants/", list_tenants, name="tenants"),
    path("invitations/<str:token>/", open_invitation, name="invitation"),
    path("accounts/", include("allauth.urls")),
]
