"""The API's calls on workflows, triggers and runs."""

from collections.abc import Callable, Sequence
from typing import Any
from uuid import UUID

from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.api.sending import IDEMPOTENCY_KEY, REPLAYED, request_key_of
from jobs.api.serializers import CountSerializer
from jobs.channels import Caller
from jobs.idempotency import Replay, refuse_replay
from notifykit.core.api.fields import BoundedListField, KeywordField, Schema, validated
from notifykit.core.api.openapi import EMPTY_BODY
from notifykit.core.api.pagination import CursorQuery, PageQuery, newest_first, serialized_page
from notifykit.core.api.parsing import MAX_BATCH
from notifykit.core.db.planning import preferring_indexes
from recipients.keys import KeyField, SubscriberIdField
from tenants.api import SendingAPIView, TenantAPIView
from tenants.models import ApiKey
from workflows import actions, cancelling
from workflows.library import (
    WorkflowFields,
    delete_workflow,
    find_workflow,
    known_name,
    save_workflow,
    workflows_of,
)
from workflows.models import Run
from workflows.reports import find_run, find_trigger, report_on_runs, report_on_trigger, search_runs
from workflows.serializers import (
    RemovedWorkflowSerializer,
    RunSerializer,
    TriggerReceiptSerializer,
    TriggerRequest,
    TriggerSerializer,
    WorkflowRequest,
    WorkflowSerializer,
)
from workflows.triggers import CancellationKeyField, TriggerFields, accept_trigger

RUN_ID = OpenApiParameter("run_id", UUID, "path")
TRIGGER_ID = OpenApiParameter("trigger_id", UUID, "path", description="The `triggerId` that triggering returned.")
CHANGED_RUN = {200: RunSerializer, 409: None}


class DeleteQuery(Schema):
    cancelRuns = serializers.BooleanField(default=False, help_text="Also cancel its runs that have not ended.")


class Cancellation(Schema):
    cancellationKey = CancellationKeyField()
    subscribers = BoundedListField(
        SubscriberIdField(), max_length=MAX_BATCH, allow_empty=False, required=False, help_text="By default, everyone."
    )

    example = {"cancellationKey": "comment-981"}


class RunQuery(CursorQuery):
    trigger = serializers.UUIDField(required=False)
    subscriber = SubscriberIdField(required=False)
    workflow = KeyField(required=False)
    status = KeywordField(Run.Status.values, required=False)


class WorkflowsView(TenantAPIView):
    @extend_schema(summary="List workflows", parameters=[PageQuery], responses=WorkflowSerializer(many=True))
    def get(self, request: Request) -> Response:
        query = validated(PageQuery, request.query_params)
        return serialized_page(workflows_of(self.tenant), query, WorkflowSerializer)


class WorkflowView(TenantAPIView):
    serializer_class = WorkflowFields

    @extend_schema(summary="Get a workflow", responses=WorkflowSerializer)
    def get(self, request: Request, name: str) -> Response:
        return Response(WorkflowSerializer(find_workflow(self.tenant, name)).data)

    @extend_schema(summary="Save a workflow", request=WorkflowRequest, responses={200: WorkflowSerializer, 409: None})
    def put(self, request: Request, name: str) -> Response:
        """Creates or replaces the workflow. Runs that have begun keep the version that they began with."""
        return Response(WorkflowSerializer(save_workflow(self.tenant, name, request.data)).data)

    @extend_schema(summary="Delete a workflow", parameters=[DeleteQuery], responses={200: RemovedWorkflowSerializer})
    def delete(self, request: Request, name: str) -> Response:
        """It can no longer be triggered. Its runs go on, unless `cancelRuns` is true."""
        cancels = validated(DeleteQuery, request.query_params)["cancelRuns"]
        # With `cancelRuns` it may have been deleted already, so that a request which was cut short can be repeated.
        if not cancels or workflows_of(self.tenant).filter(name=known_name(self.tenant, name)).exists():
            delete_workflow(self.tenant, name)
        cancelled = cancelling.cancel_workflow(self.tenant, name) if cancels else 0
        return Response({"name": name, "deleted": True, "cancelled": cancelled})


class TriggerWorkflowView(SendingAPIView):
    serializer_class = TriggerFields

    @extend_schema(
        summary="Trigger a workflow",
        parameters=[IDEMPOTENCY_KEY, REPLAYED],
        request=TriggerRequest,
        responses={202: TriggerReceiptSerializer},
    )
    def post(self, request: Request, name: str) -> Response:
        """Starts one run for each person in `to`, however often it names them.

        An object is saved as by `PATCH`. With scope `send` it only makes a subscriber who is missing, and with a test
        key it applies to this run alone.
        """
        caller = Caller(self.tenant, self.key.test, self.key.id)
        request_key = request_key_of(request)
        is_full = self.key.scope == ApiKey.Scope.FULL
        try:
            if request_key:
                refuse_replay(caller, request_key)
            trigger = accept_trigger(caller, name, request.data, changes_subscribers=is_full, request_key=request_key)
        except Replay as replay:
            return Response({"triggerId": replay.receipts[0].job_id}, 202, headers={REPLAYED.name: "true"})
        return Response({"triggerId": trigger.id}, status=202)


class RunAPIView(TenantAPIView):
    scope = ApiKey.Scope.SEND

    @property
    def caller(self) -> Caller:
        return Caller(self.tenant, self.key.test)

    def show_runs(self, runs: Sequence[Run]) -> Any:
        sees_content = self.key.test or self.key.scope == ApiKey.Scope.FULL
        return RunSerializer(report_on_runs(runs, sees_content=sees_content), many=True).data


class CancelWorkflowView(RunAPIView):
    @extend_schema(summary="Cancel runs", request=Cancellation, responses=CountSerializer)
    def post(self, request: Request, name: str) -> Response:
        """Cancels the runs of the triggers with this `cancellationKey`, and their messages that have not left."""
        fields = validated(Cancellation, request.data)
        count = cancelling.cancel_by_key(self.caller, name, fields["cancellationKey"], fields.get("subscribers"))
        return Response({"count": count})


class RetryWorkflowView(RunAPIView):
    @extend_schema(summary="Retry failed runs", request=EMPTY_BODY, responses=CountSerializer)
    def post(self, request: Request, name: str) -> Response:
        """Each of the workflow's failed runs takes its failed step again."""
        validated(Schema, request.data)
        runs = search_runs(self.caller, {"workflow": known_name(self.tenant, name)})
        return Response({"count": actions.retry_runs(self.tenant.id, runs)})


@extend_schema(parameters=[TRIGGER_ID], tags=["Runs"])
class TriggerView(RunAPIView):
    @extend_schema(summary="Get a trigger", responses=TriggerSerializer)
    def get(self, request: Request, trigger_id: str) -> Response:
        return Response(TriggerSerializer(report_on_trigger(find_trigger(self.caller, trigger_id))).data)


@extend_schema(parameters=[TRIGGER_ID], tags=["Runs"])
class RetryTriggerView(RunAPIView):
    @extend_schema(summary="Retry a trigger", request=EMPTY_BODY, responses=CountSerializer)
    def post(self, request: Request, trigger_id: str) -> Response:
        """Each of its failed runs takes its failed step again."""
        validated(Schema, request.data)
        return Response({"count": actions.retry_trigger(find_trigger(self.caller, trigger_id))})


class RunsView(RunAPIView):
    @extend_schema(summary="List runs", parameters=[RunQuery], responses=RunSerializer(many=True))
    def get(self, request: Request) -> Response:
        """Returns the newest first."""
        query = validated(RunQuery, request.query_params)
        with preferring_indexes():
            return newest_first(search_runs(self.caller, query), query, self.show_runs)


@extend_schema(parameters=[RUN_ID])
class SingleRunView(RunAPIView):
    def show(self, run_id: str) -> Response:
        return Response(self.show_runs([find_run(self.caller, run_id)])[0])

    def change(self, run_id: str, action: Callable[[Run], None]) -> Response:
        validated(Schema, self.request.data)  # These calls take no fields.
        action(find_run(self.caller, run_id))
        return self.show(run_id)


class RunView(SingleRunView):
    @extend_schema(summary="Get a run", responses=RunSerializer)
    def get(self, request: Request, run_id: str) -> Response:
        return self.show(run_id)


class ContinueRunView(SingleRunView):
    @extend_schema(summary="Continue a run", request=EMPTY_BODY, responses=CHANGED_RUN)
    def post(self, request: Request, run_id: str) -> Response:
        """Ends its delay, closes its digest, or times its wait out. Returns 409 for any other run."""
        return self.change(run_id, actions.continue_run)


class RetryRunView(SingleRunView):
    @extend_schema(summary="Retry a run", request=EMPTY_BODY, responses=CHANGED_RUN)
    def post(self, request: Request, run_id: str) -> Response:
        """A failed run takes its failed step again. Returns 409 for any other run."""
        return self.change(run_id, actions.retry_run)


class CancelRunView(SingleRunView):
    @extend_schema(summary="Cancel a run", request=EMPTY_BODY, responses=CHANGED_RUN)
    def post(self, request: Request, run_id: str) -> Response:
        """Returns 409 once the run has ended and its messages have left. A failed run can be cancelled."""
        return self.change(run_id, cancelling.cancel_run)
