"""The Jobs pages: searching, retrying a search, and one job with its timeline and its buttons."""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from django import forms
from django.db.models import prefetch_related_objects
from django.http import HttpResponse
from django.urls import path, reverse

from dashboard.access import TenantRequest, View, redirect_to, render_page, tenant_action, tenant_page
from dashboard.destinations import describe_destinations
from dashboard.forms import PAGE_SIZE, cursor_page, datetime_field, filled_fields, optional_choice
from dashboard.previews import preview_response
from dashboard.views.operations import start_operation
from jobs import actions
from jobs.channels import CHANNELS, Caller
from jobs.content import describe, shown_parts
from jobs.models import HEAD, STATES_BY_STATUS, Content, DeliveryLog, Job, JobEvent, Pause, State
from jobs.monitoring.waiting import Waiting, why_waiting
from jobs.outcomes import UNKNOWN_OUTCOME
from jobs.pauses import visible_pauses
from jobs.recipients import recipient_statuses
from jobs.search import filter_for_text, newest_jobs, search_jobs
from jobs.time_limit import limit_in_words
from notifykit.core.api.fields import Fields
from notifykit.core.errors import NotFound
from notifykit.core.ids import parse_id
from operations.bulk import RETRY, retry_run
from providers.channel import provider_channels
from tenants.models import Tenant


class SearchForm(forms.Form):
    q = forms.CharField(
        label="Search",
        max_length=320,
        required=False,
        widget=forms.SearchInput({"placeholder": "Recipient, job id or campaign"}),
    )
    status = optional_choice(STATES_BY_STATUS)
    type = optional_choice(CHANNELS)
    campaign = forms.CharField(max_length=100, required=False, widget=forms.TextInput({"placeholder": "Any"}))
    since = datetime_field("From")
    until = datetime_field("Before")
    test = forms.BooleanField(required=False, widget=forms.HiddenInput)

    def search(self, tenant: Tenant) -> tuple[Caller, Fields]:
        """Return the arguments that a valid form makes for `jobs.search`."""
        filters = filled_fields(self)
        caller = Caller(tenant, filters.pop("test"))
        text = filters.pop("q", "")
        if text and text != filters.get("campaign"):
            filters |= {"recipient": text} if "campaign" in filters else filter_for_text(caller, text)
        return caller, filters


class TimelineEntry(NamedTuple):
    """An attempt's log, an event, or with neither, the job's end."""

    time: datetime
    log: DeliveryLog | None = None
    event: JobEvent | None = None
    same_since: datetime | None = None


@tenant_page
def list_jobs(request: TenantRequest) -> HttpResponse:
    form = SearchForm(request.GET)
    if not form.is_valid():
        test = form.cleaned_data["test"]
        return render_page(request, "jobs/list.html", {"form": form, "test": test, "filtered": True})
    job_id = parse_id(form.cleaned_data["q"])
    if job_id and Job.objects.filter(tenant=request.tenant, id=job_id).exists():
        return redirect_to(request, "jobs_detail", job_id)
    caller, filters = form.search(request.tenant)
    before = parse_id(request.GET.get("before", ""))
    page = cursor_page(newest_jobs(caller, filters, PAGE_SIZE + 1, before=before))
    prefetch_related_objects(page.rows, "recipients")
    waiting = why_waiting(page.rows)
    destinations = describe_destinations(request.tenant, (job.destination for job in page.rows))
    context = {
        "form": SearchForm(initial=form.cleaned_data),  # A link may give its times in any zone.
        "test": caller.test,
        "filtered": bool(filters),
        "page": page,
        "rows": [(job, recipients_of(job), destinations[job.destination], waiting.get(job.id)) for job in page.rows],
        "any_failed": any(job.state == State.FAILED for job in page.rows),
    }
    return render_page(request, "jobs/list.html", context)


@tenant_page
def retry_matching(request: TenantRequest) -> HttpResponse:
    form = SearchForm(request.GET)
    if not form.is_valid():
        raise NotFound("This search cannot be read, so nothing was retried")
    caller, filters = form.search(request.tenant)
    if request.method == "POST":
        return start_operation(request, RETRY, retry_run(caller, filters))
    failed = search_jobs(caller, filters).filter(state=State.FAILED)
    back = reverse("jobs", args=[request.tenant.id], query=request.GET)
    count = actions.safe_to_retry(failed).count()
    context = {"count": count, "left_out": max(0, failed.count() - count), "filters": filters, "test": caller.test}
    return render_page(request, "jobs/retry.html", {**context, "back": back})


@tenant_page
def show_job(request: TenantRequest, job_id: UUID) -> HttpResponse:
    job = get_job(request, job_id)
    waiting = why_waiting([job]).get(job.id)
    context = {
        "job": job,
        "channel": CHANNELS[job.channel],
        "uses_providers": CHANNELS[job.channel] in provider_channels(),
        "recipients": recipients_of(job),
        "statuses": recipient_statuses(job),
        "time_limit": limit_in_words(),
        "destination": describe_destinations(request.tenant, [job.destination])[job.destination],
        "timeline": timeline_of(job),
        "waiting": waiting,
        "cause": waiting and blocker_of(job, waiting),
        "may_have_arrived": job.error_code == UNKNOWN_OUTCOME,
        "erased": not Content.objects.filter(job=job).exists(),
        "payload": None if request.htmx else describe(job),  # A refresh leaves the content as it is.
    }
    return render_page(request, "jobs/detail.html", context)


@tenant_page
def preview(request: TenantRequest, job_id: UUID) -> HttpResponse:
    job = get_job(request, job_id)
    if (parts := shown_parts(job)) is None:
        raise NotFound("This job has no content to show")
    return preview_response(job.channel, parts.body)


def job_button(action: Callable[[Job], object], message: str) -> View:
    """Return the view behind one of a job's buttons."""

    def view(request: TenantRequest, job_id: UUID) -> HttpResponse:
        action(get_job(request, job_id))
        return redirect_to(request, "jobs_detail", job_id, message=message)

    return tenant_action(view)


retry = job_button(actions.retry_job, "The job will be tried again.")
send_now = job_button(actions.send_now, "The job is due now.")
cancel = job_button(actions.cancel_job, "Cancelled. The job will not be sent.")
dismiss = job_button(actions.dismiss_job, "Dismissed. The job will be purged with its history.")


def recipients_of(job: Job) -> list[str]:
    return [recipient.key for recipient in sorted(job.recipients.all(), key=lambda recipient: recipient.id)]


def timeline_of(job: Job) -> list[TimelineEntry]:
    """Return what has happened to a job since it was accepted, oldest first."""
    entries = collapse_repeats(job.logs.all())
    if job.finished_at:
        entries.append(TimelineEntry(job.finished_at))
    # A provider's clock can put a delivery just before the attempt that caused it was recorded.
    sent_at = max((entry.time for entry in entries), default=None) if job.state == State.COMPLETED else None
    for event in job.events.all():
        time = max(event.occurred_at, sent_at) if sent_at else event.occurred_at
        entries.append(TimelineEntry(time, event=event))
    return sorted(entries, key=lambda entry: entry.time)


def collapse_repeats(logs: Iterable[DeliveryLog]) -> list[TimelineEntry]:
    """Fold the tries of one attempt that failed alike, as in an outage, into the last of them."""
    entries: dict[object, TimelineEntry] = {}
    for log in logs:
        failure = (log.attempt, log.provider_name, log.error_message, log.excerpt)
        key = log.id if log.accepted or log.unknown else failure
        earlier = entries.get(key)
        same_since = earlier and (earlier.same_since or earlier.time)
        entries[key] = TimelineEntry(log.created_at, log=log, same_since=same_since)
    return list(entries.values())


def blocker_of(job: Job, waiting: Waiting) -> Pause | Job | None:
    """Return the pause or the earlier job that a waiting job is held by."""
    match waiting.reason:
        case "paused":
            pauses = visible_pauses(job.tenant).filter(channel__in=("", job.channel), campaign__in=("", job.campaign))
            return pauses.filter(destination__in=("", job.destination)).first()
        case "ordering":
            return Job.objects.filter(HEAD, tenant=job.tenant_id, test=job.test, ordering_key=job.ordering_key).first()
    return None


def get_job(request: TenantRequest, job_id: UUID) -> Job:
    """Return the tenant's job. Raise `NotFound`, so that a button on a purged job says why it failed."""
    if job := Job.objects.filter(tenant=request.tenant, id=job_id).first():
        return job
    raise NotFound("There is no job with this id")


urlpatterns = [
    path("jobs/", list_jobs, name="jobs"),
    path("jobs/retry/", retry_matching, name="jobs_retry_matching"),
    path("jobs/<uuid:job_id>/", show_job, name="jobs_detail"),
    path("jobs/<uuid:job_id>/preview/", preview, name="jobs_preview"),
    path("jobs/<uuid:job_id>/retry/", retry, name="jobs_retry"),
    path("jobs/<uuid:job_id>/send-now/", send_now, name="jobs_send_now"),
    path("jobs/<uuid:job_id>/cancel/", cancel, name="jobs_cancel"),
    path("jobs/<uuid:job_id>/dismiss/", dismiss, name="jobs_dismiss"),
]
