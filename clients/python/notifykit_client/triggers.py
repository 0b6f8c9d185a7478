"""A trigger of a workflow, and whom it is for."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypedDict

from notifykit_client.resources.subscribers import IdentifiedFields, with_nulls
from notifykit_client.wire import Fields, to_fields


class ListReference(TypedDict):
    list: str


Addressee = str | IdentifiedFields | ListReference


@dataclass(frozen=True)
class Trigger:
    """Starts a run of `workflow` for each person in `to`: ids, subscribers as `save_many` takes them, and lists."""

    workflow: str
    to: Addressee | Sequence[Addressee]
    _: KW_ONLY
    data: dict[str, Any] | None = None
    actor: str | dict[str, Any] | None = None
    cancellation_key: str | None = None
    idempotency_key: str | None = None

    def fields(self) -> Fields:
        entries = [self.to] if isinstance(self.to, str | Mapping) else self.to
        to = [with_nulls(entry) if isinstance(entry, Mapping) else entry for entry in entries]
        # The workflow is in the path, and the idempotency key in a header.
        return to_fields(vars(self) | {"to": to, "workflow": None, "idempotency_key": None})
