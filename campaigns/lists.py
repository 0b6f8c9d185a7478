"""Sends a campaign to a list, which is too long to check before its first email leaves.

Only the first batch is checked before the upload is accepted. The members' ids are copied at the request. Each batch
is read, counted and queued later. Its jobs, its counts and its removal commit together, so anyone may queue the next.

An upload's report holds the request's `fields`, the `blank` email and the `summary` so far. Closing keeps the last.
"""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import count, islice
from typing import NamedTuple, cast
from uuid import UUID

from django.db import transaction
from django.db.models import Count, TextField
from django.db.models.functions import Cast
from django.utils import timezone

from campaigns.erasing import forget_erased
from campaigns.mailed import mailed_since
from campaigns.members import Member, MemberReader, encode_blank, good_rows
from campaigns.models import MemberBatch, Upload, seal_report
from campaigns.queuing import ABANDONED, EXPIRED, close, discard, has_operation, lock_accepted, lock_campaign, make_jobs
from campaigns.reading import UploadFields, pin_template, pinned_template, screen_for, stage
from campaigns.rows import UploadSummary, preview_of
from campaigns.screening import Screen
from campaigns.serializers import UploadReportSerializer
from content.models import Template
from emails.message import CHANNEL
from jobs.models import Campaign
from notifykit.core.api.fields import Fields, validated
from notifykit.core.db.batches import BATCH_SIZE
from notifykit.core.db.sql import insert_values
from notifykit.core.errors import Conflict, Invalid, Problem, Refusal
from notifykit.core.locales import normalize_locale
from operations.kinds import Run, Steps, complete
from recipients.lists import list_called
from recipients.models import Subscriber, SubscriberList
from recipients.subscribers.search import subscribers_at
from tenants.models import User

REPORTS_SHOWN = 10


class ListReport(NamedTuple):
    upload: Upload
    summary: UploadSummary
    remaining: int


def list_to_mail(run: Run) -> SubscriberList:
    group = list_called(run.tenant, validated(UploadFields, run.fields)["list"])
    if not group.size:
        raise Invalid("has no members", field="list", code="empty_list")
    return group


def stage_list(run: Run) -> Upload:
    """Store an upload for the run's list and pinned template, or raise for what would stop all its emails."""
    fields, template, group = validated(UploadFields, run.fields), pinned_template(run), list_to_mail(run)
    report = {"fields": run.fields, "blank": encode_blank(run.tenant, fields), "summary": {}}
    upload = Upload(tenant=run.tenant, campaign=fields["campaign"], list_key=group.key, template=template)
    upload.layout, upload.sealed_report = template.layout, seal_report(upload.id, report)
    if user := run.checkpoint.get("user"):
        upload.uploaded_by = User.objects.filter(pk=user).first()
    with transaction.atomic():
        upload.save(force_insert=True)
    run.checkpoint["upload"] = str(upload.id)
    return upload


def staged_report(upload: Upload | None) -> Fields:
    if upload is None or upload.state != Upload.State.STAGED or not (report := upload.report):
        raise Conflict(EXPIRED)
    return report


@transaction.atomic
def copy_members(upload_id: UUID) -> None:
    """Note who is in a staged upload's list now. One query reads them all, so no change can come between its pages."""
    upload = Upload.objects.select_for_update(no_key=True).get(id=upload_id)
    report = staged_report(upload)
    members = list_called(upload.tenant, upload.list_key).memberships.order_by("subscriber")
    # As text, because making a UUID of each would take several times as long as all the rest.
    ids = members.values_list(Cast("subscriber", TextField()), flat=True).iterator(chunk_size=10_000)
    copied, batches = 0, []
    while batch := list(islice(ids, BATCH_SIZE)):
        batches.append((upload.id, copied + 1, bytes.fromhex("".join(batch).replace("-", ""))))
        copied += len(batch)
        if len(batches) == 100:
            insert_values(MemberBatch, batches)
            batches = []
    insert_values(MemberBatch, batches)
    upload.rows.all().delete()  # The review's email, which is kept only for tests.
    upload.accepted = copied
    upload.sealed_report = seal_report(upload.id, {name: report[name] for name in ("fields", "blank", "summary")})
    upload.save(update_fields=["accepted", "sealed_report"])


def ids_after(group: SubscriberList, last: UUID | None) -> list[UUID]:
    members = group.memberships.filter(subscriber__gt=last) if last else group.memberships.all()
    return list(members.order_by("subscriber").values_list("subscriber", flat=True)[:BATCH_SIZE])


def reader_for(run: Run, blank: str) -> MemberReader:
    fields = validated(UploadFields, run.fields)
    now = max(run.asked_at, fields.get("sendAt") or run.asked_at)
    return MemberReader(pinned_template(run), blank, fields.get("locale", ""), now)


def read_first_members(run: Run) -> Steps[list[Member]]:
    """Read the first batch of the run's staged upload: of its copy if it has one, or else of its list."""
    upload = Upload.objects.filter(id=run.checkpoint["upload"]).first()
    blank = staged_report(upload)["blank"]
    batch = MemberBatch.objects.filter(upload=upload, first=1).first()
    ids = batch.subscriber_ids if batch else ids_after(list_to_mail(run), None)
    reader = reader_for(run, blank)
    return without_erased((yield from reader.read_batch(1, ids, within_budget=True)))


def check_first_members(run: Run) -> Steps[Fields | None]:
    """Return the preview of the first email. Raise if the template fits nobody in the first batch."""
    fields, summary = validated(UploadFields, run.fields), UploadSummary()
    rows = good_rows((yield from read_first_members(run)), summary)
    if summary.invalid and not rows and not fields["skipInvalid"]:
        advice = "so nothing was sent. Correct it or their data, or set skipInvalid"
        headline = Problem("template", f"fits none of the first members of the list, {advice}")
        members = (Problem(f"subscriber {error['subscriber']}", error["message"]) for error in summary.errors)
        raise Invalid.of([headline, *members], code="invalid_rows")
    first = next(screen_for(run.tenant, fields).mailable(rows, summary, taken=set()), None)
    return preview_of(pinned_template(run), first) if first else None


def check_list_for_review(run: Run) -> Upload:
    """Stage an upload whose report also has what was `checked` of the first batch, and its `preview`."""
    pin_template(run)
    upload, summary = stage_list(run), UploadSummary()
    screen = screen_for(run.tenant, validated(UploadFields, run.fields))
    try:
        rows = good_rows(complete(read_first_members(run)), summary)
    except Refusal:
        discard(upload)
        raise
    shown = (list(screen.mailable(rows, summary, taken=set())) or rows)[:1]
    preview = preview_of(pinned_template(run), shown[0]) if shown else None
    found = {"checked": asdict(summary), "preview": preview, "is_repeat": screen.campaign is not None}
    with transaction.atomic():
        stage(str(upload.id), shown)
        Upload.objects.filter(id=upload.id).update(sealed_report=seal_report(upload.id, staged_report(upload) | found))
    return upload


def dry_run(run: Run, *, batches: int | None = None) -> Steps[Fields]:
    """Report on the list, or on its first batches, and store nothing. One that is interrupted starts over."""
    fields, group, summary = validated(UploadFields, run.fields), list_to_mail(run), UploadSummary()
    template, screen = pinned_template(run), screen_for(run.tenant, fields)
    reader = reader_for(run, encode_blank(run.tenant, fields))
    run.stage, run.done, run.total = "checking", 0, group.size
    taken: set[str] = set()
    ids = ids_after(group, None)
    for _ in islice(count(), batches):
        rows = good_rows((yield from reader.read_batch(run.done + 1, ids, within_budget=not run.done)), summary)
        mailable = list(screen.mailable(rows, summary, taken))
        if mailable and not summary.preview:
            summary.preview = preview_of(template, mailable[0])
        emails = {row.to.key for row in mailable}
        taken -= emails - shared_among(run.tenant.id, emails)  # Only those can come again, so memory stays flat.
        run.done += len(ids)
        if not (ids := ids and ids_after(group, ids[-1])):
            break
    return forget_erased(run.tenant, show(summary)) | {"remaining": max(0, group.size - run.done) if ids else 0}


def shared_among(tenant_id: UUID, emails: set[str]) -> set[str]:
    owners = subscribers_at(tenant_id, CHANNEL, emails).values("email_key").annotate(owners=Count("id"))
    return set(owners.filter(owners__gt=1).values_list("email_key", flat=True))


def queue_members(upload_id: UUID, *, batches: int | None = None, progress: Run | None = None) -> Steps[None]:
    """Make jobs of an accepted list's members, or of its next batches. It yields after each member that it reads."""
    accepted = Upload.objects.filter(id=upload_id, state=Upload.State.ACCEPTED)
    if (upload := accepted.first()) is None:
        return
    report, template = cast(Fields, upload.report), cast(Template, upload.template)
    template.layout = upload.layout
    locale = normalize_locale(given.strip()) if (given := report["fields"].get("locale")) else ""
    now = max(filter(None, (upload.accepted_at, upload.send_at)))
    reader = MemberReader(template, report["blank"], locale, now)
    for _ in islice(count(), batches):
        if (batch := upload.member_batches.order_by("first").first()) is None:
            close(accepted)
            return
        members = yield from reader.read_batch(batch.first, batch.subscriber_ids)
        if not queue_batch(batch, members, reader.blank.topic):
            return
        if progress:
            progress.done = batch.first + len(members) - 1
        yield


@transaction.atomic
def queue_batch(batch: MemberBatch, members: Sequence[Member], topic: str) -> bool:
    """Count and queue a batch, unless someone else has. Return False if the upload has been stopped."""
    if (upload := lock_accepted(batch.upload_id)) is None:
        return False
    if not MemberBatch.objects.filter(id=batch.id).delete()[0]:
        return True
    report = cast(Fields, upload.report)
    summary = UploadSummary(**report["summary"])
    rows = good_rows(without_erased(members), summary)
    campaign = lock_campaign(upload)
    taken = mailed_since(campaign, {row.to.key for row in rows}, upload.accepted_at or timezone.now())
    mailable = Screen(upload.tenant_id, campaign, topic, upload.resend).mailable(rows, summary, taken)
    make_jobs(upload, campaign, {row.to.key: (row.body, row.rendered_size) for row in mailable})
    upload.sealed_report = seal_report(upload.id, report | {"summary": vars(summary)})
    upload.save(update_fields=["sealed_report"])
    return True


@transaction.atomic
def without_erased(members: Sequence[Member]) -> list[Member]:
    """Blank those whose erasure has begun. The rest are locked, so an erasure will find the jobs made with them."""
    ids = [member.subscriber.id for member in members if member.subscriber]
    rows = Subscriber.objects.filter(id__in=ids, erasing_since=None)
    present = set(rows.order_by("id").select_for_update(no_key=True).values_list("id", flat=True))
    return [
        each if each.subscriber and each.subscriber.id in present else Member(each.number, None) for each in members
    ]


def report_of(upload: Upload) -> ListReport:
    summary = UploadSummary(**(upload.report or {}).get("summary", {}))
    summary.queued = upload.queued
    return ListReport(upload, summary, upload.accepted - summary.counted)


def report_on(upload_id: UUID) -> Fields:
    """Return an accepted list's report so far, as the API shows it."""
    _, summary, remaining = report_of(Upload.objects.get(id=upload_id))
    return {**show(summary), "remaining": remaining}


def show(summary: UploadSummary) -> Fields:
    summary.skipped.sort(key=lambda skipped: skipped["row"])
    return dict(UploadReportSerializer(summary).data)


def list_reports(campaign: Campaign) -> list[ListReport]:
    """Return the reports on the lists that were last sent to a campaign, newest first."""
    uploads = Upload.objects.filter(tenant=campaign.tenant_id, campaign=campaign.name, accepted_at__isnull=False)
    return [report_of(upload) for upload in uploads.exclude(list_key="").order_by("-id")[:REPORTS_SHOWN]]


def finish_abandoned_lists() -> Iterator[None]:
    """Finish the lists whose request died, and which no operation is going to finish."""
    stalled = Upload.objects.filter(state=Upload.State.ACCEPTED, touched_at__lt=timezone.now() - ABANDONED)
    for upload_id in list(stalled.exclude(list_key="").filter(~has_operation()).values_list("id", flat=True)):
        for step, _ in enumerate(queue_members(upload_id)):
            if step % BATCH_SIZE == 0:  # A chore rests at each yield.
                yield
