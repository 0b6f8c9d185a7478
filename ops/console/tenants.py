"""The console's pages for tenants: creating one, its plan, limits and owners, and pausing or suspending it."""

from collections.abc import Callable
from typing import Any, cast
from uuid import UUID

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import URLPattern, path, reverse
from django.utils import timezone
from django.utils.html import format_html

from billing import rules
from billing.gateways import configured
from billing.models import Account, QuotaWarning
from dashboard.forms import post_data, refusals_on
from dashboard.templatetags.ui import badge, moment
from emails.platform import missing_for_platform_mail
from jobs.pauses import pause_whole, record_suspension_lifted, resume_whole, whole_pauses
from jobs.usage import usage_of
from notifykit.core.admin import EditForm, LogsValues
from ops.onboarding import onboard_tenant
from tenants.admin import MemberInline
from tenants.keys import clear_caches
from tenants.lifecycle import set_plan
from tenants.members import add_owner
from tenants.models import Tenant, Usage, User
from tenants.plans import FREE, PLANS


class NewTenantForm(forms.Form):
    name = forms.CharField(max_length=100)
    plan = forms.ChoiceField(choices=[(name, name) for name in PLANS], initial="unlimited")
    owner = forms.EmailField(
        required=False,
        help_text="The email of a user. You can also add or invite an owner later, on the tenant's page.",
    )

    def clean_name(self) -> str:
        name = " ".join(self.cleaned_data["name"].split())
        if not name.isprintable():
            raise forms.ValidationError("It has a character that cannot be shown.")
        return name

    def clean_owner(self) -> User | None:
        if not (email := self.cleaned_data["owner"]):
            return None
        if owner := User.objects.filter(email=email.lower()).first():
            return owner
        raise forms.ValidationError("No user has this email.")


class OwnerForm(forms.Form):
    email = forms.EmailField(
        max_length=254, help_text="A user becomes an owner at once. Anyone else gets an invitation."
    )


@admin.register(Tenant)
class TenantAdmin(LogsValues, admin.ModelAdmin[Tenant]):
    form = EditForm
    list_display = ("name", "state", "plan", "quota_used", "created_at")
    list_filter = ("plan", "suspended")
    search_fields = ("name", "=id", "members__user__email")
    search_help_text = "A name, an id or a member's email."
    ordering = ("name",)
    readonly_fields = ("id", "state", "this_period", "failures", "created_at", "plan_granted")
    fields = ("name", *readonly_fields, "plan", "sends_per_minute", "jobs_per_month", "suspended")
    inlines = (MemberInline,)
    actions = ("pause", "resume", "suspend", "reinstate", "reset_usage")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Tenant]:
        paused = Exists(whole_pauses().filter(tenant=OuterRef("id")))
        return super().get_queryset(request).filter(deleted_at=None).select_related("usage").annotate(paused=paused)

    def has_change_permission(self, request: HttpRequest, obj: Tenant | None = None) -> bool:
        """Keep the platform's own tenant read-only, because a limit on it would stop sign-in codes."""
        return not (obj and obj.is_platform) and super().has_change_permission(request, obj)

    def has_delete_permission(self, request: HttpRequest, obj: Tenant | None = None) -> bool:
        return False

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> HttpResponse:
        """Create a tenant. Its keys can be read only in this response, so it is a page and not a redirect."""
        if not self.has_add_permission(request):
            raise PermissionDenied
        form = NewTenantForm(post_data(request))
        context: dict[str, Any] = {**self.admin_site.each_context(request), "title": "New tenant", "form": form}
        if form.is_valid():
            with transaction.atomic():
                new = onboard_tenant(**form.cleaned_data)
                self.log_addition(request, new.tenant, f"Created on the {new.tenant.plan} plan")
            context |= {"new": new, "title": f"{new.tenant} is ready"}
        return render(request, "admin/new_tenant.html", context)

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(self.add_owner_view)
        return [path("<uuid:tenant_id>/owner/", view, name="add_owner"), *super().get_urls()]

    def add_owner_view(self, request: HttpRequest, tenant_id: UUID) -> HttpResponse:
        """Make a user an owner, or invite an address. An invitation's link can be read only in this response."""
        tenant = get_object_or_404(self.get_queryset(request), id=tenant_id)
        if not self.has_change_permission(request, tenant):
            raise PermissionDenied
        form, link = OwnerForm(post_data(request)), None
        if form.is_valid():
            email = form.cleaned_data["email"]
            with refusals_on(form), transaction.atomic():
                link = add_owner(tenant, email, by=cast(User, request.user))
                self.log_change(request, tenant, f"Invited {email} as an owner" if link else f"Made {email} an owner")
                if not link:
                    self.message_user(request, f"{email} is an owner of {tenant}.", messages.SUCCESS)
                    return redirect("admin:tenants_tenant_change", tenant.id)
        context = {
            **self.admin_site.each_context(request),
            "title": f"Add an owner to {tenant}",
            "tenant": tenant,
            "form": form,
            "link": link,
            "mailed": not missing_for_platform_mail(),
        }
        return render(request, "admin/add_owner.html", context)

    def save_model(self, request: HttpRequest, obj: Tenant, form: Any, change: bool) -> None:
        obj.save(update_fields=[name for name in form.changed_data if name != "plan"])
        if form.initial["suspended"] and not obj.suspended:
            record_suspension_lifted(obj)
        if "plan" in form.changed_data:
            grant_plan(request, obj, obj.plan)
        transaction.on_commit(clear_caches)

    def state(self, tenant: Any) -> str:
        if tenant.suspended:
            return badge("suspended", "bad")
        return badge("paused" if tenant.paused else "active")

    def quota_used(self, tenant: Tenant) -> str:
        if (limit := tenant.limits.jobs_per_month) is None:
            return "No quota"
        running = tenant.usage.paid or tenant.usage.period_end > timezone.now()
        return f"{tenant.usage.used if running else 0:,} of {limit:,}"

    @admin.display(description="Usage")
    def this_period(self, tenant: Tenant) -> str:
        usage = usage_of(tenant)
        of_limit = "" if usage["limit"] is None else f" of {usage['limit']:,}"
        return format_html("{}{} jobs, until {}", f"{usage['used']:,}", of_limit, moment(usage["periodEnd"]))

    def failures(self, tenant: Tenant) -> str:
        url = reverse("admin:jobs_deadletter_changelist", query={"tenant": str(tenant.id)})
        return format_html('<a href="{}">Its failed jobs</a>', url)

    @admin.action(description="Pause: accept jobs, but hold them", permissions=["change"])
    def pause(self, request: HttpRequest, tenants: QuerySet[Tenant]) -> None:
        self.act(request, tenants, "Paused", pause_whole)

    @admin.action(description="Resume", permissions=["change"])
    def resume(self, request: HttpRequest, tenants: QuerySet[Tenant]) -> None:
        self.act(request, tenants, "Resumed", resume_whole)

    @admin.action(description="Suspend: refuse its keys and hold its jobs", permissions=["change"])
    def suspend(self, request: HttpRequest, tenants: QuerySet[Tenant]) -> None:
        if tenants.filter(is_platform=True).exists():
            self.message_user(request, "The platform's own tenant cannot be suspended.", messages.WARNING)
        self.act(request, tenants.filter(is_platform=False), "Suspended", suspend_tenant)

    @admin.action(description="Lift the suspension", permissions=["change"])
    def reinstate(self, request: HttpRequest, tenants: QuerySet[Tenant]) -> None:
        self.act(request, tenants, "Suspension lifted", reinstate_tenant)

    @admin.action(description="Reset this period's usage", permissions=["change"])
    def reset_usage(self, request: HttpRequest, tenants: QuerySet[Tenant]) -> None:
        self.act(request, tenants, "Usage reset", clear_usage)

    def act(self, request: HttpRequest, tenants: QuerySet[Tenant], done: str, action: Callable[[Tenant], None]) -> None:
        for tenant in tenants:
            with transaction.atomic():
                action(tenant)
                self.log_change(request, tenant, done)
        clear_caches()
        if count := len(tenants):
            self.message_user(request, f"{done}: {tenants[0] if count == 1 else f'{count:,} tenants'}.")


def grant_plan(request: HttpRequest, tenant: Tenant, plan: str) -> None:
    """Grant a plan. Choosing the free plan ends the grant, which leaves the plan that the tenant pays for."""
    paid = rules.current(list(tenant.subscriptions.filter(gateway__in=configured())))
    if plan != FREE.name:
        set_plan(tenant, plan, granted=True)
        if paid and paid.renews:
            messages.warning(request, f"{tenant} is still charged for {paid.plan}, until one of its owners cancels.")
        return
    set_plan(tenant, paid.plan if paid else FREE.name)
    Account.objects.filter(tenant=tenant).update(due_at=timezone.now())
    if paid:
        messages.warning(request, f"{tenant} has paid for {paid.plan}, so it is on that plan.")


def suspend_tenant(tenant: Tenant) -> None:
    Tenant.objects.filter(id=tenant.id).update(suspended=True)


def reinstate_tenant(tenant: Tenant) -> None:
    Tenant.objects.filter(id=tenant.id).update(suspended=False)
    if tenant.suspended:
        record_suspension_lifted(tenant)


def clear_usage(tenant: Tenant) -> None:
    """Set the tenant's usage to zero. The period keeps its dates."""
    Usage.objects.filter(tenant=tenant).update(used=0, tallied=0, tallied_until=timezone.now())
    QuotaWarning.objects.filter(tenant=tenant).delete()
