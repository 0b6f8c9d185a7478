"""The Suppressions pages: each channel's list of addresses, import and export, and erasing a person."""

from django import forms
from django.contrib import messages
from django.http import Http404, HttpResponse, StreamingHttpResponse
from django.shortcuts import redirect
from django.urls import path, reverse

from dashboard.access import (
    TenantRequest,
    redirect_back,
    redirect_to,
    render_page,
    tenant_action,
    tenant_page,
)
from dashboard.channels import channel_word, reason_label
from dashboard.forms import exact_input, filled_fields, page_of, post_data, refusals_on
from dashboard.sheet_forms import SheetForm, render_questions
from dashboard.views.operations import start_operation
from emails.message import CHANNEL
from jobs.channels import CHANNELS
from notifykit.core.api.fields import Fields, KeywordField, validated
from recipients.api.suppressions import AddressFields, SuppressionFields, check_topic_and_reason, export_response
from recipients.channel import personal_channels
from recipients.keys import KeyField
from recipients.preferences.choices import Source
from recipients.preview import preview_erasure
from recipients.subscribers.erasing import ERASURE, erasure_run
from recipients.suppressions.files import import_suppressions
from recipients.suppressions.lists import (
    Listing,
    Reason,
    add_suppression,
    entries_among,
    find_suppressions,
    remove_suppression,
)
from recipients.topics import topics_of


def reasons_on(channel: str) -> list[tuple[str, str]]:
    has_keywords = personal_channels()[channel].has_keywords
    reasons = [reason for reason in Reason.values if has_keywords or reason != Reason.REPLIED_STOP]
    return [(reason, reason_label(reason, channel)) for reason in reasons]


class SearchForm(forms.Form):
    q = forms.CharField(
        label="Search",
        required=False,
        max_length=320,
        widget=forms.SearchInput({"placeholder": "An address, or part of one"}),
    )

    def __init__(self, request: TenantRequest, channel: str) -> None:
        super().__init__(request.GET, auto_id="search_%s")
        choices = [("", "Any reason"), *reasons_on(channel)]
        self.fields["reason"] = forms.ChoiceField(label="Suppressed for", choices=choices, required=False)


class AddressForm(forms.Form):
    """Asks for an address on one channel, under the name that the API has for it."""

    def __init__(self, request: TenantRequest, channel: str) -> None:
        super().__init__(post_data(request))
        self.channel = channel
        name = "email" if channel == CHANNEL else "address"
        widget = exact_input("ada@example.com", inputmode="email") if channel == CHANNEL else exact_input()
        field = forms.CharField(label=CHANNELS[channel].address_label, widget=widget)
        self.fields = {name: field, **self.fields}

    def given(self) -> Fields:
        return filled_fields(self) | {"channel": self.channel}


class SuppressionForm(AddressForm):
    def __init__(self, request: TenantRequest, channel: str) -> None:
        super().__init__(request, channel)
        self.fields["reason"] = forms.ChoiceField(choices=reasons_on(channel), initial=Reason.MANUAL, required=False)
        self.fields["topic"] = forms.CharField(label="Unsubscribe from", required=False)
        if topics := list(topics_of(request.tenant).values_list("key", "name")):
            self.fields["topic"].widget = forms.Select(choices=[("", "All marketing"), *topics])
            self.fields["topic"].help_text = "Only for the reason Unsubscribe."
        elif not self.data.get("topic"):
            del self.fields["topic"]


class RemovalFields(AddressFields):
    reason = KeywordField(Reason.values, required=False)
    topic = KeyField(required=False)

    def validate(self, attrs: Fields) -> Fields:
        check_topic_and_reason(attrs)
        return super().validate(attrs)


class ImportForm(SheetForm):
    reason = forms.ChoiceField(
        choices=[("", "As the file says"), *reasons_on(CHANNEL)],
        required=False,
        help_text="For rows that do not show their own.",
    )


@tenant_page
def list_suppressions(request: TenantRequest) -> HttpResponse:
    channel = chosen_channel(request)
    form, search = SuppressionForm(request, channel), SearchForm(request, channel)
    if form.is_valid():
        with refusals_on(form):
            fields = validated(SuppressionFields, form.given())
            add_suppression(request.tenant, **fields, source=Source.DASHBOARD)
            is_block = fields["reason"] != Reason.UNSUBSCRIBE
            state = "suppressed" if is_block else f"unsubscribed from {what_is_left(fields.get('topic', ''))}"
            messages.success(request, f"{shown(fields)} is {state}.")
            query = {} if channel == CHANNEL else {"channel": channel}
            return redirect(reverse("suppressions", args=[request.tenant.id], query=query))
    found = request.tenant.suppressions.none()
    if search.is_valid():
        filters = search.cleaned_data
        found = find_suppressions(request.tenant, channel, search=filters["q"], reason=filters["reason"])
    context = {
        "form": form,
        "search": search,
        "page": page_of(request, found),
        "searched_address": CHANNELS[channel].address_in(request.GET.get("q", "")),
        **tabs_for(channel),
    }
    return render_page(request, "suppressions/list.html", context)


def channels_with_addresses() -> list[str]:
    return [name for name, channel in personal_channels().items() if channel.address_label]


def chosen_channel(request: TenantRequest) -> str:
    if (channel := request.GET.get("channel", CHANNEL)) not in channels_with_addresses():
        raise Http404
    return channel


def tabs_for(channel: str) -> Fields:
    return {"channel": channel, "channels": channels_with_addresses(), "is_email": channel == CHANNEL}


@tenant_action
def remove(request: TenantRequest) -> HttpResponse:
    names = ("channel", "address", "email", "reason", "topic")
    fields = validated(RemovalFields, {name: request.POST.get(name) or None for name in names})
    remove_suppression(request.tenant, **fields, source=Source.DASHBOARD)
    channel, address = fields["channel"], fields["address"]
    remaining = entries_among(request.tenant.id, channel, [address]).get(address, [])
    messages.success(request, after_removal(channel, shown(fields), remaining))
    return redirect_back(request)


def after_removal(channel: str, address: str, remaining: list[Listing]) -> str:
    blocks = sorted(reason_label(reason, channel).lower() for reason, _ in remaining if reason != Reason.UNSUBSCRIBE)
    left = ", ".join(sorted(what_is_left(topic) for reason, topic in remaining if reason == Reason.UNSUBSCRIBE))
    if blocks:
        also = f" It is also unsubscribed from {left}." if left else ""
        cause = f"because of its other entries: {', '.join(blocks)}"
        return f"Removed. {address} still gets no {channel_word(channel)}, {cause}.{also}"
    if left:
        return f"Removed. {address} is not blocked, but is still unsubscribed from {left}."
    return f"Removed. {address} is no longer on this list."


def what_is_left(topic: str) -> str:
    return f"the topic {topic}" if topic else "all marketing"


@tenant_page
def erase(request: TenantRequest) -> HttpResponse:
    """Ask for an address, then show what would be erased. Only that second page's form erases."""
    form = AddressForm(request, chosen_channel(request))
    if form.is_valid():
        with refusals_on(form):
            fields = validated(AddressFields, form.given())
            if request.POST.get("confirmed"):
                return start_operation(request, ERASURE, erasure_run(request.tenant, **fields))
            preview = preview_erasure(request.tenant, **fields)
            context = {
                "given": dict.fromkeys(form.fields, fields["address"]),
                "address": shown(fields),
                "channel": form.channel,
                "preview": preview,
            }
            return render_page(request, "suppressions/erase_confirm.html", context)
    return render_page(request, "suppressions/erase.html", {"form": form, **tabs_for(form.channel)})


def shown(fields: Fields) -> str:
    return CHANNELS[fields["channel"]].display_address(fields["address"])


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
