"""Read a file of people, CSV or .xlsx, as rows with named cells. Rows are numbered as in a spreadsheet."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

from rest_framework.exceptions import ValidationError

from notifykit.core.api.fields import Fields, Schema, SingleLineField, TextField
from notifykit.core.errors import Invalid, Refusal
from notifykit.core.spreadsheets.cells import Unreadable
from notifykit.core.spreadsheets.encodings import ENCODINGS, find_encoding, open_text
from notifykit.core.spreadsheets.headers import EMAIL_HEADINGS, Table, looks_like_address, normalize_heading
from notifykit.core.spreadsheets.text import read_text

MAX_COLUMNS = 1_000
MAX_HEADING_SHOWN = 100
SAMPLE_ROWS = 100
ADDRESS_WORD = "(?:mail|correo|courriel|почт[аы]|メール|邮箱)"
# A heading that ends like this names an address: `Work Email` and `E-mail 2 - Value`, but not `Email status`.
NAMES_AN_ADDRESS = re.compile(rf"{ADDRESS_WORD}(?:s|add?ress?e?|electr[oó]nico|id|work|home)?\d*(?:value)?(?::\d+)?$")
ABOUT_AN_ADDRESS = re.compile("label|type|status|opt|consent|marketing|subscri|verif|bounce|mailing")
ZIP = b"PK\x03\x04"
COMPOUND_FILE = bytes.fromhex("d0cf11e0a1b11ae1")  # Both .xls and a workbook with a password are one.


class EncodingField(SingleLineField):
    def to_internal_value(self, data: object) -> str:
        if encoding := find_encoding(super().to_internal_value(data)):
            return encoding
        raise ValidationError(f"must be one of {', '.join(ENCODINGS)}")


class SheetFields(Schema):
    """The fields of any import that say how to read its file."""

    encoding = EncodingField(
        required=False, help_text="Of a CSV file that is not UTF-8 and has no byte-order mark, such as `windows-1252`."
    )
    emailColumn = TextField(
        required=False, max_length=200, help_text="The heading of the addresses, if several columns could hold them."
    )


class Row(NamedTuple):
    """A row's cells, by their columns' names. If it has a `problem`, they cannot be trusted."""

    number: int
    cells: dict[str, str]
    problem: str = ""


class Sheet:
    """A file's columns and rows. Iterating over `rows` can raise `Invalid`.

    `headings` maps each column's name to its heading. The name is the normalised heading, followed by the column's
    position if another has the same. `key` is the name of the address column, and `sample` holds the first rows.
    """

    def __init__(self, table: Table) -> None:
        header = ["" if isinstance(cell, Unreadable) else cell for cell in table.header]
        if (count := sum(map(bool, header))) > MAX_COLUMNS:
            message = (
                f"has {count:,} columns, and at most {MAX_COLUMNS:,} can be read. Delete those that are not needed"
            )
            raise Invalid(message, field="file")
        shown = [heading[:MAX_HEADING_SHOWN].strip() for heading in header]
        normalized = [heading and normalize_heading(heading) for heading in header]
        times_named, times_shown = Counter(normalized), Counter(shown)
        names = [f"{name}:{at}" if name and times_named[name] > 1 else name for at, name in enumerate(normalized)]
        self.key = ""
        self.headings: dict[str, str] = {}
        self.names_by_heading: dict[str, list[str]] = {}
        for position, (name, plain, heading) in enumerate(zip(names, normalized, shown, strict=True), start=1):
            if name:
                self.headings[name] = f"{heading} (column {position})" if times_shown[heading] > 1 else heading
                self.names_by_heading.setdefault(plain, []).append(name)
        rows = named_rows(table, names)
        self.sample = list(islice(rows, SAMPLE_ROWS))
        self.rows: Iterator[Row] = chain(self.sample, rows)

    def matching(self, words: str) -> list[str]:
        """Return the columns whose headings differ from `words` only in case, spaces and punctuation."""
        return self.names_by_heading.get(normalize_heading(words), [])

    def column_for(self, words: str) -> str | None:
        """Return the matching column, if any. Raise if there are several: only now does their clash matter."""
        if len(names := self.matching(words)) > 1:
            message = f"has more than one column headed like {words!r}: {self.listed(names)}. Rename all but one"
            raise Invalid(message, field="file")
        return names[0] if names else None

    def chosen(self, heading: str, *, field: str) -> str:
        """Return the column that a user has named in `field`. Its exact spelling settles a clash."""
        names = [name for name, shown in self.headings.items() if shown == heading] or self.matching(heading)
        if len(names) != 1:
            raise Invalid(f"must be one of the file's headings: {self.listed(names or self.headings)}", field=field)
        return names[0]

    def listed(self, names: Iterable[str]) -> str:
        return ", ".join(repr(self.headings[name]) for name in islice(names, 30))

    def problem_in(self, row: Row, used: Iterable[str]) -> str:
        """Return why the row cannot be read by someone who uses these columns, or an empty string."""
        if row.problem:
            return row.problem
        for name in used:
            if isinstance(cell := row.cells[name], Unreadable):
                return f"{self.headings[name]} {cell}"
        return ""


def read_sheet(content: bytes, fields: Fields) -> Sheet:
    """Return a file's sheet, with its address column. `fields` are validated, and include `SheetFields`."""
    sheet = open_sheet(content, fields)
    heading = fields.get("emailColumn")
    sheet.key = sheet.chosen(heading, field="emailColumn") if heading else address_column(sheet)
    return sheet


def open_sheet(content: bytes, fields: Fields, other_keys: Iterable[str] = ()) -> Sheet:
    """Return a file's sheet, with no `key` yet. Its content shows its format, since a name may be false or absent.

    `other_keys` are normalised headings that mark the header, as that of the addresses does.
    """
    keys = (EMAIL_HEADINGS | {*other_keys, normalize_heading(fields.get("emailColumn", ""))}) - {""}
    if content.startswith(ZIP):
        from notifykit.core.spreadsheets.workbooks import read_workbook

        return Sheet(read_workbook(content, keys))
    if content.startswith(COMPOUND_FILE):
        if "EncryptedPackage".encode("utf-16-le") in content:
            raise Invalid("is protected by a password. Save a copy without one", field="file")
        raise Invalid('is in an old format, such as .xls. Save it as .xlsx or as "CSV UTF-8"', field="file")
    return Sheet(read_text(content, fields.get("encoding", ""), keys))


def named_rows(table: Table, names: Sequence[str]) -> Iterator[Row]:
    blank = dict.fromkeys(filter(None, names), "")
    for number, cells in table.records:
        if not any(cells) or cells == table.header:  # Files that were joined end to end repeat their header.
            continue
        named = blank.copy()  # Far quicker than a loop over the columns, of which a short row has few.
        named.update(zip(names, cells, strict=False))
        named.pop("", None)
        if table.is_delimited and any(cells[len(names) :]):
            yield Row(number, named, "has more cells than the header; put a cell that holds the separator in quotes")
        else:
            yield Row(number, named)


def address_column(sheet: Sheet) -> str:
    """Return the column that plainly holds the addresses, or raise an error that lists the candidates."""
    filled = {name: [cell for row in sheet.sample if (cell := row.cells[name])] for name in sheet.headings}
    named = [name for name in sheet.headings if name.partition(":")[0] in EMAIL_HEADINGS]
    counts = {name: sum(map(looks_like_address, cells)) for name, cells in filled.items()}
    mostly_addresses = [name for name, count in counts.items() if count * 2 > len(filled[name])]
    with_addresses = [name for name in named if any("@" in cell for cell in filled[name])]
    rivals = {*with_addresses, *(name for name, count in counts.items() if count)}
    if len(rivals) > 1 and "recipient" not in mostly_addresses:  # A few people's names are their addresses.
        with_addresses = [name for name in with_addresses if name != "recipient"]
    if len(with_addresses) == 1:
        return with_addresses[0]
    if not with_addresses:
        # `Recipient` may hold names. `Email` is meant for addresses, so no other column is mailed in its place.
        named = [name for name in named if name != "recipient" or not filled[name]]
        if len(named) == 1:
            return named[0]
    # A column with only a few addresses may be the one that is meant, with "none" in its other rows.
    candidates = with_addresses or named or (mostly_addresses and [name for name in sheet.headings if name in rivals])
    if len(candidates) == 1:
        [name] = candidates
        unproven = [other for other in sheet.headings if could_be_meant(other, name, is_blank=not filled[other])]
        if not unproven and ("mail" in name or counts[name] * 2 > len(sheet.sample)):
            return name
    if not candidates and "recipient" in sheet.headings:
        return "recipient"
    cause = "several columns could hold" if len(candidates) > 1 else "no column plainly holds"
    choices = sheet.listed(candidates if len(candidates) > 1 else sheet.headings)
    raise Invalid(f"is required, because {cause} the addresses. Give one of: {choices}", field="emailColumn")


def could_be_meant(other: str, found: str, *, is_blank: bool) -> bool:
    """Return whether a column with no address in the first rows may have them later, and be meant before `found`."""
    if other == found or (re.sub(r"\d", "", other) == re.sub(r"\d", "", found) and ":" not in other and other > found):
        return False  # `E-mail 2` is a second address of the person in `E-mail 1`.
    if NAMES_AN_ADDRESS.search(other):
        return True
    return is_blank and bool(re.search(ADDRESS_WORD, other)) and not ABOUT_AN_ADDRESS.search(other)


def may_have_addresses(sheet: Sheet) -> bool:
    """Return whether any column has the heading of addresses, or mostly holds them."""
    for name in sheet.headings:
        cells = [cell for row in sheet.sample if (cell := row.cells[name])]
        if NAMES_AN_ADDRESS.search(name) or sum(map(looks_like_address, cells)) * 2 > len(cells):
            return True
    return False


def decoded_lines(content: bytes, encoding: str) -> Iterator[str]:
    """Yield a file's text in pieces to search, as far as it can be read. Its bytes may be packed, or not UTF-8."""
    with suppress(Refusal):
        if content.startswith(ZIP):
            from notifykit.core.spreadsheets.workbooks import all_records

            yield from ("\t".join(cells) for _, cells in all_records(content))
        else:
            yield open_text(content, find_encoding(encoding) or "").read()
