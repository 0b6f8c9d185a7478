"""The Billing page, and the forms that buy, change and cancel a plan."""

from functools import partial, wraps
from typing import NamedTuple

from django.contrib import messages
from django.http import Http404, HttpResponse, HttpResponseBase
from django.urls import path, reverse
from django.utils.encoding import iri_to_uri
from django.views.decorators.http import require_POST

from billing import actions
from billing.actions import SubscriptionStatus
from billing.gateways import configured
from billing.gateways.base import Gateway
from billing.reconcile import reconcile
from dashboard.access import TenantRequest, View, owner_page, redirect_to, render_page
from jobs.usage import usage_of
from notifykit.core.errors import Refusal
from tenants.models import Tenant
from tenants.plans import FREE, PLANS, Plan, rank


class Offer(NamedTuple):
    """A plan, its prices, and what this tenant can do to get it."""

    plan: Plan
    prices: list[tuple[Gateway, int]]
    action: str


def is_sold_to(tenant: Tenant) -> bool:
    return bool(configured()) and not tenant.is_platform


def offers_for(status: SubscriptionStatus) -> list[Offer]:
    """Return the plans to show. A subscriber sees only the prices of the gateway that it pays through."""
    gateways = [gateway for name, gateway in configured().items() if status.gateway in (None, name)]
    offers = []
    for name, plan in PLANS.items():
        prices = [(gateway, gateway.prices[name]) for gateway in gateways if name in gateway.prices]
        if prices or name in (FREE.name, status.plan):
            offers.append(Offer(plan, prices, action_for(name, status, gateways[0]) if prices else ""))
    return offers


def action_for(plan: str, status: SubscriptionStatus, gateway: Gateway) -> str:
    if status.state == "granted" or plan == status.next_plan:
        return ""
    if status.state == "free":
        return "buy"
    if status.state == "grace":
        return "" if gateway.switches_plans else "repay"
    if plan == status.plan:
        return "keep" if status.next_plan or not status.renews else ""
    return "upgrade" if rank(plan) > rank(status.plan) else "downgrade"


def billing_page(view: View, *, while_suspended: bool = False) -> View:
    @wraps(view)
    def guarded(request: TenantRequest) -> HttpResponseBase:
        if not is_sold_to(request.tenant):
            raise Http404
        return view(request)

    return owner_page(guarded, while_suspended=while_suspended)


@billing_page
def show_billing(request: TenantRequest) -> HttpResponse:
    """Show the plans. This calls no gateway, so the page opens while one is unavailable."""
    status = actions.status_of(request.tenant)
    context = {"subscription": status, "offers": offers_for(status), "usage": usage_of(request.tenant)}
    return render_page(request, "billing/page.html", context)


@billing_page
def list_payments(request: TenantRequest) -> HttpResponse:
    return render_page(request, "billing/payments.html", {"payments": actions.past_payments(request.tenant)})


@billing_page
@require_POST
def start_checkout(request: TenantRequest) -> HttpResponse:
    gateway, plan = request.POST.get("gateway", ""), request.POST.get("plan", "")
    email = request.user.email
    url = actions.start_checkout(request.tenant, gateway, plan, email=email, return_url=return_url(request))
    return redirect_to_gateway(request, url)


@billing_page
def finish_checkout(request: TenantRequest) -> HttpResponse:
    try:
        reconcile(request.tenant)  # Anyone can open this page, so the visit itself proves nothing.
    except Refusal as refusal:
        messages.warning(request, f"{refusal} If you paid, your plan will change by itself.")
    return redirect_to(request, "billing")


@billing_page
@require_POST
def change_plan(request: TenantRequest) -> HttpResponse:
    plan = request.POST.get("plan", "")
    url = actions.change_plan(request.tenant, plan, email=request.user.email, return_url=return_url(request))
    if url:
        return redirect_to_gateway(request, url)
    return redirect_to(request, "billing", message="Your subscription has been changed.")


@partial(billing_page, while_suspended=True)
@require_POST
def cancel(request: TenantRequest) -> HttpResponse:
    actions.cancel(request.tenant)
    return redirect_to(request, "billing", message="Cancelled. You will not be charged again.")


@billing_page
@require_POST
def change_card(request: TenantRequest) -> HttpResponse:
    return redirect_to_gateway(request, actions.card_url(request.tenant, return_url=return_url(request)))


def return_url(request: TenantRequest) -> str:
    return request.build_absolute_uri(reverse("billing_return", args=[request.tenant.id]))


def redirect_to_gateway(request: TenantRequest, url: str) -> HttpResponse:
    """Redirect by way of a page, because browsers block a form's redirect to a host that is not in `form-action`."""
    response = render_page(request, "billing/leaving.html", {"destination": url})
    response["Refresh"] = f"0; url={iri_to_uri(url)}"
    return response


urlpatterns = [
    path("billing/", show_billing, name="billing"),
    path("billing/payments/", list_payments, name="billing_payments"),
    path("billing/checkout/", start_checkout, name="billing_checkout"),
    path("billing/return/", finish_checkout, name="billing_return"),
    path("billing/change/", change_plan, name="billing_change"),
    path("billing/cancel/", cancel, name="billing_cancel"),
    path("billing/card/", change_card, name="billing_card"),
]
