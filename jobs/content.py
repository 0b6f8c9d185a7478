"""Stores and reads a job's content, and its copy in the test inbox. All of it is encrypted."""

from collections.abc import Callable, Collection
from typing import NamedTuple
from uuid import UUID, uuid5

from django.db.models import Case, Value, When

from jobs.channels import CHANNELS, Delivery, Message
from jobs.models import CapturedMessage, Content, DeliveryLog, IdempotencyKey, Job, RetryRule
from notifykit.core.api.fields import Fields
from notifykit.core.db.sql import build
from notifykit.core.encryption import decrypt, encrypt, register_column
from tenants.lifecycle import PLATFORM_ID

MAX_SIZE_TO_LIST = 32 * 1024  # A list reads no larger body.


class Parts(NamedTuple):
    """The decrypted parts of a message that a channel describes. The secret part is only ever sent."""

    body: bytes
    private: bytes


def seal(job: Job, message: Message) -> Content:
    return build(
        Content,
        job_id=job.id,
        body=seal_part(job, "body", message.body),
        private=seal_part(job, "private", message.private),
        secret=seal_part(job, "secret", message.secret),
    )


def open_parts(tenant_id: UUID, stored: Content | CapturedMessage) -> Parts:
    """Decrypt a stored message, even a sensitive one. To show it, use `shown_parts` or `captured_parts`."""
    return Parts(open_part(tenant_id, stored, "body"), open_part(tenant_id, stored, "private"))


def delivery_of(job: Job, content: Content, *, owed: frozenset[str] | None = None, unsent_copies: int = 0) -> Delivery:
    body, private = open_parts(job.tenant_id, content)
    return Delivery(
        job_id=job.id,
        destination=job.destination,
        body=body,
        private=private,
        secret=open_part(job.tenant_id, content, "secret"),
        test=job.test,
        at_most_once=job.at_most_once,
        tried_before=job.started_at is not None,
        send_id=uuid5(job.id, f"{unsent_copies}/{sorted(owed or ())}") if unsent_copies else job.id,
        owed=owed,
        expires_at=job.expires_at,
        priority=job.priority,
    )


def capture(job: Job, delivery: Delivery) -> CapturedMessage:
    """Return the test inbox's copy of what a job would have sent. A sensitive job's copy is empty."""
    copy = CapturedMessage(job=job, tenant_id=job.tenant_id, channel=job.channel, body=b"", private=b"")
    # Until the platform has a provider, its inbox is where its own mail is delivered.
    if not job.sensitive or (job.tenant_id == PLATFORM_ID and job.made_by is None):
        copy.body, copy.private = seal_part(job, "body", delivery.body), seal_part(job, "private", delivery.private)
    return copy


def shown_parts(job: Job) -> Parts | None:
    """Return a job's message, or None if it is sensitive or has been erased."""
    content = None if job.sensitive else Content.objects.filter(job=job).first()
    return open_parts(job.tenant_id, content) if content else None


def captured_parts(message: CapturedMessage) -> Parts | None:
    """Return a message in the test inbox, or None if it was sensitive."""
    return open_parts(message.tenant_id, message) if message.body else None


def describe(job: Job, *, for_operator: bool = False) -> Fields | None:
    """Return a job's payload, or None if it is sensitive or has been erased."""
    if (parts := shown_parts(job)) is None:
        return None
    return CHANNELS[job.channel].describe(parts.body, b"" if for_operator else parts.private)


def describe_captured(message: CapturedMessage) -> Fields | None:
    parts = captured_parts(message)
    return CHANNELS[message.channel].describe(*parts) if parts else None


def titles_of(jobs: Collection[Job]) -> dict[UUID, str]:
    """Return what a list calls each job, such as its subject, unless it is sensitive or has been erased."""
    shown = {job.id: job for job in jobs if not job.sensitive}
    titles = {}
    for content in Content.objects.filter(job__in=shown).only("private"):
        job = shown[content.job_id]
        titles[job.id] = CHANNELS[job.channel].title(open_part(job.tenant_id, content, "private"))
    # Such as the emails that release 0.1.0 stored, whose subjects are only in their bodies.
    untitled = [job_id for job_id, title in titles.items() if not title and shown[job_id].size <= MAX_SIZE_TO_LIST]
    for content in Content.objects.filter(job__in=untitled):
        job = shown[content.job_id]
        titles[job.id] = CHANNELS[job.channel].summarize(*open_parts(job.tenant_id, content)).title
    return titles


def erase(job_ids: Collection[UUID]) -> None:
    """Delete these jobs' content, the replies that may echo it, and what only another try would need."""
    Content.objects.filter(job_id__in=job_ids).delete()
    DeliveryLog.objects.filter(job_id__in=job_ids).exclude(sealed_excerpt=b"").update(sealed_excerpt=b"")
    shown_rule = Case(When(retry_rule=RetryRule.TIME, then="retry_rule"), default=Value(""))  # Its page names this one.
    Job.objects.filter(id__in=job_ids, erasable=True).update(erasable=False, window_key="", retry_rule=shown_rule)


def register_encrypted_columns() -> None:
    def owner_of(part: str) -> Callable[[Content | CapturedMessage], str]:
        return lambda stored: owner(stored.job.tenant_id, stored.job_id, part)

    for model, parts in (Content, ("body", "private", "secret")), (CapturedMessage, ("body", "private")):
        for part in parts:
            register_column(model.objects.select_related("job").only(part, "job__tenant"), part, owner_of(part))
    register_column(DeliveryLog.objects.all(), "sealed_excerpt", lambda log: log.owner)
    register_column(IdempotencyKey.objects.defer("receipts"), "sealed_hash", lambda key: key.owner)


def owner(tenant_id: UUID, job_id: UUID, part: str) -> str:
    return f"{tenant_id}/job/{job_id}/{part}"


def seal_part(job: Job, part: str, plain: bytes) -> bytes:
    return encrypt(plain, owner=owner(job.tenant_id, job.id, part)) if plain else b""


def open_part(tenant_id: UUID, stored: Content | CapturedMessage, part: str) -> bytes:
    sealed = getattr(stored, part)
    return decrypt(sealed, owner=owner(tenant_id, stored.job_id, part)) if sealed else b""
