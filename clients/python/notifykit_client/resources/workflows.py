from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from notifykit_client.resources.base import Resource, batches_of
from notifykit_client.steps import Step, step_from_fields, step_to_fields
from notifykit_client.wire import Fields, load, segment


@dataclass(frozen=True)
class Workflow:
    name: str
    version: int
    description: str | None
    topic: str | None
    steps: list[Step]
    updated_at: datetime


class Workflows(Resource):
    def list(self) -> Iterator[Workflow]:
        return map(to_workflow, self._rows("workflows"))

    def get(self, name: str) -> Workflow:
        return to_workflow(self._call("GET", path_of(name)))

    def save(
        self, name: str, steps: Sequence[Step], *, topic: str | None = None, description: str | None = None
    ) -> Workflow:
        """Make the workflow, or replace every field. Runs that have begun keep their version."""
        fields = [step_to_fields(step) for step in steps]
        return to_workflow(self._call("PUT", path_of(name), steps=fields, topic=topic, description=description))

    def delete(self, name: str, *, cancel_runs: bool = False) -> int:
        """Stop new triggers, and return how many runs were cancelled. Without `cancel_runs`, they go on."""
        return int(self._call("DELETE", path_of(name) + ("?cancelRuns=true" if cancel_runs else ""))["cancelled"])

    def cancel(self, name: str, cancellation_key: str, *, subscribers: Iterable[str] | None = None) -> int:
        """Cancel the unfinished runs of the triggers with this key, and return their number.

        With `subscribers`, only theirs are cancelled, 1,000 people in each call.
        """
        path, groups = f"{path_of(name)}/cancel", [None] if subscribers is None else batches_of(subscribers)
        return sum(
            self._call("POST", path, cancellation_key=cancellation_key, subscribers=ids)["count"] for ids in groups
        )

    def retry_failed(self, name: str) -> int:
        """Retry the workflow's failed runs, and return their number."""
        return int(self._call("POST", f"{path_of(name)}/retry")["count"])


def path_of(name: str) -> str:
    return f"workflows/{segment(name)}"


def to_workflow(reply: Fields) -> Workflow:
    return replace(load(Workflow, reply), steps=[step_from_fields(step) for step in reply["steps"]])
