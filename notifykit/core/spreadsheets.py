"""CSV as people save it, and CSV that is safe to open. Rows are numbered as a spreadsheet shows them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import IO, NamedTuple

from notifykit.core.errors import Invalid

DELIMITERS = ",;\t"
HEADER_WITHIN = 30
MAX_LINE = 100_000
MAX_LINES = 2_000_000  # Blank ones count. A spreadsheet may save all of its 1,048,576 rows.
MAX_ROW = 1_000_000
MAX_COLUMNS = 1_000
HEADING_SHOWN = 100
NOT_UTF8 = 'is not text in UTF-8. In your spreadsheet, save it as "CSV UTF-8"'

# Text that already starts with apostrophes gets one more, so that reading undoes writing exactly.
FORMULA = re.compile(r"'*[=+\-@\t\r]")


class Row(NamedTuple):
    """`cells` are by `plain` heading. With a `problem`, they cannot be trusted."""

    number: int
    cells: dict[str, str]
    problem: str = ""


class Sheet(NamedTuple):
    """`headings` gives each `plain` heading as it was written, cut short for messages. `key` marked the header."""

    headings: dict[str, str]
    key: str
    rows: Iterator[Row]


def plain(words: str) -> str:
    """The same for `E-mail `, `email` and `EMAIL`."""
    return re.sub(r"[\W_]+", "", words.casefold())


def read_sheet(file: IO[bytes], keys: Sequence[str]) -> Sheet:
    """The header is the first row that has one of these plain headings. Reading the rows can raise `Invalid` too."""
    lines = lines_of(file)
    top = list(islice(lines, HEADER_WITHIN))
    start, delimiter = find_header(top, keys)
    records = records_of(chain(top[start:], lines), delimiter, first=start + 1)
    _, header = next(records)
    if (columns := sum(map(bool, header))) > MAX_COLUMNS:
        message = f"has {columns:,} columns, and at most {MAX_COLUMNS:,} can be read. Delete those that are not needed"
        raise Invalid(message, field="file")
    names = [heading and plain(heading) for heading in header]
    headings = {name: heading[:HEADING_SHOWN] for name, heading in zip(names, header, strict=True) if name}
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        first = header[names.index(repeated[0])][:HEADING_SHOWN]
        raise Invalid(f"has more than one column headed {first!r}", field="file")
    found = [name for name in names if name in keys]
    if len(found) != 1:
        candidates = ", ".join(headings[name] for name in found) or "none"
        raise Invalid(f"must have one {keys[0]} column, and has: {candidates}", field="file")
    blank = dict.fromkeys(headings, "")
    # Files that were joined end to end repeat their header.
    rows = (row_of(number, names, blank, cells) for number, cells in records if any(cells) and cells != header)
    return Sheet(headings, found[0], rows)


def lines_of(file: IO[bytes]) -> Iterator[str]:
    text = io.TextIOWrapper(file, encoding="utf-8-sig", newline="")
    try:
        for number, line in enumerate(iter(partial(text.readline, MAX_LINE + 1), ""), start=1):
            if number > MAX_LINES:
                raise Invalid(f"has more than {MAX_LINES:,} lines. Delete the blank ones, or split it", field="file")
            if "\0" in line:
                raise Invalid(f"has a NUL byte, so it {NOT_UTF8}", field="file")
            if len(line) > MAX_LINE:
                raise Invalid(f"has a line longer than {MAX_LINE:,} characters", field="file")
            yield line
    except UnicodeDecodeError:
        raise Invalid(NOT_UTF8, field="file") from None


def find_header(lines: Sequence[str], keys: Sequence[str]) -> tuple[int, str]:
    for index, line in enumerate(lines):
        splits = {mark: next(csv.reader([line], delimiter=mark, skipinitialspace=True)) for mark in DELIMITERS}
        if fitting := [mark for mark in DELIMITERS if has_key(splits[mark], keys)]:
            return index, max(fitting, key=lambda mark: len(splits[mark]))
    if not any(map(str.strip, lines)):
        raise Invalid("is empty", field="file")
    raise Invalid(
        f"has no column headed {keys[0]!r} in its first {HEADER_WITHIN} rows, between commas, semicolons or tabs",
        field="file",
    )


def has_key(cells: Iterable[str], keys: Collection[str]) -> bool:
    return any(plain(cell) in keys for cell in set(cells))


def records_of(lines: Iterable[str], delimiter: str, *, first: int) -> Iterator[tuple[int, list[str]]]:
    number, length = first, 0

    def measured() -> Iterator[str]:
        """Stop a row that quoted line breaks carry on and on, before all its cells are in memory."""
        nonlocal length
        for line in lines:
            length += len(line)
            if length > MAX_ROW:
                raise Invalid(f"is longer than {MAX_ROW:,} characters", field=f"row {number}")
            yield line

    try:
        # Without `strict`, a quote that is left open would swallow the rows after it in silence.
        for cells in csv.reader(measured(), delimiter=delimiter, skipinitialspace=True, strict=True):
            yield number, [cell and from_text(cell.strip()) for cell in cells]
            number, length = number + 1, 0
    except csv.Error:
        message = "has a double quote that is not closed at the end of its cell"
        if length > csv.field_size_limit():
            message += f", or a cell longer than {csv.field_size_limit():,} characters"
        raise Invalid(message, field=f"row {number}") from None


def row_of(number: int, names: Sequence[str], blank: dict[str, str], cells: Sequence[str]) -> Row:
    named = blank.copy()  # Far quicker than a loop over the columns, of which a short row has few.
    named.update(zip(names, cells, strict=False))
    named.pop("", None)
    if any(cells[len(names) :]):
        return Row(number, named, "has more cells than the header; put a cell that holds the separator in quotes")
    return Row(number, named)


def as_text(cell: str) -> str:
    return f"'{cell}" if FORMULA.match(cell) else cell


def from_text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def write_rows(rows: Iterable[Iterable[str]]) -> str:
    """A cell that starts like a formula is written as text."""
    written = io.StringIO()
    csv.writer(written).writerows(map(as_text, row) for row in rows)
    return written.getvalue()
