"""A workflow's steps in words, as the pages draw them in a flow."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from django.template.defaultfilters import pluralize
from django.utils.text import get_text_list

from dashboard.channels import channel_label, message_noun
from notifykit.core.api.fields import Fields
from workflows.models import StepStatus
from workflows.steps import CHANNEL_STEPS, DAYS, DELAY, DIGEST, EVENT, STEP_ID, THROTTLE, WAIT

UNITS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400}
USUAL_CONDITION = re.compile(rf"steps\.({STEP_ID.pattern})\.(read|delivered) == (true|false)", re.ASCII)
UNSET = "…"  # The editor also describes steps that are not complete.

# How a count of runs reads, and its tone. `queued` says only that the step made a job, which may since have failed.
COUNTED = {
    StepStatus.WAITING: ("waiting", "warn"),
    StepStatus.QUEUED: ("made a job", "info"),
    StepStatus.COMPLETED: ("went on", "good"),
    StepStatus.DIGESTED: ("digested", ""),
    StepStatus.SKIPPED: ("skipped", ""),
    StepStatus.THROTTLED: ("throttled", ""),
    StepStatus.CANCELLED: ("cancelled", ""),
    StepStatus.FAILED: ("failed", "bad"),
}


class Outline(NamedTuple):
    """What a step does. It has no value of an option, because those can hold content."""

    id: str
    type: str
    label: str
    text: str
    condition: str
    template: str
    is_sensitive: bool


def type_label(kind: str) -> str:
    return channel_label(kind) if kind in CHANNEL_STEPS else kind.capitalize()


def outline_of(step: Fields) -> Outline:
    return Outline(
        id=step.get("id", ""),
        type=step["type"],
        label=type_label(step["type"]),
        text=step_in_words(step),
        condition=condition_in_words(step["if"]) if "if" in step else "",
        template=step.get("template", ""),
        is_sensitive=bool(step.get("sensitive")),
    )


def step_in_words(step: Fields) -> str:
    kind, length = step["type"], duration_in_words(step.get("seconds"))
    for_each = f", for each {step['key']}" if "key" in step else ""
    if kind == EVENT:
        return f"Publishes {step.get('eventType', UNSET)} to your endpoints"
    if kind == DELAY:
        return f"Waits {ending_in_words(step)}"
    if kind == DIGEST:
        limit = f", up to {step['maxItems']}" if "maxItems" in step else ""
        first = ". The first goes on at once" if step.get("firstAtOnce") else ""
        return f"Gathers a person's runs {ending_in_words(step)}{for_each}{limit}{first}"
    if kind == THROTTLE:
        return f"Lets {step.get('count', UNSET)} of a person's runs pass in any {length.removeprefix('1 ')}{for_each}"
    if kind == WAIT:
        cancels = ", and then cancels it if it has not left" if step.get("cancelUnsent") else ""
        return f"Waits up to {length} for “{step.get('step', UNSET)}” to be {step.get('for', UNSET)}{cancels}"
    expiry = f", which expires after {duration_in_words(step['expiresIn'])}" if "expiresIn" in step else ""
    return f"Sends the {message_noun(kind)} “{step.get('template', UNSET)}”{expiry}"


def ending_in_words(step: Fields) -> str:
    if "at" in step:
        days = get_text_list([day.capitalize() for day in DAYS if day in step.get("days", ())], "or")
        return f"until {step['at'] or UNSET} in their time zone{f', on {days}' if days else ''}"
    if "until" in step:
        return f"until the time in {step['until'] or UNSET}"
    return f"for {duration_in_words(step.get('seconds'))}"


def in_largest_unit(seconds: int) -> tuple[int, str]:
    unit = next(unit for unit in reversed(UNITS) if seconds % UNITS[unit] == 0)
    return seconds // UNITS[unit], unit


def duration_in_words(seconds: object) -> str:
    if not isinstance(seconds, int):
        return UNSET
    amount, unit = in_largest_unit(seconds)
    return f"{amount:,} {unit}{pluralize(amount)}"


def usual_condition(step_id: str, fact: str, value: str) -> str:
    return f"steps.{step_id}.{fact} == {value}"


def condition_in_words(condition: str) -> str:
    """Return the usual conditions in words, also when they are joined by `and`, and any other as it was written."""
    parts = [USUAL_CONDITION.fullmatch(part) for part in condition.split(" and ")]
    words = [f"“{part[1]}” was {'' if part[3] == 'true' else 'not '}{part[2]}" for part in parts if part]
    return f"Only if {' and '.join(words) if all(parts) else condition or UNSET}"


def counts_in_words(counts: Mapping[str, int]) -> list[tuple[str, str]]:
    """Return the text and the tone of a badge for each status that a step's runs have."""
    return [(f"{counts[status]:,} {words}", tone) for status, (words, tone) in COUNTED.items() if status in counts]
