"""The buttons on an endpoint's page."""

from uuid import UUID

from django.http import HttpResponse
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from dashboard.access import TenantRequest, go_to, owner_page, show, tenant_page
from dashboard.forms import filled, posted, refusals_on
from dashboard.sections.endpoints.forms import ReplayForm
from dashboard.sections.endpoints.views import endpoint_page
from dashboard.sections.keys import SecretForm
from dashboard.sections.operations import start
from tenants.rates import check_rate
from webhooks.endpoints import actions
from webhooks.endpoints.actions import find_endpoint


@sensitive_post_parameters()
@owner_page
def rotate(request: TenantRequest, endpoint_id: UUID) -> HttpResponse:
    endpoint = find_endpoint(request.tenant, endpoint_id)
    form, new_secret = SecretForm(posted(request)), None
    if form.is_valid():
        with refusals_on(form):
            new_secret = actions.rotate_endpoint_secret(endpoint, **filled(form))
            if form.cleaned_data["secret"]:
                return go_to(request, "endpoints_detail", endpoint.id, saying="Events are now signed with your secret.")
    return show(request, "endpoints/secret.html", {"endpoint": endpoint, "form": form, "new_secret": new_secret})


@tenant_page
@require_POST
def switch(request: TenantRequest, endpoint_id: UUID) -> HttpResponse:
    enabled = request.POST.get("to") == "on"
    actions.change_endpoint(find_endpoint(request.tenant, endpoint_id), {"enabled": enabled})
    return go_to(request, "endpoints_detail", endpoint_id, saying="Switched on." if enabled else "")


@tenant_page
@require_POST
def send_test(request: TenantRequest, endpoint_id: UUID) -> HttpResponse:
    tenant, endpoint = request.tenant, find_endpoint(request.tenant, endpoint_id)
    check_rate(f"send:{tenant.id}", tenant.limits.sends_per_minute, what="sends")
    actions.send_test_event(endpoint)
    saying = "A test event is on its way." if endpoint.enabled else "The test event will go once you switch it on."
    return go_to(request, "endpoints_detail", endpoint_id, saying=saying)


@tenant_page
@require_POST
def replay(request: TenantRequest, endpoint_id: UUID) -> HttpResponse:
    endpoint, form = find_endpoint(request.tenant, endpoint_id), ReplayForm(request.POST)
    if not form.is_valid():
        return endpoint_page(request, endpoint, form)
    run = actions.replay_run(endpoint, form.cleaned_data["since"])
    return start(request, actions.REPLAY, run, subject=str(endpoint.id))


@owner_page
@require_POST
def delete(request: TenantRequest, endpoint_id: UUID) -> HttpResponse:
    actions.delete_endpoint(find_endpoint(request.tenant, endpoint_id))
    return go_to(request, "endpoints", saying="Deleted the endpoint.")
