"""How jobs look in the API."""

from collections.abc import Sequence
from typing import Any

from rest_framework import serializers

from jobs.channels import CHANNELS
from jobs.content import describe, describe_inbox_message
from jobs.idempotency import Receipt
from jobs.models import STATES_BY_STATUS, CapturedMessage, DeliveryLog, Job, State
from jobs.monitoring.waiting import REASONS, why_waiting
from jobs.recipients import SHOWN_STATUSES, recipient_statuses
from notifykit.core.api.fields import AwareDateTimeField, Fields
from notifykit.core.api.openapi.calls import shown_as
from notifykit.core.budget import Budget, spend
from notifykit.core.ids import time_of
from tenants.models import ApiKey

CHARACTERS_SHOWN_A_STEP = 20


class Shape(serializers.Serializer[Any]):
    pass


class TextOrNull(serializers.CharField):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_null=True, **options)

    def to_representation(self, value: str) -> Any:
        return value or None


def show_receipt(receipt: Receipt) -> Fields:
    shown = {
        "jobId": receipt.job_id,
        "status": "pending",
        "type": receipt.channel,
        "createdAt": time_of(receipt.job_id),
    }
    return {**shown, "duplicate": True} if receipt.duplicate else shown


class WaitingShape(Shape):
    reason = serializers.ChoiceField(REASONS)
    until = AwareDateTimeField(allow_null=True)
    detail = serializers.CharField(required=False, help_text="For `destination_down`: the last error there.")


class RecipientShape(Shape):
    address = serializers.CharField()
    status = serializers.ChoiceField(SHOWN_STATUSES)
    detail = TextOrNull()


class LogShape(Shape):
    id = serializers.UUIDField()
    attempt = serializers.IntegerField()
    status = serializers.SerializerMethodField()
    usedProvider = TextOrNull(source="provider", help_text="The provider's type.")
    providerName = TextOrNull(source="provider_name")
    providerMessageId = TextOrNull(source="message_id")
    statusCode = serializers.IntegerField(source="status_code", allow_null=True)
    response = TextOrNull(source="excerpt")
    errorCode = TextOrNull(source="error_code")
    errorMessage = TextOrNull(source="error_message")
    possibleDuplicate = serializers.BooleanField(source="unknown")
    createdAt = AwareDateTimeField(source="created_at")

    @shown_as(serializers.ChoiceField(["success", "failed"]))
    def get_status(self, log: DeliveryLog) -> str:
        return "success" if log.accepted else "failed"


class EventShape(Shape):
    type = serializers.CharField()
    recipient = serializers.CharField()
    detail = TextOrNull()
    occurredAt = AwareDateTimeField(source="occurred_at")


class JobSummary(Shape):
    id = serializers.UUIDField()
    type = serializers.CharField(source="channel")
    status = serializers.ChoiceField(list(STATES_BY_STATUS))
    priority = serializers.IntegerField()
    campaign = TextOrNull()
    destination = serializers.CharField()
    orderingKey = TextOrNull(source="given_ordering_key")
    attempts = serializers.IntegerField()
    maxAttempts = serializers.IntegerField(source="max_attempts")
    errorCode = TextOrNull(source="error_code")
    errorMessage = TextOrNull(source="error_message")
    dismissed = serializers.BooleanField()
    waiting = serializers.SerializerMethodField()
    sendAt = AwareDateTimeField(source="send_at", allow_null=True)
    expiresAt = AwareDateTimeField(source="expires_at", allow_null=True)
    createdAt = AwareDateTimeField(source="created_at")
    startedAt = AwareDateTimeField(source="started_at", allow_null=True)
    completedAt = AwareDateTimeField(source="finished_at", allow_null=True)

    @shown_as(WaitingShape(allow_null=True))
    def get_waiting(self, job: Job) -> Fields | None:
        if not (waiting := self.context["waiting"].get(job.id)):
            return None
        detail = {"detail": waiting.detail} if waiting.detail else {}
        return WaitingShape({"reason": waiting.reason, "until": waiting.until, **detail}).data


class JobShape(JobSummary):
    deliveryLogs = LogShape(source="logs", many=True)
    events = EventShape(many=True)
    recipients = serializers.SerializerMethodField()

    @shown_as(RecipientShape(many=True))
    def get_recipients(self, job: Job) -> Any:
        return RecipientShape(recipient_statuses(job), many=True).data


def show_jobs(jobs: Sequence[Job]) -> Any:
    return JobSummary(jobs, many=True, context={"waiting": why_waiting(jobs)}).data


def show_job(job: Job, key: ApiKey) -> Fields:
    shown = dict(JobShape(job, context={"waiting": why_waiting([job])}).data)
    # What has been delivered may hold a reset link, and a key that only sends has no need of it, or of an echo of it.
    if key.scope == ApiKey.Scope.SEND and job.state == State.COMPLETED:
        return {**shown, "payload": None, "deliveryLogs": [{**log, "response": None} for log in shown["deliveryLogs"]]}
    return {**shown, "payload": describe(job)}


def show_inbox(messages: Sequence[CapturedMessage]) -> list[Fields]:
    """Show a page of the inbox. It ends early, after at least one message, if rendering passes its budget."""
    budget = Budget(item="message", field="limit")
    shown = []
    for message in messages:
        if budget.is_exceeded:
            break
        spent_before = budget.spent
        with budget.next_item():
            payload = describe_inbox_message(message)
            if budget.spent > spent_before:  # It was rendered, so it may be far larger than what is stored.
                characters = sum(len(value) for value in payload.values() if isinstance(value, str))
                spend(characters // CHARACTERS_SHOWN_A_STEP)
        shown.append(
            {"jobId": message.job_id, "type": message.channel, "payload": payload, "createdAt": message.created_at}
        )
    return shown


# The replies that views write as plain dictionaries, described for the OpenAPI document.

PAYLOAD = "`{to, from, subject, body, …}` or `{url, method, headers, payload}`, with secrets masked."


class ReceiptShape(Shape):
    jobId = serializers.UUIDField()
    status = serializers.ChoiceField(["pending"])
    type = serializers.ChoiceField(list(CHANNELS))
    createdAt = AwareDateTimeField()
    duplicate = serializers.BooleanField(required=False, help_text="In a batch: its `idempotencyKey` was used before.")


class Receipts(Shape):
    jobs = ReceiptShape(many=True, help_text="In the order given.")


class JobDetail(JobShape):
    payload = serializers.DictField(
        allow_null=True, help_text=f"{PAYLOAD} Null once erased and, for a `send` key, once the job has completed."
    )


class ChangedJob(Shape):
    jobId = serializers.UUIDField()
    status = serializers.ChoiceField(list(STATES_BY_STATUS))
    message = serializers.CharField()


class Count(Shape):
    count = serializers.IntegerField()


class InboxMessageShape(Shape):
    jobId = serializers.UUIDField()
    type = serializers.ChoiceField(list(CHANNELS))
    payload = serializers.DictField(help_text=PAYLOAD)
    createdAt = AwareDateTimeField()


class StatusCounts(Shape):
    def get_fields(self) -> dict[str, Any]:
        return {status: serializers.IntegerField() for status in STATES_BY_STATUS}


class CampaignShape(Shape):
    name = serializers.CharField()
    counts = StatusCounts()
    createdAt = AwareDateTimeField()


class CancelledCampaign(CampaignShape):
    count = serializers.IntegerField(help_text="How many jobs this call cancelled.")


class SettingsShape(Shape):
    contentRetentionDays = serializers.IntegerField()


class UsageShape(Shape):
    plan = serializers.CharField()
    used = serializers.IntegerField()
    limit = serializers.IntegerField(allow_null=True)
    periodEnd = AwareDateTimeField()


class Pong(Shape):
    message = serializers.ChoiceField(["pong"])


class Info(Shape):
    name = serializers.CharField()
    version = serializers.CharField()
    description = serializers.CharField()
    documentation = serializers.URLField()


class SimpleHealth(Shape):
    status = serializers.ChoiceField(["ok"])


class Health(Shape):
    status = serializers.ChoiceField(["ok", "degraded"])
    database = serializers.ChoiceField(["up"])
    broker = serializers.ChoiceField(["up", "down"])
    workers = serializers.IntegerField()
