import time
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import uuid4

from notifykit_client.errors import ApiError
from notifykit_client.resources.base import Resource
from notifykit_client.transport import JSON, Transport
from notifykit_client.wire import load, segment

POLL_SECONDS = 1.0


@dataclass(frozen=True)
class Progress:
    stage: str | None
    done: int
    total: int | None


@dataclass(frozen=True)
class Operation:
    """Work in the background. `result` and `error` have the API's own field names."""

    id: str
    kind: str
    status: str
    progress: Progress
    result: dict[str, Any] | None
    error: dict[str, Any] | None
    created_at: datetime
    finished_at: datetime | None


def start(
    transport: Transport, path: str, body: bytes | None = None, content_type: str = JSON, *, method: str = "POST"
) -> Operation:
    """Make a call in the background. Its idempotency key makes it safe to repeat after a lost reply."""
    return load(Operation, transport.call(method, path, body, str(uuid4()), content_type, "respond-async").data)


class Operations(Resource):
    def get(self, operation_id: str) -> Operation:
        return load(Operation, self._call("GET", f"operations/{segment(operation_id)}"))

    def wait(self, operation_id: str, *, timeout: float = 600) -> dict[str, Any]:
        """Return its result, or raise the `ApiError` that it failed with. After a `TimeoutError`, the work goes on."""
        deadline = time.monotonic() + timeout
        while (operation := self.get(operation_id)).result is None:
            if error := operation.error:
                raise ApiError(error["status"], error["code"], error["error"], error["details"])
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError(f"Operation {operation_id} is still {operation.status} after {timeout:g} seconds")
            time.sleep(min(POLL_SECONDS, left))
        return operation.result
