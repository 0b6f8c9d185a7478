"""What a template may see and do. A limit on steps bounds the time and the memory that rendering one part takes.

Liquid's own limits look at one loop or one assignment at a time. Here every tag that runs, and every value that is
read or made, costs steps. Steps are counted, not timed, so what passed at intake passes again when it is sent.
For the same reason, no charge here may ever rise: mail that is already accepted would fail.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, NoReturn, TextIO, cast
from zoneinfo import ZoneInfo

from liquid import BoundTemplate, RenderContext
from liquid.ast import BlockNode, Node
from liquid.builtin.content import ContentNode
from liquid.builtin.expressions.primitive import Blank, RangeLiteral
from liquid.builtin.output import OutputNode
from liquid.exceptions import FilterArgumentError, LiquidTypeError
from liquid.expression import Expression
from liquid.filter import flatten, with_context
from liquid.undefined import Undefined

from content import arithmetic
from content.conditions import adapt_conditions
from content.values import Dialect, in_dialect_of
from notifykit.core.budget import spend
from notifykit.core.errors import Invalid

MAX_STEPS = 100_000
CHARACTERS_PER_STEP = 100
PLAIN_CHARACTERS_PER_STEP = 250  # Text between tags is only copied.

Filter = Callable[..., Any]
MAX_DATE_FORMAT = 200
UNIX_TIME = re.compile(r"\d{9,11}")

# These decode one escape at a time. Only the request pays for that, so it cannot fail mail that is already accepted.
DECODING_COSTS: dict[str, Callable[[str], int]] = {
    "strip_html": lambda text: 4 * (text.count("&") + text.count("<")),
    "escape_once": lambda text: text.count("&"),
    "url_decode": lambda text: text.count("%"),
}

CLOSING = {"{{": "}}", "{%": "%}"}
OPENING = re.compile(r"\{[{%]")
VERBATIM = re.compile(r"\{%-?\s*(raw|doc)\b")
LONG_BLANK = re.compile(r"(?<!\s)\s{101}")
MAX_VERBATIM = 50


class MissingVariable(Exception):
    def __init__(self, name: str) -> None:
        self.name = name


class Missing(Mapping[str, object]):
    """An absent or null variable. A condition sees nil, and any other use raises `MissingVariable`."""

    def __init__(self, name: str) -> None:
        self.name = name

    def refuse(self) -> NoReturn:
        raise MissingVariable(self.name)

    def __liquid__(self) -> None:
        return None

    def __getitem__(self, key: str) -> object:
        return self

    __iter__ = __len__ = __int__ = __repr__ = refuse


def is_null(value: object) -> bool:
    return value in (None,)  # The `map` filter has a null of its own, which only equals None.


class OverBudget(Exception):
    pass


class Context(RenderContext):
    def __init__(
        self,
        template: BoundTemplate,
        values: dict[str, Any],
        now: datetime,
        locale: str = "",
        dialect: Dialect = Dialect.JSON,
        zone: ZoneInfo | None = None,
    ) -> None:
        super().__init__(template, globals=values)
        self.now, self.locale, self.dialect, self.steps = now, locale, dialect, 0
        self.zone = zone  # The reader's, if it is known.
        self.locales_used: set[str] = set()

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise OverBudget

    def spend_on(self, value: object) -> None:
        if isinstance(value, str):
            self.spend(1 + len(value) // CHARACTERS_PER_STEP)
        elif isinstance(value, list | tuple | dict):
            self.spend(1)
            for item in value.items() if isinstance(value, dict) else value:
                self.spend_on(item)
        elif isinstance(value, int):
            self.spend(1 + (value.bit_length() // 64) ** 2)
        else:
            self.spend(len(value) if isinstance(value, range) else 1)

    def get(self, path: list[object], **options: Any) -> object:
        value = super().get(path, **options)
        if isinstance(value, Undefined) or is_null(value):
            value = Missing(".".join(map(str, path))[:200])
        self.spend_on(value)
        return value


class Charge(Node):
    """Stands first in a block, and charges for it each time that it runs."""

    def __init__(self, block: BlockNode, steps: int) -> None:
        super().__init__(block.token)
        self.steps, self.blank = steps, True

    def render_to_output(self, context: RenderContext, buffer: TextIO) -> int:
        cast(Context, context).spend(self.steps)
        return 0


class RangeEnd(Expression):
    """Charges for a range's length before anything can walk it."""

    def __init__(self, start: Expression, stop: Expression) -> None:
        super().__init__(stop.token)
        self.start, self.stop = start, stop

    def evaluate(self, context: RenderContext) -> int:
        start, stop = (int(cast(Any, end.evaluate(context))) for end in (self.start, self.stop))
        cast(Context, context).spend(max(0, stop - start))
        return stop

    def children(self) -> list[Expression]:
        return [self.stop]


class Printed(Expression):
    """Keeps an object, or a list with a hole in it, out of the mail."""

    def __init__(self, inner: Expression) -> None:
        super().__init__(inner.token)
        self.inner = inner

    def evaluate(self, context: RenderContext) -> object:
        value = self.inner.evaluate(context)
        if isinstance(value, dict | list) and any(isinstance(item, dict) or is_null(item) for item in flatten([value])):
            raise LiquidTypeError("an object, or a list with a null in it, cannot be printed", token=self.token)
        return value

    def children(self) -> list[Expression]:
        return [self.inner]


class BlankOrNil(Blank):
    """Makes `name != blank` guard a missing variable, as it does in Shopify's Liquid."""

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        return other is None or super().__eq__(other)


def matching_nil(value: object) -> object:
    return BlankOrNil(value.token) if isinstance(value, Blank) else value


def meter(nodes: Iterable[Node], context: RenderContext) -> int:
    """Add the charges to a parsed template. Return the cost of these nodes, without the blocks inside them."""
    steps = 0
    for node in nodes:
        inner = meter(node.children(context, include_partials=False), context)
        if isinstance(node, BlockNode):
            node.nodes.insert(0, Charge(node, 1 + inner))
        else:
            characters_per_step = PLAIN_CHARACTERS_PER_STEP if isinstance(node, ContentNode) else CHARACTERS_PER_STEP
            steps += 1 + inner + len(node.token.value) // characters_per_step
            steps += sum(map(meter_expression, node.expressions()))
            adapt_conditions(node)  # After the count, which must not include what this adds.
        if isinstance(node, OutputNode):
            node.expression = Printed(node.expression)
    return steps


def meter_expression(expression: Expression) -> int:
    steps = sum(map(meter_expression, expression.children()))
    if isinstance(expression, RangeLiteral):
        expression.stop = RangeEnd(expression.start, expression.stop)
    for side in "left", "right":
        if hasattr(expression, side):
            setattr(expression, side, matching_nil(getattr(expression, side)))
    if choices := getattr(expression, "expressions", None):  # Those of a `when` tag.
        choices[:] = map(matching_nil, choices)
    return 1 + steps + len(expression.token.value) // CHARACTERS_PER_STEP


def items_in(value: Any) -> int:
    return len(flatten(value)) if isinstance(value, list | tuple | range) else 1


def cost_of_replace(text: object, old: object = "", new: object = "") -> int:
    return str(text).count(str(old)) * len(str(new)) // CHARACTERS_PER_STEP


# The steps of those whose work can be far greater than their input, which are charged before they run.
COSTS: dict[str, Callable[..., int]] = {
    "replace": cost_of_replace,
    "join": lambda items, separator=" ": items_in(items) * len(str(separator)) // CHARACTERS_PER_STEP,
    "split": lambda text, separator="": str(text).count(str(separator)),
    "uniq": lambda items, key=None: items_in(items) ** 2 // 20,
    "strip_html": lambda text: str(text).count("<") * (1 + len(str(text)) // 1000),
}


def guarded(name: str, apply: Filter) -> Filter:
    """Return a filter that pays for its work from the budget, and refuses a missing value."""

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
        if name in arithmetic.FILTERS and context.dialect is not Dialect.LEGACY:
            result: object = arithmetic.FILTERS[name](value, *arguments, dialect=context.dialect, **options)
        else:
            result = apply(value, *map(matching_nil, arguments), **options)
        if is_null(result):
            return Missing("")
        context.spend_on(result)
        return in_dialect_of(value, result)

    return run


@with_context
def date(value: object, pattern: str, *, context: Context) -> str:
    """Format a date. Liquid's own filter reads the clock, both for "now" and to complete a partial date."""
    if len(pattern) > MAX_DATE_FORMAT:
        raise FilterArgumentError(f"date takes a format of at most {MAX_DATE_FORMAT} characters", token=None)
    moment = context.now if value in ("now", "today") else parse_date(str(value).strip(), context.zone)
    return str(int(moment.timestamp())) if pattern == "%s" else moment.strftime(pattern)


def parse_date(text: str, zone: ZoneInfo | None) -> datetime:
    try:
        is_unix_time = UNIX_TIME.fullmatch(text)
        moment = datetime.fromtimestamp(int(text), UTC) if is_unix_time else datetime.fromisoformat(text)
    except ValueError:
        raise FilterArgumentError("date needs Unix seconds or ISO 8601, such as 2027-01-05", token=None) from None
    return in_zone(moment, zone)


def in_zone(moment: datetime, zone: ZoneInfo | None) -> datetime:
    """Move an instant to the zone, if there is one. A time with no offset stays as it was written."""
    if moment.tzinfo is None:
        return moment.replace(tzinfo=zone or UTC)
    return moment.astimezone(zone) if zone else moment


def check_delimiters(part: str, source: str) -> None:
    """Refuse a tag that is left open, for each of which Liquid's lexer would search to the end again."""

    def refusal(at: int, problem: str) -> Invalid:
        line = source.count("\n", 0, at) + 1
        return Invalid(f"line {line}: {problem}", field=part)

    at = 0
    while opening := OPENING.search(source, at):
        if (at := source.find(CLOSING[opening[0]], opening.end())) < 0:
            raise refusal(opening.start(), f"{opening[0]} is never closed with {CLOSING[opening[0]]}")
        if LONG_BLANK.search(source, opening.end(), at):
            raise refusal(opening.start(), "a tag has more than 100 blanks in a row")
    if len(VERBATIM.findall(source)) > MAX_VERBATIM:
        raise Invalid(f"has more than {MAX_VERBATIM} raw and doc blocks", field=part)
