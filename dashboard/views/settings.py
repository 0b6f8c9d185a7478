"""The Settings pages: a tenant's name and retention, and deleting it."""

from django import forms
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import path

from billing.actions import status_of
from dashboard.access import TenantRequest, owner_page, redirect_to, render_page, tenant_page
from dashboard.forms import post_data, refusals_on
from jobs.retention import MAX_CONTENT_DAYS, keep_content_for
from notifykit.core.errors import Conflict, Invalid
from tenants.deletion import delete_tenant
from tenants.lifecycle import lock_tenant, rename_tenant
from tenants.models import Tenant


class SettingsForm(forms.Form):
    name = forms.CharField(max_length=100, show_hidden_initial=True)
    content_days = forms.IntegerField(
        label="Days to keep content",
        show_hidden_initial=True,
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
            save_changes(tenant, form)
            return redirect_to(request, "settings", message="Saved.")
    return render_page(request, "settings.html", {"form": form, "may_edit": may_edit})


@transaction.atomic
def save_changes(tenant: Tenant, form: SettingsForm) -> None:
    """Save the fields that were edited. Raises `Conflict` if one has also changed since the form was opened."""
    lock_tenant(tenant)
    stored = Tenant.objects.values(*form.fields).get(id=tenant.id)
    for name in form.changed_data:
        shown = form.data.get(form[name].html_initial_name)
        if shown not in (None, str(stored[name])) and form.cleaned_data[name] != stored[name]:
            message = f"This was changed to {stored[name]} after you opened the page. Open Settings again to change it."
            raise Conflict(message, field=name)
    if "name" in form.changed_data:
        rename_tenant(tenant, form.cleaned_data["name"])
    if "content_days" in form.changed_data:
        keep_content_for(tenant, form.cleaned_data["content_days"])


@owner_page
def delete(request: TenantRequest) -> HttpResponse:
    form, subscription = DeletionForm(post_data(request)), status_of(request.tenant)
    if form.is_valid():
        with refusals_on(form):
            if form.cleaned_data["name"].split() != request.tenant.name.split():
                raise Invalid("That is not this tenant's name.", field="name")
            delete_tenant(request.tenant)
            cancelled = " Its subscription is cancelled." if subscription.renews else ""
            messages.success(request, f"Deleted {request.tenant.name}. Its data is being erased.{cancelled}")
            return redirect("tenants")
    return render_page(request, "settings_delete.html", {"form": form, "subscription": subscription})


urlpatterns = [
    path("settings/", edit_settings, name="settings"),
    path("settings/delete/", delete, name="settings_delete"),
]
