"""The console's admin site: its menu, its home page, and the buttons that pause and resume everything."""

from functools import wraps
from typing import Any

from django.contrib import admin, messages
from django.contrib.auth.decorators import permission_required
from django.core.exceptions import ValidationError
from django.db import DataError, transaction
from django.http import HttpRequest, HttpResponse, HttpResponseBadRequest
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import path
from django.utils.text import capfirst
from django.views.decorators.http import require_POST

from jobs.models import Pause
from jobs.pauses import pause_whole, resume, whole_pauses
from notifykit.core.admin import log_bulk_action
from ops.console import home

MENU_ORDER = ("DeadLetter", "Pause", "Tenant", "User", "ApiKey", "Domain", "Subscription", "PaymentEvent")


class Console(admin.AdminSite):
    site_header = site_title = "NotifyKit console"
    index_title = "Status"
    enable_nav_sidebar = False

    def __init__(self, name: str = "admin") -> None:
        super().__init__(name)
        self.disable_action("delete_selected")

    def admin_view(self, view: Any, cacheable: bool = False) -> Any:
        """Answer 400 to a malformed id or filter, which Django's admin passes to the database as it was typed."""

        @wraps(view)
        def guarded(request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
            try:
                return view(request, *args, **kwargs)
            except (ValidationError, DataError, OverflowError):
                return HttpResponseBadRequest("An id or a filter in this request is not valid.")

        return super().admin_view(guarded, cacheable)

    def get_urls(self) -> list[Any]:
        return [
            path("pause/", self.admin_view(pause_everything), name="pause_everything"),
            path("resume/", self.admin_view(resume_everything), name="resume_everything"),
            *super().get_urls(),
        ]

    def each_context(self, request: HttpRequest) -> dict[str, Any]:
        context = super().each_context(request)
        lists = {model["object_name"]: model for app in context["available_apps"] for model in app["models"]}
        first = [lists.pop(name) for name in MENU_ORDER if name in lists]
        menu = [(capfirst(model["name"]), model["admin_url"]) for model in [*first, *reversed(lists.values())]]
        return {**context, "menu": [(name, url, request.path.startswith(url)) for name, url in menu if url]}

    def index(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> TemplateResponse:
        return super().index(request, {**home.status(), **(extra_context or {})})

    def password_change(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> Any:
        """Redirect to the account's own page, which throttles guesses at the old password."""
        return redirect("account_change_password")


@require_POST
@permission_required("jobs.add_pause", raise_exception=True)
@transaction.atomic
def pause_everything(request: HttpRequest) -> HttpResponse:
    pause_whole(None)
    log_bulk_action(request, Pause, "Every tenant", "Paused")
    return redirect("admin:index")


@require_POST
@permission_required("jobs.delete_pause", raise_exception=True)
@transaction.atomic
def resume_everything(request: HttpRequest) -> HttpResponse:
    """Lift the pauses on everything, unless one of them is newer than the page."""
    pauses, shown = list(whole_pauses().filter(tenant=None)), request.POST.getlist("pause")
    if shown and any(str(pause.id) not in shown for pause in pauses):
        messages.warning(request, "Nothing was resumed, because everything was paused again after you opened the page.")
        return redirect("admin:index")
    for pause in pauses:
        resume(pause)
    log_bulk_action(request, Pause, "Every tenant", "Resumed")
    messages.success(request, "Resumed. Narrower pauses stay as they were.")
    return redirect("admin:index")
