"""Registers the console's pages that span apps, and its log."""

from typing import cast

from django.contrib import admin
from django.contrib.admin.models import LogEntry
from django.contrib.contenttypes.models import ContentType
from django.utils.text import capfirst

from notifykit.core.admin import ReadOnly
from ops.console import failed_jobs, tenants  # noqa: F401  # Importing them registers their pages.


@admin.register(LogEntry)
class LogAdmin(ReadOnly, admin.ModelAdmin[LogEntry]):
    list_display = ("action_time", "user", "kind", "subject", "what")
    list_display_links = None
    fields = list_display
    list_filter = ("action_time", ("user", admin.RelatedOnlyFieldListFilter))
    list_select_related = ("user", "content_type")
    search_fields = ("object_repr", "object_id", "change_message", "user__email")
    ordering = ("-id",)

    def kind(self, entry: LogEntry) -> str | None:
        kind = cast(ContentType | None, entry.content_type)
        return capfirst(kind.name) if kind else None

    def subject(self, entry: LogEntry) -> str:
        return str(entry.object_repr)

    def what(self, entry: LogEntry) -> str:
        return entry.get_change_message() or entry.get_action_flag_display()
