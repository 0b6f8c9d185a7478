"""Turn the body of a sending request into notifications."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from rest_framework import serializers

from jobs.channels import CHANNELS, Message, Sender
from jobs.models import RetryRule
from jobs.options import Options
from notifykit.core.errors import MAX_PROBLEMS, Invalid, Problem, Refusal
from notifykit.core.fields import Fields, Schema, built, validated
from notifykit.core.parsing import BatchItem


@dataclass(frozen=True, slots=True)
class Notification:
    """`options` holds the fields of `jobs.options.Options`. One that is not `counted` uses no quota.

    `retry_rule` is for a `maxAttempts` that is ours, and not the caller's.
    """

    channel: str
    message: Message
    options: Fields
    counted: bool = True
    silent: bool = False
    retry_rule: RetryRule | None = None


class Batch(Schema):
    notifications = serializers.ListField(
        allow_empty=False,
        error_messages={"required": "is required", "empty": "must not be empty", "not_a_list": "must be a list"},
    )


def validate(sender: Sender, channel: str, data: object) -> Notification:
    fields = validated(CHANNELS[channel].schema, data)
    return Notification(channel, CHANNELS[channel].validator(sender)(fields), options_in(fields))


def validate_batch(sender: Sender, data: object) -> list[Notification]:
    """All or none. The refusal names the bad items, as many as it has room for, and takes its status from the first."""
    validator = cache(lambda channel: CHANNELS[channel].validator(sender))
    notifications: list[Notification] = []
    # The refusals themselves are not kept: their tracebacks hold the items, in a cycle with this frame.
    problems: list[Problem] = []
    kind, code = Refusal, ""
    for index, given in enumerate(validated(Batch, data)["notifications"]):
        item: Any = given.read() if isinstance(given, BatchItem) else given
        try:
            channel = channel_of(item)
            fields = validated(CHANNELS[channel].schema, {name: item[name] for name in item if name != "type"})
            notifications.append(Notification(channel, validator(channel)(fields), options_in(fields)))
        except Refusal as refusal:
            if not problems:
                kind, code = type(refusal), refusal.code
            problems += [problem.under(f"notifications.{index}") for problem in refusal.problems]
            if len(problems) > MAX_PROBLEMS or refusal.code == "over_budget":
                break
    if problems:
        raise kind.of(problems, code=code)
    return notifications


def options_in(fields: Fields) -> Fields:
    """Return the engine's options alone, so that the content is not kept twice."""
    names = built(Options).fields
    return {name: value for name, value in fields.items() if name in names}


def channel_of(item: object) -> str:
    if not isinstance(item, dict):
        raise Invalid("must be an object")
    channel = item.get("type")
    if not isinstance(channel, str) or channel[:100].lower() not in CHANNELS:
        raise Invalid(f"must be one of {', '.join(CHANNELS)}", field="type")
    return channel.lower()
