"""The console's list of failed jobs, the page of any job, and the operation that retries or dismisses a selection."""

from collections.abc import Collection
from typing import Any
from uuid import UUID

from django.contrib import admin, messages
from django.contrib.admin.models import LogEntry
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import URLPattern, path, reverse
from django.utils.formats import date_format
from django.utils.html import format_html, format_html_join
from django.utils.text import Truncator
from django.utils.timezone import localtime
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh

from dashboard.channels import channel_label
from dashboard.progress import progress_context
from dashboard.templatetags.ui import badge, moment
from jobs import actions
from jobs.admin.filters import (
    CappedPaginator,
    CauseFilter,
    ChannelFilter,
    ConsumerFilter,
    DismissedFilter,
    EndpointFilter,
    EventTypeFilter,
    TenantFilter,
)
from jobs.content import describe
from jobs.models import IS_A_FAILURE, DeadLetter, DeliveryLog, Job, destination_of
from jobs.monitoring.waiting import Waiting, why_waiting
from jobs.outcomes import EXPIRED, UNKNOWN_OUTCOME
from notifykit.core.admin import ReadOnly, log_bulk_action
from notifykit.core.api.envelope import to_json
from notifykit.core.api.fields import Fields
from notifykit.core.db.batches import BATCH_SIZE
from notifykit.core.errors import Refusal, TooLarge
from notifykit.core.ids import parse_id
from operations.kinds import Kind, Run, Steps, run_now
from operations.models import Operation
from operations.storing import submit, unfinished, unseal
from providers.routing import ALL_PROVIDERS
from tenants.lifecycle import platform

MAX_SELECTED = 500_000
ID_BYTES = 16
WAITS = {
    "turn": "Waiting for a worker",
    "scheduled": "Scheduled",
    "retry": "Waiting to be tried again",
    "ordering": "Behind another job with its ordering key",
    "paused": "Held by a pause or a suspension",
    "destination_down": "Held, because its destination is down or has asked us to slow down",
    "destination_off": "Held, because its endpoint is switched off",
    "quiet_hours": "Held by its recipient's quiet hours",
}
RETRY_WARNINGS = {
    EXPIRED: "This job has expired. Send it all the same?",
    UNKNOWN_OUTCOME: "This job may have been delivered already. Send it again?",
}


class LogInline(ReadOnly, admin.TabularInline[DeliveryLog, Job]):
    model = DeliveryLog
    fields = ("attempt", "created_at", "provider_name", "status_code", "error_message", "excerpt")
    readonly_fields = ("excerpt",)

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        """Leave out the replies where the content is hidden, because they may quote it."""
        return self.fields[:-1] if obj and why_hidden(obj) else self.fields


@admin.register(DeadLetter)
class DeadLetterAdmin(ReadOnly, admin.ModelAdmin[DeadLetter]):
    list_display = ("job", "tenant_link", "channel_name", "goes_to", "error_code", "error", "failed")
    list_filter = (
        *(TenantFilter, ConsumerFilter, EndpointFilter, EventTypeFilter),
        *(CauseFilter, ChannelFilter, "finished_at", "test", DismissedFilter),
    )
    list_per_page = 50
    search_fields = ("destination", "campaign", "consumer", "event_type", "error_message")
    search_help_text = "Any job's id, or part of a destination, campaign, consumer, event type or error."
    ordering = ("-finished_at", "-id")
    # A full count, or one for each filter, would read every failed job again.
    sortable_by = ()
    paginator = CappedPaginator
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER
    fields = (
        *("current_status", "tenant", "channel_name", "test", "priority", "campaign", "goes_to", "attempts"),
        *("error_code", "error_message", "created_at", "finished_at", "dismissed", "payload"),
    )
    inlines = (LogInline,)
    actions = ("retry", "dismiss")

    def get_queryset(self, request: HttpRequest) -> QuerySet[DeadLetter]:
        return DeadLetter.objects.filter(IS_A_FAILURE).prefetch_related("tenant")

    def get_object(self, request: HttpRequest, object_id: str, from_field: str | None = None) -> DeadLetter | None:
        """Find a job in any state, so that its page outlasts a retry."""
        job_id = parse_id(object_id)
        return DeadLetter.objects.filter(id=job_id).first() if job_id else None

    def get_search_results(self, request: HttpRequest, queryset: Any, search_term: str) -> tuple[Any, bool]:
        if job_id := parse_id(search_term.strip()):
            return queryset.filter(id=job_id), False
        return super().get_search_results(request, queryset, search_term)

    def has_act_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("jobs.change_deadletter")

    def job(self, job: Job) -> str:
        return f"…{job.id.hex[-8:]}"

    @admin.display(description="Tenant")
    def tenant_link(self, job: Job) -> str:
        return format_html('<a href="?tenant={}">{}</a>', job.tenant_id, job.tenant)

    @admin.display(description="Channel")
    def channel_name(self, job: Job) -> str:
        return channel_label(job.channel)

    @admin.display(description="Destination")
    def goes_to(self, job: Job) -> str:
        """Return its destination, or an event's labels as links to the tenant's failures that share them."""
        if not job.endpoint_id:
            return "Any of its providers" if job.destination == ALL_PROVIDERS else job.destination
        labels = {
            "endpoint_id": destination_of(job.endpoint_id),
            "consumer": job.consumer and f"Consumer {job.consumer}",
            "event_type": job.event_type,
        }

        def url(name: str) -> str:
            query = {"tenant": str(job.tenant_id), name: getattr(job, name)}
            return reverse("admin:jobs_deadletter_changelist", query=query)

        return format_html_join(
            "", '<div><a href="{}">{}</a></div>', [(url(name), text) for name, text in labels.items() if text]
        )

    def failed(self, job: Job) -> str:
        return date_format(localtime(job.finished_at), "j M, H:i") if job.finished_at else ""

    def error(self, job: Job) -> str:
        return Truncator(job.error_message).chars(100)

    @admin.display(description="Status")
    def current_status(self, job: Job) -> str:
        if not (waiting := why_waiting([job]).get(job.id)):
            return badge(job.shown_status)
        if waiting.paused:
            waiting = Waiting("paused")  # Its schedule is not what decides.
        until = format_html(", until {}", moment(waiting.until, "seconds")) if waiting.until else ""
        return format_html("{} {}{}. {}", badge(job.status), WAITS[waiting.reason], until, waiting.detail)

    @admin.display(description="Content")
    def payload(self, job: Job) -> str:
        if reason := why_hidden(job):
            return reason
        payload = describe(job, for_operator=True)
        if payload is None:
            return "Erased"
        shown = {name: value if isinstance(value, str) else to_json(value) for name, value in payload.items() if value}
        return format_html("<pre>{}</pre>", "\n".join(f"{name}: {text}" for name, text in shown.items()))

    @admin.action(description="Retry the selected jobs", permissions=["act"])
    def retry(self, request: HttpRequest, jobs: QuerySet[Job]) -> HttpResponse | None:
        return self.act(request, "retry", "Retried", jobs)

    @admin.action(description="Dismiss the selected jobs", permissions=["act"])
    def dismiss(self, request: HttpRequest, jobs: QuerySet[Job]) -> HttpResponse | None:
        return self.act(request, "dismiss", "Dismissed", jobs)

    def act(self, request: HttpRequest, action: str, done: str, jobs: QuerySet[Job]) -> HttpResponse | None:
        """Act on one batch at once, and leave a larger selection to a worker."""
        selection = describe_selection(request)
        try:
            run = selection_run(action, jobs, selection)
            with transaction.atomic():
                # The entry is written first, so that an action that is cut short is in the log too.
                entry = log_bulk_action(request, DeadLetter, "Failed jobs", f"{done} some of {selection}")
                run.checkpoint["entry"] = entry.id
                if (run.total or 0) <= BATCH_SIZE:
                    self.show_result(request, run_now(BULK_ACTION, run))
                    return None
                operation, _ = submit(BULK_ACTION, run)
        except Refusal as refusal:
            self.message_user(request, str(refusal), messages.ERROR)
            return None
        return redirect("admin:bulk_action", operation.id)

    def show_result(self, request: HttpRequest, result: Fields) -> None:
        self.message_user(request, result["message"])
        if result["left"]:
            left = (
                f"Left {result['left']:,}. A job whose content or endpoint is gone cannot be retried. One that "
                "expired, or that may have been delivered and must not be sent twice, is retried only when it is "
                "selected alone."
            )
            self.message_user(request, left, messages.WARNING)

    def get_urls(self) -> list[URLPattern]:
        guarded = self.admin_site.admin_view
        return [
            path("progress/<uuid:operation_id>/", guarded(self.show_progress), name="bulk_action"),
            path("<uuid:job_id>/retry/", guarded(require_POST(self.retry_one)), name="retry_job"),
            *super().get_urls(),
        ]

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        job = context["original"]
        is_retryable = Job.objects.filter(actions.RETRYABLE, id=job.id).exists()
        context["can_retry"] = is_retryable and self.has_act_permission(request)
        context["retry_warning"] = RETRY_WARNINGS.get(job.error_code, "")
        return super().render_change_form(request, context, *args, **kwargs)

    def retry_one(self, request: HttpRequest, job_id: UUID) -> HttpResponse:
        if not self.has_act_permission(request):
            raise PermissionDenied
        job = get_object_or_404(DeadLetter, id=job_id)
        try:
            with transaction.atomic():
                actions.retry_job(job)
                self.log_change(request, job, "Retried")
        except Refusal as refusal:
            self.message_user(request, str(refusal), messages.ERROR)
        else:
            self.message_user(request, "Retried.", messages.SUCCESS)
        return redirect("admin:jobs_deadletter_change", job.id)

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> HttpResponse:
        if self.has_view_permission(request) and (job_id := parse_id(request.GET.get("q", "").strip())):
            if not (job := Job.objects.filter(id=job_id).first()):
                self.message_user(request, "No job has this id. It may have been purged.", messages.WARNING)
            elif not job.is_a_failure or job.dismissed:  # The list would not show it.
                return redirect("admin:jobs_deadletter_change", job_id)
        if request.method == "GET" and self.has_act_permission(request):
            for operation_id in unfinished().filter(kind=BULK_ACTION.name).values_list("id", flat=True):
                url = reverse("admin:bulk_action", args=[operation_id])
                self.message_user(request, format_html('A bulk action has yet to finish. <a href="{}">See it</a>', url))
        return super().changelist_view(request, extra_context)

    def show_progress(self, request: HttpRequest, operation_id: UUID) -> HttpResponse:
        if not self.has_act_permission(request):
            raise PermissionDenied
        operation = get_object_or_404(Operation, kind=BULK_ACTION.name, id=operation_id)
        context = progress_context(operation)
        if not operation.finished_at:
            context |= {**self.admin_site.each_context(request), "title": context["progress"].title}
            return render(request, "admin/operation.html", context)
        if "HX-Request" in request.headers:
            return HttpResponseClientRefresh()
        if context["error"]:
            self.message_user(request, context["error"], messages.ERROR)
        else:
            self.show_result(request, unseal(operation))
        return redirect("admin:jobs_deadletter_changelist")


def why_hidden(job: Job) -> str | None:
    """Return why the operator may not see a job's content, or None if they may."""
    if job.sensitive:
        return "It is sensitive, so it is never shown."
    return None if job.is_a_failure else "Only the content of a failed job is shown."


def selection_run(action: str, jobs: QuerySet[Job], selection: str) -> Run:
    """Return the operation's input. Its file holds the jobs' ids, since the list's filters exist only in a request."""
    selected = jobs.order_by().values_list("id", flat=True)[: MAX_SELECTED + 1]
    ids = b"".join(job_id.bytes for job_id in selected.iterator(chunk_size=10_000))
    if len(ids) > MAX_SELECTED * ID_BYTES:
        raise TooLarge(f"At most {MAX_SELECTED:,} jobs can be selected at once. Narrow the list with a filter.")
    return Run(platform(), {"action": action, "selection": selection}, ids, total=len(ids) // ID_BYTES)


def act_on_selection(run: Run) -> Steps[Fields]:
    """Retry or dismiss the jobs in batches, then complete the console's log entry, whose id is in the checkpoint."""
    total, retrying = len(run.file) // ID_BYTES, run.fields["action"] == "retry"
    run.enter("retrying" if retrying else "dismissing", lambda: total)
    count = run.checkpoint.get("count", 0)
    while run.done < total:
        positions = range(run.done, min(run.done + BATCH_SIZE, total))
        ids = [UUID(bytes=run.file[index * ID_BYTES : (index + 1) * ID_BYTES]) for index in positions]
        with transaction.atomic():
            if retrying:
                count += retry_batch(run, ids, alone=total == 1)
            else:
                count += actions.dismiss(ids)
            run.done, run.checkpoint["count"] = positions.stop, count
            run.save()
        yield
    done = "Retried" if retrying else "Dismissed"
    with transaction.atomic():  # SQLite's writers queue only for transactions.
        entry = LogEntry.objects.filter(id=run.checkpoint["entry"])
        entry.update(change_message=f"{done} {count:,} of {run.fields['selection']}")
    return {"message": f"{done} {count:,}.", "left": total - count if retrying else 0}


def retry_batch(run: Run, ids: Collection[UUID], *, alone: bool) -> int:
    jobs = Job.objects.filter(id__in=ids).exclude(finished_at__gt=run.asked_at)
    return actions.retry(list((jobs if alone else actions.safe_to_retry(jobs)).values_list("id", flat=True)))


def describe_selection(request: HttpRequest) -> str:
    if request.POST.get("select_across", "0") == "0":
        return ", ".join(request.POST.getlist("_selected_action"))
    filters = ", ".join(f"{name}={value}" for name, value in request.GET.items())
    return f"all with {filters}" if filters else "all"


BULK_ACTION = Kind("console", act_on_selection)  # The platform owns it, as the jobs may be any tenant's.
