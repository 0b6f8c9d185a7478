from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, NamedTuple
from uuid import UUID

from django import forms
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db.models import prefetch_related_objects
from django.http import HttpResponse
from django.urls import path, reverse
from django.views.decorators.http import require_POST

from dashboard.access import TenantRequest, go_to, show, tenant_page
from dashboard.destinations import places_of
from dashboard.forms import PAGE_SIZE, cursor_page, filled, id_in
from dashboard.previews import preview_of
from dashboard.views.operations import start
from jobs import actions
from jobs.actions import safe_to_retry
from jobs.channels import CHANNELS, Caller
from jobs.content import describe
from jobs.models import HEAD, STATES_BY_STATUS, Content, DeliveryLog, Job, JobEvent, Pause, State
from jobs.monitoring.waiting import Waiting, why_waiting
from jobs.outcomes import UNKNOWN_OUTCOME
from jobs.pauses import visible_pauses
from jobs.recipients import recipient_statuses
from jobs.search import filter_meant_by, newest_jobs, search_jobs
from jobs.time_limit import limit_in_words
from notifykit.core.api.fields import Fields
from notifykit.core.errors import NotFound
from operations.bulk import RETRY, retry_run
from providers.channel import provider_channels
from tenants.lifecycle import PLATFORM_ID
from tenants.models import Tenant


def one_of(names: Any) -> forms.ChoiceField:
    return forms.ChoiceField(choices=[("", "Any"), *((name, name.title()) for name in names)], required=False)


def moment(label: str, *, required: bool = False) -> forms.DateTimeField:
    return forms.DateTimeField(
        label=label,
        required=required,
        widget=forms.DateTimeInput({"type": "datetime-local", "step": 1}, "%Y-%m-%dT%H:%M:%S"),
        validators=[
            MinValueValidator(datetime(1970, 1, 1, tzinfo=UTC), "Give a time after 1970."),
            MaxValueValidator(datetime(9999, 1, 1, tzinfo=UTC), "Give a time before the year 9999."),
        ],
    )


class SearchForm(forms.Form):
    q = forms.CharField(
        label="Search",
        max_length=320,
        required=False,
        widget=forms.SearchInput({"placeholder": "Recipient, job id or campaign"}),
    )
    status = one_of(STATES_BY_STATUS)
    type = one_of(CHANNELS)
    campaign = forms.CharField(max_length=100, required=False, widget=forms.TextInput({"placeholder": "Any"}))
    since = moment("From")
    until = moment("Before")
    test = forms.BooleanField(required=False, widget=forms.HiddenInput)

    def search(self, tenant: Tenant) -> tuple[Caller, Fields]:
        """What a valid form asks of `jobs.search`."""
        filters = filled(self)
        sender = Caller(tenant, filters.pop("test"))
        if (text := filters.pop("q", "")) and text != filters.get("campaign"):
            filters |= {"recipient": text} if "campaign" in filters else filter_meant_by(sender, text)
        return sender, filters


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


# What has happened to a job, and what holds it now.


class Entry(NamedTuple):
    at: datetime
    log: DeliveryLog | None = None
    event: JobEvent | None = None
    same_since: datetime | None = None


def timeline_of(job: Job) -> list[Entry]:
    """Between its acceptance and now. An entry with neither a log nor an event is its end."""
    entries = without_repeats(job.logs.all())
    if job.finished_at:
        entries.append(Entry(job.finished_at))
    # A provider's clock can put a delivery just before the attempt that caused it was recorded.
    sent_at = max((entry.at for entry in entries), default=None) if job.state == State.COMPLETED else None
    for event in job.events.all():
        at = max(event.occurred_at, sent_at) if sent_at else event.occurred_at
        entries.append(Entry(at, event=event))
    return sorted(entries, key=lambda entry: entry.at)


def without_repeats(logs: Iterable[DeliveryLog]) -> list[Entry]:
    """Fold the tries of one attempt that failed alike, as in an outage, into the last of them."""
    entries: dict[object, Entry] = {}
    for log in logs:
        kind = (
            log.id if log.accepted or log.unknown else (log.attempt, log.provider_name, log.error_message, log.excerpt)
        )
        earlier = entries.get(kind)
        entries[kind] = Entry(log.created_at, log=log, same_since=earlier and (earlier.same_since or earlier.at))
    return list(entries.values())


def cause_of(job: Job, waiting: Waiting) -> Pause | Job | None:
    match waiting.reason:
        case "paused":
            pauses = visible_pauses(job.tenant).filter(channel__in=("", job.channel), campaign__in=("", job.campaign))
            return pauses.filter(destination__in=("", job.destination)).first()
        case "ordering":
            return Job.objects.filter(HEAD, tenant=job.tenant_id, test=job.test, ordering_key=job.ordering_key).first()
    return None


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
        "channel": CHANNELS[job.channel],
        "uses_providers": CHANNELS[job.channel] in provider_channels(),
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
    if content is None or job.tenant_id == PLATFORM_ID:
        raise NotFound("This job has no content to show")
    return preview_of(job.channel, bytes(content.body))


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
