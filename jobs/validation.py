"""Turn the body of a sending request into notifications."""

from dataclasses import dataclass
from functools import cache

from rest_framework import serializers

from jobs.channels import CHANNELS, Message, Sender
from jobs.models import RetryRule
from notifykit.core.errors import Invalid, Refusal
from notifykit.core.fields import Fields, Schema, validated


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
    return Notification(channel, CHANNELS[channel].validator(sender)(fields), fields)


def validate_batch(sender: Sender, data: object) -> list[Notification]:
    """All or none. The refusal names every bad item, and takes its status from the first."""
    validator = cache(lambda channel: CHANNELS[channel].validator(sender))
    notifications: list[Notification] = []
    refusals: dict[int, Refusal] = {}
    for index, item in enumerate(validated(Batch, data)["notifications"]):
        try:
            channel = channel_of(item)
            fields = validated(CHANNELS[channel].schema, {name: item[name] for name in item if name != "type"})
            notifications.append(Notification(channel, validator(channel)(fields), fields))
        except Refusal as refusal:
            refusals[index] = refusal
    if refusals:
        first = next(iter(refusals.values()))
        problems = (one.under(f"notifications.{index}") for index, bad in refusals.items() for one in bad.problems)
        raise type(first).of(problems, code=first.code)
    return notifications


def channel_of(item: object) -> str:
    if not isinstance(item, dict):
        raise Invalid("must be an object")
    channel = item.get("type")
    if not isinstance(channel, str) or channel.lower() not in CHANNELS:
        raise Invalid(f"must be one of {', '.join(CHANNELS)}", field="type")
    return channel.lower()
