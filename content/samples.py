"""The variables that the editor previews a template with, until someone writes their own."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from liquid import RenderContext
from liquid.ast import Node
from liquid.builtin.expressions import FilteredExpression, KeywordArgument, Path
from liquid.expression import Expression

from content import arithmetic
from content.conditions import ORDERINGS, is_quoted
from content.models import Template, Version
from content.rendering import parsed, variables_as_text, variables_of
from content.subscribers import SUBSCRIBER
from notifykit.core.locales import zone_names

NUMBER, MOMENT, LINK = 100, "2027-01-05T14:30:00Z", "https://example.com"
# What each filter can take as its input, as its argument, and as an option.
INPUTS: dict[str, object] = {
    **dict.fromkeys([*arithmetic.FILTERS, "format_number", "format_money"], NUMBER),
    **dict.fromkeys(["date", "format_date", "format_time", "format_datetime"], MOMENT),
}
ARGUMENTS: dict[str, object] = {**dict.fromkeys([*arithmetic.OPERATIONS, "format_number"], 2), "format_money": "EUR"}
OPTIONS: dict[str, object] = {"time_zone": "UTC", "locale": "en"}
LEADING_VARIABLE = re.compile(r"\s*\{\{-?\s*([\w.]+)")
SAMPLE_SUBSCRIBER = {
    "id": "user-42",
    "email": "ada@example.com",
    "phone": "+447400123456",
    "name": "Ada Lovelace",
    "locale": "en",
    "timeZone": "UTC",
}


def stand_ins(version: Version) -> dict[str, object]:
    """Return a value for each variable: its name in brackets, unless a number, date, code or link is needed."""
    needed: dict[str, object] = {}
    paths: list[Path] = []
    for part, source in sources_of(version):
        if part.endswith(".url") and (leading := LEADING_VARIABLE.match(source)):
            needed[leading[1]] = LINK
        liquid = parsed(part, source).liquid
        for expression in expressions_in(liquid.nodes, RenderContext(liquid)):
            if isinstance(expression, Path) and expression.path[0] == SUBSCRIBER:
                paths.append(expression)
            for operand, value in operands_of(expression):
                if isinstance(operand, Path) and value is not None:
                    needed.setdefault(str(operand), value)
    values = {name: needed.get(name, f"[{name}]") for name in sorted(variables_of(version))}
    if SUBSCRIBER in values and any(len(path.path) > 1 for path in paths):
        values[SUBSCRIBER] = sample_subscriber(paths, needed)
    return values


def sample_subscriber(paths: Iterable[Path], needed: dict[str, object]) -> dict[str, object]:
    """Return a subscriber who has a value at each of these paths."""
    subscriber: dict[str, Any] = {**SAMPLE_SUBSCRIBER, "data": {}}
    for path in sorted(paths, key=lambda path: -len(path.path)):  # Longest first, so that parents become objects.
        names = [name for name in path.path[1:] if isinstance(name, str)]
        if not names or len(names) < len(path.path) - 1:
            continue
        parent = subscriber
        for name in names[:-1]:
            parent = parent.setdefault(name, {}) if isinstance(parent, dict) else parent
        if isinstance(parent, dict):
            parent.setdefault(names[-1], needed.get(str(path), f"[{names[-1]}]"))
    return subscriber


def zone_of_sample(variables: object) -> str:
    """Return the time zone of the sample's subscriber, or an empty string."""
    match json.loads(variables_as_text(variables), parse_int=float):
        case {"subscriber": {"timeZone": str(name)}} if name in zone_names():
            return name
    return ""


def sources_of(version: Version) -> Iterator[tuple[str, str]]:
    """Yield the name and the source of each part, in every locale, and then those of its layout."""
    for parts in version.parts_by_locale.values():
        yield from parts.items()
    if isinstance(version, Template) and version.layout:
        yield from sources_of(version.layout)


def expressions_in(nodes: Iterable[Node], context: RenderContext) -> Iterator[Expression]:
    for node in nodes:
        waiting = list(node.expressions())
        while waiting:
            expression = waiting.pop()
            waiting.extend(expression.children())
            yield expression
        yield from expressions_in(node.children(context, include_partials=False), context)


def operands_of(expression: Expression) -> Iterator[tuple[Expression, object]]:
    """Yield an expression's operands, each with a value that suits it, or None if any text does."""
    if isinstance(expression, ORDERINGS) and not is_quoted(expression.left, expression.right):
        yield from ((expression.left, NUMBER), (expression.right, NUMBER))
    elif isinstance(expression, FilteredExpression):
        for applied in expression.filters or ():
            yield expression.left, INPUTS.get(applied.name)
            for argument in applied.args:
                if isinstance(argument, KeywordArgument):
                    yield argument.value, OPTIONS.get(argument.name)
                else:
                    yield argument.value, ARGUMENTS.get(applied.name)
