"""The Endpoints pages. Those that take a `Viewer` are the portal's too. No session, message or URL holds a secret."""

from copy import copy
from datetime import timedelta
from uuid import UUID

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpResponse
from django.urls import path
from django.utils import timezone
from django.views.decorators.debug import sensitive_post_parameters

from dashboard.access import (
    NEEDS_CONTENT_ACCESS,
    TenantRequest,
    owner_action,
    owner_page,
    redirect_to,
    tenant_action,
    tenant_page,
)
from dashboard.endpoint_forms import EndpointForm, ReplayForm, SearchForm, TestEventForm
from dashboard.forms import filled_fields, page_of, post_data, refusals_on
from dashboard.job_history import badges_of
from dashboard.viewers import Viewer, for_member
from dashboard.views.keys import SecretForm
from jobs.models import State
from jobs.monitoring.waiting import why_waiting
from jobs.pauses import is_paused, pause, pauses_on
from jobs.time_limit import limit_in_words
from notifykit.core.api.fields import validated
from notifykit.core.errors import Conflict
from webhooks.endpoints import actions
from webhooks.endpoints.actions import find_endpoint
from webhooks.endpoints.health import health_of
from webhooks.endpoints.outages import DEAD_AFTER
from webhooks.endpoints.schema import TEST_EVENT, EndpointChange, NewEndpoint, TestEvent
from webhooks.models import CHANNEL, Endpoint
from webhooks.signing import in_use

MAX_ADDED_BY_A_CUSTOMER = 20  # Each one is another job of the tenant's, for every event.


def list_endpoints(viewer: Viewer) -> HttpResponse:
    endpoints = actions.endpoints_of(viewer.tenant, viewer.consumer).order_by("-id")
    form = None if viewer.consumer else SearchForm(viewer.request.GET)
    if form:
        text = form.cleaned_data["consumer"] if form.is_valid() else None
        endpoints = endpoints.none() if text is None else endpoints.filter(consumer__icontains=text)
    page = page_of(viewer.request, endpoints)
    context = {"form": form, "page": page, "healths": health_of(viewer.tenant, list(page))}
    return viewer.render("endpoints/list.html", context)


def add(viewer: Viewer) -> HttpResponse:
    require_editor(viewer)
    form = EndpointForm(post_data(viewer.request), viewer)
    if form.is_valid():
        with refusals_on(form):
            own = {"consumer": viewer.consumer} if viewer.consumer else {}
            most = MAX_ADDED_BY_A_CUSTOMER if viewer.consumer else None
            fields = validated(NewEndpoint, form.api_fields() | own)
            endpoint, secret = actions.create_endpoint(viewer.tenant, fields, most=most)
            return viewer.render("endpoints/added.html", {"endpoint": endpoint, "secret": secret})
    return viewer.render("endpoints/form.html", {"form": form})


def edit(viewer: Viewer, endpoint_id: UUID) -> HttpResponse:
    require_editor(viewer)
    endpoint = viewer.find_endpoint(endpoint_id)
    form = EndpointForm(post_data(viewer.request), viewer, endpoint)
    if form.is_valid():
        with refusals_on(form):
            fields = validated(EndpointChange, form.api_fields())
            changed = copy(endpoint)  # A refusal can leave it half changed, and the page must not show that.
            try:
                actions.change_endpoint(changed, fields, version=form.cleaned_data["version"])
            except Conflict:
                # The refusal shows the newer change, so a second Save may replace it.
                data = viewer.request.POST.copy()
                data["version"] = changed.version
                form.data = data
                raise
            if dropped := ", ".join(name for name in fields["headers"] if name not in changed.headers):
                viewer.say(messages.WARNING, f"A saved header does not follow it to a new host. Give again: {dropped}")
            return viewer.redirect("endpoints_detail", endpoint.id, message="Saved.")
    return viewer.render("endpoints/form.html", {"form": form, "endpoint": endpoint})


def show_endpoint(viewer: Viewer, endpoint_id: UUID) -> HttpResponse:
    form = ReplayForm(initial={"since": timezone.now() - timedelta(days=1)})
    return render_endpoint(viewer, viewer.find_endpoint(endpoint_id), form)


def show_secret(viewer: Viewer, endpoint_id: UUID) -> HttpResponse:
    """Show the current secret, and rotate it."""
    endpoint, form = viewer.find_endpoint(endpoint_id), SecretForm(post_data(viewer.request))
    if form.is_valid():
        with refusals_on(form):
            actions.rotate_endpoint_secret(endpoint, **filled_fields(form))
            return viewer.redirect("endpoints_secret", endpoint.id, message="Rotated. This is the new secret.")
    context = {"endpoint": endpoint, "form": form, "secret": actions.current_secret(endpoint)}
    return viewer.render("endpoints/secret.html", context)


def switch(viewer: Viewer, endpoint_id: UUID) -> HttpResponse:
    enabled = viewer.request.POST.get("to") == "on"
    actions.change_endpoint(viewer.find_endpoint(endpoint_id), {"enabled": enabled})
    return viewer.redirect("endpoints_detail", endpoint_id, message="Switched on." if enabled else "")


def send_test(viewer: Viewer, endpoint_id: UUID) -> HttpResponse:
    endpoint = viewer.find_endpoint(endpoint_id)
    fields = validated(TestEvent, {"eventType": viewer.request.POST.get("eventType")})
    event_type = fields.get("eventType", TEST_EVENT)
    viewer.send_test(endpoint, event_type)
    if not endpoint.enabled:
        message = "The test event will go once you switch it on."
    elif is_paused(pauses_on(viewer.tenant.id), CHANNEL, "", endpoint.destination, endpoint.consumer, event_type):
        message = "The test event will go once the pause is lifted."
    else:
        message = "A test event is queued."
    return viewer.redirect("endpoints_detail", endpoint_id, message=message)


def replay(viewer: Viewer, endpoint_id: UUID) -> HttpResponse:
    endpoint, form = viewer.find_endpoint(endpoint_id), ReplayForm(viewer.request.POST)
    if not form.is_valid():
        return render_endpoint(viewer, endpoint, form)
    return viewer.replay(endpoint, form.cleaned_data["since"])


def delete(viewer: Viewer, endpoint_id: UUID) -> HttpResponse:
    actions.delete_endpoint(viewer.find_endpoint(endpoint_id))
    return viewer.redirect("endpoints", message="Deleted the endpoint.")


@tenant_action
def pause_endpoint(request: TenantRequest, endpoint_id: UUID) -> HttpResponse:
    pause(request.tenant, destination=find_endpoint(request.tenant, endpoint_id).destination)
    return redirect_to(
        request, "endpoints_detail", endpoint_id, message="Paused. Sends that are in flight will finish."
    )


@tenant_action
def resume_endpoint(request: TenantRequest, endpoint_id: UUID) -> HttpResponse:
    actions.resume_endpoint(find_endpoint(request.tenant, endpoint_id))
    return redirect_to(request, "endpoints_detail", endpoint_id, message="Resumed.")


def require_editor(viewer: Viewer) -> None:
    if not viewer.may_edit:
        raise PermissionDenied(NEEDS_CONTENT_ACCESS)


def render_endpoint(viewer: Viewer, endpoint: Endpoint, replay_form: ReplayForm) -> HttpResponse:
    [health] = health_of(viewer.tenant, [endpoint])
    jobs = [job for job in health.recent_jobs if not (viewer.consumer and job.state == State.CANCELLED)]
    waiting = why_waiting(jobs)
    context = {
        "endpoint": endpoint,
        "health": health,
        "header_names": list(endpoint.headers),
        "rows": [(job, badges_of(job, ()), waiting.get(job.id)) for job in jobs],
        "has_own_pause": actions.own_pauses(endpoint).exists(),
        "old_secret": in_use(endpoint.secrets).exclude(expires_at=None).last(),
        "test_form": TestEventForm(endpoint),
        "replay_form": replay_form,
        "time_limit": limit_in_words(),
        "days_to_die": DEAD_AFTER.days,
    }
    return viewer.render("endpoints/detail.html", context)


private = sensitive_post_parameters()

urlpatterns = [
    path("endpoints/", tenant_page(for_member(list_endpoints)), name="endpoints"),
    path("endpoints/new/", private(tenant_page(for_member(add))), name="endpoints_add"),
    path("endpoints/<uuid:endpoint_id>/", tenant_page(for_member(show_endpoint)), name="endpoints_detail"),
    path("endpoints/<uuid:endpoint_id>/edit/", private(tenant_page(for_member(edit))), name="endpoints_edit"),
    path("endpoints/<uuid:endpoint_id>/secret/", private(owner_page(for_member(show_secret))), name="endpoints_secret"),
    path("endpoints/<uuid:endpoint_id>/switch/", tenant_action(for_member(switch)), name="endpoints_switch"),
    path("endpoints/<uuid:endpoint_id>/pause/", pause_endpoint, name="endpoints_pause"),
    path("endpoints/<uuid:endpoint_id>/resume/", resume_endpoint, name="endpoints_resume"),
    path("endpoints/<uuid:endpoint_id>/test/", tenant_action(for_member(send_test)), name="endpoints_test"),
    path("endpoints/<uuid:endpoint_id>/replay/", tenant_action(for_member(replay)), name="endpoints_replay"),
    path("endpoints/<uuid:endpoint_id>/delete/", owner_action(for_member(delete)), name="endpoints_delete"),
]
