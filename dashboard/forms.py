"""Forms only collect. The functions that the API calls do the judging, and their refusals land beside the fields."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from uuid import UUID

from django import forms
from django.core.paginator import Page, Paginator
from django.forms.renderers import TemplatesSetting
from django.http import HttpRequest

from notifykit.core.api.fields import Fields
from notifykit.core.errors import Refusal

PAGE_SIZE = 25


class Renderer(TemplatesSetting):
    form_template_name = "dashboard/forms/form.html"
    field_template_name = "dashboard/forms/field.html"


def posted(request: HttpRequest) -> Any:
    """A form's data. A POST binds the form even when it is empty."""
    return request.POST if request.method == "POST" else None


def form_token(request: HttpRequest) -> str:
    """Return a value that is the same only when a form is sent again. Django masks each page's CSRF token anew."""
    return request.POST.get("csrfmiddlewaretoken", "")


def filled(form: forms.BaseForm) -> Fields:
    return {name: value for name, value in form.cleaned_data.items() if value not in ("", None)}


@contextmanager
def refusals_on(form: forms.BaseForm) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        for problem in refusal.problems:
            field = problem.field.partition(".")[0]
            text = problem.message if field in form.fields else str(problem)
            form.add_error(field if field in form.fields else None, text[:1].upper() + text[1:])


def page_of(request: HttpRequest, rows: Any) -> Page[Any]:
    return Paginator(rows, PAGE_SIZE).get_page(request.GET.get("page"))


# Paging for lists that are too long to count. `?before=` names the last row of the page before.


class CursorPage(NamedTuple):
    rows: list[Any]
    older: UUID | None


def cursor_page(rows: list[Any]) -> CursorPage:
    """Give it one row more than a page holds, which shows that there is another page."""
    return CursorPage(rows[:PAGE_SIZE], rows[PAGE_SIZE - 1].pk if len(rows) > PAGE_SIZE else None)


def id_in(text: str) -> UUID | None:
    try:
        return UUID(text)
    except ValueError:
        return None
