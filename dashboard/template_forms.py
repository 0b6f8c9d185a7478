"""The editor's forms, for templates and for layouts. Each translation is a numbered group of fields."""

import json
from contextlib import suppress
from copy import deepcopy
from itertools import count, takewhile
from typing import Any, ClassVar, NamedTuple

from django import forms
from django.utils.text import capfirst

from content.api import LayoutFields, TemplateFields
from content.composing import schemas_with_parts
from content.library import current
from content.models import Layout, Template, Version
from content.samples import stand_ins
from content.starter import STARTER_NAME, starter_parts
from dashboard.channels import channel_word
from dashboard.forms import SourceField
from emails.message import CHANNEL as EMAIL
from notifykit.core.api.fields import Fields, LinkField, Schema, SingleLineField, built, validated
from notifykit.core.errors import Invalid, Problem, Refusal
from notifykit.core.locales import MAX_LOCALES, normalize_locale
from providers.base import nested
from tenants.models import Tenant

STARTER_HTML = "<h1>Hello, {{ name }}</h1>\n<p>Thank you for joining us.</p>\n"
# Only marketing mail has the link, and without the `if` all other mail would be refused.
STARTER_LINK = '{% if unsubscribe_url %}\n<p><a href="{{ unsubscribe_url }}">Unsubscribe</a></p>\n{% endif %}'


class Section(NamedTuple):
    """One channel's fields, in the template itself or in a translation."""

    channel: str
    is_used: bool
    fields: list[forms.BoundField]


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
        self.parts = {EMAIL: self.kind.PARTS} | self.add_other_channels()
        self.used = [channel for channel in self.parts if self.is_used(channel)]
        if not is_new:
            del self.fields["name"]
        given = list(takewhile(lambda prefix: f"{prefix}locale" in values, map(prefix_of, range(MAX_LOCALES))))
        has_empty = bool(given) and not values[f"{given[-1]}locale"]
        self.prefixes = given if has_empty or len(given) == MAX_LOCALES else [*given, prefix_of(len(given))]
        for prefix in self.prefixes:
            self.add_translation(prefix)

    def add_other_channels(self) -> dict[str, tuple[str, ...]]:
        """Add the fields of the channels other than email, and return their names by channel."""
        return {}

    def is_used(self, channel: str) -> bool:
        return True

    def add_translation(self, prefix: str) -> None:
        help_text = "Such as de or pt-BR. To remove a language, empty all of its fields."
        self.fields[f"{prefix}locale"] = forms.CharField(label="Locale", required=False, help_text=help_text)
        for channel, parts in self.parts.items():
            for part in parts:
                field = self.fields[prefix + part] = deepcopy(self.fields[part])
                field.help_text, field.label = "", f"Translated {part_name(channel, part)}"

    @classmethod
    def starter(cls, tenant: Tenant) -> Fields:
        """Return the values that a new one starts with."""
        return starter_parts(tenant)

    @classmethod
    def values_of(cls, version: Version) -> Fields:
        translations = version.parts_by_locale
        values = translations.pop("")
        for prefix, (locale, parts) in zip(map(prefix_of, count()), translations.items(), strict=False):
            values |= {f"{prefix}locale": locale} | {prefix + part: source for part, source in parts.items()}
        return values

    def sources_in(self, version: Version) -> list[tuple[str, str]]:
        """Return the label and the source of each part that a saved version has, in every locale."""
        return [
            (f"{self[part].label} {locale}", sources[part])
            for locale, sources in version.parts_by_locale.items()
            for parts in self.parts.values()
            for part in parts
            if sources.get(part)
        ]

    def sections(self, prefix: str = "") -> list[Section]:
        names = self.parts if prefix else self.parts | {EMAIL: self.main_names}
        return [
            Section(channel, channel in self.used, [self[prefix + name] for name in names[channel]])
            for channel in names
        ]

    def translations(self) -> list[Fields]:
        return [
            {
                "locale": self[f"{prefix}locale"],
                "sections": self.sections(prefix),
                "has_errors": any(name.startswith(prefix) for name in self.errors),
            }
            for prefix in self.prefixes
        ]

    def sources(self, prefix: str = "") -> Fields:
        """Return the filled parts of the channels in use, nested as the API takes them."""
        parts = (part for channel in self.used for part in self.parts[channel])
        sources = {part: self.cleaned_data.get(prefix + part, "") for part in parts}
        return nested({part: source for part, source in sources.items() if source.strip()})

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
            if not (parts := self.sources(prefix)):
                continue
            if prefix not in locales:
                raise Invalid("each language needs a locale of its own, such as de or pt-BR", field=f"{prefix}locale")
            translated[locales[prefix]] = parts
        return translated

    def version(self, name: str = "") -> Any:
        """Return the unsaved template or layout that the form describes, or raise `Invalid`."""
        given = self.own_fields() | {"locales": self.locales()}
        return self.kind(tenant=self.tenant, name=name, **validated(self.schema, given))

    def own_fields(self) -> Fields:
        """Return the API's fields, but for the translations."""
        return self.sources()

    def located(self, refusal: Refusal) -> Refusal:
        """Return the refusal with the API's names, such as `locales.de.html`, changed to the form's."""
        own = {part: part for parts in self.parts.values() for part in parts}
        own |= {channel: parts[0] for channel, parts in self.parts.items()}
        names = own | {
            f"locales.{locale}.{path}": prefix + part
            for locale, prefix in self.prefixes_by_locale().items()
            for path, part in own.items()
        }
        return Invalid.of(Problem(names.get(field, field), message) for field, message in refusal.problems)


class LayoutForm(EditorForm):
    kind, schema, main_names = Layout, LayoutFields, Layout.PARTS

    html = SourceField("HTML", 22, "In Liquid, with {{ content }} where the message goes. Its CSS is inlined.")
    text = SourceField("Plain text", 4, "Optional. It goes around the message's text, and needs {{ content }} too.")


class TemplateForm(EditorForm):
    """Another channel's fields have names such as `sms.text`, and its box, `with-sms`, says whether they are saved."""

    kind, schema, main_names = Template, TemplateFields, ("subject", "layout", "html", "text")

    subject = forms.CharField(required=False)
    layout = forms.CharField(required=False)
    html = SourceField("HTML", 16, "In Liquid. Marketing mail can link to {{ unsubscribe_url }}.")
    text = SourceField("Plain text", 4, "Optional. Left empty, it is made from the HTML.")

    def __init__(self, tenant: Tenant, values: Fields, *, bound: bool, is_new: bool = False) -> None:
        super().__init__(tenant, values, bound=bound, is_new=is_new)
        choices = {"": "None"} | {name: name for name in current(Layout, tenant).values_list("name", flat=True)}
        chosen = values.get("layout", "")
        choices.setdefault(chosen, f"{chosen} (deleted)")  # Or else the browser would silently choose another.
        self.fields["layout"].widget = forms.Select(choices=list(choices.items()))

    def add_other_channels(self) -> dict[str, tuple[str, ...]]:
        names = {}
        for channel, schema in schemas_with_parts().items():
            names[channel] = tuple(f"{channel}.{part}" for part in schema.parts)
            for name, part in zip(names[channel], schema.parts, strict=True):
                # The API takes line breaks in any part's Liquid, and a one-line box would drop them.
                has_breaks = any("\n" in source for key, source in self.initial.items() if key.endswith(name))
                label = str(capfirst(part_name(channel, name)))
                self.fields[name] = part_field(label, built(schema).fields[part], has_breaks=has_breaks)
        return names

    def is_used(self, channel: str) -> bool:
        """Return whether a channel's box is ticked. It starts so if the channel has any text."""
        return bool(self.initial.get(f"with-{channel}", any(map(self.initial.get, self.parts[channel]))))

    def own_fields(self) -> Fields:
        if not self.used:
            raise Invalid("Choose at least one channel")
        sources = self.sources()
        if EMAIL in self.used:
            return sources | {"layout": self.cleaned_data.get("layout") or None}
        if not sources:
            raise Invalid("is required", field=self.used[0])
        return sources

    @classmethod
    def starter(cls, tenant: Tenant) -> Fields:
        values = {"subject": "Welcome, {{ name }}", "html": STARTER_HTML, "sample": '{"name": "Ada"}'}
        if current(Layout, tenant).filter(name=STARTER_NAME).exists():
            return values | {"layout": STARTER_NAME}
        return values | {"html": STARTER_HTML + STARTER_LINK}

    @classmethod
    def values_of(cls, version: Any) -> Fields:
        return super().values_of(version) | {"layout": version.layout_name}


def part_field(label: str, api_field: object, *, has_breaks: bool) -> forms.Field:
    if has_breaks or not isinstance(api_field, SingleLineField):
        return SourceField(label, 3, "Plain text, in Liquid.")
    help_text = f"Optional. {api_field.help_text}" if isinstance(api_field, LinkField) else ""
    return forms.CharField(label=label, required=False, strip=False, help_text=help_text)


def part_name(channel: str, part: str) -> str:
    """Return what a sentence calls a part: "HTML", "push link"."""
    if channel == EMAIL:
        return part.replace("html", "HTML")
    return f"{channel_word(channel)} {part.partition('.')[2].replace('url', 'link')}"


def prefix_of(index: int) -> str:
    return f"language-{index + 1}-"


def sample_for(version: Version) -> str:
    return version.sample or json.dumps(stand_ins(version), indent=2)
