"""The editor's forms, for templates and for layouts. Each translation is a numbered group of fields."""

import json
from contextlib import suppress
from copy import deepcopy
from itertools import count, takewhile
from typing import Any, ClassVar

from django import forms

from content.api import LayoutFields, TemplateFields
from content.library import current
from content.models import Layout, Template, Version
from content.samples import stand_ins
from content.starter import STARTER_NAME, starter_parts
from dashboard.forms import SourceField
from notifykit.core.api.fields import Fields, Schema, validated
from notifykit.core.errors import Invalid, Problem, Refusal
from notifykit.core.locales import MAX_LOCALES, normalize_locale
from tenants.models import Tenant

STARTER_HTML = "<h1>Hello, {{ name }}</h1>\n<p>Thank you for joining us.</p>\n"
# Only marketing mail has the link, and without the `if` all other mail would be refused.
STARTER_LINK = '{% if unsubscribe_url %}\n<p><a href="{{ unsubscribe_url }}">Unsubscribe</a></p>\n{% endif %}'


class EditorForm(forms.Form):
    """Holds `values`, which are checked if it is `bound`. There is always one empty translation, for adding one."""

    kind: ClassVar[type[Version]]
    schema: ClassVar[type[Schema]]
    main_names: ClassVar[tuple[str, ...]]

    name = forms.CharField(help_text="What your code calls it.")
    sample = SourceField("Sample variables", 4, "A JSON object, used only for the preview.")
    revision = forms.CharField(required=False, widget=forms.HiddenInput)

    def __init__(self, tenant: Tenant, values: Fields, *, bound: bool, is_new: bool = False) -> None:
        super().__init__(values if bound else None, initial=values)
        self.tenant = tenant
        if not is_new:
            del self.fields["name"]
        given = list(takewhile(lambda prefix: f"{prefix}locale" in values, map(prefix_of, range(MAX_LOCALES))))
        has_empty = bool(given) and not values[f"{given[-1]}locale"]
        self.prefixes = given if has_empty or len(given) == MAX_LOCALES else [*given, prefix_of(len(given))]
        for prefix in self.prefixes:
            self.add_translation(prefix)

    def add_translation(self, prefix: str) -> None:
        help_text = "Such as de or pt-BR. To remove a language, empty all of its fields."
        self.fields[f"{prefix}locale"] = forms.CharField(label="Locale", required=False, help_text=help_text)
        for part in self.kind.PARTS:
            field = self.fields[prefix + part] = deepcopy(self.fields[part])
            field.required, field.help_text, field.label = False, "", f"Translated {part.replace('html', 'HTML')}"

    @classmethod
    def starter(cls, tenant: Tenant) -> Fields:
        """Return the values that a new one starts with."""
        return starter_parts(tenant)

    @classmethod
    def values_of(cls, version: Version) -> Fields:
        values = {part: getattr(version, part) for part in version.PARTS}
        for prefix, (locale, parts) in zip(map(prefix_of, count()), sorted(version.locales.items()), strict=False):
            values |= {f"{prefix}locale": locale} | {prefix + part: source for part, source in parts.items()}
        return values

    def main_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in ("name", *self.main_names) if name in self.fields]

    def translations(self) -> list[Fields]:
        groups = ([self[prefix + name] for name in ("locale", *self.kind.PARTS)] for prefix in self.prefixes)
        return [
            {"locale": fields[0].value(), "fields": fields, "has_errors": any(field.errors for field in fields)}
            for fields in groups
        ]

    def prefixes_by_locale(self) -> dict[str, str]:
        """Return the translations that have a valid locale."""
        found: dict[str, str] = {}
        for prefix in self.prefixes:
            with suppress(ValueError):
                found.setdefault(normalize_locale(self.cleaned_data.get(f"{prefix}locale", "")), prefix)
        return found

    def locales(self) -> Fields:
        locales = {prefix: locale for locale, prefix in self.prefixes_by_locale().items()}
        translated = {}
        for prefix in self.prefixes:
            parts = {part: self.cleaned_data.get(prefix + part, "") for part in self.kind.PARTS}
            if not any(source.strip() for source in parts.values()):
                continue
            if prefix not in locales:
                raise Invalid("each language needs a locale of its own, such as de or pt-BR", field=f"{prefix}locale")
            translated[locales[prefix]] = parts
        return translated

    def version(self, name: str = "") -> Any:
        """Return the unsaved template or layout that the form describes, or raise `Invalid`."""
        given = {field: self.cleaned_data.get(field) or None for field in self.main_names}
        return self.kind(tenant=self.tenant, name=name, **validated(self.schema, given | {"locales": self.locales()}))

    def located(self, refusal: Refusal) -> Refusal:
        """Return the refusal with the API's names, such as `locales.de.html`, changed to the form's."""
        prefixes = self.prefixes_by_locale()
        names = {f"locales.{locale}.{part}": prefixes[locale] + part for locale in prefixes for part in self.kind.PARTS}
        return Invalid.of(Problem(names.get(field, field), message) for field, message in refusal.problems)


class LayoutForm(EditorForm):
    kind, schema, main_names = Layout, LayoutFields, Layout.PARTS

    html = SourceField("HTML", 22, "In Liquid, with {{ content }} where the message goes. Its CSS is inlined.")
    text = SourceField("Plain text", 4, "Optional. It goes around the message's text, and needs {{ content }} too.")


class TemplateForm(EditorForm):
    kind, schema, main_names = Template, TemplateFields, ("subject", "layout", "html", "text")

    subject = forms.CharField()
    layout = forms.CharField(required=False)
    html = SourceField("HTML", 16, "In Liquid. Marketing mail can link to {{ unsubscribe_url }}.")
    text = SourceField("Plain text", 4, "Optional. Left empty, it is made from the HTML.")

    def __init__(self, tenant: Tenant, values: Fields, *, bound: bool, is_new: bool = False) -> None:
        super().__init__(tenant, values, bound=bound, is_new=is_new)
        choices = {"": "None"} | {name: name for name in current(Layout, tenant).values_list("name", flat=True)}
        chosen = values.get("layout", "")
        choices.setdefault(chosen, f"{chosen} (deleted)")  # Or else the browser would silently choose another.
        self.fields["layout"].widget = forms.Select(choices=list(choices.items()))

    @classmethod
    def starter(cls, tenant: Tenant) -> Fields:
        values = {"subject": "Welcome, {{ name }}", "html": STARTER_HTML, "sample": '{"name": "Ada"}'}
        if current(Layout, tenant).filter(name=STARTER_NAME).exists():
            return values | {"layout": STARTER_NAME}
        return values | {"html": STARTER_HTML + STARTER_LINK}

    @classmethod
    def values_of(cls, version: Any) -> Fields:
        return super().values_of(version) | {"layout": version.layout_name}


def prefix_of(index: int) -> str:
    return f"language-{index + 1}-"


def sample_for(version: Version) -> str:
    return version.sample or json.dumps(stand_ins(version), indent=2)
