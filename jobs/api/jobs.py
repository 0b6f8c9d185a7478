from rest_framework.exceptions import ValidationError
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.actions import cancel_job, dismiss_job, retry_job, send_now
from jobs.api import replies
from jobs.api.shapes import JobSummary, show_inbox, show_job, show_jobs
from jobs.channels import CHANNELS, Sender
from jobs.models import STATES_BY_STATUS, InboxMessage
from jobs.options import CampaignName
from jobs.search import find_job, search_jobs
from notifykit.core.errors import Forbidden
from notifykit.core.fields import Choice, Fields, Flag, Line, Moment, Schema, validated
from notifykit.core.openapi.calls import Page, documented
from notifykit.core.pagination import CursorQuery, newest_first
from tenants.api import TenantAPIView
from tenants.models import ApiKey


class JobFilters(Schema):
    type = Choice(list(CHANNELS), required=False)
    status = Choice(list(STATES_BY_STATUS), required=False)
    campaign = CampaignName(required=False)
    recipient = Line(max_length=320, required=False)
    errorCode = Line(max_length=50, required=False)
    since = Moment(required=False)
    until = Moment(required=False)


class JobQuery(JobFilters, CursorQuery):
    pass


class BulkRetry(JobFilters):
    status = Choice(["failed"], required=False)
    dryRun = Flag(required=False)

    def validate(self, attrs: Fields) -> Fields:
        if "since" not in attrs and "campaign" not in attrs:
            raise ValidationError({"since": "is required unless campaign is given, so that old failures stay put"})
        return attrs


class JobAPIView(TenantAPIView):
    scope = ApiKey.Scope.SEND

    @property
    def sender(self) -> Sender:
        return Sender(self.tenant, self.key.test)


class JobListView(JobAPIView):
    @documented("List jobs", query=JobQuery, gives=Page(JobSummary))
    def get(self, request: Request) -> Response:
        """Newest first. `since` is included and `until` is not."""
        query = validated(JobQuery, request.query_params)
        return Response(newest_first(search_jobs(self.sender, query), query, show_jobs))


class JobView(JobAPIView):
    @documented("Get a job", gives=replies.JobDetail)
    def get(self, request: Request, job_id: str) -> Response:
        return Response(show_job(find_job(self.sender, job_id), self.key))


class RetryJobView(JobAPIView):
    @documented("Retry a job", takes=Schema, gives=replies.ChangedJob, errors=[409])
    def post(self, request: Request, job_id: str) -> Response:
        """Gives a failed job a new set of attempts. Any other job gets 404."""
        validated(Schema, request.data)
        retry_job(job := find_job(self.sender, job_id))
        return Response({"jobId": job.id, "status": "pending", "message": "The job will be tried again"})


class SendNowView(JobAPIView):
    @documented("Send a job now", takes=Schema, gives=replies.ChangedJob, errors=[409])
    def post(self, request: Request, job_id: str) -> Response:
        """Ends a pending job's schedule or back-off. It does not lift a pause. 409 for any other job."""
        validated(Schema, request.data)
        send_now(job := find_job(self.sender, job_id))
        return Response({"jobId": job.id, "status": "pending", "message": "The job is due now"})


class CancelJobView(JobAPIView):
    @documented("Cancel a job", takes=Schema, gives=replies.ChangedJob, errors=[409])
    def post(self, request: Request, job_id: str) -> Response:
        """409 once it is being sent or has ended."""
        validated(Schema, request.data)
        cancel_job(job := find_job(self.sender, job_id))
        return Response({"jobId": job.id, "status": "cancelled", "message": "The job will not be sent"})


class DismissJobView(JobAPIView):
    scope = ApiKey.Scope.FULL

    @documented("Dismiss a failed job", takes=Schema, gives=replies.ChangedJob, errors=[409])
    def post(self, request: Request, job_id: str) -> Response:
        validated(Schema, request.data)
        dismiss_job(job := find_job(self.sender, job_id))
        return Response({"jobId": job.id, "status": "failed", "message": "The job will be purged with its history"})


class InboxView(JobAPIView):
    @documented("List the inbox", query=CursorQuery, gives=Page(replies.InboxMessageShape))
    def get(self, request: Request) -> Response:
        """What test keys have sent. Needs a test key, or a key with scope `full`."""
        if not self.key.test and self.key.scope != ApiKey.Scope.FULL:
            raise Forbidden("The inbox needs a test key, or a key with scope full", code="insufficient_scope")
        query = validated(CursorQuery, request.query_params)
        return Response(newest_first(InboxMessage.objects.filter(tenant=self.tenant), query, show_inbox))
