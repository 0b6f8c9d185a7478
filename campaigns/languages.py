"""Reads each row's language from a file's `locale` or `language` column."""

from content.formats import nearest_locale
from content.models import Template
from notifykit.core.locales import LOCALE, normalize_locale
from notifykit.core.spreadsheets.sheets import Row, Sheet


class LanguageColumn:
    """It counts only if the template has translations, and never makes a bad row: it may be about something else."""

    def __init__(self, sheet: Sheet, template: Template) -> None:
        self.columns = [*sheet.matching("locale"), *sheet.matching("language")] if template.locales else []
        self.by_name = locales_by_name(template) if self.columns else {}
        self.languages = {*nearest_locale("en").languages, *languages_of(template)} if self.columns else set()

    def locale_in(self, row: Row) -> str:
        """Return the locale that the row gives as `de-CH`, `German` or `Deutsch`, or an empty string."""
        for column in self.columns:
            cell = row.cells[column]
            if locale := self.by_name.get(cell.casefold()):
                return locale
            locale = normalize_locale(cell) if LOCALE.fullmatch(cell) else ""
            if locale.partition("-")[0] in self.languages:  # `TBD` has the shape of a locale too.
                return locale
        return ""


def languages_of(template: Template) -> set[str]:
    return {locale.partition("-")[0] for locale in template.locales}


def locales_by_name(template: Template) -> dict[str, str]:
    """Return locales by the names of their languages, in English and in the template's languages."""
    found: dict[str, str] = {}
    for language in sorted({"en", *languages_of(template)}):
        names = nearest_locale(language).languages.items()
        found |= {name.casefold(): normalize_locale(code) for code, name in names if is_named(code, name)}
    return found


def is_named(code: str, name: str) -> bool:
    """Return whether a language can be given by this name. A few names spell another language's code."""
    return bool(LOCALE.fullmatch(code)) and not LOCALE.fullmatch(name)
