"""Helpers for forms and paging. A form only collects input: the functions that the API calls validate it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, NamedTuple, Protocol
from uuid import UUID

from django import forms
from django.core.paginator import Page, Paginator
from django.core.validators import MaxValueValidator, MinValueValidator
from django.forms.renderers import TemplatesSetting
from django.http import HttpRequest

from notifykit.core.api.fields import Fields
from notifykit.core.api.pagination import Span
from notifykit.core.errors import Invalid, Outdated, Refusal
from notifykit.core.ids import parse_id

PAGE_SIZE = 25
COUNT, SECONDS = "rateLimit.count", "rateLimit.seconds"


class Renderer(TemplatesSetting):
    form_template_name = "dashboard/forms/form.html"
    field_template_name = "dashboard/forms/field.html"


class SourceField(forms.CharField):
    def __init__(self, label: str, rows: int, help_text: str) -> None:
        widget = forms.Textarea({"class": "mono", "rows": rows, "spellcheck": "false"})
        super().__init__(label=label, required=False, strip=False, widget=widget, help_text=help_text)

    def to_python(self, value: object) -> str:
        return (super().to_python(value) or "").replace("\r\n", "\n")  # Browsers post every line break as CRLF.


class Revised(Protocol):
    @property
    def updated_at(self) -> datetime: ...


class RevisedForm(forms.Form):
    """A form for something that others may change. If it is `stored`, `seen` is when it had last been saved."""

    seen = forms.DateTimeField(widget=forms.HiddenInput)

    def __init__(self, data: Any, *, stored: Revised | None = None, initial: Fields | None = None) -> None:
        super().__init__(data, initial=initial)
        self.is_outdated = False
        if stored:
            self.initial["seen"] = stored.updated_at.isoformat()
        else:
            del self.fields["seen"]

    @contextmanager
    def refusals(self) -> Iterator[None]:
        """Do what `refusals_on` does, but keep an outdated form's text for `forms/newer.html` to go with."""
        with refusals_on(self):
            try:
                yield
            except Outdated:
                # The page now shows the newer version, so saving again replaces that one, and no later one.
                self.is_outdated = True
                self.data = {name: self.data[name] for name in self.data} | {"seen": self.initial["seen"]}

    def differences(self) -> list[forms.BoundField]:
        """Return the fields whose stored value is not what was typed."""
        return [self[name] for name in self.changed_data if name in self.initial and name != "seen"]


class CursorPage(NamedTuple):
    """A page of a list that is too long to count. `?before=<older>` is the next page."""

    rows: list[Any]
    older: UUID | None


def optional_choice(names: Iterable[str]) -> forms.ChoiceField:
    return forms.ChoiceField(choices=[("", "Any"), *((name, name.title()) for name in names)], required=False)


def datetime_field(label: str, *, required: bool = False) -> forms.DateTimeField:
    return forms.DateTimeField(
        label=label,
        required=required,
        widget=forms.DateTimeInput({"type": "datetime-local", "step": 1}, "%Y-%m-%dT%H:%M:%S"),
        validators=[
            MinValueValidator(datetime(1970, 1, 1, tzinfo=UTC), "Give a time after 1970."),
            MaxValueValidator(datetime(9999, 1, 1, tzinfo=UTC), "Give a time before the year 9999."),
        ],
    )


def exact_input(placeholder: str = "", **attributes: str) -> forms.TextInput:
    """Return a box for an id or an address, which a phone must not capitalize or correct."""
    attributes |= {"placeholder": placeholder} if placeholder else {}
    return forms.TextInput({"autocapitalize": "none", "spellcheck": "false", **attributes})


def seen_in(request: HttpRequest, stored: Revised) -> datetime:
    """Return the `seen` of a confirmation's form."""
    if not (form := RevisedForm(request.POST, stored=stored)).is_valid():
        raise Invalid("This form cannot be read, so nothing was done")
    seen: datetime = form.cleaned_data["seen"]
    return seen


def post_data(request: HttpRequest) -> Any:
    """Return the data to bind a form to. A POST binds the form even when it is empty."""
    return request.POST if request.method == "POST" else None


def filled_fields(form: forms.BaseForm) -> Fields:
    """Return the form's cleaned data, without the fields that were left empty."""
    return {name: value for name, value in form.cleaned_data.items() if value not in ("", None)}


def rate_limit_in(form: forms.BaseForm) -> Fields | None:
    """Return the form's `rateLimit` as the API takes it. It is None if both of its fields were left empty."""
    rate = {"count": form.cleaned_data[COUNT], "seconds": form.cleaned_data[SECONDS]}
    return None if set(rate.values()) == {None} else rate


@contextmanager
def refusals_on(form: forms.BaseForm) -> Iterator[None]:
    """Catch a `Refusal`, and add each of its problems to the form, beside its field if the form has it."""
    try:
        yield
    except Refusal as refusal:
        for problem in refusal.problems:
            field = problem.field if problem.field in form.fields else problem.field.partition(".")[0]
            text = problem.message if field in form.fields else str(problem)
            part = problem.field.removeprefix(field).removeprefix(".")  # Such as a header's name.
            is_named = field in form.fields and part and not part[0].isdigit()
            shown = f"{part} {text}" if is_named else text[:1].upper() + text[1:]
            form.add_error(field if field in form.fields else None, shown)


def page_of(request: HttpRequest, rows: Any) -> Page[Any]:
    return Paginator(rows, PAGE_SIZE).get_page(request.GET.get("page"))


def span_of(request: HttpRequest) -> Span:
    """Return the rows that `cursor_page` needs for the page that a request asks for."""
    return Span(PAGE_SIZE + 1, parse_id(request.GET.get("before", "")))


def cursor_page(rows: list[Any]) -> CursorPage:
    """Return a page of the rows. Pass one more than a page holds, which shows that there is another page."""
    return CursorPage(rows[:PAGE_SIZE], rows[PAGE_SIZE - 1].pk if len(rows) > PAGE_SIZE else None)
