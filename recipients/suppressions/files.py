"""Import and export the email suppression list. SendGrid's, Resend's and Postmark's exports are read too."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import UTC, datetime
from itertools import islice
from typing import NamedTuple

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from jobs.channels import CHANNELS
from notifykit.core.api.envelope import iso_time
from notifykit.core.api.fields import Fields
from notifykit.core.db.batches import BATCH_SIZE
from notifykit.core.errors import Invalid, Problem, TooLarge
from notifykit.core.spreadsheets.headers import normalize_heading
from notifykit.core.spreadsheets.sheets import Sheet, read_sheet
from notifykit.core.spreadsheets.text import write_rows
from recipients.models import DEFAULT_CHANNEL, HASHED, KEY_LENGTH, Topic
from recipients.preferences.choices import Source
from recipients.suppressions.lists import Entry, Reason, entries_among, list_of, suppress
from tenants.models import Tenant

REASON_HEADINGS = ("reason", "suppressionreason", "type", "status", "origin")
DATE_HEADINGS = ("createdat", "created")
TOPIC_HEADING = "topickey"  # Not `topic`, under which other services have names of their own.

REASONS = {
    "hardbounce": Reason.HARD_BOUNCE,
    "bounce": Reason.HARD_BOUNCE,
    "bounced": Reason.HARD_BOUNCE,
    "complaint": Reason.COMPLAINT,
    "complained": Reason.COMPLAINT,
    "spamcomplaint": Reason.COMPLAINT,
    "spamreport": Reason.COMPLAINT,
    "unsubscribe": Reason.UNSUBSCRIBE,
    "unsubscribed": Reason.UNSUBSCRIBE,
    "manual": Reason.MANUAL,
    "manualsuppression": Reason.MANUAL,
}
# SendGrid's bounces and blocks have the same columns, so only a status that blames the mailbox shows a hard bounce.
NO_SUCH_MAILBOX = re.compile(r"5\.1\.(1|2|3|6|10)")

MAX_ROWS = 200_000
MAX_PROBLEMS = 100
EXPORT_BATCH = 2000
FILE_REASONS = [reason for reason in Reason.values if reason in REASONS.values()]
GIVE_A_REASON = f"give the import a reason: {', '.join(FILE_REASONS)}"


def reason_in(cells: Mapping[str, str]) -> str | None:
    for heading in REASON_HEADINGS:
        if reason := REASONS.get(normalize_heading(cells.get(heading, ""))):
            # This is how Postmark writes an unsubscribe.
            by_recipient = reason == Reason.MANUAL and normalize_heading(cells.get("origin", "")) == "recipient"
            return Reason.UNSUBSCRIBE if by_recipient else reason
    return Reason.HARD_BOUNCE if NO_SUCH_MAILBOX.fullmatch(cells.get("status", "")) else None


def date_in(cells: Mapping[str, str]) -> datetime | None:
    """Return a row's date, if it is Unix seconds or ISO 8601. Any other spelling could be read two ways."""
    text = next(filter(None, map(cells.get, DATE_HEADINGS)), "")
    try:
        date = datetime.fromtimestamp(int(text), UTC) if re.fullmatch(r"\d{10}", text) else datetime.fromisoformat(text)
    except ValueError:
        return None
    date = date if date.tzinfo else date.replace(tzinfo=UTC)
    return date if date.year >= 1970 and date <= timezone.now() else None


class UncheckedRow(NamedTuple):
    """What an import keeps of a row, however many columns the file has."""

    number: int
    problem: str
    address: str
    reason: str
    created_at: datetime | None
    topic: str


class Imported(NamedTuple):
    """Counts of addresses. One that was already listed still gains the reasons that it lacked."""

    added: int
    already_listed: int


def read_upload(read: Callable[[int], bytes]) -> bytes:
    content = read(settings.MAX_REQUEST_BYTES + 1)
    if len(content) > settings.MAX_REQUEST_BYTES:
        raise TooLarge(f"is larger than {settings.MAX_REQUEST_BYTES // 2**20} MB. Import it in parts", field="file")
    return content


def import_suppressions(tenant: Tenant, content: bytes, fields: Fields) -> Imported:
    """Add a file's addresses, or none if any row is bad. `fields` are `SheetFields` and a default `reason`."""
    entries = read_list(content, fields, topic_keys(tenant))
    emails, already_listed = list(entries), 0
    for start in range(0, len(emails), BATCH_SIZE):
        batch = emails[start : start + BATCH_SIZE]
        already_listed += len(entries_among(tenant.id, DEFAULT_CHANNEL, batch))
        with transaction.atomic():
            suppress(tenant.id, DEFAULT_CHANNEL, [entry for email in batch for entry in entries[email]], Source.IMPORT)
    return Imported(len(emails) - already_listed, already_listed)


def topic_keys(tenant: Tenant) -> set[str]:
    """Return deleted topics' keys too: their unsubscribes are still exported."""
    return set(Topic.objects.filter(tenant=tenant).values_list("key", flat=True))


def read_list(content: bytes, fields: Fields, topics: Collection[str]) -> dict[str, list[Entry]]:
    """Return a file's entries by address, with one for each reason and topic."""
    entries: dict[str, list[Entry]] = {}
    problems: list[Problem] = []
    for row in read_rows(read_sheet(content, fields), fields.get("reason", "")):
        try:
            entry = entry_in(row, topics)
        except ValueError as error:
            problems.append(Problem(f"row {row.number}", str(error)))
            if len(problems) == MAX_PROBLEMS:
                break
            continue
        theirs = entries.setdefault(entry.address, [])
        if all((other.reason, other.topic) != (entry.reason, entry.topic) for other in theirs):
            theirs.append(entry)
    if problems:
        raise Invalid.of(problems)
    return entries


def read_rows(sheet: Sheet, given_reason: str) -> list[UncheckedRow]:
    """Return every row. Checking addresses is slow, so a file with too many is refused before that starts."""
    for heading in DATE_HEADINGS:
        sheet.column_for(heading)  # Raises if several columns could be meant.
    reason_columns = [column for heading in REASON_HEADINGS if (column := sheet.column_for(heading))]
    topic_columns = [column] if (column := sheet.column_for(TOPIC_HEADING)) else []
    if not given_reason and not reason_columns and not topic_columns:
        raise Invalid(f"does not show why its addresses are suppressed, so {GIVE_A_REASON}", field="file")
    rows = []
    for row in islice(sheet.rows, MAX_ROWS):
        problem = sheet.problem_in(row, [sheet.key, *reason_columns, *topic_columns])
        topic = row.cells.get(TOPIC_HEADING, "")
        reason = reason_in(row.cells) or (Reason.UNSUBSCRIBE if topic else given_reason)
        rows.append(UncheckedRow(row.number, problem, row.cells[sheet.key], reason, date_in(row.cells), topic))
    if next(sheet.rows, None):
        raise TooLarge(f"has more than {MAX_ROWS:,} rows. Import it in parts", field="file")
    return rows


def entry_in(row: UncheckedRow, topics: Collection[str]) -> Entry:
    if row.problem:
        raise ValueError(row.problem)
    if not row.address:
        raise ValueError("has no email address")
    email = CHANNELS[DEFAULT_CHANNEL].normalize_address(row.address)
    if not row.reason:
        raise ValueError(f"shows no reason that we know, so correct it or {GIVE_A_REASON}")
    if row.topic and row.reason != Reason.UNSUBSCRIBE:
        raise ValueError("has a topic_key, which goes only with the reason unsubscribe")
    if row.topic and row.topic not in topics:
        raise ValueError(f"has the topic_key {row.topic[:KEY_LENGTH]!r}, which is not one of your topics")
    return Entry(email, row.reason, row.created_at, row.topic)


def export_suppressions(tenant: Tenant) -> Iterator[str]:
    """Yield the file in pieces, with a query for each, so that a slow download holds no transaction open."""
    yield write_rows([("email", "reason", "created_at", "topic_key")])
    readable = list_of(tenant.id, DEFAULT_CHANNEL).exclude(address__startswith=HASHED)
    rest = rows = readable.order_by("address", "reason", "topic").values_list(
        "address", "reason", "created_at", "topic"
    )
    while batch := list(rest[:EXPORT_BATCH]):
        yield write_rows((email, reason, iso_time(created_at), topic) for email, reason, created_at, topic in batch)
        last_address, last_reason, _, last_topic = batch[-1]
        later = Q(address__gt=last_address) | Q(reason__gt=last_reason) | Q(reason=last_reason, topic__gt=last_topic)
        rest = rows.filter(later, address__gte=last_address)
