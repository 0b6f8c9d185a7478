"""The variables that the editor previews a template with, until someone writes their own."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from liquid import RenderContext
from liquid.ast import Node
from liquid.builtin.expressions import FilteredExpression, KeywordArgument, LoopExpression, Path
from liquid.builtin.expressions.logical import EqExpression, NeExpression
from liquid.builtin.expressions.primitive import FalseLiteral, FloatLiteral, IntegerLiteral, TrueLiteral
from liquid.expression import Expression

from content import arithmetic
from content.conditions import ORDERINGS, is_quoted
from content.models import Template, Version
from content.rendering import Parsed, parsed, variables_as_text, variables_of
from content.subscribers import SUBSCRIBER
from notifykit.core.api.fields import Fields
from notifykit.core.locales import zone_names

Names = tuple[str | int, ...]

MAX_INDEX = 9
MAX_DEPTH = 20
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


def stand_ins(version: Version) -> Fields:
    """Return a value at each path: its name in brackets, unless a number, date, code or link is needed."""
    variables = variables_of(version)
    read = (each for part, source in sources_of(version) for each in paths_in_part(part, source))
    values = nested(leaves_of((names, sample) for names, sample in read if names and names[0] in variables).items())
    if isinstance(subscriber := values.get(SUBSCRIBER), dict):
        data = subscriber.get("data")
        values[SUBSCRIBER] = subscriber | SAMPLE_SUBSCRIBER | {"data": data if isinstance(data, dict) else {}}
    return {name: values.get(name, f"[{name}]") for name in sorted(variables)}


def leaves_of(paths: Iterable[tuple[Names, object]]) -> dict[Names, object]:
    """Return a sample for each path that no other continues. A list that is looped over has one item."""
    samples: dict[Names, object] = {}
    for names, sample in paths:
        if len(names) <= MAX_DEPTH and samples.get(names) is None:
            samples[names] = sample
    parents = {names[:length] for names in samples for length in range(len(names))}
    leaves = ((names, sample) for names, sample in samples.items() if names not in parents)
    return {names: placeholder(names) if sample is None else sample for names, sample in leaves}


def placeholder(names: Names) -> str:
    return f"[{next(name for name in reversed(names) if isinstance(name, str))}]"


def paths_in_part(part: str, source: str) -> Iterator[tuple[Names, object]]:
    """Yield each path, with a value that suits it, or None if any text does."""
    if part.endswith(".url") and (leading := LEADING_VARIABLE.match(source)):
        yield split(leading[1]), LINK
    yield from paths_in(parsed(part, source))


def split(path: str) -> Names:
    return tuple(int(name) if re.fullmatch("[0-9]", name) else name for name in path.split("."))


def paths_in(part: Parsed) -> Iterator[tuple[Names, object]]:
    loops: dict[object, Names] = {}
    for expression in expressions_in(part.liquid.nodes, RenderContext(part.liquid)):
        if isinstance(expression, LoopExpression) and isinstance(expression.iterable, Path):
            loops[str(expression.identifier)] = (*names_in(expression.iterable, loops), 0)
            yield loops[str(expression.identifier)], None
        for operand, sample in [(expression, None), *operands_of(expression), *compared_in(expression)]:
            if isinstance(operand, Path):
                yield names_in(operand, loops), None if operand.path[-1] == "size" else sample


def compared_in(expression: Expression) -> Iterator[tuple[Expression, object]]:
    if isinstance(expression, EqExpression | NeExpression):
        for operand, other in (expression.left, expression.right), (expression.right, expression.left):
            if isinstance(other, TrueLiteral | FalseLiteral):
                yield operand, True
            elif isinstance(other, IntegerLiteral | FloatLiteral):
                yield operand, NUMBER


def names_in(path: Path, loops: Mapping[object, Names]) -> Names:
    """Return a path as far as it is fixed, with a loop's variable replaced by the first item of its list."""
    names: list[str | int] = []
    for name in path.path:
        if isinstance(name, Path) or name == "size" or (isinstance(name, int) and not 0 <= name <= MAX_INDEX):
            break
        is_of_list = name in ("first", "last") and len(names) > 1 and names[-1] != "name"
        names.append(0 if is_of_list else name)
    return (*loops[names[0]], *names[1:]) if names and names[0] in loops else tuple(names)


def nested(values: Iterable[tuple[Names, object]]) -> Fields:
    """Return the object that has each value at its path."""
    tree: dict[Any, Any] = {}
    for names, value in values:
        parent = tree
        for name in names[:-1]:
            parent = parent.setdefault(name, {})
        parent[names[-1]] = value
    return {name: with_lists(value) for name, value in tree.items()}


def with_lists(value: object) -> object:
    if not isinstance(value, dict):
        return value
    if all(isinstance(name, int) for name in value):
        return [with_lists(value.get(index)) for index in range(max(value) + 1)]
    return {str(name): with_lists(item) for name, item in value.items()}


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
