"""The operations on a file or a list. The API checks and sends in one, and the dashboard has a review between."""

from dataclasses import asdict, replace
from datetime import datetime
from functools import partial
from uuid import UUID

from django.db import transaction

from campaigns import lists
from campaigns.models import Upload, seal_report
from campaigns.queuing import accept, discard, queue, stop_queuing
from campaigns.reading import ReviewFields, UploadFields, discard_staged, pin_template, read_file
from campaigns.serializers import RowPreviewSerializer, UploadReportSerializer
from jobs.models import Campaign
from notifykit.core.api.fields import Fields, validated
from notifykit.core.errors import Conflict, Refusal
from operations.kinds import Kind, Run, Steps, complete, run_now
from operations.models import UNFINISHED, Operation
from operations.storing import fail, submit, unseal
from recipients.lists import list_called

OUTDATED = "The template or its layout was changed or deleted after the recipients were checked. Check them again"
MAX_MEMBERS_IN_A_REQUEST = 1000


def dry_run(run: Run) -> Steps[Fields]:
    if "list" in run.fields:
        return (yield from lists.dry_run(run))
    summary = yield from read_file(run, validated(UploadFields, run.fields), staging=False)
    return dict(UploadReportSerializer(summary).data)


def begin_upload(run: Run) -> None:
    """Fix what is sent, and to whom, as it is at the time of the request."""
    pin_template(run)
    if "list" in run.fields:
        lists.copy_members(lists.stage_list(run).id)


def check_and_send(run: Run) -> Steps[Fields]:
    if "list" in run.fields or "list" in run.checkpoint:
        return (yield from check_and_send_list(run))
    if "reply" not in run.checkpoint:
        fields = validated(UploadFields, run.fields)
        summary = yield from read_file(run, fields, staging=True, strict=not fields["skipInvalid"])
        with transaction.atomic():
            upload_id = UUID(run.checkpoint["upload"])
            accept(upload_id, fields.get("sendAt"), resend=fields["resend"], metadata=fields.get("metadata"))
            run.checkpoint = {"upload": run.checkpoint["upload"], "reply": UploadReportSerializer(summary).data}
            run.drop_input()
    queued = yield from queue_rows(run)
    return {**run.checkpoint["reply"], "queued": queued}


def check_and_send_list(run: Run) -> Steps[Fields]:
    if "reply" not in run.checkpoint:
        preview = yield from lists.check_first_members(run)
        with transaction.atomic():
            accept_list(run, preview)
            run.drop_input()
    yield from queue_rows(run)
    return {**lists.report_on(UUID(run.checkpoint["upload"])), **run.checkpoint["reply"]}


def accept_list(run: Run, preview: Fields | None) -> None:
    fields, upload_id = validated(UploadFields, run.fields), run.checkpoint["upload"]
    accept(UUID(upload_id), fields.get("sendAt"), resend=fields["resend"], metadata=fields.get("metadata"))
    reply = {"preview": preview and dict(RowPreviewSerializer(preview).data)}
    run.checkpoint = {"upload": upload_id, "list": True, "reply": reply}


def is_long(run: Run) -> bool:
    """Return whether a request is for a list that would keep its caller waiting."""
    return "list" in run.fields and list_called(run.tenant, run.fields["list"].strip()).size > MAX_MEMBERS_IN_A_REQUEST


def start_long_dry_run(run: Run, campaign: str) -> tuple[Fields, Operation]:
    """Return the report on a list's first batch, and the operation that checks all of it."""
    report = run_now(replace(DRY_RUN, work=partial(lists.dry_run, batches=1)), run)
    return report, submit(DRY_RUN, run, subject=campaign)[0]


def start_long_upload(run: Run, campaign: str) -> tuple[Fields, Operation]:
    """Accept a list and queue its first batch. Return the report so far, and the operation that queues the rest."""
    pin_template(run)
    upload = lists.stage_list(run)

    def begin(run: Run) -> None:
        lists.copy_members(upload.id)
        accept_list(run, preview)

    try:
        preview = complete(lists.check_first_members(run))
        operation, _ = submit(replace(UPLOAD, begin=begin), run, subject=campaign)
    except Refusal:
        discard(upload)
        raise
    complete(lists.queue_members(upload.id, batches=1))
    return lists.report_on(upload.id) | run.checkpoint["reply"], operation


def check_for_review(run: Run) -> Steps[Fields]:
    summary = yield from read_file(run, validated(ReviewFields, run.fields), staging=True, offering=True)
    report = seal_report(UUID(run.checkpoint["upload"]), asdict(summary) | {"fields": run.fields})
    with transaction.atomic():
        Upload.objects.filter(id=run.checkpoint["upload"], state=Upload.State.STAGED).update(sealed_report=report)
        run.save()
    return {"upload": run.checkpoint["upload"]}


def send_run(upload: Upload, send_at: datetime | None, *, resend: bool) -> Run:
    """Return the input of `SEND`. The choices are no part of its fields, so that a second press finds the first."""
    checkpoint = {"upload": str(upload.id), "sendAt": send_at and send_at.isoformat(), "resend": resend}
    return Run(upload.tenant, {"upload": str(upload.id)}, checkpoint=checkpoint)


def accept_reviewed(run: Run) -> None:
    """Accept the upload, unless its template has changed. The tenant's row is locked, so it cannot change now."""
    upload_id, send_at = UUID(run.checkpoint["upload"]), run.checkpoint["sendAt"]
    if (staged := Upload.objects.filter(id=upload_id, state=Upload.State.STAGED).first()) and staged.is_outdated:
        raise Conflict(OUTDATED, code="template_changed")
    if staged and staged.list_key:
        lists.copy_members(upload_id)
    accept(upload_id, send_at and datetime.fromisoformat(send_at), resend=run.checkpoint["resend"])


def send_reviewed(run: Run) -> Steps[Fields]:
    return {"queued": (yield from queue_rows(run)), "scheduled": bool(run.checkpoint["sendAt"])}


def queue_rows(run: Run) -> Steps[int]:
    """Make jobs of an accepted upload's rows, and return how many it has made in all."""
    if upload := Upload.objects.filter(id=run.checkpoint["upload"]).first():
        run.stage, run.done, run.total = "queuing", upload.queued, upload.accepted
        queued = Upload.objects.filter(id=upload.id).values_list("queued", flat=True)
        if upload.list_key:
            yield from lists.queue_members(upload.id, progress=run)
        else:
            for _ in queue(upload.id):
                run.done = queued.first() or run.done
                yield
        run.done = queued.first() or upload.queued
    return run.done


def stop_checking(campaign: Campaign) -> None:
    """Fail the uploads that would mail a cancelled campaign once they had been checked. Call it in a transaction."""
    uploads = Operation.objects.filter(UNFINISHED, tenant=campaign.tenant_id, kind=UPLOAD.name, subject=campaign.name)
    for operation in list(uploads.order_by("id").select_for_update()):
        if "reply" not in unseal(operation):
            refusal = Conflict("The campaign was cancelled, so nothing in this upload was sent", code="cancelled")
            fail(operation, refusal, unseal(operation))
        else:
            stop_queuing(campaign)  # It may have been accepted only just now.


DRY_RUN = Kind("upload_dry_run", dry_run, begin=pin_template)
UPLOAD = Kind("upload", check_and_send, begin=begin_upload, abandon=discard_staged)
CHECK = Kind("upload_check", check_for_review, begin=pin_template, abandon=discard_staged)
SEND = Kind("upload_send", send_reviewed, begin=accept_reviewed)
