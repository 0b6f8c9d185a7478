"""Reads the number, or the yes or no, that a piece of text stands for."""

import decimal
import json
import math
import re
from collections.abc import Collection, Mapping
from decimal import Decimal
from enum import StrEnum
from fractions import Fraction
from typing import Any, Self

from liquid.exceptions import FilterArgumentError

from notifykit.core.api.parsing import RawJson
from notifykit.core.spreadsheets.cells import Numeral
from recipients.subscribers.data import write_data


class Dialect(StrEnum):
    """How a template reads an email's variables. It is stored with the email, which so renders alike in any release."""

    LEGACY = "legacy"  # Mail that was stored without a dialect: floats, and 0 for whatever is not a number.
    JSON = "json"  # Values have types, so text equals no number or boolean.
    CELLS = "cells"  # A spreadsheet's row, in which numbers and booleans are text too.


MAX_DIGITS = 300
PRINTED_DIGITS = 15  # What a float holds for certain, so that a caller's 0.30000000000000004 leaves no trace.
KEPT_DIGITS = 60

CURRENCY_SIGN = r"(?:[$£¥\u20a0-\u20c0]|R\$|zł)"
AMOUNT = re.compile(
    rf"(?P<sign>[-+]?)(?:{CURRENCY_SIGN} ?(?P<late_sign>-?))?"
    r"(?P<digits>[\d.,](?:[\d.,' ]*[\d.,])?)"
    r"(?P<exponent>[eE](?:[-+]\d{1,3}|\d{1,2}))?"  # 12E456 is a code.
    rf"(?: ?{CURRENCY_SIGN})?"
)
TYPOGRAPHY = str.maketrans("\u00a0\u202f\u2009\u2019\u2212", "   '-")
JSON_DECIMAL = re.compile(r"-?(?:0|[1-9]\d*)\.\d+")
# Groups of three, or India's groups of two before the last three.
GROUPED = re.compile(r"[1-9]\d{0,2}([., '])\d{3}(?:\1\d{3})*|[1-9]\d?(?:,\d\d)+,\d{3}")

# What Excel writes for a boolean. Only capitals count, as Faux and Hamis are names.
EXCEL_TRUE = "WAHR VRAI VERDADERO VERDADEIRO VERO WAAR PRAWDA PRAVDA SANT SAND SANN TOSI IGAZ DOĞRU ИСТИНА ІСТИНА"
EXCEL_FALSE = "FALSCH FAUX FALSO ONWAAR FAŁSZ NEPRAVDA FALSKT FALSK USANN EPÄTOSI HAMIS YANLIŞ ЛОЖЬ ХИБНІСТЬ"
BOOLEANS = dict.fromkeys(EXCEL_TRUE.split(), True) | dict.fromkeys(EXCEL_FALSE.split(), False)
YES = {"true", "1", "y", "yes", "oui", "ja", "sí", "si", "sim", "tak"}
NO = {"false", "0", "n", "no", "non", "nein", "não", "nao", "nie"}


class BadValue(FilterArgumentError):
    def __init__(self, value: object, problem: str) -> None:
        super().__init__(f"{described(value)} {problem}", token=None)


def described(value: object) -> str:
    if isinstance(value, str):
        return f'"{value[:40]}"'
    if isinstance(value, bool | float) or (isinstance(value, int) and abs(value) < 10**40):
        return str(value).lower()[:40]
    if isinstance(value, list):
        return "a list"
    return "an object" if isinstance(value, dict) else "the value"


class Cell(str):
    """Text from a spreadsheet. It is read in the dialect of cells, whatever the message's is."""


class JsonString(str):
    """A string from JSON. It is read in the dialect of JSON, whatever the message's is."""


def dialect_of(*values: object, usual: Dialect) -> Dialect:
    """Return the dialect in which these values are read together."""
    if any(isinstance(value, Cell) for value in values):
        return Dialect.CELLS
    return Dialect.JSON if any(isinstance(value, JsonString) for value in values) else usual


def as_typed(value: Any) -> Any:
    """Return decoded JSON with each string as a `JsonString`."""
    match value:
        case str():
            return JsonString(value)
        case list():
            return [as_typed(item) for item in value]
        case dict():
            return {name: as_typed(item) for name, item in value.items()}
    return value


def in_dialect_of(source: object, result: object) -> object:
    """Return a filter's result, so that the text which it made from `source` is read as that is."""
    if not isinstance(source, Cell | JsonString):
        return result
    if isinstance(result, list):
        return [in_dialect_of(source, item) for item in result]
    return type(source)(result) if type(result) is str else result  # Markup must stay so, or be escaped twice.


class Number(float):
    """Counts as a number, and prints as it was written: 10.50 stays 10.50."""

    written: str

    def __new__(cls, written: str) -> Self:
        number = super().__new__(cls, written)
        number.written = written
        return number

    def __repr__(self) -> str:
        return self.written


class Exact(float):
    """A result that later arithmetic reads without loss, so that a third of 10, times 3, is 10.0."""

    fraction: Fraction

    def __new__(cls, fraction: Fraction) -> Self:
        if abs(fraction) >= 10**MAX_DIGITS:
            raise FilterArgumentError(f"a number has more than {MAX_DIGITS} digits", token=None)
        if fraction.denominator > 10**KEPT_DIGITS:  # Or a loop could make each step slower than the last.
            fraction = Fraction(to_digits(fraction, KEPT_DIGITS)) if float(fraction) else Fraction(0)
        number = super().__new__(cls, fraction)
        number.fraction = fraction
        return number

    def __repr__(self) -> str:
        digits = max(PRINTED_DIGITS, len(str(abs(int(self.fraction)))) + 4)
        whole, _, decimals = f"{to_digits(self.fraction, digits):f}".partition(".")
        return f"{whole}.{decimals.rstrip('0') or 0}"


def encode_cells(cells: Mapping[str, str]) -> RawJson:
    """Return a row's variables as JSON. A workbook's decimals have no quotes, which tells them from typed text."""

    def encoded(text: str) -> str:
        is_decimal = isinstance(text, Numeral) and JSON_DECIMAL.fullmatch(text)
        return text if is_decimal else write_data(text)

    members = ", ".join(f"{encoded(name)}: {encoded(cell)}" for name, cell in cells.items())
    return RawJson(f"{{{members}}}")


def decode_variables(text: str, dialect: Dialect, typed: Collection[str] = ()) -> dict[str, object]:
    """Return the variables in an email's JSON, where `typed` ones are never cells. Decimals print as written."""
    variables: dict[str, object] = json.loads(text, parse_float=Numeral if dialect is Dialect.CELLS else Number)
    if typed:
        as_json = json.loads(text, parse_float=Number)
        variables |= {name: as_typed(as_json[name]) for name in typed}
    return variables


def to_digits(fraction: Fraction, digits: int) -> Decimal:
    return decimal.Context(digits, decimal.ROUND_HALF_UP).divide(fraction.numerator, fraction.denominator)


def fraction_of(number: float) -> Fraction:
    """Return the value of a number as it was written, not that of the nearest float."""
    if isinstance(number, Exact):
        return number.fraction
    if isinstance(number, int):
        return Fraction(number)
    written = repr(number)
    if len(written) > MAX_DIGITS or not math.isfinite(number) or abs(Decimal(written).adjusted()) > MAX_DIGITS:
        raise BadValue(number, f"has more than {MAX_DIGITS} digits")
    return Fraction(Decimal(written))


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def as_number(value: object, dialect: Dialect, decimal_marks: str = ".,") -> float:
    """Return a number as it is, and text as the number that it spells. Raise `BadValue` for anything else."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    if isinstance(value, str) and (number := number_in(value, dialect, decimal_marks)) is not None:
        return number
    raise BadValue(value, "is not a number")


def number_in(text: str, dialect: Dialect, decimal_marks: str = ".,") -> float | None:
    """Return the number that the text spells, or None. Raise `BadValue` if it spells two, as 1,250 does."""
    found = readings(text, decimal_marks)
    if dialect_of(text, usual=dialect) is not Dialect.CELLS and "." in found and "," not in text:
        return found["."]  # A program writes a decimal point, whatever its country.
    if len(set(found.values())) > 1:
        smaller, larger = sorted(found.values())
        advice = 'Write it another way, or name its decimal mark with to_number: "." or to_number: ","'
        raise BadValue(text, f"could be {larger} or {smaller}. {advice}")
    return next(iter(found.values()), None)


def readings(text: str, decimal_marks: str = ".,") -> dict[str, float]:
    """Return the number that the text spells with each decimal mark that fits it."""
    amount = AMOUNT.fullmatch(text.strip().translate(TYPOGRAPHY)) if len(text) <= MAX_DIGITS else None
    if amount is None or (amount["sign"] and amount["late_sign"]):
        return {}
    sign, exponent = amount["sign"] or amount["late_sign"] or "", amount["exponent"] or ""
    found: dict[str, float] = {}
    for mark in "." if isinstance(text, Numeral) else decimal_marks:
        whole, has_mark, decimals = amount["digits"].partition(mark)
        if GROUPED.fullmatch(whole) and not exponent:
            whole = re.sub(r"\D", "", whole)
        if not (whole + decimals).isdecimal():
            continue
        if has_mark or exponent:
            found[mark] = Exact(Fraction(Decimal(f"{sign}{whole}.{decimals}{exponent}")))
        else:
            found[mark] = int(sign + whole)
    return found


def answer_in(text: str) -> bool | None:
    """Return the boolean that a spreadsheet wrote or a person typed as this text, or None."""
    word = text.strip().lower()
    return word in YES if word in YES or word in NO else BOOLEANS.get(text.strip())
