"""The Jobs pages: searching, retrying a search, and one job with its timeline and its buttons."""

import re
from collections.abc import Callable
from typing import NamedTuple
from uuid import UUID

from django import forms
from django.contrib import messages
from django.db.models import prefetch_related_objects
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import path, reverse

from dashboard.access import TenantRequest, View, redirect_to, render_page, tenant_action, tenant_page
from dashboard.channels import channel_choices
from dashboard.destinations import Destination, describe_destinations, filters_for_destination, route_in_words
from dashboard.forms import PAGE_SIZE, cursor_page, datetime_field, filled_fields, optional_choice
from dashboard.job_history import SETBACK_LABELS, Badge, badges_of, timeline_of
from dashboard.previews import preview_response
from dashboard.views.operations import start_operation, with_query
from jobs import actions
from jobs.channels import CHANNELS, Caller
from jobs.content import describe, shown_parts, titles_of
from jobs.metadata import metadata_of
from jobs.models import (
    CONSUMER_LENGTH,
    EVENT_TYPE_LENGTH,
    HEAD,
    STATES_BY_STATUS,
    CapturedMessage,
    Content,
    Job,
    Pause,
    State,
)
from jobs.monitoring.waiting import Waiting, why_waiting
from jobs.options import validate_not_a_pattern
from jobs.outcomes import STOPPED, UNKNOWN_OUTCOME
from jobs.pauses import covering, scope_of, visible_pauses
from jobs.recipients import RecipientSummary, recipient_statuses
from jobs.search import filter_for_text, newest_jobs
from jobs.time_limit import limit_in_words
from notifykit.core.api.fields import Fields
from notifykit.core.errors import NotFound
from notifykit.core.ids import parse_id
from operations import bulk
from providers.channel import ProviderChannel
from recipients.channel import PersonalChannel
from recipients.models import Subscriber
from tenants.models import Tenant
from workflows.models import Run

SETBACKS_BY_LABEL = {label: status for status, label in SETBACK_LABELS.items()}
METADATA_TERM = re.compile(r"(?:^|\s)metadata\.([\w.-]+) ?=")
ANY = forms.TextInput({"placeholder": "Any"})


class SearchForm(forms.Form):
    q = forms.CharField(
        label="Search",
        max_length=2000,
        required=False,
        widget=forms.SearchInput({"placeholder": "Recipient, URL, endpoint, campaign, job id or metadata.key=value"}),
    )
    status = optional_choice([*STATES_BY_STATUS, "stopped", *SETBACKS_BY_LABEL])
    type = forms.ChoiceField(choices=channel_choices, required=False)
    campaign = forms.CharField(max_length=100, required=False, widget=ANY)
    consumer = forms.CharField(max_length=CONSUMER_LENGTH, required=False, widget=ANY)
    endpointId = forms.UUIDField(
        label="Endpoint id", required=False, widget=ANY, error_messages={"invalid": "Give an endpoint's id."}
    )
    eventType = forms.CharField(
        label="Event type",
        max_length=EVENT_TYPE_LENGTH,
        required=False,
        widget=ANY,
        validators=[validate_not_a_pattern],
    )
    since = datetime_field("From")
    until = datetime_field("Before")
    test = forms.BooleanField(required=False, widget=forms.HiddenInput)

    def search(self, tenant: Tenant) -> tuple[Caller, Fields]:
        """Return the arguments that a valid form makes for `jobs.search`."""
        filters = filled_fields(self)
        caller = Caller(tenant, filters.pop("test"))
        text, metadata = split_metadata_terms(filters.pop("q", ""))
        if metadata:
            filters["metadata"] = metadata
        if text and text != filters.get("campaign"):
            found = {"recipient": text} if "campaign" in filters else filter_for_text(caller, text)
            if "recipient" in found and not is_address(caller, text):
                named = filters_for_destination(caller, text)
                # Text that contradicts a field must find nothing, and not take that field's place.
                if named and all(filters.get(name, value) == value for name, value in named.items()):
                    found = named
            filters |= found
        if filters.get("status") in SETBACKS_BY_LABEL:
            filters["recipientStatus"] = SETBACKS_BY_LABEL[filters.pop("status")]
        elif filters.get("status") == "failed":
            filters["onlyFailures"] = True
        elif filters.get("status") == "stopped":
            filters |= {"status": "failed", "errorCode": STOPPED}
        return caller, filters


def is_address(caller: Caller, text: str) -> bool:
    """Return whether a search is for a recipient. A URL is one only if it has been sent to as one, as a room's is."""
    if not any(channel.address_in(text) for channel in CHANNELS.values()):
        return False
    return "://" not in text or bool(newest_jobs(caller, {"recipient": text}, 1))


class RetryForm(forms.Form):
    """Carries the time at which its page counted the failures, so that later ones are not retried with them."""

    failedBy = forms.DateTimeField(required=False)


class Row(NamedTuple):
    job: Job
    recipients: list[RecipientSummary]
    badges: list[Badge]
    addressee: str
    title: str
    waiting: Waiting | None
    subscriber_name: str | None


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
    context = {
        "form": SearchForm(initial=form.cleaned_data),  # A link may give its times in any zone.
        "test": caller.test,
        "filtered": bool(filters),
        "page": page,
        "rows": rows_of(request, page.rows),
        "search": with_query(request, ""),
        "any_failed": any(job.is_a_failure and not job.dismissed for job in page.rows),
        "lists_stopped": "errorCode" in filters,
    }
    return render_page(request, "jobs/list.html", context)


@tenant_page
def retry_matching(request: TenantRequest) -> HttpResponse:
    form = SearchForm(request.GET)
    if not form.is_valid():
        raise NotFound("This search cannot be read, so nothing was retried")
    caller, filters = form.search(request.tenant)
    filters |= {"skipDismissed": True, "onlyFailures": "errorCode" not in filters}
    if request.method == "POST":
        if not (counted := RetryForm(request.POST)).is_valid():
            raise NotFound("This form cannot be read, so nothing was retried")
        return start_operation(request, bulk.RETRY, bulk.retry_run(caller, filters | filled_fields(counted)))
    run = bulk.retry_run(caller, filters)
    count = bulk.matching(run).count()
    context = {
        "count": count,
        "counted_at": run.asked_at.isoformat(),
        "left_out": max(0, bulk.failures(run).count() - count),
        "search": form.cleaned_data,
        "text": split_metadata_terms(form.cleaned_data["q"])[0],
        "metadata": list(filters.get("metadata", {}).items()),
        "filters": filters,
        "test": caller.test,
        "back": reverse("jobs", args=[request.tenant.id], query=request.GET),
    }
    return render_page(request, "jobs/retry.html", context)


@tenant_page
def show_job(request: TenantRequest, job_id: UUID) -> HttpResponse:
    job = get_job(request, job_id)
    channel, recipients, waiting = CHANNELS[job.channel], recipients_of(job), why_waiting([job]).get(job.id)
    destination = describe_destinations(request.tenant, [job.destination])[job.destination]
    context = {
        "job": job,
        "search": with_query(request, ""),
        "channel": channel,
        "uses_providers": isinstance(channel, ProviderChannel),
        "recipients": recipients,
        "subscriber": subscriber_of(job),
        "run": Run.objects.filter(tenant=request.tenant, id=job.run_id).first() if job.run_id else None,
        "metadata": [(key, value, metadata_term(key, value)) for key, value in metadata_of([job])[job.id].items()],
        "badges": badges_of(job, recipients),
        "live": may_change(job),
        "time_limit": limit_in_words(),
        "destination": destination,
        "route": route_in_words(job.destination),
        "subscriber_name": subscriber_names([job]).get(job.id),
        "addressee": addressee_of(job, recipients, destination),
        "timeline": timeline_of(job),
        "waiting": waiting,
        "cause": waiting and blocker_of(job, waiting),
        "may_have_arrived": job.error_code == UNKNOWN_OUTCOME,
        "deliverable": channel.still_deliverable(Job.objects.filter(id=job.id)).exists(),
        "erased": not Content.objects.filter(job=job).exists(),
        "in_inbox": job.captured and CapturedMessage.objects.filter(job=job).exists(),
        "shows_content": request.sees_content and not job.sensitive,
        # A refresh leaves the content as it is.
        "payload": describe(job) if request.sees_content and not request.htmx else None,
    }
    return render_page(request, "jobs/detail.html", context)


@tenant_page
def preview(request: TenantRequest, job_id: UUID) -> HttpResponse:
    job = get_job(request, job_id)
    if not request.sees_content or (parts := shown_parts(job)) is None:
        raise NotFound("This job has no content to show")
    return preview_response(job.channel, parts.body)


def job_button(action: Callable[[Job], object], message: str) -> View:
    """Return the view behind one of a job's buttons."""

    def view(request: TenantRequest, job_id: UUID) -> HttpResponse:
        action(get_job(request, job_id))
        messages.success(request, message)
        return redirect(with_query(request, reverse("jobs_detail", args=[request.tenant.id, job_id])))

    return tenant_action(view)


retry = job_button(actions.retry_job, "The job will be tried again.")
send_now = job_button(actions.send_now, "The job is due now.")
cancel = job_button(actions.cancel_job, "Cancelled. The job will not be sent.")
dismiss = job_button(actions.dismiss_job, "Dismissed. The job will be purged with its history.")


def split_metadata_terms(text: str) -> tuple[str, dict[str, str]]:
    """Return a search's own text, and the `metadata.key=value` terms after it. A value runs to the next term."""
    rest, *parts = (part.strip() for part in METADATA_TERM.split(text))
    values = [re.sub(r'(?s)\A"(.*)"\Z', r"\1", value) for value in parts[1::2]]
    return rest, dict(zip(parts[::2], values, strict=True))


def metadata_term(key: str, value: str) -> str:
    return f"metadata.{key}={value}" if re.fullmatch(r'[^\s"]+', value) else f'metadata.{key}="{value}"'


def rows_of(request: TenantRequest, jobs: list[Job]) -> list[Row]:
    prefetch_related_objects(jobs, "recipients")
    waiting, titles = why_waiting(jobs), titles_of(jobs) if request.sees_content else {}
    destinations = describe_destinations(request.tenant, (job.destination for job in jobs))
    rows, names = [], subscriber_names(jobs)
    for job in jobs:
        recipients = recipients_of(job)
        badges, addressee = badges_of(job, recipients), addressee_of(job, recipients, destinations[job.destination])
        title = job.event_type or titles.get(job.id, "")
        rows.append(Row(job, recipients, badges, addressee, title, waiting.get(job.id), names.get(job.id)))
    return rows


def recipients_of(job: Job) -> list[RecipientSummary]:
    display = CHANNELS[job.channel].display_address
    return [recipient._replace(address=display(recipient.address)) for recipient in recipient_statuses(job)]


def subscriber_of(job: Job) -> Subscriber | None:
    named = Subscriber.objects.filter(tenant=job.tenant_id, id__in=job.recipients.values("subscriber_id"))
    return named.only("external_id").first()


def subscriber_names(jobs: list[Job]) -> dict[UUID, str]:
    """Return the subscriber's id for each job whose addresses mean little to a reader, such as devices."""
    opaque = [job for job in jobs if not CHANNELS[job.channel].has_written_addresses]
    ids = {job.id: row.subscriber_id for job in opaque for row in job.recipients.all() if row.subscriber_id}
    names = dict(Subscriber.objects.filter(id__in=ids.values()).values_list("id", "external_id"))
    return {job_id: names[subscriber_id] for job_id, subscriber_id in ids.items() if subscriber_id in names}


def addressee_of(job: Job, recipients: list[RecipientSummary], destination: Destination) -> str:
    if recipients:
        return recipients[0].address
    if job.consumer and not destination.endpoint:
        return f"{destination} ({job.consumer})"
    return "an erased address" if isinstance(CHANNELS[job.channel], PersonalChannel) else destination.name


def may_change(job: Job) -> bool:
    """Return whether a job's page can go out of date. A failure can be retried, and a delivery reported on."""
    if job.state == State.COMPLETED:
        return bool(CHANNELS[job.channel].event_types)
    return job.state != State.CANCELLED


def blocker_of(job: Job, waiting: Waiting) -> Pause | Job | None:
    """Return the pause or the earlier job that a waiting job is held by."""
    if waiting.paused:
        return visible_pauses(job.tenant).filter(covering(scope_of(job))).first()
    if waiting.reason == "ordering":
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
