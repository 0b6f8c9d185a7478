"""Filters that write dates, times, numbers and money as the reader's locale does.

Liquid's own Babel filters are not used: they take their settings from the email's variables, read the clock, and
print 0 for what is not a number.
"""

import decimal
import re
from contextlib import suppress
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import cache, lru_cache
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from liquid.exceptions import FilterArgumentError
from liquid.filter import with_context

from content.arithmetic import round_half_up
from content.sandbox import MAX_DATE_FORMAT, UNIX_TIME, Context, Filter, in_zone
from content.values import MAX_DIGITS, BadValue, Exact, as_number, fraction_of, to_digits
from notifykit.core.locales import zone_names

if TYPE_CHECKING:
    from babel import Locale

STEPS = 20  # What each of these filters costs, beside its values and its pattern.
MAX_LOCALES = 20  # Babel reads a file for each.
MAX_DECIMALS = 20
PRECISION = 3 * MAX_DIGITS
STYLES = ("short", "medium", "long", "full")
# Without Y and D, the year of the week and the day of the year, which people write when they mean y and d.
DATE_FIELDS, TIME_FIELDS = "GyQMLdE", "aHhmsz"
LANGUAGE_TAG = re.compile(r"[a-z]{2,3}(?:[-_][a-z0-9]{2,8}){0,2}\b", re.IGNORECASE | re.ASCII)


@with_context
def format_date(
    value: object, style: str = "medium", *, context: Context, locale: object = "", time_zone: object = ""
) -> str:
    from babel import dates

    reader = charge_and_choose_locale(context, locale)
    moment = moment_in(value, time_zone, context)
    if isinstance(moment, time):
        raise BadValue(value, "has no date")
    return dates.format_date(moment, checked_style(style, DATE_FIELDS, context), reader)


@with_context
def format_time(
    value: object, style: str = "short", *, context: Context, locale: object = "", time_zone: object = ""
) -> str:
    reader = charge_and_choose_locale(context, locale)
    moment = moment_in(value, time_zone, context)
    if isinstance(moment, time):  # A zone's name depends on the day, and Babel would take that from the clock.
        moment = datetime.combine(context.now, moment, moment.tzinfo or zone_called(time_zone) or context.zone or UTC)
    if not isinstance(moment, datetime):
        raise BadValue(str(value), "has no time of day")
    return time_of(moment, checked_style(style, TIME_FIELDS, context), reader)


@with_context
def format_datetime(
    value: object, style: str = "medium", *, context: Context, locale: object = "", time_zone: object = ""
) -> str:
    from babel import dates

    reader = charge_and_choose_locale(context, locale)
    moment = moment_in(value, time_zone, context)
    if not isinstance(moment, datetime):
        raise BadValue(str(value), "needs both a date and a time of day")
    if style not in STYLES:
        return dates.format_datetime(moment, checked_style(style, DATE_FIELDS + TIME_FIELDS, context), locale=reader)
    # Babel would add seconds to all but the short style.
    joint = str(dates.get_datetime_format(style, reader)).replace("'", "")  # type: ignore[arg-type]
    return joint.format(time_of(moment, "short", reader), dates.format_date(moment, style, reader))


@with_context
def format_number(value: object, decimals: object = None, *, context: Context, locale: object = "") -> str:
    from babel import numbers

    reader = charge_and_choose_locale(context, locale)
    number = as_number(value, context.dialect)
    with decimal.localcontext(prec=PRECISION):
        if decimals is None:
            digits = Decimal(repr(Exact(fraction_of(number))))
            return regrouped(numbers.format_decimal(digits, locale=reader, decimal_quantization=False), reader)
        places = as_number(decimals, context.dialect)
        if not (isinstance(places, int) and 0 <= places <= MAX_DECIMALS):
            raise BadValue(decimals, f"is not a number of decimals from 0 to {MAX_DECIMALS}")
        pattern = re.sub(r"\.#+", "." + "0" * places if places else "", reader.decimal_formats[None].pattern)
        return regrouped(numbers.format_decimal(to_places(number, places), pattern, reader), reader)


@with_context
def format_money(value: object, currency: object = "", *, context: Context, locale: object = "") -> str:
    from babel import numbers

    reader = charge_and_choose_locale(context, locale)
    number, code = as_number(value, context.dialect), str(currency).strip().upper()
    if not code:
        raise FilterArgumentError('format_money needs a currency, as in format_money: "EUR"', token=None)
    if code not in currencies():
        raise BadValue(currency, "is not a currency code, such as EUR")
    with decimal.localcontext(prec=PRECISION):
        amount = to_places(number, numbers.get_currency_precision(code))
        return regrouped(numbers.format_currency(amount, code, locale=reader), reader)


FILTERS: dict[str, Filter] = {
    apply.__name__: apply for apply in (format_date, format_time, format_datetime, format_number, format_money)
}


def charge_and_choose_locale(context: Context, locale: object) -> "Locale":
    """Charge for one filter, and return the locale that it writes in: the one it names, or else the email's."""
    context.spend(STEPS)
    tag = LANGUAGE_TAG.match(str(locale).strip() or context.locale)
    reader = nearest_locale(tag[0].lower().replace("_", "-") if tag else "")
    context.locales_used.add(str(reader))
    if len(context.locales_used) > MAX_LOCALES:
        raise FilterArgumentError(f"filters use more than {MAX_LOCALES} locales", token=None)
    return reader


@lru_cache(maxsize=1000)
def nearest_locale(tag: str) -> "Locale":
    """Return Babel's locale for a tag, or else for its language, or else English."""
    from babel import Locale, UnknownLocaleError

    while tag:
        with suppress(ValueError, UnknownLocaleError):
            return Locale.parse(tag, sep="-")
        tag = tag.rpartition("-")[0]
    return Locale("en")


@cache
def currencies() -> set[str]:
    from babel import numbers

    return numbers.list_currencies()


def to_places(number: float, places: int) -> Decimal:
    """Round before Babel does, which would take a half to the even digit, and could print -0.00."""
    return to_digits(Exact(round_half_up(number, places)).fraction, PRECISION)


def regrouped(text: str, reader: "Locale") -> str:
    """Put back the apostrophes of a Swiss 1'234'567, each pair of which Babel removes as if it were quotes."""
    from babel import numbers

    if numbers.get_group_symbol(reader) != "'":
        return text
    return re.sub(r"\d+", lambda whole: f"{int(whole[0]):,}".replace(",", "'"), text.replace("'", ""), count=1)


def zone_called(time_zone: object) -> ZoneInfo | None:
    name = str(time_zone).strip()
    if name and name not in zone_names():
        raise BadValue(name, "is not a time zone, such as Europe/Berlin")
    return ZoneInfo(name) if name else None


def moment_in(value: object, time_zone: object, context: Context) -> date | time:
    """Return a date, a time or both. Only an instant is moved to the zone: a time with no offset stays as written."""
    zone = zone_called(time_zone) or context.zone
    moment = context.now if value in ("now", "today") else parse_moment(str(value).strip())
    return in_zone(moment, zone) if isinstance(moment, datetime) else moment


def parse_moment(text: str) -> date | time:
    if UNIX_TIME.fullmatch(text):
        return datetime.fromtimestamp(int(text), UTC)
    with suppress(ValueError):
        if re.match(r"\d\d?:", text):
            return time.fromisoformat(text if text[2:3] == ":" else f"0{text}")
        if re.match(r"\d{4}-", text):
            return datetime.fromisoformat(text) if len(text) > len("2027-01-05") else date.fromisoformat(text)
    raise BadValue(text, "is not in Unix seconds or ISO 8601, such as 2027-01-05 or 2027-01-05T14:30:00Z")


def time_of(moment: datetime, style: str, reader: "Locale") -> str:
    """Write the time of day. It goes through `format_datetime`, because the zone's name depends on the date."""
    from babel import dates

    pattern = dates.get_time_format(style, reader).pattern if style in STYLES else style  # type: ignore[arg-type]
    return dates.format_datetime(moment, pattern, locale=reader)


def checked_style(style: object, fields: str, context: Context) -> str:
    """Return the name of a style, or a CLDR pattern that has only these fields."""
    text = str(style)
    if text in STYLES:
        return text
    letters = set(re.findall("[A-Za-z%]", re.sub("'[^']*'", "", text[:MAX_DATE_FORMAT])))
    if len(text) > MAX_DATE_FORMAT or not letters or not letters <= set(fields):
        raise BadValue(style, f"is not short, medium, long, full or a pattern of the letters {' '.join(fields)}")
    context.spend(len(text))
    return text
