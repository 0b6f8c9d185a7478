from uuid import UUID

from django.http import HttpResponse
from django.views.decorators.http import require_POST

from dashboard.access import TenantRequest, go_to, show, tenant_page
from dashboard.destinations import places_of
from dashboard.previews import preview_of
from dashboard.sections.jobs.listing import recipients_of
from dashboard.sections.jobs.timeline import cause_of, timeline_of
from jobs import actions
from jobs.content import describe
from jobs.models import Content, Job
from jobs.recipients import recipient_statuses
from jobs.time_limit import limit_in_words
from jobs.transitions import UNKNOWN_OUTCOME
from jobs.waiting import why_waiting
from notifykit.core.errors import NotFound
from tenants.tenants import PLATFORM_ID


def job_of(request: TenantRequest, job_id: UUID) -> Job:
    if job := Job.objects.filter(tenant=request.tenant, id=job_id).first():
        return job
    raise NotFound("There is no job with this id")


@tenant_page
def show_job(request: TenantRequest, job_id: UUID) -> HttpResponse:
    job = job_of(request, job_id)
    waiting = why_waiting([job]).get(job.id)
    context = {
        "job": job,
        "recipients": recipients_of(job),
        "statuses": recipient_statuses(job),
        "time_limit": limit_in_words(),
        "place": places_of(request.tenant, [job.destination])[job.destination],
        "timeline": timeline_of(job),
        "waiting": waiting,
        "cause": waiting and cause_of(job, waiting),
        "may_have_arrived": job.error_code == UNKNOWN_OUTCOME,
        "erased": not Content.objects.filter(job=job).exists(),
        "is_platform": job.tenant_id == PLATFORM_ID,
        "payload": None if request.htmx else describe(job),  # A refresh leaves the content as it is.
    }
    return show(request, "jobs/detail.html", context)


@tenant_page
def preview(request: TenantRequest, job_id: UUID) -> HttpResponse:
    job = job_of(request, job_id)
    content = Content.objects.filter(job=job).first()
    if content is None or job.channel != "email" or job.tenant_id == PLATFORM_ID:
        raise NotFound("This job has no email to show")
    return preview_of(bytes(content.body))


@tenant_page
@require_POST
def retry(request: TenantRequest, job_id: UUID) -> HttpResponse:
    actions.retry_job(job_of(request, job_id))
    return go_to(request, "jobs_detail", job_id, saying="The job will be tried again.")


@tenant_page
@require_POST
def send_now(request: TenantRequest, job_id: UUID) -> HttpResponse:
    actions.send_now(job_of(request, job_id))
    return go_to(request, "jobs_detail", job_id, saying="The job is due now.")


@tenant_page
@require_POST
def cancel(request: TenantRequest, job_id: UUID) -> HttpResponse:
    actions.cancel_job(job_of(request, job_id))
    return go_to(request, "jobs_detail", job_id, saying="Cancelled. The job will not be sent.")


@tenant_page
@require_POST
def dismiss(request: TenantRequest, job_id: UUID) -> HttpResponse:
    actions.dismiss_job(job_of(request, job_id))
    return go_to(request, "jobs_detail", job_id, saying="Dismissed. The job will be purged with its history.")
