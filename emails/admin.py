"""The console's pages for domains, and for the platform's mail while it has no provider."""

from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html

from emails.message import CHANNEL, Email
from emails.models import Domain, PlatformMessage, Registration
from emails.platform import missing_for_platform_mail
from jobs.content import open_parts
from notifykit.core.admin import ReadOnly
from tenants.lifecycle import PLATFORM_ID


class RegistrationInline(ReadOnly, admin.TabularInline[Registration, Domain]):
    model = Registration
    fields = ("provider", "verified", "adopted", "problem", "checked_at", "due_at")


@admin.register(Domain)
class DomainAdmin(ReadOnly, admin.ModelAdmin[Domain]):
    list_display = ("name", "tenant", "status", "created_at")
    list_filter = ("status",)
    list_select_related = ("tenant",)
    search_fields = ("name", "tenant__name")
    inlines = (RegistrationInline,)


@admin.register(PlatformMessage)
class PlatformInboxAdmin(ReadOnly, admin.ModelAdmin[PlatformMessage]):
    list_display = ("subject", "to", "created_at")
    fields = ("to", "subject", "created_at", "text")
    ordering = ("-job",)

    def get_queryset(self, request: HttpRequest) -> QuerySet[PlatformMessage]:
        return PlatformMessage.objects.filter(tenant=PLATFORM_ID, channel=CHANNEL).exclude(body=b"")

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> HttpResponse:
        if missing := missing_for_platform_mail():
            messages.warning(request, f"The platform's mail comes here, and reaches nobody, until it has {missing}.")
        return super().changelist_view(request, extra_context)

    def to(self, message: PlatformMessage) -> str:
        return ", ".join(map(str, email_in(message).to))

    def subject(self, message: PlatformMessage) -> str:
        return email_in(message).subject

    def text(self, message: PlatformMessage) -> str:
        return format_html("<pre>{}</pre>", email_in(message).plain_text())


def email_in(message: PlatformMessage) -> Email:
    return Email.from_bytes(open_parts(PLATFORM_ID, message).body)
