"""The part of an import's form that asks how to read the file: its encoding, and which column is which.

The file stays in the browser. Choosing it sends a copy that is only looked at, and the questions appear under it.
"""

import hashlib
from collections.abc import Iterable
from typing import Any

from django import forms
from django.http import HttpResponse
from django.utils.html import format_html, format_html_join
from django.utils.text import Truncator

from dashboard.access import TenantRequest, render_page
from dashboard.forms import filled_fields, post_data, refusals_on
from notifykit.core.api.fields import Fields
from notifykit.core.errors import Invalid, Refusal
from notifykit.core.spreadsheets.encodings import ENCODINGS, readings_of
from notifykit.core.spreadsheets.sheets import Sheet, address_column, open_sheet
from recipients.suppressions.files import read_upload

ACCEPTED = ".csv,.tsv,.txt,.xlsx,.xlsm"
MAX_VARIABLES = 50


class SheetForm(forms.Form):
    """A form with a spreadsheet. Call `inspect` before `is_valid`. `answers` then holds `SheetFields` and `columns`."""

    file = forms.FileField(label="Spreadsheet", widget=forms.FileInput({"accept": ACCEPTED}))

    def __init__(self, request: TenantRequest, **options: Any) -> None:
        super().__init__(post_data(request), request.FILES or None, **options)
        self.content = b""
        self.answers: Fields = {}
        self.questions: list[str] = []
        self.refusal: Refusal | None = None
        self.digest = ""

    def inspect(self, variables: Iterable[str] = ()) -> None:
        """Read the top of the file, and add a field for each question about it. `variables` each take a column."""
        if not (file := self.files.get("file")) or not file.size:
            return
        try:
            self.content = read_upload(file.read)
            self.digest = hashlib.sha256(self.content).hexdigest()
            if sheet := self.open_sheet():
                self.ask_for_columns(sheet, sorted(variables)[:MAX_VARIABLES])
        except Refusal as refusal:
            self.refusal = refusal

    def open_sheet(self) -> Sheet | None:
        """Return the sheet, or None while its encoding is still to be chosen."""
        try:
            return self.read({})
        except Invalid as refusal:
            if refusal.problems[0].field != "encoding":
                raise
        if not (readings := readings_of(self.content)):
            raise Invalid('is not a spreadsheet that can be read. Save it as .xlsx or as "CSV UTF-8"', field="file")
        field = forms.ChoiceField(
            label="Which of these is spelled correctly?",
            help_text="The file does not say how its letters are stored.",
            choices=[(name, reading_label(name, lines)) for name, lines in readings.items()],
            widget=forms.RadioSelect({"class": "choices"}),
            error_messages={"required": "Choose one."},
        )
        if not (encoding := self.ask("encoding", field, readings)):
            return None
        self.answers["encoding"] = encoding
        return self.read(self.answers)

    def read(self, fields: Fields) -> Sheet:
        return open_sheet(self.content, fields)

    def ask_for_columns(self, sheet: Sheet, variables: list[str]) -> None:
        headings = list(sheet.headings.values())
        choices = [(heading, column_label(sheet, name)) for name, heading in sheet.headings.items()]
        try:
            plain = sheet.headings[address_column(sheet)]
        except Invalid:
            plain = ""
        field = forms.ChoiceField(
            label="Email addresses",
            choices=[("", "Choose a column"), *choices],
            error_messages={"required": "Choose the column that holds the addresses."},
        )
        if (heading := self.ask("emailColumn", field, headings, default=plain)) != plain:
            self.answers["emailColumn"] = heading
        for variable in variables:
            matching = [sheet.headings[name] for name in sheet.matching(variable)]
            field = forms.ChoiceField(
                label=f"{{{{ {variable} }}}}",
                choices=choices if len(matching) == 1 else [("", "Choose one" if matching else "No column"), *choices],
                required=len(matching) > 1,
                error_messages={"required": "Several columns could be meant. Choose one."},
            )
            default = matching[0] if len(matching) == 1 else ""
            if (heading := self.ask(f"column.{variable}", field, headings, default=default)) != default:
                self.answers.setdefault("columns", {})[variable] = heading

    def ask(self, name: str, field: forms.ChoiceField, allowed: Iterable[str], *, default: str = "") -> str:
        """Add a field, and return its answer. One that was given about another file does not count."""
        answer = self.data.get(name) if self.data.get("inspected") == self.digest else None
        chosen = answer if answer and answer in allowed else default
        self.fields[name] = field
        self.data = {**{key: self.data[key] for key in self.data}, name: chosen}
        self.questions.append(name)
        return chosen

    def clean(self) -> Fields | None:
        if self.refusal:
            with refusals_on(self):
                raise self.refusal
        return super().clean()

    def own_data(self) -> Fields:
        """Return the filled fields, without the file and the questions about it."""
        left_out = {"file", *self.questions}
        return {name: value for name, value in filled_fields(self).items() if name not in left_out}


def reading_label(encoding: str, lines: list[str]) -> str:
    shown = format_html_join("", "<bdi>{}</bdi><br>", ((line,) for line in lines))
    return format_html('<span>{}<span class="muted">{} ({})</span></span>', shown, ENCODINGS[encoding].label, encoding)


def column_label(sheet: Sheet, name: str) -> str:
    example = next((row.cells[name] for row in sheet.sample if row.cells[name]), "")
    return f"{sheet.headings[name]}: {Truncator(example[:100]).chars(40)}" if example else sheet.headings[name]


def render_questions(request: TenantRequest, form: SheetForm) -> HttpResponse:
    """Answer the request that a page makes when a file is chosen. Nothing is imported or stored."""
    form.errors.clear()  # The rest of the form is not filled in yet.
    return render_page(request, "forms/sheet_questions.html", {"form": form, "refusal": form.refusal})
