from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, TypedDict, Unpack

from notifykit_client.resources.base import Resource
from notifykit_client.resources.operations import Operation, start
from notifykit_client.wire import load, segment, to_fields, to_json

Status = Literal["pending", "processing", "completed", "failed", "cancelled"]


class Filters(TypedDict, total=False):
    type: str
    status: Status
    campaign: str
    recipient: str
    consumer: str
    endpoint_id: str
    event_type: str
    destination: str
    error_code: str
    since: datetime
    until: datetime
    metadata: dict[str, str]


@dataclass(frozen=True)
class Waiting:
    """`reason` is one of the API's words, such as `retry`, `paused` or `quiet_hours`."""

    reason: str
    until: datetime | None
    detail: str | None = None


@dataclass(frozen=True)
class Recipient:
    address: str
    status: Literal["pending", "sent", "delivered", "bounced", "complained", "suppressed", "failed", "captured"]
    detail: str | None


@dataclass(frozen=True)
class DeliveryLog:
    id: str
    attempt: int
    status: Literal["success", "failed"]
    used_provider: str | None
    provider_name: str | None
    provider_message_id: str | None
    status_code: int | None
    response: str | None
    error_code: str | None
    error_message: str | None
    possible_duplicate: bool
    created_at: datetime


@dataclass(frozen=True)
class Event:
    type: str
    recipient: str
    detail: str | None
    occurred_at: datetime


@dataclass(frozen=True)
class JobSummary:
    id: str
    type: str
    status: Status
    priority: int
    campaign: str | None
    destination: str
    consumer: str | None = field(default=None, kw_only=True)
    endpoint_id: str | None = field(default=None, kw_only=True)
    event_type: str | None = field(default=None, kw_only=True)
    run_id: str | None = field(default=None, kw_only=True)
    ordering_key: str | None
    attempts: int
    max_attempts: int
    error_code: str | None
    error_message: str | None
    dismissed: bool
    sensitive: bool = field(default=False, kw_only=True)
    captured: bool = field(default=False, kw_only=True)
    metadata: dict[str, str] = field(default_factory=dict, kw_only=True)
    waiting: Waiting | None
    send_at: datetime | None
    expires_at: datetime | None
    created_at: datetime
    started_at: datetime | None
    completed_at: datetime | None


@dataclass(frozen=True)
class Job(JobSummary):
    payload: dict[str, Any] | None
    delivery_logs: list[DeliveryLog]
    events: list[Event]
    recipients: list[Recipient]


class Jobs(Resource):
    def list(self, **filters: Unpack[Filters]) -> Iterator[JobSummary]:
        return self._each(JobSummary, "notifications/jobs", **filters)

    def get(self, job_id: str) -> Job:
        return load(Job, self._call("GET", f"notifications/jobs/{segment(job_id, reserved=['retry'])}"))

    def retry(self, job_id: str) -> None:
        self._call("POST", f"notifications/jobs/{segment(job_id)}/retry")

    def retry_failed(self, *, dry_run: bool = False, **filters: Unpack[Filters]) -> int:
        """Retry the failed jobs that match, and return their number.

        It needs `since`, unless it names a campaign, a consumer, an endpoint or an event type.
        """
        return int(self._call("POST", "notifications/jobs/retry", dry_run=dry_run, **filters)["count"])

    def start_retry_failed(self, **filters: Unpack[Filters]) -> Operation:
        return start(self._transport, "notifications/jobs/retry", to_json(to_fields(filters)))

    def send_now(self, job_id: str) -> None:
        """End a pending job's schedule or back-off."""
        self._call("POST", f"notifications/jobs/{segment(job_id)}/send-now")

    def cancel(self, job_id: str) -> None:
        self._call("POST", f"notifications/jobs/{segment(job_id)}/cancel")

    def dismiss(self, job_id: str) -> None:
        self._call("POST", f"notifications/jobs/{segment(job_id)}/dismiss")
