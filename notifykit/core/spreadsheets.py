"""Reads CSV as people save it, and writes CSV that is safe to open. Rows are numbered as in a spreadsheet."""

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
MAX_HEADER_ROW = 30
MAX_LINE_LENGTH = 100_000
MAX_LINES = 2_000_000  # Blank ones count. A spreadsheet may save all of its 1,048,576 rows.
MAX_ROW_LENGTH = 1_000_000
MAX_COLUMNS = 1_000
MAX_HEADING_SHOWN = 100
NOT_UTF8 = 'is not text in UTF-8. In your spreadsheet, save it as "CSV UTF-8"'

# Text that already starts with apostrophes gets one more, so that reading undoes writing exactly.
FORMULA = re.compile(r"'*[=+\-@\t\r]")


class Row(NamedTuple):
    """A row's cells, by normalised heading. If it has a `problem`, they cannot be trusted."""

    number: int
    cells: dict[str, str]
    problem: str = ""


class Sheet(NamedTuple):
    """A file's rows. `headings` maps each normalised heading to its spelling, and `key` is the required one."""

    headings: dict[str, str]
    key: str
    rows: Iterator[Row]


def normalize_heading(words: str) -> str:
    """Normalise a heading, so that `E-mail `, `email` and `EMAIL` are the same."""
    return re.sub(r"[\W_]+", "", words.casefold())


def read_sheet(file: IO[bytes], keys: Sequence[str]) -> Sheet:
    """Read a file whose header is its first row with one of `keys`. Iterating over the rows can raise `Invalid` too."""
    lines = read_lines(file)
    top = list(islice(lines, MAX_HEADER_ROW))
    start, delimiter = find_header(top, keys)
    records = read_records(chain(top[start:], lines), delimiter, first=start + 1)
    _, header = next(records)
    if (columns := sum(map(bool, header))) > MAX_COLUMNS:
        message = f"has {columns:,} columns, and at most {MAX_COLUMNS:,} can be read. Delete those that are not needed"
        raise Invalid(message, field="file")
    names = [heading and normalize_heading(heading) for heading in header]
    headings = {name: heading[:MAX_HEADING_SHOWN] for name, heading in zip(names, header, strict=True) if name}
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        first = header[names.index(repeated[0])][:MAX_HEADING_SHOWN]
        raise Invalid(f"has more than one column headed {first!r}", field="file")
    found = [name for name in names if name in keys]
    if len(found) != 1:
        candidates = ", ".join(headings[name] for name in found) or "none"
        raise Invalid(f"must have one {keys[0]} column, and has: {candidates}", field="file")
    blank = dict.fromkeys(headings, "")
    # Files that were joined end to end repeat their header.
    rows = (make_row(number, names, blank, cells) for number, cells in records if any(cells) and cells != header)
    return Sheet(headings, found[0], rows)


def write_rows(rows: Iterable[Iterable[str]]) -> str:
    """Return the rows as CSV. A cell that starts like a formula is escaped, so that it stays text."""
    written = io.StringIO()
    csv.writer(written).writerows(map(escape_formula, row) for row in rows)
    return written.getvalue()


def read_lines(file: IO[bytes]) -> Iterator[str]:
    text = io.TextIOWrapper(file, encoding="utf-8-sig", newline="")
    try:
        for number, line in enumerate(iter(partial(text.readline, MAX_LINE_LENGTH + 1), ""), start=1):
            if number > MAX_LINES:
                raise Invalid(f"has more than {MAX_LINES:,} lines. Delete the blank ones, or split it", field="file")
            if "\0" in line:
                raise Invalid(f"has a NUL byte, so it {NOT_UTF8}", field="file")
            if len(line) > MAX_LINE_LENGTH:
                raise Invalid(f"has a line longer than {MAX_LINE_LENGTH:,} characters", field="file")
            yield line
    except UnicodeDecodeError:
        raise Invalid(NOT_UTF8, field="file") from None


def find_header(lines: Sequence[str], keys: Sequence[str]) -> tuple[int, str]:
    """Return the index of the header's line, and its delimiter."""
    for index, line in enumerate(lines):
        splits = {sep: next(csv.reader([line], delimiter=sep, skipinitialspace=True)) for sep in DELIMITERS}
        if fitting := [sep for sep in DELIMITERS if has_key(splits[sep], keys)]:
            return index, max(fitting, key=lambda sep: len(splits[sep]))
    if not any(map(str.strip, lines)):
        raise Invalid("is empty", field="file")
    raise Invalid(
        f"has no column headed {keys[0]!r} in its first {MAX_HEADER_ROW} rows, between commas, semicolons or tabs",
        field="file",
    )


def has_key(cells: Iterable[str], keys: Collection[str]) -> bool:
    return any(normalize_heading(cell) in keys for cell in set(cells))


def read_records(lines: Iterable[str], delimiter: str, *, first: int) -> Iterator[tuple[int, list[str]]]:
    number, length = first, 0

    def limited_lines() -> Iterator[str]:
        """Stop a row that quoted line breaks make too long, before all its cells are in memory."""
        nonlocal length
        for line in lines:
            length += len(line)
            if length > MAX_ROW_LENGTH:
                raise Invalid(f"is longer than {MAX_ROW_LENGTH:,} characters", field=f"row {number}")
            yield line

    try:
        # Without `strict`, a quote that is left open would silently swallow the rows after it.
        for cells in csv.reader(limited_lines(), delimiter=delimiter, skipinitialspace=True, strict=True):
            yield number, [cell and unescape_formula(cell.strip()) for cell in cells]
            number, length = number + 1, 0
    except csv.Error:
        message = "has a double quote that is not closed at the end of its cell"
        if length > csv.field_size_limit():
            message += f", or a cell longer than {csv.field_size_limit():,} characters"
        raise Invalid(message, field=f"row {number}") from None


def make_row(number: int, names: Sequence[str], blank: dict[str, str], cells: Sequence[str]) -> Row:
    named = blank.copy()  # Far quicker than a loop over the columns, of which a short row has few.
    named.update(zip(names, cells, strict=False))
    named.pop("", None)
    if any(cells[len(names) :]):
        return Row(number, named, "has more cells than the header; put a cell that holds the separator in quotes")
    return Row(number, named)


def escape_formula(cell: str) -> str:
    return f"'{cell}" if FORMULA.match(cell) else cell


def unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell
