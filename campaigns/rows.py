"""From a row of a spreadsheet to an email."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, cast

from rest_framework.exceptions import ValidationError

from campaigns.languages import LanguageColumn
from content.models import Template
from content.rendering import lacks_unsubscribe_link, preview, variables_of
from content.values import Dialect, encode_cells
from emails.fields import MailboxField
from emails.intake import Intake
from emails.message import Draft, Email, Mailbox
from jobs.channels import Caller
from notifykit.core.api.fields import Fields
from notifykit.core.api.parsing import MAX_RAW_BYTES, RawJson
from notifykit.core.budget import STEPS_PER_ITEM, Budget
from notifykit.core.errors import Invalid, Refusal
from notifykit.core.spreadsheets.headers import normalize_heading
from notifykit.core.spreadsheets.sheets import Row, Sheet
from recipients.models import Subscriber
from tenants.models import Tenant

MAILBOX = MailboxField()
NOBODY = Mailbox("", "nobody@notifykit.example")
MAX_LISTED = 100
STEPS_A_ROW = 3_000  # Less than for an email of a batch: a file has far more rows, and they hold no lists.
SMALLER_FILES = "Make the template smaller or its loops shorter, or upload at most {fitting:,} rows at a time"


class BadRow(Exception):
    pass


class GoodRow(NamedTuple):
    number: int
    to: Mailbox
    body: bytes  # Its email, as a job stores it.
    rendered_size: int
    unreceived: bool = False  # The campaign has had a job for it, which cannot have arrived.
    subscriber: Subscriber | None = None


def blank_email(intake: Intake, fields: Fields) -> Email:
    """Return what all the emails of an upload share, or raise for its topic, its sender or its provider."""
    return intake.email_for({**fields, "to": NOBODY, "marketing": True})


class RowReader:
    """A variable takes the column that the user chose, or the one with its name but for case and punctuation."""

    def __init__(self, tenant: Tenant, template: Template, fields: Fields, sheet: Sheet) -> None:
        self.template, self.sheet, self.fields = template, sheet, fields
        steps = STEPS_PER_ITEM if template.layout else STEPS_A_ROW  # Inlining reads all of each row's HTML.
        self.budget = Budget(item="row", field="file", advice=SMALLER_FILES, steps_per_item=steps)
        self.intake = Intake(Caller(tenant), self.budget)
        self.intake.drafter.templates[fields["template"]] = template  # It may no longer be the current one.
        self.intake.drafter.dialect = Dialect.CELLS
        columns = {name: self.column_of(name) for name in sorted(variables_of(self.template, only_email=True))}
        self.columns = {name: column for name, column in columns.items() if column}
        self.used = sorted({sheet.key, *self.columns.values()})
        self.language = LanguageColumn(sheet, template)

    @cached_property
    def blank(self) -> Email:
        return blank_email(self.intake, self.fields)

    def column_of(self, variable: str) -> str | None:
        if normalize_heading(variable) == "email":
            return self.sheet.key
        if heading := self.fields.get("columns", {}).get(variable):
            return self.sheet.chosen(heading, field=f"column.{variable}")
        return self.sheet.column_for(variable)

    def read(self, row: Row) -> GoodRow:
        """Return the row with its email. Raise `BadRow` if the row is at fault, or a `Refusal` if the upload is."""
        if problem := self.sheet.problem_in(row, self.used):
            raise BadRow(problem)
        to = self.recipient(row.cells[self.sheet.key])
        variables = self.variables({**row.cells, self.sheet.key: to.address})
        locale = self.language.locale_in(row) or self.fields.get("locale", "")
        fields = {**self.fields, "variables": encode_cells(variables), "locale": locale}
        try:
            email, size = self.intake.drafter.drafted(replace(self.blank, to=(to,)), fields)
        except Refusal as refusal:
            raise self.explained(refusal, variables) from None
        return GoodRow(row.number, to, email.to_bytes(), size)

    def variables(self, cells: dict[str, str]) -> dict[str, str]:
        """Return a row's variables. A template can spell one column in many ways, and each makes a copy of the cell."""
        self.budget.spent += len(self.columns)
        self.budget.check()
        variables = {name: cells[column] for name, column in self.columns.items() if cells[column]}
        if sum(map(len, variables.values())) > MAX_RAW_BYTES:
            raise BadRow(f"gives the template more than {MAX_RAW_BYTES // 2**10} KB of variables")
        return variables

    def recipient(self, cell: str) -> Mailbox:
        if not cell:
            raise BadRow("has no email address")
        try:
            mailbox: Mailbox = MAILBOX.to_internal_value(cell)
        except ValidationError as error:
            raise BadRow(f"{self.sheet.headings[self.sheet.key]}: {''.join(map(str, error.detail))}") from None
        return mailbox

    def explained(self, refusal: Refusal, variables: dict[str, str]) -> Exception:
        field, _, name = refusal.problems[0].field.partition(".")
        if refusal.code != "missing_variable":
            of_this_row = field in ("variables", "template") and refusal.code != "no_template"
            return BadRow(str(refusal)) if of_this_row else refusal
        if name in self.columns and name not in variables:
            return BadRow(f"{self.sheet.headings[self.columns[name]]} is empty, and the template needs it")
        headings = ", ".join(self.sheet.headings.values())[:300]
        message = f"has no column for {name}, which the template needs. Its columns are: {headings}"
        return Invalid(message, field="file", code="missing_column")


def preview_of(template: Template, row: GoodRow) -> Fields:
    email = Email.from_bytes(row.body)
    draft = cast(Draft, email.draft)
    mail = preview(
        template,
        RawJson(draft.variables),
        draft.locale,
        dialect=Dialect(draft.dialect),
        typed=draft.typed,
        subscriber=draft.subscriber,
        time_zone=draft.time_zone,
    )
    parts = {"subject": mail.subject, "html": mail.html, "text": mail.plain_text()}
    people = {"from": str(email.sender), "reply_to": ", ".join(map(str, email.reply_to)), "to": str(row.to)}
    return {**place_of(row.number, row.subscriber), **people, **parts, "lacks_link": lacks_unsubscribe_link(mail)}


def place_of(number: int, subscriber: Subscriber | None) -> Fields:
    """Return how a report names a row, or a member of a list."""
    return {"row": number, "subscriber": subscriber.external_id} if subscriber else {"row": number}


@dataclass
class UploadSummary:
    """Each row or member is counted once, under one of the first six.

    `fates` divides `already_mailed` by what became of each email. `unreceived` counts those that can be sent again.
    """

    valid: int = 0
    invalid: int = 0
    repeated: int = 0
    already_mailed: int = 0
    suppressed: int = 0
    no_address: int = 0
    queued: int = 0
    unreceived: int = 0
    fates: dict[str, int] = field(default_factory=dict)
    errors: list[Fields] = field(default_factory=list)
    skipped: list[Fields] = field(default_factory=list)
    preview: Fields | None = None

    @property
    def left_out(self) -> int:
        return self.repeated + self.already_mailed + self.suppressed + self.no_address

    @property
    def counted(self) -> int:
        return self.valid + self.invalid + self.left_out

    def refuse(self, number: int, message: str, subscriber: Subscriber | None = None) -> None:
        self.invalid += 1
        if self.invalid <= MAX_LISTED:
            self.errors.append({**place_of(number, subscriber), "message": message})

    def skip(self, row: GoodRow, reason: str, message: str) -> None:
        self.leave_out(row.number, row.subscriber, reason, f"{row.to.address} {message}")

    def leave_out(self, number: int, subscriber: Subscriber | None, reason: str, message: str) -> None:
        setattr(self, reason, count := getattr(self, reason) + 1)
        if count <= MAX_LISTED:
            self.skipped.append({**place_of(number, subscriber), "reason": reason, "message": message})
