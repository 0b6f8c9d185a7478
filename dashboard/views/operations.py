"""The Background work pages: the list of operations, and each one's progress bar, which leads to its result."""

from collections.abc import Callable
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.template.defaultfilters import pluralize
from django.urls import path, reverse
from django_htmx.http import HttpResponseClientRefresh

from campaigns.models import Upload
from dashboard.access import TenantRequest, redirect_to, render_page, tenant_page
from dashboard.forms import form_token, page_of
from dashboard.progress import Progress, progress_context
from jobs.campaigns import find_campaign
from notifykit.core.api.fields import Fields
from operations.kinds import Kind, Run
from operations.models import Operation
from operations.storing import submit, unseal


def start_operation(
    request: TenantRequest, kind: Kind, run: Run, *, subject: str = "", token: str = ""
) -> HttpResponse:
    """Submit the work, and redirect to its progress bar. A form that is sent again goes to the same operation."""
    operation, _ = submit(kind, run, subject=subject, form=token or form_token(request))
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
    if operation.status == Operation.Status.COMPLETED and operation.kind in RESULTS:
        return RESULTS[operation.kind](request, operation, unseal(operation))
    return render_page(request, "operations/detail.html", progress_context(operation))


def with_query(request: TenantRequest, url: str) -> str:
    """Add the request's query to a URL, so that a bulk retry ends at the search that it began from."""
    return f"{url}?{request.GET.urlencode()}" if request.GET else url


def after_check(request: TenantRequest, operation: Operation, result: Fields) -> HttpResponse:
    if not Upload.objects.filter(id=result["upload"]).exists():
        messages.warning(request, "That upload is no longer kept. If you did not send it, choose the file again.")
        return redirect_to(request, "campaigns")
    return redirect_to(request, "campaigns_review", result["upload"])


def after_upload_dry_run(request: TenantRequest, operation: Operation, result: Fields) -> HttpResponse:
    message = f"Rows to mail: {result['valid']:,}. Bad rows: {result['invalid']:,}. It was a dry run, and sent nothing."
    return redirect_to(request, "operations", message=message)


def after_send(request: TenantRequest, operation: Operation, result: Fields) -> HttpResponse:
    count = result["queued"]
    message = f"{'Scheduled' if result.get('scheduled') else 'Queued'} {count:,} email{pluralize(count)}."
    return redirect_to(
        request, "campaigns_detail", find_campaign(request.tenant, operation.subject).id, message=message
    )


def after_cancel(request: TenantRequest, operation: Operation, result: Fields) -> HttpResponse:
    message = f"Cancelled {result['count']:,} job{pluralize(result['count'])}."
    return redirect_to(
        request, "campaigns_detail", find_campaign(request.tenant, operation.subject).id, message=message
    )


def after_retry(request: TenantRequest, operation: Operation, result: Fields) -> HttpResponse:
    messages.success(request, f"{result['count']:,} job{pluralize(result['count'])} will be tried again.")
    jobs = reverse("jobs", args=[request.tenant.id])
    return redirect(f"{jobs}?test=1" if operation.test and not request.GET else with_query(request, jobs))


def after_retry_dry_run(request: TenantRequest, operation: Operation, result: Fields) -> HttpResponse:
    message = f"Jobs that could be retried: {result['count']:,}. It was a dry run, and retried none."
    return redirect_to(request, "operations", message=message)


def after_replay(request: TenantRequest, operation: Operation, result: Fields) -> HttpResponse:
    count = result["count"]
    message = f"{count:,} event{pluralize(count)} will be tried again." if count else "There is nothing to replay."
    if not request.tenant.endpoints.filter(id=operation.subject).exists():
        return redirect_to(request, "endpoints", message=f"Replayed {count:,}. The endpoint has since been deleted.")
    return redirect_to(request, "endpoints_detail", operation.subject, message=message)


def after_erasure(request: TenantRequest, operation: Operation, result: Fields) -> HttpResponse:
    message = "Erased. Jobs found: {jobs:,}. Cancelled: {cancelled:,}. Still going to others: {keptForOthers:,}."
    return redirect_to(request, "suppressions", message=message.format_map(result))


# Where each kind of operation redirects to once it has completed.
RESULTS: dict[str, Callable[[TenantRequest, Operation, Fields], HttpResponse]] = {
    "upload_check": after_check,
    "upload_dry_run": after_upload_dry_run,
    "upload_send": after_send,
    "upload": after_send,
    "cancel": after_cancel,
    "retry": after_retry,
    "retry_dry_run": after_retry_dry_run,
    "replay": after_replay,
    "erasure": after_erasure,
}


urlpatterns = [
    path("operations/", list_operations, name="operations"),
    path("operations/<uuid:operation_id>/", show_operation, name="operations_detail"),
]
