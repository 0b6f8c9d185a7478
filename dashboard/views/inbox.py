"""The Test inbox pages: what test keys have sent, and what `onlyDeliverTo` has captured."""

from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import path

from dashboard.access import TenantRequest, render_page, require_content_access, tenant_page
from dashboard.channels import channel_label, message_noun
from dashboard.destinations import describe_destinations
from dashboard.forms import PAGE_SIZE, cursor_page
from dashboard.previews import preview_response
from jobs.channels import CHANNELS, Summary
from jobs.content import captured_parts, describe_captured
from jobs.models import CapturedMessage, Recipient
from jobs.outcomes import RecipientStatus
from notifykit.core.errors import NotFound
from notifykit.core.ids import parse_id


class Row(NamedTuple):
    pk: UUID
    channel: str
    created_at: datetime
    title: str
    to: str


@tenant_page
def list_messages(request: TenantRequest) -> HttpResponse:
    messages = CapturedMessage.objects.filter(tenant=request.tenant).order_by("-pk")
    if before := parse_id(request.GET.get("before", "")):
        messages = messages.filter(pk__lt=before)
    newest = messages[: PAGE_SIZE + 1]
    if request.sees_content:
        # One at a time, because each may carry megabytes of attachments.
        page = cursor_page([row_of(message) for message in newest.iterator(chunk_size=1)])
    else:
        page = cursor_page(rows_without_content(newest))
    destinations = describe_destinations(request.tenant, (message.to for message in page.rows))
    rows = [(message, destinations[message.to]) for message in page.rows]
    return render_page(request, "inbox/list.html", {"page": page, "rows": rows})


@tenant_page
def show_message(request: TenantRequest, job_id: UUID) -> HttpResponse:
    message = get_message(request, job_id)
    payload = describe_captured(message) if request.sees_content else None
    context: dict[str, object] = {"message": message, "channel": CHANNELS[message.channel], "payload": payload}
    if not message.job.test:
        recipients = Recipient.objects.filter(job=job_id).order_by("id").values_list("key", "status")
        captured = [key for key, status in recipients if status == RecipientStatus.CAPTURED]
        context |= {"live": True, "captured": captured, "has_others": len(captured) < len(recipients)}
    return render_page(request, "inbox/detail.html", context)


@tenant_page
def preview(request: TenantRequest, job_id: UUID) -> HttpResponse:
    require_content_access(request)
    message = get_message(request, job_id)
    if (parts := captured_parts(message)) is None:
        raise NotFound("This message is sensitive, so it has no preview")
    return preview_response(message.channel, parts.body)


def row_of(message: CapturedMessage) -> Row:
    parts, noun = captured_parts(message), message_noun(message.channel)
    summary = CHANNELS[message.channel].summarize(*parts) if parts else Summary(f"Sensitive {noun}", "")
    return Row(message.pk, message.channel, message.created_at, *summary)


def rows_without_content(messages: QuerySet[CapturedMessage]) -> list[Row]:
    """Return rows that show only the channel and the recipients. A webhook's URL may hold a token."""
    rows = []
    for message in messages.only("channel", "created_at").prefetch_related("job__recipients"):
        to = ", ".join(recipient.key for recipient in message.job.recipients.all()) or "Hidden"
        rows.append(Row(message.pk, message.channel, message.created_at, channel_label(message.channel), to))
    return rows


def get_message(request: TenantRequest, job_id: UUID) -> CapturedMessage:
    return get_object_or_404(CapturedMessage, tenant=request.tenant, pk=job_id)


urlpatterns = [
    path("inbox/", list_messages, name="inbox"),
    path("inbox/<uuid:job_id>/", show_message, name="inbox_detail"),
    path("inbox/<uuid:job_id>/preview/", preview, name="inbox_preview"),
]
