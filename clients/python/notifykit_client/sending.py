"""Builds sending requests. Each is built once, with its idempotency key, so that every retry is the same request."""

from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import sha256
from typing import NamedTuple
from uuid import uuid4

from notifykit_client.messages import Event, Message
from notifykit_client.transport import Reply
from notifykit_client.triggers import Trigger
from notifykit_client.wire import segment, to_json


@dataclass(frozen=True)
class Receipt:
    """`duplicate` means that NotifyKit had the message already, from an earlier call or an earlier try of this one."""

    job_id: str
    duplicate: bool = False


@dataclass(frozen=True)
class TriggerReceipt:
    """`duplicate` means that NotifyKit had the trigger already."""

    trigger_id: str
    duplicate: bool = False


class Request(NamedTuple):
    path: str
    body: bytes
    idempotency_key: str

    @property
    def is_trigger(self) -> bool:
        return self.path.startswith("workflows/")


def request_for(message: Message) -> Request:
    # The caller's key goes in the body, where batches have it too, and in the header, which detects changed content.
    return Request(f"notifications/{message.type}", to_json(message.fields()), header_for(message.idempotency_key))


def request_for_batch(messages: Iterable[Message], idempotency_key: str | None) -> Request:
    body = to_json({"notifications": [{"type": message.type, **message.fields()} for message in messages]})
    return Request("notifications/batch", body, header_for(idempotency_key))


def request_for_event(event: Event) -> Request:
    return Request("events", to_json(event.fields()), header_for(event.idempotency_key))


def request_for_trigger(trigger: Trigger) -> Request:
    path = f"workflows/{segment(trigger.workflow)}/trigger"
    return Request(path, to_json(trigger.fields()), header_for(trigger.idempotency_key))


def header_for(idempotency_key: str | None) -> str:
    """Return the Idempotency-Key header: a digest, since a header cannot carry all text, or else a random key."""
    return sha256(str(idempotency_key).encode()).hexdigest() if idempotency_key else uuid4().hex


def receipts_in(reply: Reply) -> list[Receipt]:
    jobs = reply.data.get("jobs", [reply.data])
    return [Receipt(job["jobId"], reply.replayed or job.get("duplicate", False)) for job in jobs]
