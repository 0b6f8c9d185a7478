"""The API's replies about workflows, triggers and runs, and how its reference shows their requests."""

from typing import Any

from drf_spectacular.utils import PolymorphicProxySerializer, extend_schema_field
from rest_framework import serializers

from notifykit.core.api.fields import AwareDateTimeField, Fields, OptionalText
from notifykit.core.api.openapi import schemas_by_type
from notifykit.core.api.parsing import MAX_BATCH
from notifykit.openapi import json_object
from workflows.library import WorkflowFields
from workflows.models import SHOWN_STEP_STATUSES, Run, Workflow
from workflows.reports import TRIGGER_STATUSES, StepReport
from workflows.steps import MAX_STEPS, SCHEMAS, as_given
from workflows.triggers import TriggerFields

ANY_STEP = PolymorphicProxySerializer("Step", schemas_by_type("", SCHEMAS), "type")


class WorkflowRequest(WorkflowFields):
    """How the API reference shows a workflow, whose steps are read one at a time."""

    steps = serializers.ListField(child=ANY_STEP, min_length=1, max_length=MAX_STEPS)  # type: ignore[assignment]

    example = {
        "topic": "comments",
        "steps": [
            {"id": "bell", "type": "feed", "template": "comment"},
            {"id": "gather", "type": "digest", "seconds": 600, "key": "data.threadId"},
            {"id": "mail", "type": "email", "template": "comments", "if": "steps.bell.read == false"},
        ],
    }


@extend_schema_field(
    {
        "anyOf": [
            {"type": "string", "minLength": 1, "description": "A subscriber's id."},
            {"$ref": "#/components/schemas/IdentifiedSubscriberRequest"},
            {**json_object({"list": {"type": "string", "minLength": 1}}), "additionalProperties": False},
        ]
    }
)
class Addressee(serializers.Field):  # type: ignore[type-arg]
    pass


class TriggerRequest(TriggerFields):
    """How the API reference shows a trigger, whose `to` is read an item at a time."""

    to = serializers.ListField(  # type: ignore[assignment]
        child=Addressee(),
        min_length=1,
        max_length=MAX_BATCH,
        help_text='Ids, subscribers as objects, and lists as `{"list": key}`.',
    )

    example = {"to": ["user-42"], "actor": "user-7", "data": {"threadId": 7, "text": "Agreed."}}


class WorkflowSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    version = serializers.IntegerField(help_text="It rises with each change.")
    description = OptionalText()
    topic = OptionalText()
    steps = serializers.SerializerMethodField(help_text="As `PUT` takes them.")
    updatedAt = AwareDateTimeField(source="created_at")

    @extend_schema_field({"type": "array", "items": {"$ref": "#/components/schemas/Step"}})
    def get_steps(self, workflow: Workflow) -> list[Fields]:
        return list(map(as_given, workflow.steps))


class RemovedWorkflowSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    deleted = serializers.BooleanField()
    cancelled = serializers.IntegerField(help_text="How many runs this call cancelled.")


class TriggerReceiptSerializer(serializers.Serializer[Any]):
    triggerId = serializers.UUIDField()


class RunCountsSerializer(serializers.Serializer[Any]):
    def get_fields(self) -> dict[str, Any]:
        return {status: serializers.IntegerField() for status in Run.Status.values}


class TriggerSerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField(source="trigger.id")
    workflow = serializers.CharField(source="trigger.name")
    status = serializers.ChoiceField(TRIGGER_STATUSES, help_text="It is `pending` until everyone has a run.")
    counts = RunCountsSerializer(help_text="Its runs by status.")
    errorCode = OptionalText(source="trigger.error_code")
    errorMessage = OptionalText(source="trigger.error_message")
    createdAt = AwareDateTimeField(source="trigger.created_at")


class RunStepSerializer(serializers.Serializer[Any]):
    id = serializers.CharField()
    type = serializers.ChoiceField(list(SCHEMAS))
    status = serializers.ChoiceField(SHOWN_STEP_STATUSES, help_text="For a step that sends, it follows the job.")
    reason = OptionalText(help_text="What it waits for, or why it ended as it did.")
    until = AwareDateTimeField(allow_null=True, help_text="When its wait ends, if that is known.")
    jobId = serializers.SerializerMethodField()
    jobIds = serializers.ListField(
        source="job_ids", child=serializers.UUIDField(), help_text="An event has a job for each endpoint."
    )
    delivered = serializers.BooleanField(help_text="Its message arrived or, where no provider reports, was accepted.")
    read = serializers.BooleanField(help_text="Its feed item was read, or its email opened or clicked.")

    @extend_schema_field(serializers.UUIDField(allow_null=True))
    def get_jobId(self, step: StepReport) -> Any:
        return next(iter(step.job_ids), None)


class RunSerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField(source="run.id")
    triggerId = serializers.UUIDField(source="run.trigger_id")
    workflow = serializers.CharField(source="run.name")
    version = serializers.IntegerField(source="run.workflow.version", help_text="The workflow's, at the trigger.")
    subscriber = OptionalText(source="run.external_id", help_text="Null once they have been erased.")
    status = serializers.ChoiceField(
        Run.Status.values, source="run.status", help_text="The jobs of a `completed` run may still be on their way."
    )
    errorCode = OptionalText(source="run.error_code")
    errorMessage = OptionalText(source="error")
    digestRunId = serializers.UUIDField(source="carrier_id", allow_null=True, help_text="The run that has its digest.")
    steps = RunStepSerializer(many=True)
    createdAt = AwareDateTimeField(source="run.created_at")
    completedAt = AwareDateTimeField(source="run.finished_at", allow_null=True)
