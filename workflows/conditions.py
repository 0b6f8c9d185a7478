"""Checks and evaluates a step's condition."""

import re
from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache

from content.rendering import Parsed, explaining, parsed, part_renderer
from content.values import Dialect
from notifykit.core.api.fields import Fields
from notifykit.core.errors import Invalid
from workflows.models import SHOWN_STEP_STATUSES
from workflows.paths import Path, check_path, paths_in

COMPARED_STATUS = re.compile(r"""\bsteps\.[\w-]+\.status\s*[=!]=\s*["']([^"']*)""")


def parse_condition(condition: str) -> Parsed:
    return parsed("if", f"{{% if {condition} %}}yes{{% endif %}}")


@lru_cache(maxsize=1000)
def paths_in_condition(condition: str) -> frozenset[Path]:
    return paths_in(parse_condition(condition))


def is_true(condition: str, variables: str, subscriber: str, now: datetime) -> bool:
    """Evaluate a condition. `variables` is JSON, and `subscriber` is from `encode_subscriber`."""
    render = part_renderer(variables, now, "", "", Dialect.JSON, (), subscriber, "")
    try:
        return bool(render(parse_condition(condition), "condition"))
    except Invalid as error:
        field, message = error.problems[0]
        raise Invalid(message, field="if" if field == "template" else field, code=error.code) from None


def check_condition(condition: str, earlier: Sequence[Fields]) -> None:
    """Raise `Invalid` unless it is one Liquid condition, all of whose paths exist after the `earlier` steps."""
    if any(mark in condition for mark in ("{{", "{%", "%}")):
        raise Invalid("must be the condition alone, with no {% or {{, such as data.total > 100", field="if")
    with explaining("if"):
        paths = paths_in_condition(condition)
    for path in sorted(paths):
        check_path(path, earlier, field="if")
    for status in COMPARED_STATUS.findall(condition):
        if status not in SHOWN_STEP_STATUSES:
            advice = f"It is one of {', '.join(SHOWN_STEP_STATUSES)}. A step also has delivered and read"
            raise Invalid(f"a step's status is never {status}. {advice}", field="if")
