"""Preferences as the API takes and returns them."""

import re
from collections.abc import Mapping
from datetime import time
from typing import Any

from django.db import transaction
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers
from rest_framework.exceptions import ValidationError

from notifykit.core.api.fields import Fields, LateSchemaField, Schema, SingleLineField, validated
from notifykit.core.errors import Invalid, Problem
from recipients.channel import personal_channels
from recipients.keys import KEY
from recipients.models import Subscriber
from recipients.preferences.choices import Kind, Switch
from recipients.preferences.people import QuietHours, choices_of, quiet_hours_of, save_choices, save_quiet_hours
from recipients.topics import topics_of

CLOCK_TIME = re.compile(r"([01]?\d|2[0-3]):([0-5]\d)", re.ASCII)


class ByChannel(LateSchemaField):
    def json_schema(self) -> Fields:
        return {
            "type": "object",
            "propertyNames": {"enum": list(personal_channels())},
            "additionalProperties": {"type": ["boolean", "null"]},
        }

    def to_internal_value(self, data: object) -> dict[str, bool | None]:
        if not isinstance(data, dict):
            raise ValidationError('must be an object of channels, such as {"email": false}')
        for channel, value in data.items():
            if channel not in personal_channels():
                raise ValidationError(f"{channel[:40]!a} is not one of {', '.join(personal_channels())}")
            if not isinstance(value, bool | None):
                raise ValidationError({channel: "must be true, false or null"})
        return data


class ByTopic(LateSchemaField):
    def json_schema(self) -> Fields:
        return {"type": "object", "additionalProperties": ByChannel().json_schema() | {"type": ["object", "null"]}}

    def to_internal_value(self, data: object) -> dict[str, dict[str, bool | None]]:
        if not isinstance(data, dict):
            raise ValidationError('must be an object of topics, such as {"comments": {"email": false}}')
        topics = {}
        for key, channels in data.items():
            if not KEY.fullmatch(key):
                raise ValidationError(f"{key[:40]!a} is not the key of a topic")
            try:
                topics[key] = ByChannel().to_internal_value(
                    dict.fromkeys(personal_channels()) if channels is None else channels
                )
            except ValidationError as error:
                raise ValidationError({key: error.detail}) from None
        return topics


class ClockTimeField(SingleLineField):
    def run_validators(self, value: Any) -> None:
        pass  # They are for text.

    def to_internal_value(self, data: object) -> Any:
        if not (found := CLOCK_TIME.fullmatch(super().to_internal_value(data))):
            raise ValidationError("must be a time of day, such as 22:00")
        return time(int(found[1]), int(found[2]))


class QuietHoursFields(Schema):
    to = ClockTimeField()

    def get_fields(self) -> dict[str, Any]:
        return {"from": ClockTimeField(), **super().get_fields()}

    def validate(self, attrs: Fields) -> Fields:
        if attrs["from"] == attrs["to"]:
            raise ValidationError({"to": "must differ from `from`. To have no quiet hours, give null"})
        return attrs


class PreferenceFields(Schema):
    """What is left out stays as it is, and `null` forgets a choice."""

    channels = ByChannel(required=False, help_text="`false` turns off all that can be turned off on a channel.")
    marketing = ByChannel(required=False, help_text="`false` turns off all marketing on a channel.")
    topics = ByTopic(required=False)
    quietHours = QuietHoursFields(required=False, help_text="In their own time zone. `null` removes them.")

    example = {"channels": {"sms": False}, "quietHours": {"from": "22:00", "to": "07:00"}}


@extend_schema_field({"type": "object", "additionalProperties": {"type": "boolean"}})
class ChoicesByChannel(serializers.DictField):
    pass


class QuietHoursSerializer(serializers.Serializer[Any]):
    def get_fields(self) -> dict[str, Any]:
        return {"from": serializers.CharField(), "to": serializers.CharField()}


class PreferencesSerializer(serializers.Serializer[Any]):
    channels = ChoicesByChannel()
    marketing = ChoicesByChannel()
    topics = serializers.DictField(child=ChoicesByChannel(), help_text="Only what they have chosen.")
    quietHours = QuietHoursSerializer(allow_null=True)


def preferences_of(subscriber: Subscriber) -> Fields:
    hours = quiet_hours_of(subscriber)
    shown: Fields = {"channels": {}, "marketing": {}, "topics": {}}
    for (kind, channel, topic), value in sorted(choices_of(subscriber).items()):
        if kind == Kind.TOPIC:
            shown["topics"].setdefault(topic, {})[channel] = value
        else:
            shown["channels" if kind == Kind.CHANNEL else "marketing"][channel] = value
    return shown | {"quietHours": hours and {"from": f"{hours.start:%H:%M}", "to": f"{hours.end:%H:%M}"}}


@transaction.atomic
def merge_preferences(subscriber: Subscriber, body: Any, source: str) -> None:
    """Validate a request's `PreferenceFields`, and save them."""
    fields = validated(PreferenceFields, body)
    choices: dict[Switch, bool | None] = {}
    for kind, name in (Kind.CHANNEL, "channels"), (Kind.MARKETING, "marketing"):
        choices |= {Switch(kind, channel): value for channel, value in fields.get(name, {}).items()}
    for key, channels in fields.get("topics", {}).items():
        choices |= {Switch(Kind.TOPIC, channel, key): value for channel, value in channels.items()}
    check_topics(subscriber, choices)
    save_choices(subscriber, choices, source)
    if "quietHours" in body:
        hours = fields.get("quietHours")
        save_quiet_hours(subscriber, QuietHours(hours["from"], hours["to"]) if hours else None, source)


def check_topics(subscriber: Subscriber, choices: Mapping[Switch, bool | None]) -> None:
    """Refuse a new choice about a topic that is unknown or required. An old one may be sent back as it was read."""
    current = choices_of(subscriber)
    required = dict(topics_of(subscriber.tenant).values_list("key", "required"))
    problems = {}
    for switch, value in choices.items():
        if switch.kind != Kind.TOPIC or value in (None, current.get(switch)):
            continue
        if switch.topic not in required:
            problems[switch.topic] = "is not one of your topics"
        elif required[switch.topic] and not value:
            problems[switch.topic] = "is required, so it cannot be turned off"
    if problems:
        raise Invalid.of(Problem(f"topics.{key}", problem) for key, problem in problems.items())
