"""The Suppressions pages: the list of addresses, its import and export, and erasing a person."""

from django import forms
from django.contrib import messages
from django.http import HttpResponse, StreamingHttpResponse
from django.urls import path

from dashboard.access import (
    TenantRequest,
    redirect_back,
    redirect_to,
    render_page,
    tenant_action,
    tenant_page,
)
from dashboard.forms import filled_fields, page_of, post_data, refusals_on
from dashboard.sheet_forms import SheetForm, render_questions
from dashboard.views.operations import start_operation
from emails.message import CHANNEL
from jobs.channels import CHANNELS
from notifykit.core.api.fields import KeywordField, validated
from recipients.api.suppressions import AddressFields, SuppressionFields, export_response
from recipients.erasure import ERASURE, erasure_run
from recipients.preferences.choices import Source
from recipients.preview import preview_erasure
from recipients.suppressions.files import import_suppressions
from recipients.suppressions.lists import Reason, add_suppression, find_suppressions, remove_suppression

REASONS = [(reason, reason.replace("_", " ").capitalize()) for reason in Reason.values]


class SearchForm(forms.Form):
    q = forms.CharField(
        label="Search",
        required=False,
        max_length=320,
        widget=forms.SearchInput({"placeholder": "An address, or part of one"}),
    )
    reason = forms.ChoiceField(label="Suppressed for", choices=[("", "Any reason"), *REASONS], required=False)


class AddressForm(forms.Form):
    email = forms.CharField(widget=forms.TextInput({"placeholder": "ada@example.com", "inputmode": "email"}))


class SuppressionForm(AddressForm):
    reason = forms.ChoiceField(choices=REASONS, initial=Reason.MANUAL, required=False)


class RemovalFields(AddressFields):
    reason = KeywordField(Reason.values, required=False)


class ImportForm(SheetForm):
    reason = forms.ChoiceField(
        choices=[("", "As the file says"), *REASONS], required=False, help_text="For rows that do not show their own."
    )


@tenant_page
def list_suppressions(request: TenantRequest) -> HttpResponse:
    form, search = SuppressionForm(post_data(request)), SearchForm(request.GET, auto_id="search_%s")
    if form.is_valid():
        with refusals_on(form):
            fields = validated(SuppressionFields, filled_fields(form))
            add_suppression(request.tenant, **fields, source=Source.DASHBOARD)
            state = "unsubscribed from marketing" if fields["reason"] == Reason.UNSUBSCRIBE else "suppressed"
            return redirect_to(request, "suppressions", message=f"{shown(fields['address'])} is {state}.")
    found = request.tenant.suppressions.none()
    if search.is_valid():
        filters = search.cleaned_data
        found = find_suppressions(request.tenant, CHANNEL, search=filters["q"], reason=filters["reason"])
    searched_address = CHANNELS[CHANNEL].address_in(request.GET.get("q", ""))
    context = {"form": form, "search": search, "page": page_of(request, found), "searched_address": searched_address}
    return render_page(request, "suppressions/list.html", context)


@tenant_action
def remove(request: TenantRequest) -> HttpResponse:
    fields = validated(RemovalFields, {name: request.POST.get(name) or None for name in ("email", "reason")})
    remaining = remove_suppression(request.tenant, **fields, source=Source.DASHBOARD)
    messages.success(request, after_removal(shown(fields["address"]), remaining))
    return redirect_back(request)


def after_removal(address: str, remaining: list[str]) -> str:
    blocks = [dict(REASONS)[reason].lower() for reason in remaining if reason != Reason.UNSUBSCRIBE]
    if blocks:
        also = " Its unsubscribe remains too." if Reason.UNSUBSCRIBE in remaining else ""
        return f"Removed. {address} still gets no email, because of its other entries: {', '.join(blocks)}.{also}"
    if remaining:
        return f"{address} is no longer blocked. Its unsubscribe remains, so it still gets no marketing."
    return f"{address} can get email again."


@tenant_page
def erase(request: TenantRequest) -> HttpResponse:
    """Ask for an address, then show what would be erased. Only that second page's form erases."""
    form = AddressForm(post_data(request))
    if form.is_valid():
        with refusals_on(form):
            fields = validated(AddressFields, filled_fields(form))
            if request.POST.get("confirmed"):
                return start_operation(request, ERASURE, erasure_run(request.tenant, **fields))
            preview = preview_erasure(request.tenant, **fields)
            context = {"email": fields["address"], "address": shown(fields["address"]), "preview": preview}
            return render_page(request, "suppressions/erase_confirm.html", context)
    return render_page(request, "suppressions/erase.html", {"form": form})


def shown(address: str) -> str:
    return CHANNELS[CHANNEL].display_address(address)


@tenant_page
def import_file(request: TenantRequest) -> HttpResponse:
    form = ImportForm(request)
    form.inspect()
    if request.htmx:
        return render_questions(request, form)
    if form.is_valid():
        with refusals_on(form):
            added, listed = import_suppressions(request.tenant, form.content, form.own_data() | form.answers)
            message = f"Imported: {added:,} added, {listed:,} already listed."
            return redirect_to(request, "suppressions", message=message)
    return render_page(request, "suppressions/import.html", {"form": form})


@tenant_page
def export_file(request: TenantRequest) -> StreamingHttpResponse:
    return export_response(request, request.tenant)


urlpatterns = [
    path("suppressions/", list_suppressions, name="suppressions"),
    path("suppressions/remove/", remove, name="suppressions_remove"),
    path("suppressions/erase/", erase, name="suppressions_erase"),
    path("suppressions/import/", import_file, name="suppressions_import"),
    path("suppressions/export/", export_file, name="suppressions_export"),
]
