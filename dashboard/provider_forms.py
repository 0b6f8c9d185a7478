"""The forms for a provider, which are made from its adapter's schema. They only collect: the schema validates."""

from typing import Any

from django import forms
from rest_framework import serializers

from dashboard.forms import COUNT, SECONDS, filled_fields, rate_limit_in
from jobs.models import PROVIDER_NAME_LENGTH
from notifykit.core.api.fields import Fields
from providers.base import EVENT_SECRET, MASK, Adapter, Preset, by_path, nested
from providers.events.base import EventAdapter
from providers.models import Provider

CONNECTIONS = "maxConnections"
LIMITS = {
    COUNT: ("Rate limit: messages", "Optional. Past a limit, a message goes to your next provider, or waits."),
    SECONDS: ("Rate limit: seconds", "The time for that many: 60 is a minute, and 86400 a day."),
    CONNECTIONS: ("Most connections at once", "Optional."),
}


class ProviderForm(forms.Form):
    """A provider's credentials and limits. A field's name is its path. The server never fills in a stored secret."""

    def __init__(self, data: Any, adapter: Adapter[Any], preset: Preset | None, saved: Provider | None = None) -> None:
        super().__init__(data)
        self.preset = preset
        self.is_switch = saved is not None and adapter.preset_of(saved.masked) != preset
        if preset:
            self.schema = {path: adapter.paths[path] for path in preset.inputs}
        else:  # What is nested and optional is asked for by presets.
            asked = [name for name, field in adapter.fields.items() if name in adapter.paths or field.required]
            self.schema = {path: field for path, field in adapter.paths.items() if path.partition(".")[0] in asked}
            self.schema.pop(EVENT_SECRET, None)
        self.fields = {path: form_field(field) for path, field in self.schema.items()}
        self.stored = by_path(saved.masked) if saved else {}
        shown = self.stored
        if self.is_switch:  # The login is asked for anew, and a preset brings its own server.
            shown = {path: shown[path] for path in shown if not (preset or adapter.paths[path].write_only)}
        if preset:
            self.follow(preset)
        self.fill_in(shown)
        self.removable = [path for path, field in self.schema.items() if shown.get(path) and can_be_removed(field)]
        if self.removable and not preset:
            labels = " and ".join(self.schema[path].label.lower() for path in self.removable)
            self.fields["forget"] = forms.BooleanField(label=f"Forget the saved {labels}", required=False)
        self.add_limits(saved)

    def follow(self, preset: Preset) -> None:
        self.initial = dict(preset.initial)
        for path, texts in preset.inputs.items():
            field = self.fields[path]
            field.label, field.help_text = texts.get("label", field.label), texts.get("help_text", field.help_text)
            field.required |= path in preset.required

    def fill_in(self, shown: Fields) -> None:
        for path in self.schema.keys() & shown.keys():
            if self.schema[path].write_only and MASK in (shown[path] or MASK):
                self.fields[path].required = False
                self.fields[path].widget.attrs["placeholder"] = "Leave empty to keep it" if shown[path] else ""
            else:
                self.initial[path] = shown[path]

    def add_limits(self, saved: Provider | None) -> None:
        for path, (label, help_text) in LIMITS.items():
            self.fields[path] = forms.IntegerField(label=label, help_text=help_text, required=False)
        # A switch does not carry over the limits that the last preset filled in.
        if saved and not (self.preset and self.is_switch and has_preset_limits(saved)):
            self.initial.update(limits_of(saved))
        if self.preset and (self.is_switch or not saved):
            for path, usual in by_path(self.preset.limits).items():
                self.initial[path] = self.initial.get(path) or usual

    def credentials(self) -> Fields:
        given = {path: value for path, value in filled_fields(self).items() if path in self.schema}
        if self.cleaned_data.get("forget"):
            given |= dict.fromkeys(self.removable, "")
        return nested(given | (self.preset.fixed if self.preset else {}))

    def limits(self) -> Fields:
        """Return the limits that the form was sent with. One that is empty is None."""
        limits = {CONNECTIONS: self.cleaned_data[CONNECTIONS]} if CONNECTIONS in self.data else {}
        if COUNT in self.data or SECONDS in self.data:
            limits["rateLimit"] = rate_limit_in(self)
        return limits

    def emptied(self) -> list[str]:
        """Return the paths that go back to their defaults: those that showed their value and were sent empty."""
        shown = [path for path, field in self.schema.items() if not (field.write_only or field.required)]
        emptied = [path for path in shown if path in self.data and self.cleaned_data[path] in ("", None)]
        # A switch to another preset, or to none, also drops what the last one asked for.
        return emptied + [path for path in self.stored if self.is_switch and "." in path]

    def changes_only_limits(self) -> bool:
        changed = {path for path in self.changed_data if path in self.data}
        return bool(changed) and changed <= LIMITS.keys() and not self.is_switch


class NewProviderForm(ProviderForm):
    def __init__(self, data: Any, adapter: Adapter[Any], preset: Preset | None, *, needs_name: bool) -> None:
        super().__init__(data, adapter, preset)
        need = f"You have {adapter.label} already, so name this one." if needs_name else "Optional."
        self.fields["name"] = forms.CharField(
            max_length=PROVIDER_NAME_LENGTH,
            required=needs_name,
            help_text=f"{need} The API knows it by this name, which cannot be changed.",
            widget=forms.TextInput({"placeholder": "backup" if needs_name else adapter.type}),
        )


class EventsForm(forms.Form):
    def __init__(self, data: Any, provider: Provider, adapter: EventAdapter) -> None:
        super().__init__(data)
        name = adapter.event_field
        self.fields[name] = form_field(provider.adapter.fields[name])
        self.fields[name].required = True
        if not provider.adapter.fields[name].write_only:
            self.initial[name] = provider.masked.get(name)


class SecretTextarea(forms.Textarea):
    """Comes back empty, as a password does."""

    def format_value(self, value: object) -> None:
        return None


def form_field(field: Any) -> forms.Field:
    """Return the input for a field of a provider's schema."""
    options = {"label": field.label, "help_text": field.help_text or "", "required": field.required}
    placeholder = field.style.get("placeholder", "")
    if isinstance(field, serializers.ChoiceField):
        return forms.ChoiceField(choices=[("", placeholder), *field.choices.items()], **options)
    if isinstance(field, serializers.IntegerField):
        return forms.IntegerField(**options)
    if isinstance(field, serializers.BooleanField):
        return forms.BooleanField(**options)
    widget: forms.Widget = forms.TextInput({"placeholder": placeholder})
    input_type = field.style.get("input_type", "password")
    if field.write_only and input_type == "textarea":
        widget = SecretTextarea({"rows": 4, "class": "mono", "autocomplete": "off", "spellcheck": "false"})
    elif field.write_only:
        attrs = {"autocomplete": "new-password", "type": input_type}
        widget = forms.PasswordInput(attrs, render_value=input_type == "text")  # What was typed openly stays in view.
    return forms.CharField(widget=widget, strip=field.trim_whitespace, **options)


def limits_of(provider: Provider) -> Fields:
    limits = {COUNT: provider.rate_count, SECONDS: provider.rate_seconds, CONNECTIONS: provider.max_connections}
    return {path: value for path, value in limits.items() if value}


def has_preset_limits(provider: Provider) -> bool:
    preset = provider.adapter.preset_of(provider.masked)
    return preset is not None and by_path(preset.limits) == limits_of(provider)


def can_be_removed(field: Any) -> bool:
    return bool(field.write_only and field.allow_blank)
