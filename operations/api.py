"""`Prefer: respond-async`, the status URL, and the two calls on jobs that take long."""

import re
from uuid import UUID

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.api import serializers as replies
from jobs.api.jobs import BulkRetry, JobAPIView
from jobs.api.serializers import Shape
from jobs.idempotency import RequestKey
from notifykit.core.api.fields import AwareDateTimeField, Fields, Schema, validated
from notifykit.core.api.openapi.calls import documented
from notifykit.core.errors import NotFound
from operations import bulk
from operations.kinds import KINDS, Kind, Run, run_now
from operations.models import Operation
from operations.storing import submit, unseal
from tenants.api import TenantAPIView
from tenants.models import ApiKey

QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"?')


class ProgressShape(Shape):
    stage = serializers.CharField(allow_null=True, help_text="What it is doing. Each stage counts from 0.")
    done = serializers.IntegerField()
    total = serializers.IntegerField(allow_null=True, help_text="Null until it has been counted.")


class OperationShape(Shape):
    id = serializers.UUIDField()
    url = serializers.URLField(help_text="Where to read it.")
    kind = serializers.CharField()
    status = serializers.ChoiceField(Operation.Status.values)
    progress = ProgressShape()
    result = serializers.DictField(allow_null=True, help_text="Once completed: the `data` of the call's usual reply.")
    error = serializers.DictField(
        allow_null=True, help_text="Once failed: the call's usual `error`, `code` and `details`, and its HTTP `status`."
    )
    createdAt = AwareDateTimeField()
    finishedAt = AwareDateTimeField(allow_null=True)


def prefers_async(request: Request) -> bool:
    """Return whether `Prefer`, a list of names with optional values and parameters (RFC 7240), has respond-async."""
    preferences = QUOTED.sub("", request.headers.get("Prefer", "")).split(",")
    return any(re.split("[;=]", one)[0].strip().lower() == "respond-async" for one in preferences)


def respond(request: Request, kind: Kind, run: Run, *, subject: str = "", status: int = 200) -> Response:
    """Do the work and reply with its result or, if the caller prefers, leave it to a worker and reply with its URL."""
    if not prefers_async(request):
        return Response(run_now(kind, run), status=status)
    key = RequestKey.of(request.headers.get("Idempotency-Key", "")).key
    operation, is_new = submit(kind, run, subject=subject, key=key)
    shown = show_operation(request, operation)
    headers = {"Location": shown["url"], "Preference-Applied": "respond-async"}
    return Response(shown, status=202, headers=headers if is_new else {**headers, "Idempotent-Replayed": "true"})


def show_operation(request: Request, operation: Operation) -> Fields:
    return {
        "id": operation.id,
        "url": request.build_absolute_uri(f"/api/v1/operations/{operation.id}"),
        "kind": operation.kind,
        "status": operation.status,
        "progress": {"stage": operation.stage or None, "done": operation.done, "total": operation.shown_total},
        "result": unseal(operation) if operation.status == Operation.Status.COMPLETED else None,
        "error": unseal(operation) if operation.status == Operation.Status.FAILED else None,
        "createdAt": operation.created_at,
        "finishedAt": operation.finished_at,
    }


class OperationView(JobAPIView):
    @documented("Get an operation", gives=OperationShape)
    def get(self, request: Request, operation_id: UUID) -> Response:
        """Follows a call that was made with `Prefer: respond-async`. It needs a key that could have made that call."""
        kinds = [name for name, kind in KINDS.items() if self.key.scope in (ApiKey.Scope.FULL, kind.scope)]
        visible = Operation.objects.filter(tenant=self.tenant, test=self.key.test, kind__in=kinds)
        if (operation := visible.filter(id=operation_id).first()) is None:
            raise NotFound("There is no operation with this id that this key can read. Finished ones are kept a day.")
        return Response(show_operation(request, operation))


class RetryJobsView(JobAPIView):
    @documented("Retry failed jobs", takes=BulkRetry, gives=replies.Count, if_async=OperationShape)
    def post(self, request: Request) -> Response:
        """Needs `since` or `campaign`. Skips expired jobs, and `atMostOnce` ones that may have arrived."""
        filters = validated(BulkRetry, request.data)
        kind = bulk.RETRY_DRY_RUN if filters.get("dryRun") else bulk.RETRY
        return respond(request, kind, bulk.retry_run(self.sender, filters))


class CancelCampaignView(TenantAPIView):
    @documented("Cancel a campaign", takes=Schema, gives=replies.CancelledCampaign, if_async=OperationShape)
    def post(self, request: Request, name: str) -> Response:
        """Cancels its pending jobs."""
        validated(Schema, request.data)
        campaign = bulk.campaign_to_cancel(self.tenant, name)
        return respond(request, bulk.CANCEL, bulk.cancel_run(campaign), subject=campaign.name)
