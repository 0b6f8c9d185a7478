"""What the admin pages of every app share."""

from typing import Any, cast

from django import forms
from django.contrib.admin.models import CHANGE, LogEntry
from django.contrib.contenttypes.models import ContentType
from django.db.models import Model
from django.http import HttpRequest


class ReadOnly:
    """Makes an admin page read-only, for rows that change only through the functions that own them."""

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


class EditForm(forms.ModelForm[Any]):
    """Changes only the fields that were edited, so that a page opened earlier cannot undo a newer change."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name, field in self.fields.items():
            # The page sends back what it showed, and `changed_data` compares with that.
            field.show_hidden_initial = not self.is_bound or self.add_initial_prefix(name) in self.data

    def clean(self) -> dict[str, Any]:
        super().clean()
        stored = {name: self.initial[name] for name in self.fields if name not in self.changed_data}
        return self.cleaned_data | stored


class LogsValues:
    """Logs a change with its old and new values. Django's own message names only the fields."""

    def construct_change_message(self, request: HttpRequest, form: Any, formsets: Any, add: bool = False) -> Any:
        changes = []
        for name in form.changed_data:
            old, new = ("empty" if value is None else value for value in (form[name].initial, form.cleaned_data[name]))
            changes.append(f"{form[name].label}: {old} → {new}")
        return "; ".join(changes) or "Saved with no change"


def log_bulk_action(request: HttpRequest, model: type[Model], subject: str, message: str) -> LogEntry:
    """Write one entry in the admin's log for an action on any number of rows."""
    return LogEntry.objects.create(
        user_id=cast(int, request.user.pk),
        content_type=ContentType.objects.get_for_model(model, for_concrete_model=False),
        object_repr=subject,
        action_flag=CHANGE,
        change_message=message,
    )
