"""Background work: its list, and each one's progress bar, which leads on to its result."""

from collections.abc import Callable
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.template.defaultfilters import pluralize
from django.urls import path, reverse
from django_htmx.http import HttpResponseClientRefresh

from campaigns.models import Upload
from dashboard.access import TenantRequest, go_to, show, tenant_page
from dashboard.forms import form_token, page_of
from dashboard.progress import Progress, progress_context
from jobs.campaigns import find_campaign
from notifykit.core.api.fields import Fields
from operations.kinds import Kind, Run
from operations.models import Operation
from operations.storing import submit, unseal


def start(request: TenantRequest, kind: Kind, run: Run, *, subject: str = "", token: str = "") -> HttpResponse:
    """Leave the work to a worker, and go to its progress bar. A form that is sent again goes to the same one."""
    operation, _ = submit(kind, run, subject=subject, form=token or form_token(request))
    return redirect(with_query(request, reverse("operations_detail", args=[request.tenant.id, operation.id])))


def with_query(request: TenantRequest, url: str) -> str:
    """Keep the request's query, so that a bulk retry ends at the search that it began from."""
    return f"{url}?{request.GET.urlencode()}" if request.GET else url


@tenant_page
def list_operations(request: TenantRequest) -> HttpResponse:
    page = page_of(request, Operation.objects.filter(tenant=request.tenant).defer("sealed").order_by("-id"))
    return show(request, "operations/list.html", {"page": page, "rows": [Progress(one) for one in page]})


@tenant_page
def show_operation(request: TenantRequest, operation_id: UUID) -> HttpResponse:
    operation = get_object_or_404(Operation, tenant=request.tenant, id=operation_id)
    if operation.finished_at and request.htmx:
        return HttpResponseClientRefresh()
    if operation.status == Operation.Status.COMPLETED and operation.kind in RESULTS:
        return RESULTS[operation.kind](request, operation, unseal(operation))
    return show(request, "operations/detail.html", progress_context(operation))


def checked(request: TenantRequest, operation: Operation, result: Fields) -> HttpResponse:
    if not Upload.objects.filter(id=result["upload"]).exists():
        messages.warning(request, "That upload is no longer kept. If you did not send it, choose the file again.")
        return go_to(request, "campaigns")
    return go_to(request, "campaigns_review", result["upload"])


def dry_run(request: TenantRequest, operation: Operation, result: Fields) -> HttpResponse:
    saying = f"Rows to mail: {result['valid']:,}. Bad rows: {result['invalid']:,}. It was a dry run, and sent nothing."
    return go_to(request, "operations", saying=saying)


def queued(request: TenantRequest, operation: Operation, result: Fields) -> HttpResponse:
    count = result["queued"]
    saying = f"{'Scheduled' if result.get('scheduled') else 'Queued'} {count:,} email{pluralize(count)}."
    return go_to(request, "campaigns_detail", find_campaign(request.tenant, operation.subject).id, saying=saying)


def cancelled(request: TenantRequest, operation: Operation, result: Fields) -> HttpResponse:
    saying = f"Cancelled {result['count']:,} job{pluralize(result['count'])}."
    return go_to(request, "campaigns_detail", find_campaign(request.tenant, operation.subject).id, saying=saying)


def retried(request: TenantRequest, operation: Operation, result: Fields) -> HttpResponse:
    messages.success(request, f"{result['count']:,} job{pluralize(result['count'])} will be tried again.")
    jobs = reverse("jobs", args=[request.tenant.id])
    return redirect(f"{jobs}?test=1" if operation.test and not request.GET else with_query(request, jobs))


def counted(request: TenantRequest, operation: Operation, result: Fields) -> HttpResponse:
    saying = f"Jobs that could be retried: {result['count']:,}. It was a dry run, and retried none."
    return go_to(request, "operations", saying=saying)


def replayed(request: TenantRequest, operation: Operation, result: Fields) -> HttpResponse:
    count = result["count"]
    saying = f"{count:,} event{pluralize(count)} will be tried again." if count else "There is nothing to replay."
    if not request.tenant.endpoints.filter(id=operation.subject).exists():
        return go_to(request, "endpoints", saying=f"Replayed {count:,}. The endpoint has since been deleted.")
    return go_to(request, "endpoints_detail", operation.subject, saying=saying)


def erased(request: TenantRequest, operation: Operation, result: Fields) -> HttpResponse:
    saying = "Erased. Jobs found: {jobs:,}. Cancelled: {cancelled:,}. Still going to others: {keptForOthers:,}."
    return go_to(request, "suppressions", saying=saying.format_map(result))


# Where each kind leads once it has completed.
RESULTS: dict[str, Callable[[TenantRequest, Operation, Fields], HttpResponse]] = {
    "upload_check": checked,
    "upload_dry_run": dry_run,
    "upload_send": queued,
    "upload": queued,
    "cancel": cancelled,
    "retry": retried,
    "retry_dry_run": counted,
    "replay": replayed,
    "erasure": erased,
}

urlpatterns = [
    path("operations/", list_operations, name="operations"),
    path("operations/<uuid:operation_id>/", show_operation, name="operations_detail"),
]
