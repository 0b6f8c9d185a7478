"""A step's condition, and the paths that it and the step's other fields read."""

from collections.abc import Sequence
from datetime import datetime
from difflib import get_close_matches
from functools import lru_cache

from content.rendering import Parsed, explaining, parsed, part_renderer
from content.subscribers import SUBSCRIBER, fields_of
from content.values import Dialect
from notifykit.core.api.fields import Fields
from notifykit.core.errors import Invalid
from recipients.models import Subscriber
from workflows.steps import DIGEST

DATA, ACTOR, STEPS = "data", "actor", "steps"
ROOTS = (SUBSCRIBER, DATA, ACTOR, STEPS, DIGEST)
STEP_FACTS = ("status", "delivered", "read")
DIGEST_FACTS = ("items", "count")
SUBSCRIBER_FIELDS = (*fields_of(Subscriber()), DATA)


def parse_condition(condition: str) -> Parsed:
    return parsed("if", f"{{% if {condition} %}}yes{{% endif %}}")


@lru_cache(maxsize=1000)
def roots_in(condition: str) -> frozenset[str]:
    return parse_condition(condition).names


def is_true(condition: str, variables: str, subscriber: str, now: datetime) -> bool:
    """Evaluate a condition. `variables` is JSON, and `subscriber` is from `encode_subscriber`."""
    render = part_renderer(variables, now, "", "", Dialect.JSON, (), subscriber, "")
    try:
        return bool(render(parse_condition(condition), "condition"))
    except Invalid as error:
        field, message = error.problems[0]
        raise Invalid(message, field="if" if field == "template" else field, code="bad_condition") from None


def check_condition(condition: str, earlier: Sequence[Fields]) -> None:
    """Raise `Invalid` unless it is one Liquid condition, all of whose paths exist after the `earlier` steps."""
    if any(mark in condition for mark in ("{{", "{%", "%}")):
        raise Invalid("must be the condition alone, with no {% or {{, such as data.total > 100", field="if")
    with explaining("if"):
        paths = parse_condition(condition).liquid.global_variable_segments(include_partials=False)
    for path in paths:
        check_path([str(name) for name in path], earlier, field="if")


def check_path(path: Sequence[str], earlier: Sequence[Fields], *, field: str, roots: Sequence[str] = ROOTS) -> None:
    def require(index: int, known: Sequence[str], what: str) -> None:
        name = path[index] if index < len(path) else ""
        if name not in known:
            close = get_close_matches(name, known, n=1)
            hint = f"Did you mean {close[0]}?" if close else f"Use {', '.join(known)}" if known else "There is none"
            raise Invalid(f"{'.'.join(path)} does not name {what}. {hint}", field=field, code="unknown_path")

    require(0, roots, "something that it can read")
    if path[0] == SUBSCRIBER:
        require(1, SUBSCRIBER_FIELDS, "a field of a subscriber")
    elif path[0] == STEPS:
        require(1, [step["id"] for step in earlier], "an earlier step")
        require(2, STEP_FACTS, "a fact about a step")
    elif path[0] == DIGEST:
        require(1, DIGEST_FACTS, "a fact about a digest")
        if not any(step["type"] == DIGEST for step in earlier):
            raise Invalid(f"{'.'.join(path)} needs a digest step before it", field=field, code="unknown_path")


def value_at(path: str, values: Fields) -> object:
    """Return what a path of names and indexes leads to, or None."""
    value: object = values
    for name in path.split("."):
        if isinstance(value, list):
            value = {str(index): item for index, item in enumerate(value)}
        value = value.get(name) if isinstance(value, dict) else None
    return value
