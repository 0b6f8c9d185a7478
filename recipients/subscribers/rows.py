"""Turns a spreadsheet's rows into changes to subscribers."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import islice

from notifykit.core.api.fields import Fields, validated
from notifykit.core.api.parsing import CONTAINER, MAX_DEPTH, RawJson
from notifykit.core.db.batches import BATCH_SIZE
from notifykit.core.errors import Invalid, TooLarge
from notifykit.core.locales import LOCALE
from notifykit.core.spreadsheets.cells import Unreadable
from notifykit.core.spreadsheets.sheets import Row
from recipients.keys import SubscriberIdField
from recipients.subscribers.columns import DATA_JSON, DATA_PREFIX, NAME_PARTS, OPT_OUTS, columns_of, open_people
from recipients.subscribers.data import MAX_DATA_BYTES, read_data, write_data
from recipients.subscribers.fields import SubscriberFields
from recipients.subscribers.opt_outs import OptOuts, opt_outs_in, status_columns
from recipients.subscribers.saving import Change, changed_data
from recipients.subscribers.search import subscribers_of
from recipients.suppressions.files import MAX_ROWS
from tenants.models import Tenant

PLAIN_FIELDS = ("id", "email", "phone", "name", "locale", "timeZone", "chatUrl")
# The languages that a file may name in their own words. Each costs the loading of its data.
OWN_NAMES = ("cs", "da", "de", "es", "fi", "fr", "it", "ja", "ko", "nl", "no", "pl", "pt", "ru", "sv", "tr", "uk", "zh")
FOOTER = re.compile(r"\s|^(sub)?totals?\b", re.IGNORECASE)
ROUNDED = re.compile(r"\d[.,]\d+E\+\d+")


class RowFields(SubscriberFields):
    id = SubscriberIdField(required=False)


@dataclass
class PersonRow:
    """A row that has been read. If it has a `problem`, only its "no" counts, with the id and address that it is for."""

    number: int
    problem: str = ""
    external_id: str = ""
    fields: Fields = field(default_factory=dict)
    cells: dict[str, str] = field(default_factory=dict)
    opt_outs: OptOuts = field(default=OptOuts(frozenset(), frozenset()))
    email_key: str = ""  # As the file has it, which may no longer be the subscriber's.
    is_new: bool = True

    @property
    def changes(self) -> list[Change]:
        from_cells = [Change(self.external_id, {"data": self.cells}, from_cells=True)] if self.cells else []
        return [Change(self.external_id, self.fields), *from_cells]

    @property
    def address(self) -> tuple[str, str]:
        """Return the column and the value by which a row with no id is matched."""
        return ("email_key", self.fields["email"].key) if "email" in self.fields else ("phone", self.fields["phone"])


class PeopleFile:
    """A file of subscribers, which can be read once."""

    def __init__(self, content: bytes, fields: Fields) -> None:
        self.sheet = open_people(content, fields)
        self.columns = columns_of(self.sheet, fields)
        # In our own export, a status among the data may be older than `opt_outs`.
        foreign = [column for column in self.columns.data if not self.sheet.headings[column].startswith(DATA_PREFIX)]
        self.statuses = status_columns(self.sheet, foreign)
        self.used = [*self.columns.fields.values(), *self.columns.data]

    def count_rows(self) -> Iterator[int]:
        """Yield the number of rows in each batch, and raise if there are too many."""
        total = 0
        while size := sum(1 for _ in islice(self.sheet.rows, BATCH_SIZE)):
            total += size
            if total > MAX_ROWS:
                raise TooLarge(f"has more than {MAX_ROWS:,} rows. Import it in parts", field="file")
            yield size

    def batches(self, tenant: Tenant, *, after: int = 0) -> Iterator[list[PersonRow]]:
        """Yield the rows after a row's number, each matched to its subscriber. A batch may be empty."""
        while True:
            seen, batch = 0, []
            for row in islice(self.sheet.rows, BATCH_SIZE):
                seen += 1
                if row.number > after:
                    batch.append(self.read(row))
            if not seen:
                return
            match_by_address(tenant, [row for row in batch if not row.problem and not row.external_id])
            match_by_id(tenant, [row for row in batch if not row.problem])
            yield batch

    def read(self, row: Row) -> PersonRow:
        if problem := self.sheet.problem_in(row, self.used):
            return self.bad_row(row, problem)
        try:
            return self.person_in(row)
        except ValueError as error:
            return self.bad_row(row, str(error))
        except Invalid as refusal:
            headings = {name: self.sheet.headings[column] for name, column in self.columns.fields.items()}
            problems = (f"{headings.get(each.field, each.field)}: {each.message}" for each in refusal.problems)
            return self.bad_row(row, "; ".join(problems))

    def bad_row(self, row: Row, problem: str) -> PersonRow:
        """Return a bad row with its "no", as far as that can be read. A bad phone number must not lose one."""
        bad = PersonRow(row.number, problem)
        if row.problem:
            return bad
        cells = {column: "" if isinstance(cell, Unreadable) else cell for column, cell in row.cells.items()}
        filled = self.filled_fields(cells)
        with suppress(ValueError):
            bad.opt_outs = opt_outs_in(cells, self.statuses, filled.get(OPT_OUTS, ""))
        if any(bad.opt_outs) and "id" in filled:
            with suppress(Invalid):
                bad.external_id = validated(RowFields, {"id": filled["id"]})["id"]
        if any(bad.opt_outs) and "email" in filled:
            with suppress(Invalid):
                bad.email_key = validated(RowFields, {"email": filled["email"]})["email"].key
        return bad

    def filled_fields(self, cells: dict[str, str]) -> dict[str, str]:
        return {name: cell for name, column in self.columns.fields.items() if (cell := cells[column].strip())}

    def person_in(self, row: Row) -> PersonRow:
        filled = self.filled_fields(row.cells)
        given: Fields = {name: filled[name] for name in PLAIN_FIELDS if name in filled}
        if "name" not in given and (parts := [filled[part] for part in NAME_PARTS if part in filled]):
            given["name"] = " ".join(parts)
        if "locale" in given and not LOCALE.fullmatch(given["locale"]):
            given["locale"] = locales_by_name().get(given["locale"].casefold(), given["locale"])
        if not given.keys() & {"id", "email", "phone"}:
            raise ValueError("has no id, email address or phone number")
        if FOOTER.search(given.get("id", "")) and sum(map(bool, row.cells.values())) == 1 < len(row.cells):
            raise ValueError("looks like a total or a note, because it has only text in the id column. Delete it")
        if ROUNDED.fullmatch(given.get("id", "")):
            raise ValueError("has an id that has lost digits, because a spreadsheet rounded it. Format it as text")
        cells = {name: str(cell) for column, name in self.columns.data.items() if (cell := row.cells[column])}
        text = write_data(cells)
        if len(text.encode(errors="replace")) + len(filled.get(DATA_JSON, "").encode()) > MAX_DATA_BYTES + 2:
            raise ValueError(f"has more than {MAX_DATA_BYTES // 1024} KB of data")
        if any("\0" in cell for cell in cells.values()):
            raise ValueError("must not contain the character U+0000")
        fields = validated(RowFields, given)
        if DATA_JSON in filled:
            fields["data"] = typed_data(filled[DATA_JSON])
        opt_outs = opt_outs_in(row.cells, self.statuses, filled.get(OPT_OUTS, ""))
        email_key = fields["email"].key if "email" in fields else ""
        return PersonRow(row.number, "", fields.pop("id", ""), fields, cells, opt_outs, email_key)


@cache
def locales_by_name() -> dict[str, str]:
    """Return the locale for each language's name, since people type `German` or `Deutsch` rather than `de`."""
    from babel import Locale  # Late, so that only a file which needs it pays for it.

    own = {str(Locale(code).language_name).casefold(): code for code in OWN_NAMES}
    return own | {name.casefold(): code for code, name in Locale("en").languages.items()}


def typed_data(text: str) -> Fields:
    """Return an object's members as raw JSON, so that each is stored whole. A merge would drop the nulls in it."""
    problem = f"{DATA_JSON} must be a JSON object, at most {MAX_DEPTH} levels deep"
    if not CONTAINER.fullmatch(text.encode()):
        raise ValueError(problem)
    try:
        data = validated(SubscriberFields, {"data": RawJson(text)})["data"]
        members = {name: write_data(value) for name, value in data.items()}
        json.loads(text, parse_constant=int)  # Raises for NaN and Infinity, which only Python reads.
    except (ValueError, Invalid):
        raise ValueError(problem) from None
    return {name: RawJson(value) for name, value in members.items()}


def match_by_address(tenant: Tenant, rows: Sequence[PersonRow]) -> None:
    """Give each row the id of the subscriber who has its address or, if nobody has, that address as its id."""
    holders: dict[tuple[str, str], list[str]] = defaultdict(list)
    for column in {row.address[0] for row in rows}:
        found = subscribers_of(tenant).filter(**{f"{column}__in": [row.address[1] for row in rows]})
        for address, external_id in found.values_list(column, "external_id"):
            holders[column, address].append(external_id)
    unmatched = [row.address[1] for row in rows if row.address not in holders]
    moved = subscribers_of(tenant).filter(external_id__in=unmatched).exclude(email="")
    moved_ids = set(moved.values_list("external_id", flat=True))
    for row in rows:
        ids = holders.get(row.address) or [row.address[1]]
        if len(ids) > 1:
            row.problem = f"needs an id, because {len(ids):,} subscribers have its address"
        elif "/" in ids[0]:
            row.problem = "needs an id, because an address with a / cannot be one"
        else:
            row.external_id = ids[0]
        if ids[0] in moved_ids:
            row.fields.pop("email", None)  # An earlier import made them, and their address has changed since.


def match_by_id(tenant: Tenant, rows: Sequence[PersonRow]) -> None:
    """Note which rows are of stored subscribers, and which would make a subscriber's data too large."""
    found = subscribers_of(tenant).filter(external_id__in=[row.external_id for row in rows])
    texts = {subscriber.external_id: subscriber.data for subscriber in found.only("external_id", "sealed_data")}
    stored = set(texts)
    for row in rows:
        row.is_new = row.external_id not in stored
        try:
            texts[row.external_id] = data_after(texts.get(row.external_id, ""), row)
        except TooLarge:
            row.problem = f"would give its subscriber more than {MAX_DATA_BYTES // 1024} KB of data"


def data_after(text: str, row: PersonRow) -> str:
    """Return a subscriber's data as the row would leave it, or raise `TooLarge`."""
    for change in row.changes:
        if "data" in change.fields:
            _, text = changed_data(read_data(text), change)
    return text
