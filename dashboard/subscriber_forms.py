"""The forms for a subscriber's details, their preferences and their quiet hours."""

from typing import Any, NamedTuple

from django import forms
from django.db import transaction

from dashboard.channels import channel_word
from dashboard.forms import RevisedForm, SourceField, exact_input, filled_fields
from dashboard.json_text import indented, parse_json
from notifykit.core.api.fields import Fields, validated
from notifykit.core.errors import Invalid, Outdated
from recipients.channel import personal_channels
from recipients.models import Subscriber, Topic
from recipients.preferences.choices import VALUES, Kind, Source, Switch
from recipients.preferences.fields import QuietHoursFields
from recipients.preferences.people import QuietHours, choices_of, lock, quiet_hours_of, save_choices, save_quiet_hours
from recipients.subscribers.data import MAX_DATA_BYTES
from recipients.subscribers.fields import MASK, IdentifiedSubscriberFields
from recipients.subscribers.saving import Change

CHOICE_BY_NAME = {name: choice for choice, name in VALUES.items()}


class SubscriberForm(RevisedForm):
    id = forms.CharField(widget=exact_input("user-42"), help_text="Your own id for them. It cannot be changed later.")
    name = forms.CharField(required=False)
    email = forms.CharField(required=False, widget=exact_input("ada@example.com", inputmode="email"))
    phone = forms.CharField(required=False, widget=forms.TelInput, help_text="With its country code.")
    locale = forms.CharField(required=False, widget=exact_input(), help_text="Such as de or pt-BR.")
    timeZone = forms.CharField(
        label="Time zone", required=False, widget=exact_input(), help_text="Such as Europe/Zurich."
    )
    chatUrl = forms.CharField(
        label="Chat URL",
        required=False,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text="An incoming webhook. It is never shown again.",
    )
    remove_chat_url = forms.BooleanField(label="Remove their chat URL", required=False)

    def __init__(self, data: Any, subscriber: Subscriber | None = None) -> None:
        super().__init__(data, stored=subscriber, initial=values_of(subscriber) if subscriber else {})
        self.subscriber = subscriber
        self.fields["data"] = SourceField("Data", 8, "A JSON object, for templates.")  # A form has its own `data`.
        if subscriber:
            del self.fields["id"]
        if subscriber and subscriber.sealed_chat_url:
            self.fields["chatUrl"].help_text = "They have one, which is never shown. Leave this empty to keep it."
        else:
            del self.fields["remove_chat_url"]

    def change(self) -> Change:
        """Return the change that a valid form asks for, or raise `Invalid`."""
        given = {name: value for name, value in filled_fields(self).items() if name not in ("seen", "remove_chat_url")}
        if not self.cleaned_data.get("remove_chat_url"):
            given.setdefault("chatUrl", MASK)
        expected = 'one JSON object, such as {"plan": "pro"}'
        given["data"] = parse_json(self.cleaned_data["data"], field="data", max_bytes=MAX_DATA_BYTES, expected=expected)
        if self.subscriber:
            given["id"] = self.subscriber.external_id
        fields = validated(IdentifiedSubscriberFields, given)
        return Change(fields.pop("id"), fields, replace=True)

    def ask_for_chat_url_again(self) -> None:
        """Call this before showing a refused form, which does not repeat the URL that was typed."""
        if self.data.get("chatUrl") and not self.has_error("chatUrl"):
            self.add_error("chatUrl", "Enter it again, because it is not kept on the page.")


def values_of(subscriber: Subscriber) -> Fields:
    texts = {name: getattr(subscriber, name) for name in ("name", "email", "phone", "locale")}
    return texts | {"timeZone": subscriber.time_zone, "data": indented(subscriber.data)}


class PreferenceRow(NamedTuple):
    label: str
    fields: dict[str, forms.BoundField]  # By channel.


class PreferencesForm(forms.Form):
    """Has a menu for each switch. `opened` holds the choices that the page showed, to tell which the member changed."""

    asked = forms.BooleanField(
        label="They have asked for this",
        required=False,
        help_text="Needed to turn on anything that is off. Without their say-so, it may be unlawful to send it.",
    )
    opened = forms.JSONField(required=False, widget=forms.HiddenInput)

    def __init__(self, data: Any, subscriber: Subscriber, topics: list[Topic]) -> None:
        choices = choices_of(subscriber)
        super().__init__(data, initial={"opened": {switch.key: choice for switch, choice in choices.items()}})
        self.subscriber, self.off_by_default = subscriber, {topic.key for topic in topics if not topic.on_by_default}
        self.labels = {(Kind.CHANNEL, ""): "All that can be turned off", (Kind.MARKETING, ""): "Marketing"}
        self.labels |= {(Kind.TOPIC, topic.key): topic.name for topic in topics if not topic.required}
        self.switches = [Switch(kind, channel, key) for kind, key in self.labels for channel in personal_channels()]
        for switch in self.switches:
            default = "off" if switch.topic in self.off_by_default else "on"
            self.fields[switch.key] = forms.ChoiceField(
                choices=[("default", f"Default ({default})"), ("on", "On"), ("off", "Off")],
                initial=VALUES[choices.get(switch)],
                required=False,
                widget=forms.Select({"aria-label": self.name_of(switch)}),
            )

    def name_of(self, switch: Switch) -> str:
        return f"{self.labels[Kind(switch.kind), switch.topic]}, by {channel_word(switch.channel)}"

    def rows(self) -> list[PreferenceRow]:
        return [
            PreferenceRow(label, {name: self[Switch(kind, name, key).key] for name in personal_channels()})
            for (kind, key), label in self.labels.items()
        ]

    def clean_opened(self) -> Fields:
        opened = self.cleaned_data["opened"] or {}
        if not isinstance(opened, dict):
            raise forms.ValidationError("This form cannot be read. Open the page again.")
        return opened

    @transaction.atomic
    def save(self) -> bool:
        """Save the switches that the member changed, all or none, and return whether there were any."""
        opened = self.cleaned_data["opened"]
        sent = {each: CHOICE_BY_NAME[name] for each in self.switches if (name := self.cleaned_data[each.key])}
        changes = {switch: choice for switch, choice in sent.items() if choice is not opened.get(switch.key)}
        lock(self.subscriber)
        current = choices_of(self.subscriber)
        for switch, choice in changes.items():
            if current.get(switch) not in (opened.get(switch.key), choice):
                raise Outdated(f"Not saved: “{self.name_of(switch)}” was changed after you opened this page")
            if self.lifts_a_no(switch, current.get(switch), choice) and not self.cleaned_data["asked"]:
                raise Invalid(f"“{self.name_of(switch)}” is off. Change it only if they have asked", field="asked")
        save_choices(self.subscriber, changes, Source.DASHBOARD)
        saved = choices_of(self.subscriber)
        for switch, choice in changes.items():
            if saved.get(switch) is not choice:
                raise Invalid(f"Their address has unsubscribed from “{self.name_of(switch)}”. Only On lifts that")
        return bool(changes)

    def lifts_a_no(self, switch: Switch, before: bool | None, after: bool | None) -> bool:
        if before is False:
            return after is not False
        return before is None and after is True and switch.topic in self.off_by_default


class QuietHoursForm(forms.Form):
    """`seen` holds the hours that the page showed. Two empty times remove them."""

    seen = forms.CharField(required=False, widget=forms.HiddenInput)

    def __init__(self, data: Any, subscriber: Subscriber) -> None:
        hours = quiet_hours_of(subscriber)
        start, _, end = written(hours).partition("-")
        super().__init__(data, initial={"from": start, "to": end, "seen": written(hours)})
        self.subscriber = subscriber
        for name in "from", "to":
            self.fields[name] = forms.CharField(required=False, widget=forms.TimeInput({"type": "time"}))

    @transaction.atomic
    def save(self) -> QuietHours | None:
        """Save and return the hours. Raises `Invalid`, or `Outdated` if that would undo another change."""
        hours, times = None, {name: self.cleaned_data[name] or None for name in ("from", "to")}
        if any(times.values()):
            if times["from"] == times["to"]:
                raise Invalid("must differ from the start. To have no quiet hours, empty both", field="to")
            fields = validated(QuietHoursFields, times)
            hours = QuietHours(fields["from"], fields["to"])
        lock(self.subscriber)
        if written(quiet_hours_of(self.subscriber)) not in (self.cleaned_data["seen"], written(hours)):
            raise Outdated("Not saved: their quiet hours were changed after you opened this page")
        save_quiet_hours(self.subscriber, hours, Source.DASHBOARD)
        return hours


def written(hours: QuietHours | None) -> str:
    return f"{hours.start:%H:%M}-{hours.end:%H:%M}" if hours else ""
