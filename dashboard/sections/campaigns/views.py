from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.views.decorators.http import require_POST

from campaigns.uploads.queuing import count_unqueued
from dashboard.access import TenantRequest, go_to, show, tenant_page
from dashboard.forms import page_of
from dashboard.sections.campaigns.progress import own_pauses, progress_of
from dashboard.sections.operations import start
from jobs import pauses
from jobs.models import Campaign
from operations.bulk import CANCEL, cancel_run


def find(request: TenantRequest, campaign_id: int) -> Campaign:
    return get_object_or_404(Campaign, tenant=request.tenant, id=campaign_id)


@tenant_page
def list_campaigns(request: TenantRequest) -> HttpResponse:
    page = page_of(request, Campaign.objects.filter(tenant=request.tenant).order_by("-id"))
    return show(request, "campaigns/list.html", {"page": page, "rows": progress_of(request.tenant, list(page))})


@tenant_page
def show_campaign(request: TenantRequest, campaign_id: int) -> HttpResponse:
    [progress] = progress_of(request.tenant, [find(request, campaign_id)])
    campaign = progress.campaign
    context = {"campaign": campaign, "progress": progress, "unqueued": count_unqueued(campaign)}
    return show(request, "campaigns/detail.html", context)


@tenant_page
@require_POST
def pause(request: TenantRequest, campaign_id: int) -> HttpResponse:
    pauses.pause(request.tenant, campaign=find(request, campaign_id).name)
    return go_to(request, "campaigns_detail", campaign_id, saying="Paused. Sends that are in flight will finish.")


@tenant_page
@require_POST
def resume(request: TenantRequest, campaign_id: int) -> HttpResponse:
    for own in own_pauses(find(request, campaign_id)):
        pauses.resume_own(own)
    return go_to(request, "campaigns_detail", campaign_id, saying="Resumed.")


@tenant_page
@require_POST
def cancel(request: TenantRequest, campaign_id: int) -> HttpResponse:
    campaign = find(request, campaign_id)
    return start(request, CANCEL, cancel_run(campaign), subject=campaign.name)
