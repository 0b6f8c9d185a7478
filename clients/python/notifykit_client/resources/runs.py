from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, TypedDict, Unpack

from notifykit_client.resources.base import Resource
from notifykit_client.wire import load, segment

Status = Literal["waiting", "completed", "digested", "throttled", "cancelled", "failed"]


class Filters(TypedDict, total=False):
    trigger: str
    subscriber: str
    workflow: str
    status: Status


@dataclass(frozen=True)
class RunStep:
    """`reason` says what it waits for, or why it ended as it did. An event has a job for each endpoint."""

    id: str
    type: str
    status: Literal["pending", "skipped", Status]
    reason: str | None
    until: datetime | None
    job_id: str | None
    job_ids: list[str]
    delivered: bool
    read: bool


@dataclass(frozen=True)
class Run:
    """`subscriber` is None once they have been erased."""

    id: str
    trigger_id: str
    workflow: str
    version: int
    subscriber: str | None
    status: Status
    error_code: str | None
    error_message: str | None
    digest_run_id: str | None
    steps: list[RunStep]
    created_at: datetime
    completed_at: datetime | None


@dataclass(frozen=True)
class TriggerReport:
    """`counts` has its runs by status. It is `pending` until everyone has a run."""

    id: str
    workflow: str
    status: Literal["pending", "waiting", "failed", "cancelled", "completed"]
    counts: dict[Status, int]
    error_code: str | None
    error_message: str | None
    created_at: datetime


class Triggers(Resource):
    def get(self, trigger_id: str) -> TriggerReport:
        return load(TriggerReport, self._call("GET", f"triggers/{segment(trigger_id)}"))

    def retry_failed(self, trigger_id: str) -> int:
        """Retry the trigger's failed runs, and return their number."""
        return int(self._call("POST", f"triggers/{segment(trigger_id)}/retry")["count"])


class Runs(Resource):
    def list(self, **filters: Unpack[Filters]) -> Iterator[Run]:
        """Yield the newest first."""
        return self._each(Run, "runs", **filters)

    def get(self, run_id: str) -> Run:
        return load(Run, self._call("GET", f"runs/{segment(run_id)}"))

    def continue_(self, run_id: str) -> Run:
        """End the run's delay, close its digest, or time its wait out."""
        return load(Run, self._call("POST", f"runs/{segment(run_id)}/continue"))

    def retry(self, run_id: str) -> Run:
        """Have a failed run take its step again."""
        return load(Run, self._call("POST", f"runs/{segment(run_id)}/retry"))

    def cancel(self, run_id: str) -> Run:
        return load(Run, self._call("POST", f"runs/{segment(run_id)}/cancel"))
