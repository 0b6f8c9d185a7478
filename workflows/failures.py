"""What a failed run says of its error. A render error can quote the trigger's data, which not everyone may see."""

import logging
import re

from content.library import current_templates
from content.samples import sources_of
from notifykit.core.api.envelope import Unexpected
from notifykit.core.db.outages import is_outage
from notifykit.core.errors import Invalid, Refusal
from notifykit.core.logging import bare_traceback
from workflows.models import Run
from workflows.paths import ACTOR, DATA, value_at
from workflows.variables import RunVariables, values_of

MISSING_VARIABLE = "missing_variable"
RENDERED_FIELDS = ("template", "variables", "if")

logger = logging.getLogger(__name__)


def as_refusal(error: Exception, run: Run) -> Refusal:
    """Return what a run fails with, so that one run's fault cannot stop its tenant's others. An outage is raised."""
    if isinstance(error, Refusal):
        return error
    if is_outage(error):
        raise error
    extra = {"tenant_id": run.tenant_id, "trace": bare_traceback(error)}
    logger.error("The run %s failed with %s", run, type(error).__name__, extra=extra)
    return Unexpected("Something went wrong on our side. The server's log has the cause.")


def message_for(view: RunVariables, refusal: Refusal) -> str:
    """Return the error that a run stores."""
    if refusal.code != MISSING_VARIABLE:
        return without_data(refusal.code, str(refusal)) if view.is_sensitive else str(refusal)
    field, problem = refusal.problems[0]
    path = field.removeprefix("variables.")
    # A name in a path can be a value, as in data.prices[data.code].
    written = words_in_step(view)
    message = f"{'.'.join(name if name in written else '…' for name in path.split('.'))}: {problem}"
    if item := first_item_without(view, path):
        return f"{message}, in the item of the run {item}. Cancel that run, or give the template a default"
    return message


def words_in_step(view: RunVariables) -> set[str]:
    """Return the words in the condition and the template of a run's step."""
    step, known = view.run.step, view.shared.words
    if (place := (view.run.workflow_id, view.run.position)) not in known:
        templates = current_templates(view.changes.tenant).filter(name=step.get("template"))
        sources = [step.get("if", ""), *(source for each in templates for _, source in sources_of(each))]
        known[place] = set(re.findall(r"[\w-]+", " ".join(sources)))
    return known[place]


def without_data(code: str, message: str) -> str:
    """Return an error with nothing that it may have quoted from a trigger."""
    field = message.partition(": ")[0]
    if code == Invalid.code and field in RENDERED_FIELDS:
        return f"{field}: it cannot be used with this trigger's values. The details could quote them"
    return message


def first_item_without(view: RunVariables, path: str) -> Run | None:
    """Return the first item of a digest that lacks a path such as `item.data.text`."""
    within = path.partition(".")[2]
    for item in view.items if within.partition(".")[0] in (DATA, ACTOR) and len(view.items) > 1 else ():
        if value_at(within, values_of(view.changes.trigger_of(item))) is None:
            return item
    return None
