from dataclasses import dataclass
from functools import partial, wraps

from django.contrib import messages
from django.http import Http404, HttpResponse, HttpResponseBase
from django.urls import path, reverse
from django.utils.encoding import iri_to_uri
from django.views.decorators.http import require_POST

from billing import actions
from billing.actions import SubscriptionStatus
from billing.gateways import Gateway, configured
from dashboard.access import TenantRequest, View, go_to, owner_page, show
from jobs.usage import usage_of
from notifykit.core.errors import Refusal
from tenants.models import Tenant
from tenants.plans import FREE, PLANS, Plan, rank

# The plans side by side: what each costs, and how this tenant would get to it.


@dataclass(frozen=True)
class Offer:
    plan: Plan
    prices: list[tuple[Gateway, int]]
    move: str


def is_sold_to(tenant: Tenant) -> bool:
    return bool(configured()) and not tenant.is_platform


def offers_for(standing: SubscriptionStatus) -> list[Offer]:
    """A subscriber sees only the prices of the gateway that it pays through."""
    gateways = [one for name, one in configured().items() if standing.gateway in (None, name)]
    offers = []
    for name, plan in PLANS.items():
        prices = [(gateway, gateway.prices[name]) for gateway in gateways if name in gateway.prices]
        if prices or name in (FREE.name, standing.plan):
            offers.append(Offer(plan, prices, move_to(name, standing, gateways[0]) if prices else ""))
    return offers


def move_to(plan: str, standing: SubscriptionStatus, gateway: Gateway) -> str:
    if standing.state == "granted" or plan == standing.next_plan:
        return ""
    if standing.state == "free":
        return "buy"
    if standing.state == "grace":
        return "" if gateway.switches_plans else "repay"
    if plan == standing.plan:
        return "keep" if standing.next_plan or not standing.renews else ""
    return "upgrade" if rank(plan) > rank(standing.plan) else "downgrade"


def billing_page(view: View, *, while_suspended: bool = False) -> View:
    @wraps(view)
    def guarded(request: TenantRequest) -> HttpResponseBase:
        if not is_sold_to(request.tenant):
            raise Http404
        return view(request)

    return owner_page(guarded, while_suspended=while_suspended)


@billing_page
def show_billing(request: TenantRequest) -> HttpResponse:
    """Asks no provider anything, so it opens while they are down."""
    standing = actions.standing_of(request.tenant)
    context = {"standing": standing, "offers": offers_for(standing), "usage": usage_of(request.tenant)}
    return show(request, "billing/page.html", context)


@billing_page
def list_payments(request: TenantRequest) -> HttpResponse:
    return show(request, "billing/payments.html", {"payments": actions.past_payments(request.tenant)})


@billing_page
@require_POST
def check_out(request: TenantRequest) -> HttpResponse:
    gateway, plan = request.POST.get("gateway", ""), request.POST.get("plan", "")
    back = address_of(request, "billing_return")
    url = actions.start_checkout(request.tenant, gateway, plan, email=request.user.email, return_url=back)
    return leave_for(request, url)


@billing_page
def come_back(request: TenantRequest) -> HttpResponse:
    """Arriving here proves nothing: the provider is asked what was paid."""
    try:
        actions.finish_checkout(request.tenant)
    except Refusal as refusal:
        messages.warning(request, f"{refusal} If you paid, your plan will change by itself.")
    return go_to(request, "billing")


@billing_page
@require_POST
def change_plan(request: TenantRequest) -> HttpResponse:
    plan, back = request.POST.get("plan", ""), address_of(request, "billing_return")
    if url := actions.change_plan(request.tenant, plan, email=request.user.email, return_url=back):
        return leave_for(request, url)
    return go_to(request, "billing", saying="Your subscription is changed.")


@partial(billing_page, while_suspended=True)
@require_POST
def cancel(request: TenantRequest) -> HttpResponse:
    actions.cancel(request.tenant)
    return go_to(request, "billing", saying="Cancelled. You will not be charged again.")


@billing_page
@require_POST
def change_card(request: TenantRequest) -> HttpResponse:
    return leave_for(request, actions.card_url(request.tenant, return_url=address_of(request, "billing_return")))


def address_of(request: TenantRequest, page: str) -> str:
    return request.build_absolute_uri(reverse(page, args=[request.tenant.id]))


def leave_for(request: TenantRequest, url: str) -> HttpResponse:
    """A page that moves on by itself. Browsers refuse a form's redirect to a host that `form-action` does not name."""
    response = show(request, "billing/leaving.html", {"destination": url})
    response["Refresh"] = f"0; url={iri_to_uri(url)}"
    return response


urlpatterns = [
    path("billing/", show_billing, name="billing"),
    path("billing/payments/", list_payments, name="billing_payments"),
    path("billing/checkout/", check_out, name="billing_checkout"),
    path("billing/return/", come_back, name="billing_return"),
    path("billing/change/", change_plan, name="billing_change"),
    path("billing/cancel/", cancel, name="billing_cancel"),
    path("billing/card/", change_card, name="billing_card"),
]
