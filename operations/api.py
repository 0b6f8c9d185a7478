"""The API's long calls: `Prefer: respond-async`, an operation's status, and retrying or cancelling many jobs."""

import re
from typing import Any
from uuid import UUID

from drf_spectacular.utils import OpenApiParameter, OpenApiResponse, extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.api import serializers as replies
from jobs.api.jobs import BulkRetry, JobAPIView
from jobs.api.sending import REPLAYED
from jobs.idempotency import RequestKey
from notifykit.core.api.fields import AwareDateTimeField, Fields, Schema, validated
from notifykit.core.api.openapi import EMPTY_BODY
from notifykit.core.errors import NotFound
from operations import bulk
from operations.kinds import KINDS, Kind, Run, run_now
from operations.models import Operation
from operations.storing import submit, unseal
from tenants.api import TenantAPIView
from tenants.models import ApiKey

QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"?')
ASYNC_HEADERS = [
    OpenApiParameter(
        "Prefer",
        {"type": "string", "examples": ["respond-async"]},
        "header",
        description="With `respond-async`, the work is done in the background, and the reply is a 202 with its URL.",
    ),
    OpenApiParameter(
        "Idempotency-Key",
        {"type": "string", "maxLength": 255},
        "header",
        description="With `respond-async`: while its operation is kept, the same request gets it, and others get 409.",
    ),
    OpenApiParameter(
        "Location", str, "header", description="With `respond-async`: the operation's URL.", response=[202]
    ),
    OpenApiParameter("Preference-Applied", str, "header", enum=["respond-async"], response=[202]),
    REPLAYED,
]
OPERATION_ID = OpenApiParameter(
    "operation_id", UUID, "path", description="The `id` that a call with `Prefer: respond-async` returned."
)


class ProgressSerializer(serializers.Serializer[Any]):
    stage = serializers.CharField(allow_null=True, help_text="What it is doing. Each stage counts from 0.")
    done = serializers.IntegerField()
    total = serializers.IntegerField(allow_null=True, help_text="Null until it has been counted.")


class DetailSerializer(serializers.Serializer[Any]):
    field = serializers.CharField()
    message = serializers.CharField()


class OperationErrorSerializer(serializers.Serializer[Any]):
    status = serializers.IntegerField()
    error = serializers.CharField()
    code = serializers.CharField()
    details = DetailSerializer(many=True)


class OperationSerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField()
    url = serializers.URLField(help_text="Where to read it.")
    kind = serializers.CharField()
    status = serializers.ChoiceField(Operation.Status.values)
    progress = ProgressSerializer()
    result = serializers.DictField(allow_null=True, help_text="Once completed: the `data` of the call's usual reply.")
    error = OperationErrorSerializer(
        allow_null=True, help_text="Once failed: the call's usual `error`, `code` and `details`, and its HTTP `status`."
    )
    createdAt = AwareDateTimeField()
    finishedAt = AwareDateTimeField(allow_null=True)


ASYNC_RESPONSE = OpenApiResponse(
    OperationSerializer, "With `Prefer: respond-async`: an operation, to be followed at its URL."
)


def prefers_async(request: Request) -> bool:
    """Return whether `Prefer`, a list of names with optional values and parameters (RFC 7240), has respond-async."""
    preferences = QUOTED.sub("", request.headers.get("Prefer", "")).split(",")
    return any(re.split("[;=]", preference)[0].strip().lower() == "respond-async" for preference in preferences)


def respond(request: Request, kind: Kind, run: Run, *, subject: str = "", status: int = 200) -> Response:
    """Do the work and reply with its result or, if the caller prefers, leave it to a worker and reply with its URL."""
    if not prefers_async(request):
        return Response(run_now(kind, run), status=status)
    key = RequestKey.of(request.headers.get("Idempotency-Key", "")).key
    operation, is_new = submit(kind, run, subject=subject, key=key)
    shown = show_operation(request, operation)
    headers = {"Location": shown["url"], "Preference-Applied": "respond-async"}
    return Response(shown, status=202, headers=headers if is_new else {**headers, "Idempotent-Replayed": "true"})


def url_of(request: Request, operation: Operation) -> str:
    return request.build_absolute_uri(f"/api/v1/operations/{operation.id}")


def show_operation(request: Request, operation: Operation) -> Fields:
    return {
        "id": operation.id,
        "url": url_of(request, operation),
        "kind": operation.kind,
        "status": operation.status,
        "progress": {"stage": operation.stage or None, "done": operation.done, "total": operation.shown_total},
        "result": unseal(operation) if operation.status == Operation.Status.COMPLETED else None,
        "error": unseal(operation) if operation.status == Operation.Status.FAILED else None,
        "createdAt": operation.created_at,
        "finishedAt": operation.finished_at,
    }


class OperationView(JobAPIView):
    @extend_schema(
        summary="Get an operation", tags=["Operations"], parameters=[OPERATION_ID], responses=OperationSerializer
    )
    def get(self, request: Request, operation_id: UUID) -> Response:
        """Follows a call that was made with `Prefer: respond-async`. It needs a key that could have made that call."""
        kinds = [name for name, kind in KINDS.items() if self.key.scope in (ApiKey.Scope.FULL, kind.scope)]
        visible = Operation.objects.filter(tenant=self.tenant, test=self.key.test, kind__in=kinds)
        if (operation := visible.filter(id=operation_id).first()) is None:
            raise NotFound("There is no operation with this id that this key can read. Finished ones are kept a day.")
        return Response(show_operation(request, operation))


class RetryJobsView(JobAPIView):
    @extend_schema(
        summary="Retry failed jobs",
        parameters=ASYNC_HEADERS,
        request=BulkRetry,
        responses={200: replies.CountSerializer, 202: ASYNC_RESPONSE},
    )
    def post(self, request: Request) -> Response:
        """Needs `since`, unless it names a campaign, a consumer, an endpoint or an event type.

        Skips expired jobs, those of deleted endpoints, and `atMostOnce` ones that may have arrived.
        """
        filters = self.filters_in(BulkRetry, request.data)
        kind = bulk.RETRY_DRY_RUN if filters.get("dryRun") else bulk.RETRY
        return respond(request, kind, bulk.retry_run(self.caller, filters))


class CancelCampaignView(TenantAPIView):
    @extend_schema(
        summary="Cancel a campaign",
        parameters=ASYNC_HEADERS,
        request=EMPTY_BODY,
        responses={200: replies.CancelledCampaignSerializer, 202: ASYNC_RESPONSE},
    )
    def post(self, request: Request, name: str) -> Response:
        """Cancels its pending jobs."""
        validated(Schema, request.data)
        campaign = bulk.campaign_to_cancel(self.tenant, name)
        return respond(request, bulk.CANCEL, bulk.cancel_run(campaign), subject=campaign.name)
