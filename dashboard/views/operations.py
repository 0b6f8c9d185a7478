"""The Background work pages: the list of operations, and each one's progress bar, which leads to its result."""

from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.template.defaultfilters import pluralize
from django.urls import path, reverse
from django_htmx.http import HttpResponseClientRefresh

from campaigns.models import Upload
from dashboard.access import TenantRequest, redirect_to, render_page, tenant_page
from dashboard.forms import page_of
from dashboard.progress import Progress, progress_context
from jobs.campaigns import find_campaign
from operations.kinds import Kind, Run
from operations.models import Operation
from operations.storing import submit, unseal

ERASED = "Erased. Jobs found: {jobs:,}. Cancelled: {cancelled:,}. Still going to others: {keptForOthers:,}."
NOTHING_TO_ERASE = (
    "Nothing matched among your jobs: none is to that address, or mentions it. If you expected some, check its "
    "spelling. Any other record of it, such as a subscriber or a suppression, no longer shows it."
)


def start_operation(
    request: TenantRequest, kind: Kind, run: Run, *, subject: str = "", token: str = ""
) -> HttpResponse:
    """Submit the work, and redirect to its progress bar. The same work and `token` go to the same operation."""
    operation, _ = submit(kind, run, subject=subject, form=token)
    return redirect(with_query(request, reverse("operations_detail", args=[request.tenant.id, operation.id])))


@tenant_page
def list_operations(request: TenantRequest) -> HttpResponse:
    page = page_of(request, Operation.objects.filter(tenant=request.tenant).defer("sealed").order_by("-id"))
    return render_page(request, "operations/list.html", {"page": page, "rows": list(map(Progress, page))})


@tenant_page
def show_operation(request: TenantRequest, operation_id: UUID) -> HttpResponse:
    operation = get_object_or_404(Operation, tenant=request.tenant, id=operation_id)
    if operation.finished_at and request.htmx:
        return HttpResponseClientRefresh()
    if operation.status == Operation.Status.COMPLETED and (response := redirect_to_result(request, operation)):
        return response
    if operation.status == Operation.Status.FAILED and operation.kind == "subscriber_import":
        error = unseal(operation)
        if error["code"] == "invalid_rows":
            return render_page(request, "subscribers/refused.html", {"rows": error["details"][1:]})
    return render_page(request, "operations/detail.html", progress_context(operation))


def with_query(request: TenantRequest, url: str) -> str:
    """Add the request's query to a URL, so that a bulk retry ends at the search that it began from."""
    return f"{url}?{request.GET.urlencode()}" if request.GET else url


def redirect_to_result(request: TenantRequest, operation: Operation) -> HttpResponse | None:
    """Redirect to the page that shows what a completed operation did, if its kind has one."""
    result = unseal(operation)
    match operation.kind:
        case "upload_check":
            if Upload.objects.filter(id=result["upload"]).exists():
                return redirect_to(request, "campaigns_review", result["upload"])
            messages.warning(request, "That upload is no longer kept. If you did not send it, choose the file again.")
            return redirect_to(request, "campaigns")
        case "upload_dry_run":
            message = "Rows to mail: {valid:,}. Bad rows: {invalid:,}. It was a dry run, and sent nothing."
            return redirect_to(request, "operations", message=message.format_map(result))
        case "upload" | "upload_send":
            message = f"{'Scheduled' if result.get('scheduled') else 'Queued'} {counted(result['queued'], 'email')}."
            return redirect_to_campaign(request, operation.subject, message)
        case "cancel":
            return redirect_to_campaign(request, operation.subject, f"Cancelled {counted(result['count'], 'job')}.")
        case "retry":
            messages.success(request, f"{counted(result['count'], 'job')} will be tried again.")
            jobs = reverse("jobs", args=[request.tenant.id])
            return redirect(f"{jobs}?test=1" if operation.test and not request.GET else with_query(request, jobs))
        case "retry_dry_run":
            message = f"Jobs that could be retried: {result['count']:,}. It was a dry run, and retried none."
            return redirect_to(request, "operations", message=message)
        case "replay":
            return redirect_to_endpoint(request, operation.subject, result["count"])
        case "erasure" if not result["jobs"]:
            messages.warning(request, NOTHING_TO_ERASE)
            return redirect_to(request, "suppressions")
        case "erasure":
            return redirect_to(request, "suppressions", message=ERASED.format_map(result))
        case "subscriber_erasure":
            return redirect_to(request, "subscribers", message=ERASED.format_map(result))
        case "subscriber_import" | "subscriber_import_dry_run":
            context = {"report": result, "dry_run": operation.kind.endswith("_dry_run")}
            return render_page(request, "subscribers/imported.html", context)
    return None


def redirect_to_campaign(request: TenantRequest, name: str, message: str) -> HttpResponse:
    return redirect_to(request, "campaigns_detail", find_campaign(request.tenant, name).id, message=message)


def redirect_to_endpoint(request: TenantRequest, endpoint_id: str, replayed: int) -> HttpResponse:
    if not request.tenant.endpoints.filter(id=endpoint_id).exists():
        return redirect_to(request, "endpoints", message=f"Replayed {replayed:,}. The endpoint has since been deleted.")
    message = f"{counted(replayed, 'event')} will be tried again." if replayed else "There is nothing to replay."
    return redirect_to(request, "endpoints_detail", endpoint_id, message=message)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{pluralize(count)}"


urlpatterns = [
    path("operations/", list_operations, name="operations"),
    path("operations/<uuid:operation_id>/", show_operation, name="operations_detail"),
]
