"""Describes an operation's progress, for the dashboard and the console."""

from dataclasses import dataclass
from typing import Any

from jobs.monitoring.health import live_workers
from operations.models import Operation
from operations.storing import unseal

TITLES = {
    "upload_check": "Check a file for “{}”",
    "upload_dry_run": "Dry run for “{}”",
    "upload_send": "Send “{}”",
    "upload": "Check and send “{}”",
    "cancel": "Cancel “{}”",
    "retry": "Retry failed jobs",
    "retry_dry_run": "Dry run of a retry",
    "replay": "Replay an endpoint's failures",
    "erasure": "Erase a person",
    "subscriber_erasure": "Erase a subscriber",
    "subscriber_import": "Import subscribers",
    "subscriber_import_dry_run": "Check a file of subscribers",
    "console": "Act on the selected failed jobs",
}
STAGES = {
    "checking": "Checking rows",
    "importing": "Saving subscribers",
    "queuing": "Queuing emails",
    "retrying": "Retrying jobs",
    "cancelling": "Cancelling jobs",
    "dismissing": "Dismissing jobs",
    "searching": "Searching jobs",
    "finishing": "Searching other records",
}


@dataclass(frozen=True)
class Progress:
    operation: Operation

    @property
    def title(self) -> str:
        return TITLES.get(self.operation.kind, self.operation.kind).format(self.operation.subject)

    @property
    def stage(self) -> str:
        if self.operation.status == Operation.Status.PENDING:
            return "Waiting to start"
        return STAGES.get(self.operation.stage, "Starting")


def progress_context(operation: Operation) -> dict[str, Any]:
    return {
        "operation": operation,
        "progress": Progress(operation),
        "error": unseal(operation)["error"] if operation.status == Operation.Status.FAILED else "",
        "no_worker": not operation.finished_at and not live_workers().exists(),
    }
