"""Read a file of recipients, and stage the rows that are to be mailed."""

import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from itertools import islice
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Q
from django.utils import timezone
from rest_framework import serializers
from rest_framework.exceptions import ValidationError

from campaigns.models import StagedRow, Upload, seal_row
from campaigns.queuing import EXPIRED, close
from campaigns.rows import BadRow, GoodRow, RowReader, UploadSummary, preview_of
from campaigns.screening import Screen
from content.fields import TemplateName
from content.library import MARGIN, template_called
from content.models import Layout as TemplateLayout
from content.models import Template
from emails.fields import MailboxField
from jobs.models import Campaign
from jobs.options import CampaignName, DottedMetadata, MetadataField, SendAt
from notifykit.core.api.fields import Fields, KeywordField, TextField, validated
from notifykit.core.api.parsing import Layout, read_json
from notifykit.core.db.batches import BATCH_SIZE
from notifykit.core.db.sql import insert_values
from notifykit.core.errors import Conflict, Invalid, Problem, TooLarge
from notifykit.core.locales import LocaleField
from notifykit.core.spreadsheets.sheets import Row, SheetFields, read_sheet
from operations.kinds import Run, Steps
from providers.routing import ProviderNameField
from recipients.keys import KeyField
from tenants.models import Tenant, User

MAX_ROWS = 200_000
READER_VERSION = 2  # A checkpoint of another version starts over, because its rows may not be the same.
NO_ROWS = "has no rows under its header"


class FormBooleanField(KeywordField):
    """A flag in JSON, or in a form, where everything is text."""

    def __init__(self) -> None:
        super().__init__(["true", "false", "1", "0"], default=False)

    def run_validation(self, *data: Any) -> bool:
        if data and isinstance(data[0], int) and data[0] in (0, 1):
            return bool(data[0])
        return super().run_validation(*data) in ("true", "1")


class FormMetadataField(MetadataField):
    """Metadata in a form, where an object is written as JSON."""

    def to_internal_value(self, data: Any) -> dict[str, str]:
        try:
            parsed = read_json(data.encode(errors="replace"), Layout()) if isinstance(data, str) else data
        except (Invalid, TooLarge) as error:
            raise ValidationError(f'must be a JSON object, such as {{"orderId": "7"}}. {error}') from None
        return super().to_internal_value(parsed)


class UploadFields(DottedMetadata, SheetFields):
    campaign = CampaignName()
    template = TemplateName()
    topic = KeyField(required=False)
    locale = LocaleField(required=False)
    replyTo = MailboxField(required=False)
    provider = ProviderNameField()
    fallback = ProviderNameField()
    sendAt = SendAt(required=False)
    metadata = FormMetadataField()
    skipInvalid = FormBooleanField()
    resend = FormBooleanField()
    dryRun = FormBooleanField()

    def get_fields(self) -> dict[str, Any]:
        return {**super().get_fields(), "from": MailboxField(required=False), "list": KeyField(required=False)}


class ReviewFields(UploadFields):
    """An upload in the dashboard, where `columns` gives the heading that the user chose for a variable."""

    columns = serializers.DictField(child=TextField(), required=False)


def check_first_row(tenant: Tenant, fields: Fields, content: bytes) -> None:
    """Raise the refusals that need no more of the file, such as a missing column, template or provider."""
    reader = RowReader(tenant, template_called(tenant, fields["template"]), fields, read_sheet(content, fields))
    if (row := next(reader.sheet.rows, None)) is None:
        raise Invalid(NO_ROWS, field="file")
    with suppress(BadRow):
        reader.read(row)


def pin_template(run: Run) -> None:
    """Note the template's and the layout's versions, because the tenant may save others while the file waits."""
    template = template_called(run.tenant, validated(ReviewFields, run.fields)["template"])
    run.checkpoint["template"] = str(template.id)
    run.checkpoint["layout"] = template.layout and str(template.layout.id)


def pinned_template(run: Run) -> Template:
    """Return the noted versions. Raise if one was retired so long ago that it could be purged before its jobs exist."""
    usable = Q(tenant=run.tenant) & ~Q(retired_at__lt=timezone.now() - MARGIN / 2)
    if template := Template.objects.filter(usable, id=run.checkpoint["template"]).first():
        if not template.layout_name:
            return template
        template.layout = TemplateLayout.objects.filter(usable, id=run.checkpoint["layout"]).first()
        if template.layout:
            return template
    message = "was changed or deleted hours ago, while the file waited for a worker. Upload the file again"
    raise Conflict(message, field="template", code="template_changed")


def count_rows(content: bytes, fields: Fields) -> Steps[int]:
    """Count the rows, which is far quicker than checking them. Raise for none, and for too many."""
    count = 0
    for count, _ in enumerate(read_sheet(content, fields).rows, 1):
        if count > MAX_ROWS:
            raise TooLarge(f"has more than {MAX_ROWS:,} rows. Upload it in parts, to the same campaign", field="file")
        yield
    if not count:
        raise Invalid(NO_ROWS, field="file")
    return count


def read_file(
    run: Run, fields: Fields, *, staging: bool, strict: bool = False, offering: bool = False
) -> Steps[UploadSummary]:
    """Check every row. With `staging`, store the good ones in an upload, whose id is `run.checkpoint["upload"]`.

    With `strict`, a bad row refuses the file. With `offering`, the rows that could be sent again are stored too.
    """
    if run.checkpoint.get("reader") != READER_VERSION:
        total = yield from count_rows(run.file, fields)
        run.checkpoint.pop("good", None)
        run.stage, run.total = "checking", total
    reader = FileReader(run, fields, staging=staging, strict=strict, offering=offering)
    yield from reader.catch_up()
    yield from reader.read_rest()
    if strict and reader.summary.invalid:
        raise refusal_of(reader.summary)
    reader.summary.skipped.sort(key=lambda skipped: skipped["row"])
    return reader.summary


def discard_staged(checkpoint: Fields) -> None:
    if "upload" in checkpoint:
        close(Upload.objects.filter(id=checkpoint["upload"], state=Upload.State.STAGED))


def screen_for(tenant: Tenant, fields: Fields, *, offering: bool = False) -> Screen:
    campaign = Campaign.objects.filter(tenant=tenant, name=fields["campaign"]).first()
    return Screen(tenant.id, campaign, fields.get("topic", ""), fields["resend"], offering)


class FileReader:
    """One pass over a file, which starts from the run's checkpoint and moves it on after each batch."""

    def __init__(self, run: Run, fields: Fields, *, staging: bool, strict: bool, offering: bool) -> None:
        self.run, self.staging, self.strict = run, staging, strict
        self.reader = RowReader(run.tenant, pinned_template(run), fields, read_sheet(run.file, fields))
        self.screen = screen_for(run.tenant, fields, offering=offering)
        if not self.can_resume():
            self.start_over(fields["campaign"])
        self.summary = UploadSummary(**run.checkpoint["report"])
        self.summary.errors, self.summary.skipped = [*self.summary.errors], [*self.summary.skipped]
        self.summary.fates = {**self.summary.fates}
        # For each row read so far, 1 if it was good.
        self.good = bytearray(zlib.decompress(b64decode(run.checkpoint["good"])))
        self.first_row_of: dict[str, int] = {}

    def can_resume(self) -> bool:
        """Return False if reading has not begun, or the staged rows have expired since the checkpoint."""
        checkpoint = self.run.checkpoint
        if "good" not in checkpoint:
            return False
        return not self.staging or Upload.objects.filter(id=checkpoint["upload"], state=Upload.State.STAGED).exists()

    def start_over(self, campaign: str) -> None:
        run = self.run
        discard_staged(run.checkpoint)
        given = {name: run.checkpoint.get(name) for name in ("template", "layout", "user")}
        run.checkpoint = {**given, "reader": READER_VERSION, "report": {}, "good": packed(b""), "budget": [0, 0]}
        run.done = 0
        if self.staging:
            with transaction.atomic():
                user = User.objects.filter(pk=given["user"]).first() if given["user"] else None
                upload = Upload(tenant=run.tenant, campaign=campaign, template=self.reader.template, uploaded_by=user)
                upload.layout = self.reader.template.layout
                upload.save(force_insert=True)
                run.checkpoint["upload"] = str(upload.id)
                run.save()

    def catch_up(self) -> Iterator[None]:
        """Pass over the rows before the checkpoint, to learn again which addresses they had."""
        reader = self.reader
        for was_good, row in zip(bytes(self.good), reader.sheet.rows, strict=False):
            if was_good:
                self.first_row_of.setdefault(reader.recipient(row.cells[reader.sheet.key]).key, row.number)
            if row.number == self.run.checkpoint.get("previewed"):
                with suppress(BadRow):  # An earlier release may have staged it, under looser rules.
                    self.summary.preview = preview_of(reader.template, reader.read(row))
            yield
        reader.budget.items, reader.budget.spent = self.run.checkpoint["budget"]

    def read_rest(self) -> Iterator[None]:
        while len(self.good) < (self.run.total or 0):
            batch = []
            for row in islice(self.reader.sheet.rows, BATCH_SIZE):
                if first := self.read(row):
                    batch.append(first)
                yield
            self.end_batch(list(self.screen.mailable(batch, self.summary, taken=set())))

    def read(self, row: Row) -> GoodRow | None:
        """Return the row if it is good and the first with its address. Otherwise count it in the summary."""
        try:
            good = self.reader.read(row)
        except BadRow as bad:
            self.good.append(False)
            self.summary.refuse(row.number, str(bad))
            return None
        self.good.append(True)
        if (first := self.first_row_of.setdefault(good.to.key, row.number)) != row.number:
            self.summary.skip(good, "repeated", f"is also in row {first}")
            return None
        return good

    def end_batch(self, rows: Sequence[GoodRow]) -> None:
        run, summary = self.run, self.summary
        if rows and not summary.preview:
            shown = next((row for row in rows if not row.unreceived), rows[0])
            summary.preview, run.checkpoint["previewed"] = preview_of(self.reader.template, shown), shown.number
        # The preview can be megabytes, so it is made again instead of being saved with every batch.
        run.checkpoint |= {"report": asdict(replace(summary, preview=None)), "good": packed(self.good)}
        run.checkpoint["budget"] = [self.reader.budget.items, self.reader.budget.spent]
        run.done = len(self.good)
        if self.staging and not (self.strict and summary.invalid):
            with transaction.atomic():
                stage(run.checkpoint["upload"], rows)
                run.save()


def packed(flags: bytes | bytearray) -> str:
    return b64encode(zlib.compress(flags, 1)).decode()


def stage(upload_id: str, rows: Sequence[GoodRow]) -> None:
    if not Upload.objects.filter(id=upload_id, state=Upload.State.STAGED).update(touched_at=timezone.now()):
        raise Conflict(EXPIRED)
    upload = UUID(upload_id)
    staged = [
        (upload, row.number, row.to.key, seal_row(upload, row.body), row.rendered_size, row.unreceived) for row in rows
    ]
    insert_values(StagedRow, staged)


def refusal_of(summary: UploadSummary) -> Invalid:
    count = f"{summary.invalid:,} bad row{'s' * (summary.invalid != 1)}"
    headline = Problem("file", f"has {count}, so nothing was sent. Correct the file, or set skipInvalid")
    rows = (Problem(f"row {error['row']}", error["message"]) for error in summary.errors)
    return Invalid.of([headline, *rows], code="invalid_rows")
