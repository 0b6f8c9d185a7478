"""The form for a channel's own settings, which is made from its `Channel.settings`. The schema validates."""

import re
from typing import Any

from django import forms
from django.db import transaction
from rest_framework import serializers

from dashboard.forms import exact_input
from jobs.channels import ChannelSettings
from notifykit.core.api.fields import Fields, built, validated
from notifykit.core.errors import Conflict
from tenants.lifecycle import lock_tenant
from tenants.models import Tenant

NO_ITEMS = "none"


class WordsField(forms.CharField):
    """A list, typed with commas or blanks between its items. An empty box is None, and "none" is an empty list."""

    def prepare_value(self, value: Any) -> Any:
        return ", ".join(value) or NO_ITEMS if isinstance(value, list) else value

    def to_python(self, value: Any) -> Any:
        text = super().to_python(value) or ""
        return [] if text.lower() == NO_ITEMS else re.findall(r"[^\s,;]+", text) or None


class ChannelSettingsForm(forms.Form):
    """A field has its schema's `label`, and the `help` of its `style`. `seen` holds the values that the page showed."""

    seen = forms.JSONField(required=False, widget=forms.HiddenInput)

    def __init__(self, data: Any, tenant: Tenant, channel: str, settings: ChannelSettings) -> None:
        self.tenant, self.channel, self.settings = tenant, channel, settings
        stored = settings.read(tenant)
        shown = {name: stored[name] for name in settings.names}
        super().__init__(data, initial=shown | {"seen": shown}, auto_id=f"{channel}_%s")
        self.fields |= {name: form_field(field) for name, field in built(settings.schema).fields.items()}

    def status(self) -> str:
        return self.settings.status(self.tenant).text

    def values(self) -> list[tuple[str, object]]:
        """Return the label and the value of each setting, for someone who may only read them."""
        return [(str(self[name].label), self[name].value()) for name in self.settings.names]

    def clean_seen(self) -> Fields:
        if not isinstance(seen := self.cleaned_data["seen"], dict):
            raise forms.ValidationError("This form cannot be read. Open Settings again.")
        return seen

    @transaction.atomic
    def save(self) -> None:
        """Save the fields that were edited. Raises `Conflict` if one has also changed since the form was opened."""
        seen, typed = self.cleaned_data["seen"], {name: self.cleaned_data[name] for name in self.settings.names}
        edited = {name: value for name, value in typed.items() if value != seen.get(name)}
        changes = dict.fromkeys(edited) | validated(self.settings.schema, edited)
        lock_tenant(self.tenant)
        stored = self.settings.read(self.tenant)
        for name, value in changes.items():
            if stored[name] not in (seen.get(name), value):
                message = "This was changed after you opened the page. Open Settings again to change it."
                raise Conflict(message, field=name)
        if changes:
            self.settings.change(self.tenant, changes)


def form_field(field: Any) -> forms.Field:
    """Return the input for a field of a schema. One that is left empty goes back to its default, as `null` does."""
    options = {"label": field.label, "help_text": field.style.get("help", field.help_text or ""), "required": False}
    if isinstance(field, serializers.IntegerField):
        return forms.IntegerField(**options)
    if isinstance(field, serializers.BooleanField):
        return forms.BooleanField(**options)
    if isinstance(field, serializers.ListField):
        return WordsField(widget=exact_input(), **options)
    return forms.CharField(empty_value=None, **options)
