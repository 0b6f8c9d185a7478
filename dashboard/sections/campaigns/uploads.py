from datetime import datetime
from uuid import UUID

from django import forms
from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.utils import timezone
from django.views.decorators.http import require_POST

from campaigns.models.uploads import Upload
from campaigns.templates.library import current_templates
from campaigns.uploads.fields import UploadFields
from campaigns.uploads.kinds import CHECK, SEND, send_run
from campaigns.uploads.queuing import discard
from campaigns.uploads.reading import MAX_ROWS, check_first_row
from dashboard.access import TenantRequest, go_to, show, tenant_page
from dashboard.forms import filled, posted, refusals_on
from dashboard.previews import HEADERS
from dashboard.sections.operations import start
from jobs.campaigns import find_campaign
from jobs.options import MAX_YEARS_AHEAD, is_too_far_ahead
from notifykit.core.errors import Invalid, NotFound, Refusal
from notifykit.core.fields import Fields, validated
from operations.kinds import Run
from providers.adapters import SENDER_REFUSED
from providers.suppressions.files import read_upload
from tenants.rates import check_rate

# The API's refusals advise calls. By their field and code, these are what a page says instead.
REWORDED = {
    ("", "no_provider"): "Nothing can be sent until an email provider is set up.",
    ("marketing", "https_required"): "Nothing can be sent until NOTIFYKIT_URL is an https:// address.",
    ("from", SENDER_REFUSED): "This address's domain is not verified at your provider. Verify it under Domains.",
    ("from", Invalid.code): "Give an email address, or choose a default sender under Providers.",
}


class UploadForm(forms.Form):
    campaign = forms.CharField(
        help_text="A campaign mails each address once, however many files you add to it.",
        widget=forms.TextInput({"placeholder": "spring-sale"}),
    )
    template = forms.ChoiceField()
    file = forms.FileField(
        label="CSV file",
        help_text=f"An email column, and a column for each variable of the template. Up to {MAX_ROWS:,} rows.",
    )
    replyTo = forms.CharField(label="Reply to", required=False, help_text="Optional.")

    def __init__(self, request: TenantRequest, templates: list[str]) -> None:
        super().__init__(posted(request), request.FILES or None, initial=request.GET.dict())
        self.fields["template"] = forms.ChoiceField(choices=[(name, name) for name in templates])
        self.fields["from"] = forms.CharField(required=False, help_text="Leave it empty for your default sender.")
        self.order_fields(["campaign", "template", "file", "from"])


class SendForm(forms.Form):
    send_at = forms.DateTimeField(
        label="Send later", required=False, widget=forms.DateTimeInput({"type": "datetime-local"})
    )

    def __init__(self, request: TenantRequest) -> None:
        super().__init__(posted(request))
        zone = timezone.get_current_timezone_name()
        self.fields["send_at"].help_text = f"Leave it empty to send now. The time zone is {zone}."

    def clean_send_at(self) -> datetime | None:
        moment: datetime | None = self.cleaned_data["send_at"]
        if moment and moment < timezone.now():
            raise forms.ValidationError("That time has passed. Leave it empty to send now.")
        if moment and is_too_far_ahead(moment):
            raise forms.ValidationError(f"That is more than {MAX_YEARS_AHEAD} years ahead.")
        return moment


def find(request: TenantRequest, upload_id: UUID) -> Upload:
    return get_object_or_404(Upload, tenant=request.tenant, id=upload_id)


@tenant_page
def upload_file(request: TenantRequest) -> HttpResponse:
    templates = list(current_templates(request.tenant).values_list("name", flat=True))
    form = UploadForm(request, templates)
    if form.is_valid():
        with refusals_on(form):
            check_rate(f"send:{request.tenant.id}", request.tenant.limits.sends_per_minute, what="sending requests")
            given = filled(form)
            content = read_upload(given.pop("file").read)
            fields = validated(UploadFields, given)
            check_start(request, fields, content)
            return start(request, CHECK, Run(request.tenant, given, content), subject=fields["campaign"])
    lacks = {
        "lacks_provider": request.tenant.limits.own_providers and not request.tenant.providers.exists(),
        "lacks_https": not settings.PUBLIC_URL.startswith("https://"),
    }
    return show(request, "campaigns/upload.html", {"form": form, "templates": templates, **lacks})


def check_start(request: TenantRequest, fields: Fields, content: bytes) -> None:
    """Raise the refusals that are quick to find, so that they land on the form."""
    try:
        check_first_row(request.tenant, fields, content)
    except Refusal as refusal:
        if message := REWORDED.get((field := refusal.problems[0].field, refusal.code)):
            raise Invalid(message, field=field if field == "from" else "") from None
        raise


@tenant_page
def review(request: TenantRequest, upload_id: UUID) -> HttpResponse:
    upload, form = find(request, upload_id), SendForm(request)
    if form.is_valid():
        with refusals_on(form):
            run = send_run(upload, form.cleaned_data["send_at"])
            return start(request, SEND, run, subject=upload.campaign, token=str(upload.id))
    if upload.accepted_at:
        return go_to(request, "campaigns_detail", find_campaign(request.tenant, upload.campaign).id)
    return show(request, "campaigns/review.html", {"upload": upload, "report": upload.report, "form": form})


@tenant_page
def preview(request: TenantRequest, upload_id: UUID) -> HttpResponse:
    if not (first := (find(request, upload_id).report or {}).get("preview")):
        raise NotFound("This upload has no email to show")
    return HttpResponse(first["html"], headers=HEADERS)


@tenant_page
@require_POST
def discard_upload(request: TenantRequest, upload_id: UUID) -> HttpResponse:
    discard(upload := find(request, upload_id))
    return go_to(request, "campaigns", saying="That file was already sent." if upload.accepted_at else "Discarded.")
