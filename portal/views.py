"""The pages that only the portal has. Its endpoint pages are the dashboard's."""

from uuid import UUID

from django import forms
from django.conf import settings
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect
from django.urls import reverse

from dashboard.access import TenantRequest, owner_action
from dashboard.forms import PAGE_SIZE, cursor_page, datetime_field, filled_fields, optional_choice, page_of
from dashboard.job_history import badges_of, timeline_of
from dashboard.json_text import indented
from dashboard.middleware import zone_or_utc
from dashboard.submissions import claim_or_repeat
from dashboard.templatetags.ui import url_for
from jobs.channels import Caller
from jobs.content import shown_parts
from jobs.models import EVENT_TYPE_LENGTH, PENDING, Content, Job, State
from jobs.monitoring.waiting import Waiting, why_waiting
from jobs.search import newest_jobs, search_jobs
from notifykit.core.api.fields import Fields, validated
from notifykit.core.errors import NotFound, Refusal, truncate
from notifykit.core.ids import parse_id
from portal import limits, visits
from portal.access import COOKIE, GO_BACK, CustomerViewer, closed, in_its_frame, public_view, render_portal, unavailable
from portal.api import Consumer
from portal.models import Visit
from webhooks.catalogue import catalogue_of
from webhooks.endpoints import actions
from webhooks.models import Endpoint
from webhooks.sending import to_webhook


class DeliveryFilter(forms.Form):
    endpointId = forms.TypedChoiceField(label="Endpoint", required=False, coerce=UUID)
    eventType = forms.CharField(
        label="Event type",
        required=False,
        max_length=EVENT_TYPE_LENGTH,
        widget=forms.SearchInput({"placeholder": "Any", "list": "event-types", "autocapitalize": "none"}),
    )
    status = optional_choice(["pending", "completed", "failed"])
    since = datetime_field("From")
    until = datetime_field("Before")
    id = forms.UUIDField(
        label="Webhook id",
        required=False,
        widget=forms.SearchInput({"placeholder": "Any"}),
        error_messages={"invalid": "Give the whole value of its webhook-id header."},
    )

    def __init__(self, viewer: CustomerViewer, endpoints: dict[UUID, Endpoint]) -> None:
        super().__init__(viewer.request.GET)
        choices = [(str(id), label_of(endpoint, viewer)) for id, endpoint in endpoints.items()]
        self.fields["endpointId"].choices = [("", "Any"), *choices]  # type: ignore[attr-defined]
        self.fields["endpointId"].error_messages["invalid_choice"] = "You have no such endpoint."


def label_of(endpoint: Endpoint, viewer: CustomerViewer) -> str:
    """Return an endpoint's name in a list. URLs alone may be alike, above all when they are masked."""
    url = truncate(url_for(endpoint, viewer), 80)
    return f"{truncate(endpoint.description, 40)} · {url}" if endpoint.description else url


@public_view
def open_link(request: HttpRequest, token: str) -> HttpResponseBase:
    """Show a button that spends the link. Fetching it spends nothing, because scanners open links."""
    if (visit := visits.find_by_link(token)) is None:
        return closed(request, None, "This link does not work", GO_BACK)
    if visit.has_ended and not visit.session_digest:
        return closed(request, visit, "This link has expired", GO_BACK)
    if visit.tenant.suspended:
        return unavailable(request, visit)
    try:
        response = begin(request, visit) if request.method == "POST" else offer(request, visit)
    except Refusal as refusal:
        return closed(request, visit, "This link cannot be opened", str(refusal), refusal.status)
    if response is None:
        return closed(request, visit, "This link has been used", f"It works only once. {GO_BACK}")
    return in_its_frame(request, visit, response)


def offer(request: HttpRequest, visit: Visit) -> HttpResponse | None:
    return None if visit.session_digest else render_portal(request, visit, "portal/open.html", {})


def begin(request: HttpRequest, visit: Visit) -> HttpResponse | None:
    if repeat := claim_or_repeat(request, seconds=visits.SESSION_SECONDS):
        return repeat
    if (session := visits.begin_session(visit, zone_or_utc(request.POST.get("zone", "")).key)) is None:
        return None
    home = reverse("portal:endpoints", args=[session.token])
    response = redirect(home)
    response.set_cookie(
        COOKIE,
        session.cookie,
        max_age=visits.SESSION_SECONDS,
        path=home,
        secure=settings.SESSION_COOKIE_SECURE,
        httponly=True,
        samesite="Lax",
    )
    return response


def leave(viewer: CustomerViewer) -> HttpResponse:
    visits.end(Visit.objects.filter(id=viewer.visit.id))
    return viewer.redirect("endpoints")


def no_such_page(viewer: CustomerViewer, unknown: str) -> HttpResponse:
    """Answer in the tenant's look. The site's own 404 page leads to the dashboard, and cannot be framed."""
    raise NotFound("There is no such page.")


def list_deliveries(viewer: CustomerViewer) -> HttpResponse:
    endpoints = actions.endpoints_of(viewer.tenant, viewer.consumer).order_by("-id").in_bulk()
    form = DeliveryFilter(viewer, endpoints)
    page = cursor_page(find_deliveries(viewer, form) if form.is_valid() else [])
    waiting = why_waiting(page.rows)
    context = {
        "form": form,
        "filtered": form.has_changed(),
        "event_types": catalogue_of(viewer.tenant).values_list("name", flat=True),
        "page": page,
        "rows": [(job, endpoints.get(job.endpoint_id), badges_of(job, ()), waiting.get(job.id)) for job in page.rows],
    }
    return viewer.render_own("portal/deliveries.html", context)


def find_deliveries(viewer: CustomerViewer, form: DeliveryFilter) -> list[Job]:
    filters = filled_fields(form)
    if "id" in filters:
        return list(deliveries_of(viewer).filter(id=filters["id"]))
    before = parse_id(viewer.request.GET.get("before", ""))
    return newest_jobs(Caller(viewer.tenant), filters | own_events(viewer), PAGE_SIZE + 1, before=before)


def show_delivery(viewer: CustomerViewer, job_id: UUID) -> HttpResponse:
    job = find_delivery(viewer, job_id)
    endpoint = actions.endpoints_of(viewer.tenant, viewer.consumer).filter(id=str(job.endpoint_id)).first()
    parts, waiting = shown_parts(job), why_waiting([job]).get(job.id)
    context = {
        "job": job,
        "endpoint": endpoint,
        "badges": badges_of(job, ()),
        "waiting": waiting,
        "timeline": timeline_of(job),
        "shows_content": not job.sensitive,
        "body": parts and to_webhook(*parts, secret=None).payload.decode(),
        "may_send": viewer.may_act and endpoint and can_be_sent(job, waiting),
    }
    return viewer.render_own("portal/delivery.html", context)


def can_be_sent(job: Job, waiting: Waiting | None) -> bool:
    """Return whether sending an event would do anything. It does not get past a pause, or an earlier event."""
    if job.state in PENDING:
        return waiting is not None and waiting.reason in ("retry", "destination_down")
    if job.state == State.FAILED or (job.state == State.COMPLETED and not job.sensitive):
        return Content.objects.filter(job=job).exists()
    return False


def send_again(viewer: CustomerViewer, job_id: UUID) -> HttpResponse:
    job = find_delivery(viewer, job_id)
    # A copy has a new id, so a receiver would act on it twice. Make one only for somebody who saw that it had arrived.
    if job.state == State.COMPLETED and viewer.request.POST.get("seen") != job.status:
        return viewer.redirect("jobs_detail", job.id, message="It has just got through, so it was not sent again.")
    if job.status == "processing":
        return viewer.redirect("jobs_detail", job.id, message="It is being sent already.")
    limits.count_send(viewer.visit)
    sent_id = actions.send_again(job)
    message = "It is queued." if sent_id == job.id else "This copy is queued. It has an id of its own."
    return viewer.redirect("jobs_detail", sent_id, message=message)


def own_events(viewer: CustomerViewer) -> Fields:
    """Return the filters for the customer's events, without those that the tenant has taken back."""
    return {"consumer": viewer.consumer, "hideCancelled": True}


def deliveries_of(viewer: CustomerViewer) -> QuerySet[Job]:
    return search_jobs(Caller(viewer.tenant), own_events(viewer))


def find_delivery(viewer: CustomerViewer, job_id: UUID) -> Job:
    if job := deliveries_of(viewer).filter(id=job_id).first():
        return job
    raise NotFound("There is no delivery with this id. Old ones are not kept for ever.")


def list_event_types(viewer: CustomerViewer) -> HttpResponse:
    page = page_of(viewer.request, catalogue_of(viewer.tenant))
    rows = [(entry, indented(entry.example)) for entry in page]
    return viewer.render_own("portal/event_types.html", {"page": page, "rows": rows})


@owner_action
def open_as_owner(request: TenantRequest) -> HttpResponse:
    """Send an owner to a new link, to see the portal as one customer does."""
    consumer = validated(Consumer, {"consumer": request.POST.get("consumer")})["consumer"]
    return redirect(visits.create_link(request.tenant, consumer)[1].removeprefix(settings.PUBLIC_URL))
