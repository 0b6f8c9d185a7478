"""The pages that import, export and erase subscribers."""

from uuid import UUID, uuid4

from django import forms
from django.http import HttpResponse, StreamingHttpResponse
from django.shortcuts import get_object_or_404
from django.urls import path

from dashboard.access import TenantRequest, render_page, require_content_access, tenant_page
from dashboard.forms import refusals_on
from dashboard.sheet_forms import SheetForm, column_label, render_questions
from dashboard.views.operations import start_operation
from notifykit.core.api.fields import Fields, validated
from notifykit.core.errors import Invalid
from notifykit.core.spreadsheets.sheets import Sheet
from recipients.api.subscriber_files import ExportQuery, export_response
from recipients.lists import find_list, lists_of
from recipients.models import KEY_LENGTH
from recipients.preview import preview_subscriber_erasure
from recipients.subscribers.columns import NO_COLUMN, open_people, usual_column
from recipients.subscribers.erasing import SUBSCRIBER_ERASURE, subscriber_erasure_run
from recipients.subscribers.importing import ImportSubscribersFields, import_run
from recipients.subscribers.search import subscribers_of

LABELS = {
    "id": "Your id for them",
    "email": "Email address",
    "phone": "Phone number",
    "name": "Full name",
    "firstName": "First name",
    "lastName": "Last name",
    "locale": "Language",
    "timeZone": "Time zone",
    "chatUrl": "Chat URL",
}


class ImportForm(SheetForm):
    list = forms.ChoiceField(label="Add them to a list", required=False)
    new_list = forms.CharField(
        label="Or to a new list", required=False, max_length=KEY_LENGTH, help_text="Its key, such as newsletter."
    )
    skipInvalid = forms.BooleanField(label="Import the good rows even if some are bad", required=False)
    dryRun = forms.BooleanField(label="Only check the file, and store nothing", required=False)
    token = forms.CharField(widget=forms.HiddenInput, required=False, max_length=32)

    def __init__(self, request: TenantRequest) -> None:
        super().__init__(request, initial={"list": request.GET.get("list"), "token": uuid4().hex})
        lists = lists_of(request.tenant).values_list("key", "name")
        self.fields["list"].choices = [("", "No list"), *lists]  # type: ignore[attr-defined]

    def read(self, fields: Fields) -> Sheet:
        return open_people(self.content, fields)

    def ask_for_columns(self, sheet: Sheet, variables: object) -> None:
        columns = [(heading, column_label(sheet, name)) for name, heading in sheet.headings.items()]
        choices = [(NO_COLUMN, "No column"), *columns]
        for name, label in LABELS.items():
            try:
                usual = sheet.headings.get(usual_column(sheet, name) or "", NO_COLUMN)
            except Invalid:
                usual = ""
            field = forms.ChoiceField(
                label=label,
                choices=choices if usual else [("", "Choose a column"), *choices],
                error_messages={"required": "The file does not make this plain. Choose a column."},
            )
            self.answers[f"{name}Column"] = self.ask(f"{name}Column", field, dict(choices), default=usual)

    def import_fields(self) -> Fields:
        given = self.own_data()
        given.pop("token", None)
        if key := given.pop("new_list", ""):
            if "list" in given:
                raise Invalid("choose a list or name a new one, not both", field="new_list")
            given |= {"list": key, "createList": True}
        return validated(ImportSubscribersFields, given | self.answers)


@tenant_page
def import_file(request: TenantRequest) -> HttpResponse:
    require_content_access(request)  # A file can change the address to which a subscriber's mail goes.
    form = ImportForm(request)
    form.inspect()
    if request.htmx:
        return render_questions(request, form)
    if form.is_valid():
        with refusals_on(form):
            kind, run = import_run(request.tenant, form.content, form.import_fields())
            return start_operation(request, kind, run, token=form.cleaned_data["token"])
    return render_page(request, "subscribers/import.html", {"form": form})


@tenant_page
def export_file(request: TenantRequest) -> StreamingHttpResponse:
    if key := validated(ExportQuery, {"list": request.GET.get("list") or None}).get("list", ""):
        find_list(request.tenant, key)  # For a 404.
    return export_response(request, request.tenant, key, with_data=request.sees_content)


@tenant_page
def erase(request: TenantRequest, subscriber_pk: UUID) -> HttpResponse:
    subscriber = get_object_or_404(subscribers_of(request.tenant), id=subscriber_pk)
    if request.method == "POST":
        run = subscriber_erasure_run(subscriber)
        return start_operation(request, SUBSCRIBER_ERASURE, run, token=request.POST.get("token", ""))
    context = {"subscriber": subscriber, "preview": preview_subscriber_erasure(subscriber), "token": uuid4().hex}
    return render_page(request, "subscribers/erase.html", context)


urlpatterns = [
    path("subscribers/import/", import_file, name="subscribers_import"),
    path("subscribers/export/", export_file, name="subscribers_export"),
    path("subscribers/<uuid:subscriber_pk>/erase/", erase, name="subscriber_erase"),
]
