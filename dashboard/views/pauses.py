"""The Pauses page: adding a pause, and resuming."""

from uuid import UUID

from django import forms
from django.http import HttpResponse
from django.urls import path

from dashboard.access import TenantRequest, redirect_to, render_page, tenant_action, tenant_page
from dashboard.forms import filled_fields, optional_choice, page_of, post_data, refusals_on
from jobs import pauses
from jobs.api.controls import NewPause
from jobs.channels import CHANNELS
from notifykit.core.api.fields import validated


class PauseForm(forms.Form):
    channel = optional_choice(CHANNELS)
    campaign = forms.CharField(required=False, widget=forms.TextInput({"placeholder": "Any"}))
    destination = forms.CharField(required=False, widget=forms.TextInput({"placeholder": "https://hooks.example"}))
    reason = forms.CharField(required=False, widget=forms.TextInput({"placeholder": "Optional"}))


@tenant_page
def list_pauses(request: TenantRequest) -> HttpResponse:
    form = PauseForm(post_data(request))
    if form.is_valid():
        with refusals_on(form):
            pauses.pause(request.tenant, **validated(NewPause, filled_fields(form)))
            return redirect_to(request, "pauses", message="Paused. Sends that are in flight will finish.")
    context = {"form": form, "page": page_of(request, pauses.visible_pauses(request.tenant))}
    return render_page(request, "pauses.html", context)


@tenant_action
def resume(request: TenantRequest, pause_id: UUID) -> HttpResponse:
    pauses.resume_own(pauses.find_pause(request.tenant, pause_id))
    return redirect_to(request, "pauses", message="Resumed.")


urlpatterns = [
    path("pauses/", list_pauses, name="pauses"),
    path("pauses/<uuid:pause_id>/resume/", resume, name="pauses_resume"),
]
