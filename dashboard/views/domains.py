"""The Domains pages: adding, verifying and removing the domains that a tenant sends from."""

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.urls import path

from dashboard.access import TenantRequest, redirect_to, render_page, tenant_action, tenant_page
from dashboard.forms import page_of, post_data, refusals_on
from emails.domains.actions import add_domain, find_domain, remove_domain, verify_domain
from emails.domains.records import has_dmarc, statuses_of
from emails.models import Domain


class DomainForm(forms.Form):
    domain = forms.CharField(widget=forms.TextInput({"placeholder": "shop.example", "autocapitalize": "none"}))


@tenant_page
def list_domains(request: TenantRequest) -> HttpResponse:
    form = DomainForm(post_data(request))
    if form.is_valid():
        with refusals_on(form):
            domain = add_domain(request.tenant, form.cleaned_data["domain"])
            return redirect_to(request, "domains_detail", domain.name)
    domains = Domain.objects.filter(tenant=request.tenant).prefetch_related("registrations", "tenant__providers")
    page = page_of(request, domains)
    rows = [(domain, statuses_of(domain)) for domain in page]
    return render_page(request, "domains/list.html", {"form": form, "page": page, "rows": rows})


@tenant_page
def show_domain(request: TenantRequest, domain: str) -> HttpResponse:
    found = find_domain(request.tenant, domain)
    dmarc = None if request.htmx else has_dmarc(found.name)  # The part that refreshes itself does not show it.
    context = {"domain": found, "statuses": statuses_of(found), "dmarc": dmarc}
    return render_page(request, "domains/detail.html", context)


@tenant_action
def verify(request: TenantRequest, domain: str) -> HttpResponse:
    checked = verify_domain(request.tenant, domain)
    is_pending_somewhere = any(status.status == "pending" for status in statuses_of(checked))
    if checked.status == Domain.Status.VERIFIED and not is_pending_somewhere:
        messages.success(request, f"{checked.name} is ready to send from.")
    elif is_pending_somewhere:
        messages.warning(request, "Not verified everywhere yet. DNS changes can take a while, and we keep checking.")
    else:
        messages.warning(request, f"Nothing was checked: you have no provider that we can ask about {checked.name}.")
    return redirect_to(request, "domains_detail", checked.name)


@tenant_action
def remove(request: TenantRequest, domain: str) -> HttpResponse:
    left_at = remove_domain(request.tenant, domain)
    for provider, reason in left_at.items():
        messages.warning(request, f"{provider.label} still has it, so delete it there. {reason}")
    return redirect_to(request, "domains", message=f"Removed {domain}.")


urlpatterns = [
    path("domains/", list_domains, name="domains"),
    path("domains/<domain>/", show_domain, name="domains_detail"),
    path("domains/<domain>/verify/", verify, name="domains_verify"),
    path("domains/<domain>/remove/", remove, name="domains_remove"),
]
