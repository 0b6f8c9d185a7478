from django.db.models import prefetch_related_objects
from django.http import HttpResponse
from django.urls import reverse

from dashboard.access import TenantRequest, go_to, show, tenant_page
from dashboard.cursors import cursor_page, id_in
from dashboard.destinations import places_of
from dashboard.forms import PAGE_SIZE
from dashboard.sections.jobs.filters import SearchForm
from dashboard.sections.operations import start
from jobs.actions import safe_to_retry
from jobs.models import Job, State
from jobs.search import newest_jobs, search_jobs
from jobs.waiting import why_waiting
from notifykit.core.errors import NotFound
from operations.bulk import RETRY, retry_run


@tenant_page
def list_jobs(request: TenantRequest) -> HttpResponse:
    form = SearchForm(request.GET)
    if not form.is_valid():
        return show(request, "jobs/list.html", {"form": form, "test": form.cleaned_data["test"], "filtered": True})
    job_id = id_in(form.cleaned_data["q"])
    if job_id and Job.objects.filter(tenant=request.tenant, id=job_id).exists():
        return go_to(request, "jobs_detail", job_id)
    sender, filters = form.search(request.tenant)
    page = cursor_page(newest_jobs(sender, filters, PAGE_SIZE + 1, before=id_in(request.GET.get("before", ""))))
    prefetch_related_objects(page.rows, "recipients")
    waiting = why_waiting(page.rows)
    places = places_of(request.tenant, (job.destination for job in page.rows))
    context = {
        "form": SearchForm(initial=form.cleaned_data),  # A link may give its times in any zone.
        "test": sender.test,
        "filtered": bool(filters),
        "page": page,
        "rows": [(job, recipients_of(job), places[job.destination], waiting.get(job.id)) for job in page.rows],
        "any_failed": any(job.state == State.FAILED for job in page.rows),
    }
    return show(request, "jobs/list.html", context)


def recipients_of(job: Job) -> list[str]:
    return [recipient.key for recipient in sorted(job.recipients.all(), key=lambda recipient: recipient.id)]


@tenant_page
def retry_matching(request: TenantRequest) -> HttpResponse:
    form = SearchForm(request.GET)
    if not form.is_valid():
        raise NotFound("This search cannot be read, so nothing was retried")
    sender, filters = form.search(request.tenant)
    failed = search_jobs(sender, filters).filter(state=State.FAILED)
    back = f"{reverse('jobs', args=[request.tenant.id])}?{request.GET.urlencode()}"
    if request.method == "POST":
        return start(request, RETRY, retry_run(sender, filters))
    count = safe_to_retry(failed).count()
    context = {"count": count, "left_out": max(0, failed.count() - count), "filters": filters, "test": sender.test}
    return show(request, "jobs/retry.html", {**context, "back": back})
