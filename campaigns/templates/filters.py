"""Liquid's filters, made to pay from the budget, to refuse a missing value, and to ignore the clock."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from liquid.exceptions import FilterArgumentError
from liquid.filter import flatten, with_context

from campaigns.templates.budget import CHARACTERS_A_STEP, Context
from campaigns.templates.values import Missing, is_null
from notifykit.core.budget import spend

Filter = Callable[..., Any]
MAX_DATE_FORMAT = 200


def items_in(value: Any) -> int:
    return len(flatten(value)) if isinstance(value, list | tuple | range) else 1


def cost_of_replace(text: object, old: object = "", new: object = "") -> int:
    return str(text).count(str(old)) * len(str(new)) // CHARACTERS_A_STEP


# The steps of those whose work can be far greater than their input, which are charged before they run.
COSTS: dict[str, Callable[..., int]] = {
    "replace": cost_of_replace,
    "join": lambda items, separator=" ": items_in(items) * len(str(separator)) // CHARACTERS_A_STEP,
    "split": lambda text, separator="": str(text).count(str(separator)),
    "uniq": lambda items, key=None: items_in(items) ** 2 // 20,
    "strip_html": lambda text: str(text).count("<") * (1 + len(str(text)) // 1000),
}
# These decode one escape at a time. Only the request pays for that, so it cannot fail mail that is already accepted.
DECODING_COSTS: dict[str, Callable[[str], int]] = {
    "strip_html": lambda text: 4 * (text.count("&") + text.count("<")),
    "escape_once": lambda text: text.count("&"),
    "url_decode": lambda text: text.count("%"),
}


def guarded(name: str, apply: Filter) -> Filter:
    @with_context
    def run(value: object, *arguments: object, context: Context, **options: object) -> object:
        if name == "default" and isinstance(value, Missing):
            return arguments[0] if arguments else ""
        for given in (value,) if name == "default" else (value, *arguments):
            if isinstance(given, Missing):
                given.refuse()
            context.spend_on(given)
        if name == "join" and isinstance(value, list) and any(map(is_null, flatten(value))):
            raise FilterArgumentError("join met a missing or null item; use compact before it", token=None)
        if name in COSTS:
            context.spend(COSTS[name](value, *arguments))
        if name in DECODING_COSTS:
            spend(DECODING_COSTS[name](str(value)))
        if getattr(apply, "with_environment", False):
            options["environment"] = context.env
        if getattr(apply, "with_context", False):
            options["context"] = context
        if is_null(result := apply(value, *arguments, **options)):
            return Missing("")
        context.spend_on(result)
        return result

    return run


@with_context
def date(value: object, pattern: str, *, context: Context) -> str:
    """Liquid's own reads the clock, both for "now" and to complete a partial date."""
    if len(pattern) > MAX_DATE_FORMAT:
        raise FilterArgumentError(f"date takes a format of at most {MAX_DATE_FORMAT} characters", token=None)
    moment = context.now if value in ("now", "today") else moment_in(str(value).strip())
    return str(int(moment.timestamp())) if pattern == "%s" else moment.strftime(pattern)


def moment_in(text: str) -> datetime:
    try:
        moment = (
            datetime.fromtimestamp(int(text), UTC) if re.fullmatch(r"\d{9,11}", text) else datetime.fromisoformat(text)
        )
    except ValueError:
        raise FilterArgumentError("date needs Unix seconds or ISO 8601, such as 2027-01-05", token=None) from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
