"""The Settings pages: a tenant's name and retention, and deleting it."""

from django import forms
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import path

from dashboard.access import TenantRequest, owner_page, redirect_to, render_page, tenant_page
from dashboard.forms import post_data, refusals_on
from jobs.retention import MAX_CONTENT_DAYS, keep_content_for
from notifykit.core.errors import Invalid
from tenants.deletion import delete_tenant
from tenants.lifecycle import rename_tenant


class SettingsForm(forms.Form):
    name = forms.CharField(max_length=100)
    content_days = forms.IntegerField(
        label="Days to keep content",
        min_value=0,
        max_value=MAX_CONTENT_DAYS,
        help_text="Then a completed or cancelled job loses its body, but not its history. 0 erases it at once.",
    )


class DeletionForm(forms.Form):
    name = forms.CharField(label="Type the tenant's name", widget=forms.TextInput({"autocomplete": "off"}))


@tenant_page
def edit_settings(request: TenantRequest) -> HttpResponse:
    tenant = request.tenant
    may_edit = request.is_owner and not tenant.is_platform
    form = SettingsForm(post_data(request), initial={"name": tenant.name, "content_days": tenant.content_days})
    if form.is_bound and not may_edit:
        raise PermissionDenied("You cannot change this tenant's settings.")
    if form.is_valid():
        with refusals_on(form):
            rename_tenant(tenant, form.cleaned_data["name"])
            keep_content_for(tenant, form.cleaned_data["content_days"])
            return redirect_to(request, "settings", message="Saved.")
    return render_page(request, "settings.html", {"form": form, "may_edit": may_edit})


@owner_page
def delete(request: TenantRequest) -> HttpResponse:
    form = DeletionForm(post_data(request))
    if form.is_valid():
        with refusals_on(form):
            if form.cleaned_data["name"].split() != request.tenant.name.split():
                raise Invalid("That is not this tenant's name.", field="name")
            delete_tenant(request.tenant)
            messages.success(request, f"Deleted {request.tenant.name}. Its data is being erased.")
            return redirect("tenants")
    return render_page(request, "settings_delete.html", {"form": form})


urlpatterns = [
    path("settings/", edit_settings, name="settings"),
    path("settings/delete/", delete, name="settings_delete"),
]
