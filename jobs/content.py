"""Stores and reads a job's content. Its private and secret parts are encrypted, and so is all platform mail."""

from collections.abc import Callable, Collection
from uuid import UUID, uuid5

from jobs.channels import CHANNELS, Delivery, Message
from jobs.models import CapturedMessage, Content, DeliveryLog, Job
from notifykit.core.api.fields import Fields
from notifykit.core.encryption import decrypt, encrypt, register_column
from tenants.lifecycle import PLATFORM_ID


def open_part(tenant_id: UUID, job_id: UUID, part: str, sealed: bytes | memoryview) -> bytes:
    return decrypt(sealed, owner=owner(tenant_id, job_id, part)) if sealed else b""


def seal(job: Job, message: Message) -> Content:
    return Content(
        job_id=job.id,
        body=seal_part(job, "body", message.body) if job.tenant_id == PLATFORM_ID else message.body,
        private=seal_part(job, "private", message.private),
        secret=seal_part(job, "secret", message.secret),
    )


def delivery_of(job: Job, content: Content, *, owed: frozenset[str] | None = None, unsent_copies: int = 0) -> Delivery:
    ids = job.tenant_id, job.id
    return Delivery(
        job_id=job.id,
        destination=job.destination,
        body=open_part(*ids, "body", content.body) if job.tenant_id == PLATFORM_ID else bytes(content.body),
        private=open_part(*ids, "private", content.private),
        secret=open_part(*ids, "secret", content.secret),
        test=job.test,
        at_most_once=job.at_most_once,
        tried_before=job.started_at is not None,
        send_id=uuid5(job.id, f"{unsent_copies}/{sorted(owed or ())}") if unsent_copies else job.id,
        owed=owed,
    )


def capture(job: Job, delivery: Delivery) -> CapturedMessage:
    """Return the test inbox's copy of what a job would have sent."""
    private = seal_part(job, "private", delivery.private)
    return CapturedMessage(job=job, tenant_id=job.tenant_id, channel=job.channel, body=delivery.body, private=private)


def describe(job: Job, *, for_operator: bool = False) -> Fields | None:
    """Return a job's payload, or None if it has been erased, is sensitive or is platform mail."""
    content = None if job.sensitive or job.tenant_id == PLATFORM_ID else Content.objects.filter(job=job).first()
    if content is None:
        return None
    private = b"" if for_operator else open_part(job.tenant_id, job.id, "private", content.private)
    return CHANNELS[job.channel].describe(bytes(content.body), private)


def describe_captured(message: CapturedMessage) -> Fields:
    return CHANNELS[message.channel].describe(*captured_parts(message))


def captured_parts(message: CapturedMessage) -> tuple[bytes, bytes]:
    """Return the body and the private part of what a test key sent."""
    return bytes(message.body), open_part(message.tenant_id, message.job_id, "private", message.private)


def register_encrypted_columns() -> None:
    def owner_of(part: str) -> Callable[[Content], str]:
        return lambda content: owner(content.job.tenant_id, content.job_id, part)

    contents = Content.objects.select_related("job")
    register_column(contents.filter(job__tenant=PLATFORM_ID), "body", owner_of("body"))
    register_column(contents.defer("body"), "private", owner_of("private"))
    register_column(contents.defer("body"), "secret", owner_of("secret"))
    captured = CapturedMessage.objects.defer("body")
    register_column(captured, "private", lambda row: owner(row.tenant_id, row.job_id, "private"))


def erase(job_ids: Collection[UUID]) -> None:
    Content.objects.filter(job_id__in=job_ids).delete()
    DeliveryLog.objects.filter(job_id__in=job_ids).exclude(excerpt="").update(excerpt="")  # A reply may echo it.
    Job.objects.filter(id__in=job_ids, erasable=True).update(erasable=False)


def owner(tenant_id: UUID, job_id: UUID, part: str) -> str:
    return f"{tenant_id}/job/{job_id}/{part}"


def seal_part(job: Job, part: str, plain: bytes) -> bytes:
    return encrypt(plain, owner=owner(job.tenant_id, job.id, part)) if plain else b""
