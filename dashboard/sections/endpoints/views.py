"""A new secret is shown in the response to its POST, so that no session, message or URL ever holds it."""

from datetime import timedelta
from uuid import UUID

from django.http import HttpResponse
from django.utils import timezone
from django.views.decorators.debug import sensitive_post_parameters

from dashboard.access import TenantRequest, go_to, show, tenant_page
from dashboard.forms import page_of, posted, refusals_on
from dashboard.sections.endpoints.forms import EndpointForm, ReplayForm, SearchForm
from dashboard.sections.endpoints.standings import LOOK_BACK, recent_jobs, standings_of
from jobs.time_limit import limit_in_words
from jobs.waiting import why_waiting
from notifykit.core.fields import validated
from webhooks.endpoints.actions import change_endpoint, create_endpoint, find_endpoint
from webhooks.endpoints.schema import EndpointChange, NewEndpoint
from webhooks.models import Endpoint
from webhooks.secrets import in_use


@tenant_page
def list_endpoints(request: TenantRequest) -> HttpResponse:
    form, endpoints = SearchForm(request.GET), request.tenant.endpoints.order_by("-id")
    found = endpoints.filter(consumer__icontains=form.cleaned_data["consumer"]) if form.is_valid() else endpoints.none()
    page = page_of(request, found)
    context = {"form": form, "page": page, "standings": standings_of(request.tenant, list(page))}
    return show(request, "endpoints/list.html", context)


@sensitive_post_parameters()
@tenant_page
def add(request: TenantRequest) -> HttpResponse:
    form = EndpointForm(posted(request))
    if form.is_valid():
        with refusals_on(form):
            endpoint, secret = create_endpoint(request.tenant, validated(NewEndpoint, form.request()))
            return show(request, "endpoints/secret.html", {"endpoint": endpoint, "new_secret": secret, "added": True})
    return show(request, "endpoints/form.html", {"form": form})


@sensitive_post_parameters()
@tenant_page
def edit(request: TenantRequest, endpoint_id: UUID) -> HttpResponse:
    endpoint = find_endpoint(request.tenant, endpoint_id)
    form = EndpointForm.editing(endpoint, posted(request))
    if form.is_valid():
        with refusals_on(form):
            change_endpoint(endpoint, validated(EndpointChange, form.request()))
            return go_to(request, "endpoints_detail", endpoint.id, saying="Saved.")
    return show(request, "endpoints/form.html", {"form": form, "endpoint": endpoint})


@tenant_page
def show_endpoint(request: TenantRequest, endpoint_id: UUID) -> HttpResponse:
    yesterday = timezone.now() - timedelta(days=1)
    return endpoint_page(request, find_endpoint(request.tenant, endpoint_id), ReplayForm(initial={"since": yesterday}))


def endpoint_page(request: TenantRequest, endpoint: Endpoint, replay_form: ReplayForm) -> HttpResponse:
    jobs = recent_jobs(request.tenant, endpoint)
    waiting = why_waiting(jobs)
    context = {
        "endpoint": endpoint,
        "standing": standings_of(request.tenant, [endpoint])[0],
        "rows": [(job, waiting.get(job.id)) for job in jobs],
        "live": endpoint.enabled and any(not job.finished_at for job in jobs),
        "old_secret": in_use(endpoint.secrets).exclude(expires_at=None).last(),
        "replay_form": replay_form,
        "time_limit": limit_in_words(),
        "look_back": LOOK_BACK,
    }
    return show(request, "endpoints/detail.html", context)
