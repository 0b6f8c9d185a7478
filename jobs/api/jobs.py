"""The API's calls that read and change jobs, and the test inbox."""

from collections.abc import Callable
from typing import Any
from uuid import UUID

from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.exceptions import ValidationError
from rest_framework.fields import UUIDField
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.actions import cancel_job, dismiss_job, retry_job, send_now
from jobs.api import serializers
from jobs.api.serializers import JobSummarySerializer, show_inbox, show_job, show_jobs
from jobs.channels import CHANNELS, Caller
from jobs.models import CONSUMER_LENGTH, EVENT_TYPE_LENGTH, STATES_BY_STATUS, CapturedMessage, Job
from jobs.options import CampaignName, DottedMetadata, MetadataField, validate_not_a_pattern
from jobs.search import destination_to_find, find_job, names_events, newest_first_order, search_jobs
from notifykit.core.api.fields import (
    AwareDateTimeField,
    Fields,
    KeywordField,
    Schema,
    SingleLineField,
    StrictBooleanField,
    validated,
)
from notifykit.core.api.openapi import EMPTY_BODY
from notifykit.core.api.pagination import CursorQuery, newest_first
from notifykit.core.errors import Forbidden
from notifykit.core.ids import parse_id
from tenants.api import TenantAPIView
from tenants.models import ApiKey

CHANGE_RESPONSES = {200: serializers.ChangedJobSerializer, 409: None}
METADATA_FILTER = OpenApiParameter(
    "metadata",
    {"type": "object", "additionalProperties": {"type": "string"}, "examples": [{"metadata.orderId": "7"}]},
    style="form",
    explode=True,
    description="A parameter for each entry that a job must have, named `metadata.` and its key: `metadata.orderId=7`.",
)


class DestinationField(SingleLineField):
    def __init__(self) -> None:
        help_text = "A URL, for its host or its chat room; `endpoint:<id>`; or any `destination` that a job shows."
        super().__init__(max_length=8192, required=False, help_text=help_text)


class EndpointIdField(UUIDField):
    def to_internal_value(self, data: Any) -> UUID:
        if not isinstance(data, str) or not (endpoint_id := parse_id(data.strip())):
            raise ValidationError("must be an endpoint's id")
        return endpoint_id


class EventTypeField(SingleLineField):
    def __init__(self, **options: Any) -> None:
        super().__init__(max_length=EVENT_TYPE_LENGTH, help_text="One event type, not a pattern.", **options)
        self.validators.append(validate_not_a_pattern)


class JobFilters(DottedMetadata):
    type = KeywordField(list(CHANNELS), required=False)
    status = KeywordField(list(STATES_BY_STATUS), required=False)
    campaign = CampaignName(required=False)
    recipient = SingleLineField(max_length=2048, required=False)
    consumer = SingleLineField(max_length=CONSUMER_LENGTH, required=False)
    endpointId = EndpointIdField(required=False, help_text="The endpoint may have been deleted.")
    eventType = EventTypeField(required=False)
    destination = DestinationField()
    errorCode = SingleLineField(max_length=50, required=False)
    since = AwareDateTimeField(required=False)
    until = AwareDateTimeField(required=False)
    metadata = MetadataField("The entries that a job must have, all of them.")


class JobQuery(JobFilters, CursorQuery):
    pass


class BulkRetry(JobFilters):
    status = KeywordField(["failed"], required=False)
    dryRun = StrictBooleanField(required=False)

    example = {"since": "2027-01-05T00:00:00Z", "type": "webhook", "dryRun": True}

    def validate(self, attrs: Fields) -> Fields:
        if "since" not in attrs and "campaign" not in attrs and not names_events(attrs):
            names = "campaign, consumer, endpointId or eventType"
            raise ValidationError(
                {"since": f"is required unless {names} is given, so that old failures are not retried"}
            )
        return attrs


@extend_schema(tags=["Jobs"])
class JobAPIView(TenantAPIView):
    scope = ApiKey.Scope.SEND

    @property
    def caller(self) -> Caller:
        return Caller(self.tenant, self.key.test)

    def filters_in(self, schema: type[JobFilters], data: object) -> Fields:
        """Return a request's fields, as `search_jobs` takes them."""
        filters = validated(schema, data)
        if "destination" in filters:
            filters["destination"] = destination_to_find(self.caller, filters["destination"])
        return filters


class JobListView(JobAPIView):
    @extend_schema(
        summary="List jobs", parameters=[JobQuery, METADATA_FILTER], responses=JobSummarySerializer(many=True)
    )
    def get(self, request: Request) -> Response:
        """Returns the newest first. `since` is included and `until` is not."""
        query = self.filters_in(JobQuery, request.query_params)
        return newest_first(search_jobs(self.caller, query), query, show_jobs, order=newest_first_order(query))


@extend_schema(parameters=[OpenApiParameter("job_id", UUID, "path", description="The `jobId` that sending returned.")])
class SingleJobView(JobAPIView):
    def change(self, job_id: str, action: Callable[[Job], object], status: str, message: str) -> Response:
        validated(Schema, self.request.data)  # These calls take no fields.
        job = find_job(self.caller, job_id)
        action(job)
        return Response({"jobId": job.id, "status": status, "message": message})


class JobView(SingleJobView):
    @extend_schema(summary="Get a job", responses=serializers.JobDetailSerializer)
    def get(self, request: Request, job_id: str) -> Response:
        return Response(show_job(find_job(self.caller, job_id), self.key))


class RetryJobView(SingleJobView):
    @extend_schema(summary="Retry a job", request=EMPTY_BODY, responses=CHANGE_RESPONSES)
    def post(self, request: Request, job_id: str) -> Response:
        """Starts a new set of attempts for a failed job. Returns 404 for any other job."""
        return self.change(job_id, retry_job, "pending", "The job will be tried again")


class SendNowView(SingleJobView):
    @extend_schema(summary="Send a job now", request=EMPTY_BODY, responses=CHANGE_RESPONSES)
    def post(self, request: Request, job_id: str) -> Response:
        """Ends a pending job's schedule or back-off. It does not lift a pause. Returns 409 for any other job."""
        return self.change(job_id, send_now, "pending", "The job is due now")


class CancelJobView(SingleJobView):
    @extend_schema(summary="Cancel a job", request=EMPTY_BODY, responses=CHANGE_RESPONSES)
    def post(self, request: Request, job_id: str) -> Response:
        """Returns 409 once the job is being sent or has ended."""
        return self.change(job_id, cancel_job, "cancelled", "The job will not be sent")


class DismissJobView(SingleJobView):
    scope = ApiKey.Scope.FULL

    @extend_schema(summary="Dismiss a failed job", request=EMPTY_BODY, responses=CHANGE_RESPONSES)
    def post(self, request: Request, job_id: str) -> Response:
        return self.change(job_id, dismiss_job, "failed", "The job will be purged with its history")


class InboxView(JobAPIView):
    @extend_schema(
        summary="List the inbox", parameters=[CursorQuery], responses=serializers.InboxMessageSerializer(many=True)
    )
    def get(self, request: Request) -> Response:
        """Returns what this test key has sent or, for a key with scope `full`, the whole inbox."""
        if not self.key.test and self.key.scope != ApiKey.Scope.FULL:
            raise Forbidden("The inbox needs a test key, or a key with scope full", code="insufficient_scope")
        query = validated(CursorQuery, request.query_params)
        messages = CapturedMessage.objects.filter(tenant=self.tenant)
        return newest_first(messages.filter(job__made_by=self.key.id) if self.key.test else messages, query, show_inbox)
