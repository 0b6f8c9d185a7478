from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from django import forms
from django.conf import settings
from django.db.models import Q, QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import path
from django.utils import timezone
from django.views.decorators.http import require_POST

from campaigns.models import Upload
from campaigns.queuing import count_unqueued, discard
from campaigns.reading import MAX_ROWS, UploadFields, check_first_row
from campaigns.uploads import CHECK, SEND, send_run
from content.library import current_templates
from dashboard.access import TenantRequest, go_to, show, tenant_page
from dashboard.forms import filled, page_of, posted, refusals_on
from dashboard.previews import HEADERS
from dashboard.views.operations import start
from emails.message import CHANNEL
from jobs import pauses
from jobs.campaigns import count_jobs, find_campaign
from jobs.models import Campaign, Pause
from jobs.options import MAX_YEARS_AHEAD, is_too_far_ahead
from notifykit.core.api.fields import Fields, validated
from notifykit.core.errors import Invalid, NotFound, Refusal
from operations.bulk import CANCEL, cancel_run
from operations.kinds import Run
from providers.base import SENDER_REFUSED
from recipients.suppressions.files import read_upload
from tenants.limits import check_rate
from tenants.models import Tenant

ENDINGS = ("completed", "failed", "cancelled")


@dataclass(frozen=True)
class Progress:
    campaign: Campaign
    counts: dict[str, int]
    pauses: list[Pause]

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    @property
    def ended(self) -> int:
        return sum(self.counts[status] for status in ENDINGS)

    @property
    def percent(self) -> int:
        return 100 * self.ended // self.total if self.total else 100

    @property
    def segments(self) -> list[tuple[str, str, str]]:
        """Each ending's part of the bar: its status, where it starts and how wide it is."""
        segments, before = [], 0
        for status in ENDINGS:
            if count := self.counts[status]:
                segments.append((status, f"{before / self.total:.2%}", f"{count / self.total:.2%}"))
                before += count
        return segments

    @property
    def status(self) -> str:
        if self.ended == self.total:
            return "cancelled" if 0 < self.counts["cancelled"] == self.total else "finished"
        if any(pause.by == Pause.By.CANCELLING for pause in self.pauses):
            return "cancelling"
        return "paused" if any(not pause.channel and not pause.destination for pause in self.pauses) else "active"

    @property
    def can_resume(self) -> bool:
        return any(pause.by == Pause.By.TENANT and pause.campaign for pause in self.pauses)

    @property
    def has_other_pauses(self) -> bool:
        """Those that its own Resume button would not lift."""
        return any(pause.by == Pause.By.OPERATOR or not pause.campaign for pause in self.pauses)


def progress_of(tenant: Tenant, campaigns: Sequence[Campaign]) -> list[Progress]:
    names = [campaign.name for campaign in campaigns]
    counts = count_jobs(tenant, names)
    pauses = list(Pause.objects.filter(Q(tenant=tenant) | Q(tenant=None), campaign__in=["", *names]))
    return [
        Progress(one, counts[one.name], [pause for pause in pauses if pause.campaign in ("", one.name)])
        for one in campaigns
    ]


def own_pauses(campaign: Campaign) -> QuerySet[Pause]:
    return Pause.objects.filter(tenant=campaign.tenant_id, campaign=campaign.name, by=Pause.By.TENANT)


def find_campaign_by_id(request: TenantRequest, campaign_id: int) -> Campaign:
    return get_object_or_404(Campaign, tenant=request.tenant, id=campaign_id)


@tenant_page
def list_campaigns(request: TenantRequest) -> HttpResponse:
    page = page_of(request, Campaign.objects.filter(tenant=request.tenant).order_by("-id"))
    return show(request, "campaigns/list.html", {"page": page, "rows": progress_of(request.tenant, list(page))})


@tenant_page
def show_campaign(request: TenantRequest, campaign_id: int) -> HttpResponse:
    [progress] = progress_of(request.tenant, [find_campaign_by_id(request, campaign_id)])
    campaign = progress.campaign
    context = {"campaign": campaign, "progress": progress, "unqueued": count_unqueued(campaign)}
    return show(request, "campaigns/detail.html", context)


@tenant_page
@require_POST
def pause(request: TenantRequest, campaign_id: int) -> HttpResponse:
    pauses.pause(request.tenant, campaign=find_campaign_by_id(request, campaign_id).name)
    return go_to(request, "campaigns_detail", campaign_id, saying="Paused. Sends that are in flight will finish.")


@tenant_page
@require_POST
def resume(request: TenantRequest, campaign_id: int) -> HttpResponse:
    for own in own_pauses(find_campaign_by_id(request, campaign_id)):
        pauses.resume_own(own)
    return go_to(request, "campaigns_detail", campaign_id, saying="Resumed.")


@tenant_page
@require_POST
def cancel(request: TenantRequest, campaign_id: int) -> HttpResponse:
    campaign = find_campaign_by_id(request, campaign_id)
    return start(request, CANCEL, cancel_run(campaign), subject=campaign.name)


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


def find_upload(request: TenantRequest, upload_id: UUID) -> Upload:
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
        "lacks_provider": request.tenant.limits.own_providers
        and not request.tenant.providers.filter(channel=CHANNEL).exists(),
        "lacks_https": not settings.PUBLIC_URL.startswith("https://"),
    }
    return show(request, "campaigns/upload.html", {"form": form, "templates": templates, **lacks})


def check_start(request: TenantRequest, fields: Fields, content: bytes) -> None:
    """Raise the refusals that are quick to find_upload, so that they land on the form."""
    try:
        check_first_row(request.tenant, fields, content)
    except Refusal as refusal:
        if message := REWORDED.get((field := refusal.problems[0].field, refusal.code)):
            raise Invalid(message, field=field if field == "from" else "") from None
        raise


@tenant_page
def review(request: TenantRequest, upload_id: UUID) -> HttpResponse:
    upload, form = find_upload(request, upload_id), SendForm(request)
    if form.is_valid():
        with refusals_on(form):
            run = send_run(upload, form.cleaned_data["send_at"])
            return start(request, SEND, run, subject=upload.campaign, token=str(upload.id))
    if upload.accepted_at:
        return go_to(request, "campaigns_detail", find_campaign(request.tenant, upload.campaign).id)
    return show(request, "campaigns/review.html", {"upload": upload, "report": upload.report, "form": form})


@tenant_page
def preview(request: TenantRequest, upload_id: UUID) -> HttpResponse:
    if not (first := (find_upload(request, upload_id).report or {}).get("preview")):
        raise NotFound("This upload has no email to show")
    return HttpResponse(first["html"], headers=HEADERS)


@tenant_page
@require_POST
def discard_upload(request: TenantRequest, upload_id: UUID) -> HttpResponse:
    discard(upload := find_upload(request, upload_id))
    return go_to(request, "campaigns", saying="That file was already sent." if upload.accepted_at else "Discarded.")


urlpatterns = [
    path("campaigns/", list_campaigns, name="campaigns"),
    path("campaigns/upload/", upload_file, name="campaigns_upload"),
    path("campaigns/upload/<uuid:upload_id>/", review, name="campaigns_review"),
    path("campaigns/upload/<uuid:upload_id>/preview/", preview, name="campaigns_preview"),
    path("campaigns/upload/<uuid:upload_id>/discard/", discard_upload, name="campaigns_discard"),
    path("campaigns/<int:campaign_id>/", show_campaign, name="campaigns_detail"),
    path("campaigns/<int:campaign_id>/pause/", pause, name="campaigns_pause"),
    path("campaigns/<int:campaign_id>/resume/", resume, name="campaigns_resume"),
    path("campaigns/<int:campaign_id>/cancel/", cancel, name="campaigns_cancel"),
]
