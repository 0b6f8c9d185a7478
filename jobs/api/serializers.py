"""The serializers of the jobs API's replies."""

from collections.abc import Sequence
from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from jobs.campaign_counts import OUTCOMES
from jobs.channels import CHANNELS
from jobs.content import describe, describe_captured
from jobs.idempotency import Receipt
from jobs.metadata import metadata_of
from jobs.models import STATES_BY_STATUS, CapturedMessage, DeliveryLog, Job, State
from jobs.monitoring.waiting import REASONS, why_waiting
from jobs.recipients import SHOWN_STATUSES, recipient_statuses
from notifykit.core.api.fields import AwareDateTimeField, Fields
from notifykit.core.budget import Budget, spend
from notifykit.core.ids import time_of
from tenants.models import ApiKey

CHARACTERS_PER_STEP = 20
PAYLOAD = "`{to, from, subject, body, …}` or `{url, method, headers, payload}`, with secrets masked."
EXAMPLE_ID = "01a2f6c4-8d00-7b3e-9c41-5e0d7a2b6f18"
EXAMPLE_TIME = "2027-01-05T10:00:00.000Z"


class TextOrNull(serializers.CharField):
    """Text that is returned as null when it is empty."""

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


class WaitingSerializer(serializers.Serializer[Any]):
    reason = serializers.ChoiceField(REASONS)
    until = AwareDateTimeField(allow_null=True)
    detail = serializers.CharField(required=False, help_text="The last error at its destination, or the limit there.")


class RecipientSerializer(serializers.Serializer[Any]):
    address = serializers.CharField()
    status = serializers.ChoiceField(SHOWN_STATUSES)
    detail = TextOrNull()


class LogSerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField()
    attempt = serializers.IntegerField()
    status = serializers.SerializerMethodField()
    usedProvider = TextOrNull(source="provider", help_text="The provider's type, or `inbox` for the test inbox.")
    providerName = TextOrNull(source="provider_name")
    providerMessageId = TextOrNull(source="message_id")
    statusCode = serializers.IntegerField(source="status_code", allow_null=True)
    response = TextOrNull(source="excerpt")
    errorCode = TextOrNull(source="error_code")
    errorMessage = TextOrNull(source="error_message")
    possibleDuplicate = serializers.BooleanField(source="unknown")
    createdAt = AwareDateTimeField(source="created_at")

    @extend_schema_field(serializers.ChoiceField(["success", "failed"]))
    def get_status(self, log: DeliveryLog) -> str:
        return "success" if log.accepted else "failed"


class EventSerializer(serializers.Serializer[Any]):
    type = serializers.CharField()
    recipient = serializers.CharField()
    detail = TextOrNull()
    occurredAt = AwareDateTimeField(source="occurred_at")


class JobSummarySerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField()
    type = serializers.ChoiceField(list(CHANNELS), source="channel")
    status = serializers.ChoiceField(list(STATES_BY_STATUS))
    priority = serializers.IntegerField()
    campaign = TextOrNull()
    destination = serializers.CharField()
    consumer = TextOrNull(help_text="Of an event's endpoint.")
    endpointId = serializers.UUIDField(source="endpoint_id", allow_null=True, help_text="Null unless it is an event.")
    eventType = TextOrNull(source="event_type")
    runId = serializers.UUIDField(source="run_id", allow_null=True, help_text="Null unless a workflow made it.")
    orderingKey = TextOrNull(source="given_ordering_key")
    attempts = serializers.IntegerField()
    maxAttempts = serializers.IntegerField(source="max_attempts")
    errorCode = TextOrNull(source="error_code")
    errorMessage = TextOrNull(source="error_message")
    dismissed = serializers.BooleanField()
    sensitive = serializers.BooleanField()
    captured = serializers.BooleanField(help_text="`onlyDeliverTo` sent some or all of it to the test inbox.")
    metadata = serializers.SerializerMethodField()
    waiting = serializers.SerializerMethodField()
    sendAt = AwareDateTimeField(source="send_at", allow_null=True)
    expiresAt = AwareDateTimeField(source="expires_at", allow_null=True)
    createdAt = AwareDateTimeField(source="created_at")
    startedAt = AwareDateTimeField(source="started_at", allow_null=True)
    completedAt = AwareDateTimeField(source="finished_at", allow_null=True)

    @extend_schema_field(serializers.DictField(child=serializers.CharField(allow_blank=True)))
    def get_metadata(self, job: Job) -> Any:
        return self.context["metadata"][job.id]

    @extend_schema_field(WaitingSerializer(allow_null=True))
    def get_waiting(self, job: Job) -> Fields | None:
        if not (waiting := self.context["waiting"].get(job.id)):
            return None
        detail = {"detail": waiting.detail} if waiting.detail else {}
        return WaitingSerializer({"reason": waiting.reason, "until": waiting.until, **detail}).data


class JobSerializer(JobSummarySerializer):
    deliveryLogs = LogSerializer(source="logs", many=True)
    events = EventSerializer(many=True)
    recipients = serializers.SerializerMethodField()

    @extend_schema_field(RecipientSerializer(many=True))
    def get_recipients(self, job: Job) -> Any:
        return RecipientSerializer(recipient_statuses(job), many=True).data


def context_for(jobs: Sequence[Job]) -> Fields:
    return {"waiting": why_waiting(jobs), "metadata": metadata_of(jobs)}


def show_jobs(jobs: Sequence[Job]) -> Any:
    return JobSummarySerializer(jobs, many=True, context=context_for(jobs)).data


def show_job(job: Job, key: ApiKey) -> Fields:
    shown = dict(JobSerializer(job, context=context_for([job])).data)
    if sees_content(key, job):
        return {**shown, "payload": describe(job)}
    return {**shown, "payload": None, "deliveryLogs": [{**log, "response": None} for log in shown["deliveryLogs"]]}


def sees_content(key: ApiKey, job: Job) -> bool:
    """Return whether a key may read a job's message, which may hold a reset link, and the replies that may echo it."""
    return key.scope == ApiKey.Scope.FULL or (job.made_by == key.id and job.state != State.COMPLETED)


def show_inbox(messages: Sequence[CapturedMessage]) -> list[Fields]:
    """Return a page of the inbox. It ends early, after at least one message, if rendering passes its budget."""
    budget = Budget(item="message", field="limit")
    shown = []
    for message in messages:
        if budget.is_exceeded:
            break
        spent_before = budget.spent
        with budget.next_item():
            payload = describe_captured(message)
            if payload and budget.spent > spent_before:  # It was rendered, so it may be far larger than what is stored.
                characters = sum(len(value) for value in payload.values() if isinstance(value, str))
                spend(characters // CHARACTERS_PER_STEP)
        shown.append(
            {"jobId": message.job_id, "type": message.channel, "payload": payload, "createdAt": message.created_at}
        )
    return shown


# The rest only describe, for the API reference, the replies that views build as dictionaries.


class ReceiptSerializer(serializers.Serializer[Any]):
    jobId = serializers.UUIDField()
    status = serializers.ChoiceField(["pending"])
    type = serializers.ChoiceField(list(CHANNELS))
    createdAt = AwareDateTimeField()
    duplicate = serializers.BooleanField(required=False, help_text="In a batch: its `idempotencyKey` was used before.")

    example = {"jobId": EXAMPLE_ID, "status": "pending", "type": "email", "createdAt": EXAMPLE_TIME}


class ReceiptsSerializer(serializers.Serializer[Any]):
    jobs = ReceiptSerializer(many=True, help_text="In the order given.")

    example = {"jobs": [ReceiptSerializer.example]}


class JobDetailSerializer(JobSerializer):
    payload = serializers.DictField(
        allow_null=True,
        help_text=f"{PAYLOAD} Null if it is sensitive or erased. A `send` key gets it only for a job that it made, "
        "until that completes.",
    )


class ChangedJobSerializer(serializers.Serializer[Any]):
    jobId = serializers.UUIDField()
    status = serializers.ChoiceField(list(STATES_BY_STATUS))
    message = serializers.CharField()

    example = {"jobId": EXAMPLE_ID, "status": "pending", "message": "The job will be tried again"}


class CountSerializer(serializers.Serializer[Any]):
    count = serializers.IntegerField()


class InboxMessageSerializer(serializers.Serializer[Any]):
    jobId = serializers.UUIDField()
    type = serializers.ChoiceField(list(CHANNELS))
    payload = serializers.DictField(allow_null=True, help_text=f"{PAYLOAD} Null if it is sensitive.")
    createdAt = AwareDateTimeField()


class StatusCountsSerializer(serializers.Serializer[Any]):
    def get_fields(self) -> dict[str, Any]:
        return {status: serializers.IntegerField() for status in STATES_BY_STATUS}


class OutcomeCountsSerializer(serializers.Serializer[Any]):
    def get_fields(self) -> dict[str, Any]:
        return {outcome: serializers.IntegerField() for outcome in OUTCOMES}


class CampaignSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    counts = StatusCountsSerializer(help_text="Its jobs by status, purged ones included.")
    outcomes = OutcomeCountsSerializer(help_text="How many of its jobs had each. Suppressed ones count as failed too.")
    createdAt = AwareDateTimeField()

    example = {
        "name": "winter-sale",
        "counts": {"pending": 120, "processing": 8, "completed": 870, "failed": 2, "cancelled": 0},
        "outcomes": dict.fromkeys(OUTCOMES, 0) | {"suppressed": 2, "delivered": 851, "bounced": 4, "opened": 310},
        "createdAt": EXAMPLE_TIME,
    }


class CancelledCampaignSerializer(CampaignSerializer):
    count = serializers.IntegerField(help_text="How many jobs this call cancelled.")


class UsageSerializer(serializers.Serializer[Any]):
    plan = serializers.CharField()
    used = serializers.IntegerField()
    limit = serializers.IntegerField(allow_null=True)
    periodEnd = AwareDateTimeField()

    example = {"plan": "free", "used": 42, "limit": 100, "periodEnd": EXAMPLE_TIME}


class PongSerializer(serializers.Serializer[Any]):
    message = serializers.ChoiceField(["pong"])


class InfoSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    version = serializers.CharField()
    description = serializers.CharField()
    documentation = serializers.URLField()


class SimpleHealthSerializer(serializers.Serializer[Any]):
    status = serializers.ChoiceField(["ok"])


class HealthSerializer(serializers.Serializer[Any]):
    status = serializers.ChoiceField(["ok", "degraded"])
    database = serializers.ChoiceField(["up"])
    broker = serializers.ChoiceField(["up", "down"])
    workers = serializers.IntegerField()

    example = {"status": "ok", "database": "up", "broker": "up", "workers": 2}
