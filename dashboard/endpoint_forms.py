"""The forms of the endpoint pages."""

from typing import Any

from django import forms
from django.utils.html import format_html
from django.utils.text import Truncator

from dashboard.forms import COUNT, SECONDS, datetime_field, rate_limit_in
from dashboard.viewers import Viewer
from jobs.excerpts import MASK
from notifykit.core.api.fields import Fields
from webhooks.catalogue import catalogue_of
from webhooks.endpoints.schema import MAX_EVENT_TYPES, TEST_EVENT, status_events
from webhooks.models import DESCRIPTION_LENGTH, Endpoint

EVERYTHING = "*"
AS_CODE = {"autocapitalize": "none", "spellcheck": "false"}


class CodeInput(forms.TextInput):
    def __init__(self, placeholder: str) -> None:
        super().__init__({"placeholder": placeholder, **AS_CODE})


class EndpointForm(forms.Form):
    """Adds or edits an endpoint. Where there is a catalogue, a customer ticks its types, and a member may also type."""

    url = forms.CharField(label="URL", widget=CodeInput("https://shop.example/hooks"))
    description = forms.CharField(label="Description (optional)", required=False, max_length=DESCRIPTION_LENGTH)
    consumer = forms.CharField(
        label="Consumer (optional)",
        required=False,
        widget=CodeInput("customer-42"),
        help_text="Your id for the customer who owns the URL. It gets only events with this consumer, or with none "
        "if you leave this empty. It cannot be changed later.",
    )
    ticked = forms.MultipleChoiceField(
        label="Event types",
        required=False,
        widget=forms.CheckboxSelectMultiple({"class": "choices"}),
        error_messages={
            "invalid_choice": "%(value)s is no longer in the catalogue. Check the others, and save again.",
        },
    )
    eventTypes = forms.CharField(
        label="Event types",
        required=False,
        widget=CodeInput("order.*, invoice.paid"),
        help_text="Separate them with commas. A * alone is every event.",
    )
    status_events = forms.MultipleChoiceField(
        required=False,
        choices=[(name, name) for name in status_events()],
        widget=forms.CheckboxSelectMultiple({"class": "ticks"}),
        help_text="NotifyKit's own reports on your jobs and endpoints, for an endpoint with no consumer.",
    )
    headers = forms.CharField(
        label="Headers (optional)",
        required=False,
        widget=forms.Textarea(
            {"rows": 2, "class": "mono", "placeholder": "Authorization: Bearer …", "autocomplete": "off", **AS_CODE}
        ),
        help_text=f"One on each line. A saved value is never shown again: leave its {MASK} to keep it.",
    )
    version = forms.CharField(required=False, widget=forms.HiddenInput)

    def __init__(self, data: Any, viewer: Viewer, endpoint: Endpoint | None = None) -> None:
        super().__init__(data, initial=values_of(endpoint) if endpoint else {})
        self.viewer = viewer
        self.fields[COUNT] = forms.IntegerField(
            label="Rate limit: requests",
            required=False,
            help_text="The most that it can take. Leave both empty for no limit.",
        )
        self.fields[SECONDS] = forms.IntegerField(
            label="Rate limit: seconds",
            required=False,
            help_text="The time for that many: 60 makes it a limit per minute. Events past the limit wait.",
        )
        if endpoint or viewer.consumer:
            del self.fields["consumer"]
        if viewer.consumer or (endpoint and endpoint.consumer):
            del self.fields["status_events"]
        self.offer_event_types(viewer, endpoint.event_types if endpoint else [])

    def offer_event_types(self, viewer: Viewer, subscribed: list[str]) -> None:
        catalogue = dict(catalogue_of(viewer.tenant).values_list("name", "description"))
        offered = {EVERYTHING: "Every event, of these types and of any that are added later.", **catalogue}
        if not catalogue:
            offered = {}
            del self.fields["ticked"]
        elif viewer.consumer:
            offered |= {pattern: "" for pattern in subscribed if pattern not in offered}
            del self.fields["eventTypes"]
        else:
            self.fields["eventTypes"].label = "Other types or patterns (optional)"
        if offered:
            self.fields["ticked"].choices = [(name, label_of(name, text)) for name, text in offered.items()]  # type: ignore[attr-defined]
        typed = [name for name in subscribed if name not in offered and name not in status_events()]
        self.initial.update(ticked=subscribed, status_events=subscribed, eventTypes=", ".join(typed))

    def add_error(self, field: str | None, error: Any) -> None:
        super().add_error(field, self.viewer.reword(error) if isinstance(error, str) else error)

    def clean(self) -> None:
        """Report too few or too many event types beside the boxes, where there are any."""
        if "ticked" not in self.cleaned_data or self.has_error("eventTypes"):
            return
        if not (count := len(set(self.event_types()))):
            self.add_error("ticked", "Tick at least one.")
        elif count > MAX_EVENT_TYPES:
            self.add_error("ticked", f"Choose at most {MAX_EVENT_TYPES}, or tick {EVERYTHING} alone for every event.")

    def clean_headers(self) -> dict[str, str]:
        headers = {}
        for number, line in enumerate(self.cleaned_data["headers"].split("\n"), 1):
            name, colon, value = (part.strip() for part in line.partition(":"))
            if line.strip() and not colon:
                raise forms.ValidationError(f"Line {number} has no colon. Write each header as Name: value.")
            if name in headers:
                raise forms.ValidationError(f"Line {number} repeats the name of an earlier header.")
            if colon:
                headers[name] = value
        return headers

    def event_types(self) -> list[str]:
        data = self.cleaned_data
        typed = data.get("eventTypes", "").replace(",", " ").split()
        return [*data.get("ticked", ()), *typed, *data.get("status_events", ())]

    def api_fields(self) -> Fields:
        """Return the form's data as the body of an API request."""
        data = self.cleaned_data
        return {
            **{name: data[name] for name in ("url", "description", "headers")},
            **({"consumer": data["consumer"]} if data.get("consumer") else {}),
            "eventTypes": self.event_types(),
            "rateLimit": rate_limit_in(self),
        }


def values_of(endpoint: Endpoint) -> Fields:
    return {
        "url": endpoint.url,
        "description": endpoint.description,
        "headers": "\n".join(f"{name}: {MASK}" for name in endpoint.headers),
        COUNT: endpoint.rate_count,
        SECONDS: endpoint.rate_seconds,
        "version": endpoint.version,
    }


def label_of(name: str, description: str) -> str:
    template = '<span><code>{}</code> <span class="muted small">{}</span></span>'
    return format_html(template, name, Truncator(description).chars(200))


class TestEventForm(forms.Form):
    """Chooses the type whose example is sent. It starts at one that the endpoint subscribes to."""

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__()
        if names := list(catalogue_of(endpoint.tenant).values_list("name", flat=True)):
            self.fields["eventType"] = forms.ChoiceField(
                label="Event type",
                choices=[(name, name) for name in dict.fromkeys([*names, TEST_EVENT])],
                initial=next(filter(endpoint.wants, names), TEST_EVENT),
            )


class ReplayForm(forms.Form):
    since = datetime_field("Failed since", required=True)


class SearchForm(forms.Form):
    consumer = forms.CharField(
        max_length=255, required=False, widget=forms.SearchInput({"placeholder": "Any part of its name"})
    )
