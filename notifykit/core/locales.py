"""Locales such as `de-CH` and time zones such as `Europe/Zurich`, with the fields that take them."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any
from zoneinfo import available_timezones

from rest_framework import serializers
from rest_framework.exceptions import ValidationError

from notifykit.core.api.fields import Fields, SingleLineField

LOCALE = re.compile(r"[a-z]{2,3}([-_][a-z0-9]{2,8}){0,3}", re.IGNORECASE | re.ASCII)
MAX_LOCALES = 50


def normalize_locale(text: str) -> str:
    """Return a locale as BCP 47 spells it: `zh_hant_tw` becomes `zh-Hant-TW`.

    Raise a `ValueError` whose text completes a sentence that starts with the field's name.
    """
    if not LOCALE.fullmatch(text):
        raise ValueError("must be a locale, such as de or de-CH")
    language, *subtags = re.split("[-_]", text.lower())
    return "-".join([language, *map(in_usual_case, subtags)])


def in_usual_case(subtag: str) -> str:
    if len(subtag) == 2:
        return subtag.upper()
    return subtag.title() if len(subtag) == 4 and subtag.isalpha() else subtag


def fallbacks(locale: str) -> list[str]:
    """Return the locale and each wider one: `de-CH`, then `de`."""
    subtags = locale.split("-") if locale else []
    return ["-".join(subtags[:length]) for length in range(len(subtags), 0, -1)]


@cache
def zone_names() -> set[str]:
    return available_timezones() - {"localtime"}  # That one differs from server to server.


@cache
def zone_names_by_lower_case() -> dict[str, str]:
    return {name.lower(): name for name in zone_names()}


class LocaleField(SingleLineField):
    def to_internal_value(self, data: object) -> str:
        try:
            return normalize_locale(super().to_internal_value(data))
        except ValueError as error:
            raise ValidationError(str(error)) from None


class TimeZoneField(SingleLineField):
    def to_internal_value(self, data: object) -> str:
        written = super().to_internal_value(data)[:100].lower().replace(" ", "_")
        if (name := zone_names_by_lower_case().get(written)) is None:
            raise ValidationError("must be a time zone, such as Europe/Berlin")
        return name


class Locales(serializers.DictField):
    """Translated parts by locale. Blank parts are dropped, so that they fall back."""

    def to_internal_value(self, data: object) -> Any:
        if not isinstance(data, Mapping) or len(data) > MAX_LOCALES:
            raise ValidationError(f"must be an object of at most {MAX_LOCALES} locales and their parts")
        given: Fields = {}
        for written, parts in data.items():
            try:
                locale = normalize_locale(written)
            except ValueError as error:
                raise ValidationError(f"{written[:40]!a} {error}") from None
            if locale in given:
                raise ValidationError(f"has {locale} twice")
            given[locale] = parts
        checked = super().to_internal_value({locale: parts for locale, parts in given.items() if parts is not None})
        locales = {locale: without_blanks(parts) for locale, parts in checked.items()}
        if empty := [locale for locale, parts in locales.items() if not parts]:
            raise ValidationError(dict.fromkeys(empty, "needs at least one part"))
        return locales

    def to_representation(self, value: Any) -> Any:
        return dict(sorted(value.items()))  # PostgreSQL keeps keys in an order of its own.


def without_blanks(parts: Fields) -> Fields:
    return {part: source for part, source in parts.items() if (source.strip() if isinstance(source, str) else source)}
