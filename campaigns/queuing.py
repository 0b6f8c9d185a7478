"""Turn staged rows into jobs, once for each address in a campaign.

Whoever locks an upload's row may queue its next batch.
"""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from itertools import repeat
from uuid import UUID

from django.db import transaction
from django.db.models import Exists, F, Max, Min, OuterRef, Q, QuerySet
from django.utils import timezone

from campaigns.mailed import mark_mailed, unmailed_among
from campaigns.models import MemberBatch, StagedRow, Upload, open_row, seal_report
from emails.message import CHANNEL, Email
from jobs.channels import Caller
from jobs.idempotency import Receipt
from jobs.intake import JobRequest, new_job, store
from jobs.models import Campaign
from jobs.monitoring.logging import log_accepted
from jobs.options import Priority
from notifykit.core.api.fields import Fields
from notifykit.core.db.batches import BATCH_SIZE, batches_of_ids, delete_in_batches
from notifykit.core.errors import Conflict
from notifykit.core.ids import first_id_at
from operations.kinds import Run, Steps
from operations.storing import unfinished
from recipients.erasure import Person, erase_from_jobs, mentions
from tenants.limits import refund_quota, take_quota

KEPT = timedelta(hours=1)
LIST_REPORTS_KEPT = timedelta(days=30)
ABANDONED = timedelta(seconds=15)
EXPIRED = "This upload has expired. Upload the file again"


@transaction.atomic
def accept(upload_id: UUID, send_at: datetime | None, *, resend: bool = False, metadata: Fields | None = None) -> None:
    """Accept an upload and take its quota. Once this commits, every row will be sent, even if this process dies."""
    now, upload = timezone.now(), Upload.objects.select_for_update(no_key=True).filter(id=upload_id).first()
    if upload and upload.accepted_at:
        return
    if upload is None or upload.state != Upload.State.STAGED:
        raise Conflict(EXPIRED)
    upload.state, upload.send_at, upload.resend = Upload.State.ACCEPTED, send_at, resend
    upload.metadata = list((metadata or {}).items())  # PostgreSQL would reorder an object's keys.
    if not upload.list_key:  # A list's members were counted as they were copied, and its report goes on.
        upload.accepted, upload.sealed_report = rows_to_send(upload).count(), b""
    upload.accepted_at = upload.touched_at = now
    upload.save()
    Campaign.objects.bulk_create([Campaign(tenant=upload.tenant, name=upload.campaign)], ignore_conflicts=True)
    take_quota(upload.tenant, repeat(CHANNEL, upload.accepted))


def rows_to_send(upload: Upload) -> QuerySet[StagedRow]:
    return upload.rows.all() if upload.resend else upload.rows.filter(unreceived=False)


def queue(upload_id: UUID) -> Iterator[None]:
    """Make jobs of an accepted file, a batch at a time."""
    # By ranges of row numbers: for "the next few", PostgreSQL sorts all the rest until it has analysed them.
    rows = StagedRow.objects.filter(upload=upload_id)
    span = rows.aggregate(first=Min("number", default=1), last=Max("number", default=0))
    for first in range(span["first"], span["last"] + 1, BATCH_SIZE):
        if not queue_batch(upload_id, first):
            return
        yield
    close(Upload.objects.filter(id=upload_id, state=Upload.State.ACCEPTED))


@transaction.atomic
def queue_batch(upload_id: UUID, first: int) -> bool:
    if (upload := lock_accepted(upload_id)) is None:
        return False
    waiting = upload.rows.filter(number__gte=first, number__lt=first + BATCH_SIZE)
    locked = waiting.order_by("number").select_for_update()
    if rows := list(locked.values_list("email", "sealed_body", "rendered_size", "unreceived")):
        emails = {
            address: (open_row(upload.id, sealed), size)
            for address, sealed, size, unreceived in rows
            if upload.resend or not unreceived
        }
        make_jobs(upload, lock_campaign(upload), emails)
        waiting.delete()
    return True


def lock_accepted(upload_id: UUID) -> Upload | None:
    """Lock and return an upload, unless it has been closed or its tenant deleted."""
    accepted = Upload.objects.filter(id=upload_id, state=Upload.State.ACCEPTED, tenant__deleted_at=None)
    return accepted.select_related("tenant").select_for_update(no_key=True, of=["self"]).first()


def lock_campaign(upload: Upload) -> Campaign:
    return Campaign.objects.select_for_update(no_key=True).get(tenant=upload.tenant, name=upload.campaign)


def make_jobs(upload: Upload, campaign: Campaign, emails: Mapping[str, tuple[bytes, int]]) -> None:
    """Make a job for each address that the locked campaign has not mailed, from its body and its rendered size."""
    unmailed = unmailed_among(campaign, emails, resend=upload.resend)
    caller, now = Caller(upload.tenant), timezone.now()
    options = {"campaign": upload.campaign, "priority": Priority.LOW, "metadata": dict(upload.metadata or ())}
    options |= {"sendAt": upload.send_at} if upload.send_at else {}
    requests = {}
    for address, digest in unmailed.items():
        body, rendered_size = emails[address]
        message = Email.from_bytes(body).for_new_job(rendered_size, upload.send_at)
        requests[digest] = JobRequest(CHANNEL, message, options)
    jobs = {digest: new_job(caller, request, now) for digest, request in requests.items()}
    store(caller, {jobs[digest]: request for digest, request in requests.items()})
    log_accepted(upload.tenant_id, (Receipt(job.id, CHANNEL) for job in jobs.values()))
    mark_mailed(campaign, {digest: job.id for digest, job in jobs.items()})
    Upload.objects.filter(id=upload.id).update(queued=F("queued") + len(requests), touched_at=now)


@transaction.atomic
def close(uploads: QuerySet[Upload]) -> None:
    """Stop these uploads' rows from becoming jobs, and refund the quota for them."""
    still_open = uploads.exclude(state=Upload.State.CLOSED)
    for upload in list(still_open.order_by("id").select_for_update(no_key=True, of=["self"])):
        report = upload.report if upload.list_key and upload.accepted_at else None
        kept = seal_report(upload.id, {"summary": report["summary"]}) if report else b""
        Upload.objects.filter(id=upload.id).update(
            state=Upload.State.CLOSED, sealed_report=kept, metadata=None, touched_at=timezone.now()
        )
        if upload.accepted_at:
            refund_quota(upload.tenant, CHANNEL, upload.accepted - upload.queued, taken_at=upload.accepted_at)


def discard(upload: Upload) -> None:
    close(Upload.objects.filter(id=upload.id, state=Upload.State.STAGED))


def being_queued(campaign: Campaign) -> QuerySet[Upload]:
    return Upload.objects.filter(tenant=campaign.tenant_id, campaign=campaign.name, state=Upload.State.ACCEPTED)


def has_open_uploads(tenant_id: UUID, before: datetime) -> bool:
    earlier = Upload.objects.filter(tenant=tenant_id, id__lt=first_id_at(before))
    return earlier.exclude(state=Upload.State.CLOSED).exists()


def count_unqueued(campaign: Campaign) -> int:
    """Return how many rows of files have yet to become jobs."""
    return sum(rows_to_send(upload).count() for upload in being_queued(campaign).filter(list_key=""))


def stop_queuing(campaign: Campaign) -> None:
    close(being_queued(campaign))


def has_operation() -> Exists:
    """Return the condition that an unfinished operation is about an upload's campaign."""
    return Exists(unfinished().filter(tenant=OuterRef("tenant"), subject=OuterRef("campaign")))


def tend_uploads() -> Iterator[None]:
    """Finish the uploads whose request died, and delete what will never be sent."""
    now = timezone.now()
    abandoned = Upload.objects.filter(state=Upload.State.ACCEPTED, list_key="", touched_at__lt=now - ABANDONED)
    for upload_id in list(abandoned.values_list("id", flat=True)):
        yield from queue(upload_id)
    old = Q(touched_at__lt=now - KEPT)
    has_members = Exists(MemberBatch.objects.filter(upload=OuterRef("id")))
    awaits_worker = has_members & has_operation()
    if (unsent := Upload.objects.filter(old, ~awaits_worker, state=Upload.State.STAGED)).exists():
        close(unsent)
    closed = Upload.objects.filter(state=Upload.State.CLOSED)
    has_rows = Exists(StagedRow.objects.filter(upload=OuterRef("id")))
    for upload_id in list(closed.filter(has_rows | has_members).values_list("id", flat=True)):
        yield from delete_in_batches(StagedRow.objects.filter(upload=upload_id))
        yield from delete_in_batches(MemberBatch.objects.filter(upload=upload_id))
    yield from delete_in_batches(closed.filter(old, Q(sealed_report=b"") | Q(touched_at__lt=now - LIST_REPORTS_KEPT)))


def erase_from_uploads(person: Person) -> Iterator[None]:
    uploads = Upload.objects.filter(tenant=person.tenant)
    with transaction.atomic():
        StagedRow.objects.filter(upload__in=uploads, email=person.address).delete()
    for upload in list(uploads.filter(state=Upload.State.STAGED)):
        if (yield from upload_mentions(upload, person)):
            discard(upload)
    for upload_id in list(uploads.filter(state=Upload.State.ACCEPTED, list_key="").values_list("id", flat=True)):
        yield from queue(upload_id)
    yield from delete_in_batches(StagedRow.objects.filter(upload__in=uploads.filter(state=Upload.State.CLOSED)))
    # Rows may have become jobs since the jobs were searched.
    if uploads.filter(accepted_at__isnull=False, touched_at__gte=person.asked_at).exists():
        yield from erase_from_jobs(person, Run(person.tenant, {}))


def upload_mentions(upload: Upload, person: Person) -> Steps[bool]:
    if mentions(upload.report, person):
        return True
    for ids in batches_of_ids(upload.rows.all()):
        if any(person.is_in(row.body) for row in upload.rows.filter(pk__in=ids)):
            return True
        yield
    return False
