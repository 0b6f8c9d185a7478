"""The console's page for pauses."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest

from jobs import pauses
from jobs.channels import CHANNELS
from jobs.models import EVENT_TYPE_LENGTH, Pause
from jobs.options import validate_not_a_pattern
from notifykit.core.errors import Refusal
from tenants.models import Tenant


class PauseForm(forms.ModelForm[Pause]):
    channel = forms.ChoiceField(
        choices=lambda: [("", "All"), *((name, each.label or name) for name, each in CHANNELS.items())], required=False
    )
    event_type = forms.CharField(max_length=EVENT_TYPE_LENGTH, required=False, validators=[validate_not_a_pattern])

    class Meta:
        help_texts = {
            "destination": "A URL, which stands for its host, or a destination as a job or an endpoint shows it.",
            "consumer": "Holds the events to its endpoints, including those that are added later.",
        }

    def clean(self) -> None:
        super().clean()
        data = self.cleaned_data
        if data.get("consumer") or data.get("event_type"):
            try:
                pauses.check_carries_events(data.get("channel", ""))
            except Refusal as refusal:
                self.add_error("channel", str(refusal))

    def clean_destination(self) -> str:
        data = self.cleaned_data
        try:
            return pauses.destination_named(data["destination"], data.get("channel", ""), data.get("tenant"))
        except Refusal as refusal:
            raise forms.ValidationError(str(refusal)) from None


class MakerFilter(admin.SimpleListFilter):
    title, parameter_name = "who paused", "by__exact"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(by.value, by.label) for by in (Pause.By.TENANT, Pause.By.OPERATOR)]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Pause]) -> QuerySet[Pause]:
        return queryset.filter(by=self.value()) if self.value() else queryset


@admin.register(Pause)
class PauseAdmin(admin.ModelAdmin[Pause]):
    """Adding one with every field empty pauses everything. Deleting one resumes."""

    form = PauseForm
    list_display = ("__str__", "by", "reason", "created_at")
    list_filter = (MakerFilter,)
    list_select_related = ("tenant",)
    actions = ("resume",)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Pause]:
        """Leave out cancellations' pauses. Lifting one would send the jobs that are yet to be cancelled."""
        return Pause.objects.exclude(by=Pause.By.CANCELLING).order_by("-id")

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        if db_field.name == "tenant":  # A plain list, without the admin's pop-ups for adding and changing one.
            tenants = Tenant.objects.order_by("name")
            return db_field.formfield(queryset=tenants, empty_label="Every tenant", help_text="")
        return super().formfield_for_dbfield(db_field, request, **kwargs)

    def has_change_permission(self, request: HttpRequest, obj: Pause | None = None) -> bool:
        return False

    def save_model(self, request: HttpRequest, obj: Pause, form: Any, change: bool) -> None:
        obj.by = Pause.By.OPERATOR
        obj.save()

    def log_addition(self, request: HttpRequest, obj: Pause, message: Any) -> Any:
        return super().log_addition(request, obj, f"Paused: {obj.reason}" if obj.reason else "Paused")

    def delete_model(self, request: HttpRequest, obj: Pause) -> None:
        pauses.resume(obj)

    @admin.action(description="Resume the selected pauses", permissions=["delete"])
    @transaction.atomic
    def resume(self, request: HttpRequest, selected: QuerySet[Pause]) -> None:
        for pause in selected:
            self.log_change(request, pause, "Resumed")
            pauses.resume(pause)
        self.message_user(request, "Resumed." if selected else "Those pauses had been lifted already.")
