"""The Campaigns pages: following a campaign, and reviewing and sending one to a list or a spreadsheet."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from uuid import UUID

from django import forms
from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import path, reverse
from django.utils import timezone

from campaigns.lists import check_list_for_review, list_reports
from campaigns.models import Upload
from campaigns.progress import progress_of
from campaigns.queuing import count_unqueued, discard
from campaigns.reading import MAX_ROWS, ReviewFields, check_first_row
from campaigns.rows import UploadSummary
from campaigns.trial import send_test
from campaigns.uploads import CHECK, SEND, send_run
from content.library import current_templates, find_template
from content.rendering import variables_of
from dashboard.access import TenantRequest, redirect_to, render_page, require_content_access, tenant_action, tenant_page
from dashboard.forms import page_of, post_data, refusals_on
from dashboard.previews import HEADERS
from dashboard.sheet_forms import SheetForm, render_questions
from dashboard.views.operations import start_operation
from emails.message import CHANNEL
from jobs import pauses
from jobs.campaigns import channel_of, find_campaign
from jobs.channels import CHANNELS
from jobs.models import Campaign, Pause
from jobs.options import MAX_YEARS_AHEAD, is_too_far_ahead
from notifykit.core.api.fields import Fields, validated
from notifykit.core.errors import Invalid, NotFound, Refusal
from notifykit.core.spreadsheets.headers import normalize_heading
from operations.bulk import CANCEL, cancel_run
from operations.kinds import Run
from providers.base import SENDER_REFUSED
from recipients.lists import lists_of
from recipients.topics import topics_of
from tenants.limits import check_send_rate
from tenants.models import Tenant

SHOWN_EVENTS = ("delivered", "bounced", "opened", "unsubscribed", "complained")
# What a page says in place of the refusals that advise an API call, by their field and code.
REWORDED = {
    ("", "no_provider"): "Nothing can be sent until an email provider is set up.",
    ("marketing", "https_required"): "Nothing can be sent until NOTIFYKIT_URL is an https:// address.",
    ("from", SENDER_REFUSED): "This address's domain is not verified at your provider. Verify it under Domains.",
    ("from", Invalid.code): "Give an email address, or choose a default sender under Providers.",
}


class UploadForm(SheetForm):
    campaign = forms.CharField(
        help_text="A campaign mails each address once, however many lists or files you add to it. "
        "Add one again to reach those whose email was cancelled or failed.",
        widget=forms.TextInput({"placeholder": "spring-sale"}),
    )
    template = forms.ChoiceField()
    locale = forms.CharField(
        label="Language",
        required=False,
        help_text="Optional. For those who have none of their own, such as de or pt-BR.",
    )
    replyTo = forms.CharField(label="Reply to", required=False, help_text="Optional.")

    def __init__(self, request: TenantRequest, templates: list[str]) -> None:
        super().__init__(request, initial=request.GET.dict())
        self.fields["file"].help_text = f"CSV or .xlsx, with a heading above each column. Up to {MAX_ROWS:,} rows."
        self.fields["template"] = forms.ChoiceField(choices=[(name, name) for name in templates])
        self.fields["from"] = forms.CharField(required=False, help_text="Leave it empty for your default sender.")
        if lists := [(each.key, f"{each.name} ({each.size:,})") for each in lists_of(request.tenant)]:
            self.fields["list"] = forms.ChoiceField(
                label="Send to", choices=[("", "A spreadsheet"), *lists], required=False
            )
            self.fields["file"].required = False
            self.fields["file"].help_text += " Leave it empty for a list."
        if topics := list(topics_of(request.tenant).filter(required=False).values_list("key", "name")):
            self.fields["topic"] = forms.ChoiceField(
                choices=[("", "No topic"), *topics],
                required=False,
                help_text="Those who have turned it off are skipped, and the unsubscribe link leaves only this topic.",
            )
        self.order_fields(["campaign", "template", "list", "file", "topic", "locale", "from"])

    def clean(self) -> Fields | None:
        has_list, has_file = bool(self.cleaned_data.get("list")), bool(self.cleaned_data.get("file"))
        if has_list == has_file and not self.errors.keys() & {"list", "file"}:
            self.add_error("file", f"Choose a list or a spreadsheet{', not both' if has_list else ''}.")
        return super().clean()


class SendForm(forms.Form):
    send_at = forms.DateTimeField(
        label="Send later", required=False, widget=forms.DateTimeInput({"type": "datetime-local"})
    )

    def __init__(self, request: TenantRequest) -> None:
        super().__init__(post_data(request))
        zone = timezone.get_current_timezone_name()
        self.fields["send_at"].help_text = f"Leave it empty to send now. The time zone is {zone}."

    def clean_send_at(self) -> datetime | None:
        send_at: datetime | None = self.cleaned_data["send_at"]
        if send_at and send_at < timezone.now():
            raise forms.ValidationError("That time has passed. Leave it empty to send now.")
        if send_at and is_too_far_ahead(send_at):
            raise forms.ValidationError(f"That is more than {MAX_YEARS_AHEAD} years ahead.")
        return send_at


@tenant_page
def list_campaigns(request: TenantRequest) -> HttpResponse:
    page = page_of(request, Campaign.objects.filter(tenant=request.tenant).order_by("-id"))
    return render_page(request, "campaigns/list.html", {"page": page, "rows": progress_of(request.tenant, list(page))})


@tenant_page
def show_campaign(request: TenantRequest, campaign_id: int) -> HttpResponse:
    campaign = get_campaign(request, campaign_id)
    [progress] = progress_of(request.tenant, [campaign])
    channel = channel_of(campaign)
    expected = CHANNELS[channel].event_types if channel else ()
    outcomes = progress.outcomes
    context = {
        "campaign": campaign,
        "progress": progress,
        "reports": {event: outcomes[event] for event in SHOWN_EVENTS if event in expected or outcomes[event]},
        "is_email": channel == CHANNEL,
        "unqueued": count_unqueued(campaign),
        "list_reports": list_reports(campaign),
    }
    return render_page(request, "campaigns/detail.html", context)


@tenant_action
def pause(request: TenantRequest, campaign_id: int) -> HttpResponse:
    pauses.pause(request.tenant, campaign=get_campaign(request, campaign_id).name)
    message = "Paused. Sends that are in flight will finish."
    return redirect_to(request, "campaigns_detail", campaign_id, message=message)


@tenant_action
def resume(request: TenantRequest, campaign_id: int) -> HttpResponse:
    campaign = get_campaign(request, campaign_id)
    for own_pause in Pause.objects.filter(tenant=request.tenant, campaign=campaign.name, by=Pause.By.TENANT):
        pauses.resume_own(own_pause)
    return redirect_to(request, "campaigns_detail", campaign_id, message="Resumed.")


@tenant_action
def cancel(request: TenantRequest, campaign_id: int) -> HttpResponse:
    campaign = get_campaign(request, campaign_id)
    return start_operation(request, CANCEL, cancel_run(campaign), subject=campaign.name)


@tenant_page
def upload_file(request: TenantRequest) -> HttpResponse:
    tenant = request.tenant
    templates = list(current_templates(tenant).exclude(subject="").values_list("name", flat=True))
    form = UploadForm(request, templates)
    form.inspect(variables_to_fill(tenant, request.POST.get("template", ""), templates))
    if request.htmx:
        return render_questions(request, form)
    if form.is_valid():
        with refusals_on(form):
            check_send_rate(tenant)
            data, content = form.own_data() | form.answers, form.content
            fields = validated(ReviewFields, data)
            run = Run(tenant, data, content, checkpoint={"user": str(request.user.pk)})
            with reworded():
                if "list" in fields:
                    return redirect_to(request, "campaigns_review", check_list_for_review(run).id)
                check_first_row(tenant, fields, content)
            return start_operation(request, CHECK, run, subject=fields["campaign"])
    context = {
        "form": form,
        "templates": templates,
        "lacks_provider": tenant.limits.own_providers and not tenant.providers.filter(channel=CHANNEL).exists(),
        "lacks_https": not settings.PUBLIC_URL.startswith("https://"),
    }
    return render_page(request, "campaigns/upload.html", context)


@tenant_page
def review(request: TenantRequest, upload_id: UUID) -> HttpResponse:
    upload, form = get_upload(request, upload_id), SendForm(request)
    if form.is_valid():
        with refusals_on(form):
            run = send_run(upload, form.cleaned_data["send_at"], resend="resend" in request.POST)
            return start_operation(request, SEND, run, subject=upload.campaign, token=str(upload.id))
    if upload.accepted_at:
        return redirect_to(request, "campaigns_detail", find_campaign(request.tenant, upload.campaign).id)
    report = upload.report or {}
    given = report.get("fields", {"campaign": upload.campaign})
    fields = {name: value for name, value in given.items() if name not in ("encoding", "emailColumn", "columns")}
    context = {
        "upload": upload,
        "report": report,
        "fates": sorted(report.get("fates", {}).items()),
        "form": form,
        "sees_rows": request.sees_content or is_own(request, upload),
        "upload_again": reverse("campaigns_upload", args=[request.tenant.id], query=fields),
    }
    if not upload.list_key:
        return render_page(request, "campaigns/review.html", context)
    group = lists_of(request.tenant).filter(key=upload.list_key).first()
    context |= {"list": group, "checked": UploadSummary(**report.get("checked", {}))}
    return render_page(request, "campaigns/review_list.html", context)


@tenant_page
def preview(request: TenantRequest, upload_id: UUID) -> HttpResponse:
    report = get_readable_upload(request, upload_id).report or {}
    if not report.get("preview"):
        raise NotFound("This upload has no email to show")
    return HttpResponse(report["preview"]["html"], headers=HEADERS)


@tenant_action
def send_test_email(request: TenantRequest, upload_id: UUID) -> HttpResponse:
    send_test(get_readable_upload(request, upload_id), request.user.email)
    message = f"Queued a test to {request.user.email}. You can follow it under Jobs."
    return redirect_to(request, "campaigns_review", upload_id, message=message)


@tenant_action
def discard_upload(request: TenantRequest, upload_id: UUID) -> HttpResponse:
    upload = get_upload(request, upload_id)
    discard(upload)
    message = "That was already sent." if upload.accepted_at else "Discarded."
    return redirect_to(request, "campaigns", message=message)


def get_campaign(request: TenantRequest, campaign_id: int) -> Campaign:
    return get_object_or_404(Campaign, tenant=request.tenant, id=campaign_id)


def get_upload(request: TenantRequest, upload_id: UUID) -> Upload:
    return get_object_or_404(Upload, tenant=request.tenant, id=upload_id)


def get_readable_upload(request: TenantRequest, upload_id: UUID) -> Upload:
    upload = get_upload(request, upload_id)
    if not is_own(request, upload):
        require_content_access(request)
    return upload


def is_own(request: TenantRequest, upload: Upload) -> bool:
    """Return whether the user uploaded this file. They have it already, so its rows are no secret from them."""
    return not upload.list_key and upload.uploaded_by_id == request.user.pk


def variables_to_fill(tenant: Tenant, name: str, templates: list[str]) -> list[str]:
    """Return the chosen template's variables, but for `email`, which the address column fills."""
    if name not in templates:
        return []
    return [
        variable
        for variable in variables_of(find_template(tenant, name), only_email=True)
        if normalize_heading(variable) != "email"
    ]


@contextmanager
def reworded() -> Iterator[None]:
    """Put a page's words in the refusals that advise an API call."""
    try:
        yield
    except Refusal as refusal:
        field = refusal.problems[0].field
        if message := REWORDED.get((field, refusal.code)):
            raise Invalid(message, field=field if field == "from" else "") from None
        raise


urlpatterns = [
    path("campaigns/", list_campaigns, name="campaigns"),
    path("campaigns/upload/", upload_file, name="campaigns_upload"),
    path("campaigns/upload/<uuid:upload_id>/", review, name="campaigns_review"),
    path("campaigns/upload/<uuid:upload_id>/preview/", preview, name="campaigns_preview"),
    path("campaigns/upload/<uuid:upload_id>/test/", send_test_email, name="campaigns_test"),
    path("campaigns/upload/<uuid:upload_id>/discard/", discard_upload, name="campaigns_discard"),
    path("campaigns/<int:campaign_id>/", show_campaign, name="campaigns_detail"),
    path("campaigns/<int:campaign_id>/pause/", pause, name="campaigns_pause"),
    path("campaigns/<int:campaign_id>/resume/", resume, name="campaigns_resume"),
    path("campaigns/<int:campaign_id>/cancel/", cancel, name="campaigns_cancel"),
]
