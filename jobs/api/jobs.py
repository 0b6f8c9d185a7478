from rest_framework.exceptions import ValidationError
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.actions import cancel_job, dismiss_job, retry_job, send_now
from jobs.api import serializers
from jobs.api.serializers import JobSummary, show_inbox, show_job, show_jobs
from jobs.channels import CHANNELS, Caller
from jobs.models import STATES_BY_STATUS, CapturedMessage
from jobs.options import CampaignName
from jobs.search import find_job, search_jobs
from notifykit.core.api.fields import (
    AwareDateTimeField,
    Fields,
    KeywordField,
    Schema,
    SingleLineField,
    StrictBooleanField,
    validated,
)
from notifykit.core.api.openapi.calls import Page, documented
from notifykit.core.api.pagination import CursorQuery, newest_first
from notifykit.core.errors import Forbidden
from tenants.api import TenantAPIView
from tenants.models import ApiKey


class JobFilters(Schema):
    type = KeywordField(list(CHANNELS), required=False)
    status = KeywordField(list(STATES_BY_STATUS), required=False)
    campaign = CampaignName(required=False)
    recipient = SingleLineField(max_length=320, required=False)
    errorCode = SingleLineField(max_length=50, required=False)
    since = AwareDateTimeField(required=False)
    until = AwareDateTimeField(required=False)


class JobQuery(JobFilters, CursorQuery):
    pass


class BulkRetry(JobFilters):
    status = KeywordField(["failed"], required=False)
    dryRun = StrictBooleanField(required=False)

    def validate(self, attrs: Fields) -> Fields:
        if "since" not in attrs and "campaign" not in attrs:
            raise ValidationError({"since": "is required unless campaign is given, so that old failures stay put"})
        return attrs


class JobAPIView(TenantAPIView):
    scope = ApiKey.Scope.SEND

    @property
    def sender(self) -> Caller:
        return Caller(self.tenant, self.key.test)


class JobListView(JobAPIView):
    @documented("List jobs", query=JobQuery, gives=Page(JobSummary))
    def get(self, request: Request) -> Response:
        """Newest first. `since` is included and `until` is not."""
        query = validated(JobQuery, request.query_params)
        return Response(newest_first(search_jobs(self.sender, query), query, show_jobs))


class JobView(JobAPIView):
    @documented("Get a job", gives=serializers.JobDetail)
    def get(self, request: Request, job_id: str) -> Response:
        return Response(show_job(find_job(self.sender, job_id), self.key))


class RetryJobView(JobAPIView):
    @documented("Retry a job", takes=Schema, gives=serializers.ChangedJob, errors=[409])
    def post(self, request: Request, job_id: str) -> Response:
        """Gives a failed job a new set of attempts. Any other job gets 404."""
        validated(Schema, request.data)
        retry_job(job := find_job(self.sender, job_id))
        return Response({"jobId": job.id, "status": "pending", "message": "The job will be tried again"})


class SendNowView(JobAPIView):
    @documented("Send a job now", takes=Schema, gives=serializers.ChangedJob, errors=[409])
    def post(self, request: Request, job_id: str) -> Response:
        """Ends a pending job's schedule or back-off. It does not lift a pause. 409 for any other job."""
        validated(Schema, request.data)
        send_now(job := find_job(self.sender, job_id))
        return Response({"jobId": job.id, "status": "pending", "message": "The job is due now"})


class CancelJobView(JobAPIView):
    @documented("Cancel a job", takes=Schema, gives=serializers.ChangedJob, errors=[409])
    def post(self, request: Request, job_id: str) -> Response:
        """409 once it is being sent or has ended."""
        validated(Schema, request.data)
        cancel_job(job := find_job(self.sender, job_id))
        return Response({"jobId": job.id, "status": "cancelled", "message": "The job will not be sent"})


class DismissJobView(JobAPIView):
    scope = ApiKey.Scope.FULL

    @documented("Dismiss a failed job", takes=Schema, gives=serializers.ChangedJob, errors=[409])
    def post(self, request: Request, job_id: str) -> Response:
        validated(Schema, request.data)
        dismiss_job(job := find_job(self.sender, job_id))
        return Response({"jobId": job.id, "status": "failed", "message": "The job will be purged with its history"})


class InboxView(JobAPIView):
    @documented("List the inbox", query=CursorQuery, gives=Page(serializers.InboxMessageShape))
    def get(self, request: Request) -> Response:
        """What test keys have sent. Needs a test key, or a key with scope `full`."""
        if not self.key.test and self.key.scope != ApiKey.Scope.FULL:
            raise Forbidden("The inbox needs a test key, or a key with scope full", code="insufficient_scope")
        query = validated(CursorQuery, request.query_params)
        return Response(newest_first(CapturedMessage.objects.filter(tenant=self.tenant), query, show_inbox))
