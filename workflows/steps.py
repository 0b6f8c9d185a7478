"""The types of step, their fields and their limits."""

import re
from datetime import time
from typing import Any

from rest_framework.exceptions import ValidationError

from content.fields import TemplateName
from jobs.channels import CHANNELS
from jobs.models import EVENT_TYPE_LENGTH
from jobs.options import MetadataField, SensitiveField
from notifykit.core.api.fields import (
    BoundedListField,
    Fields,
    KeywordField,
    Schema,
    SingleLineField,
    StrictBooleanField,
    StrictIntegerField,
    built,
)
from notifykit.core.api.parsing import RawJson
from recipients.channel import personal_channels
from webhooks.endpoints.schema import ConsumerField, check_published_name
from workflows.models import STEP_ID_LENGTH

MAX_STEPS = 50
MAX_WAIT_DAYS = 365
MAX_WAIT_SECONDS = MAX_WAIT_DAYS * 86400
MAX_DIGEST_ITEMS = 1000
MAX_DIGEST_BYTES = 256 * 1024
MAX_THROTTLE_COUNT = 1000

EVENT, DELAY, DIGEST, THROTTLE, WAIT = "event", "delay", "digest", "throttle", "wait"
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
DAYS = tuple(day[:3] for day in WEEKDAYS)
STEP_ID = re.compile(rf"[A-Za-z][\w-]{{0,{STEP_ID_LENGTH - 1}}}", re.ASCII)
PATH = re.compile(r"[\w-]+(\.[\w-]+)+")

# The fields of a send that a step cannot have, and why.
NOT_FOR_STEPS = {
    **dict.fromkeys(("subscriber", "to", "url", "token", "subscription"), "comes from the trigger's subscriber"),
    **dict.fromkeys(("subject", "body", "html", "text"), "comes from the template"),
    **dict.fromkeys(("idempotencyKey", "orderingKey", "messageId"), "would be the same for every person"),
    "variables": "is not needed: the template reads the trigger's data",
    "sendAt": "is not for a step; put a delay before it",
    "expiresAt": "is not for a step; use expiresIn",
}


class StepIdField(SingleLineField):
    def to_internal_value(self, data: object) -> str:
        if not STEP_ID.fullmatch(step_id := super().to_internal_value(data)):
            characters = "ASCII letters, digits, dashes or underscores"
            raise ValidationError(f"must be 1 to {STEP_ID_LENGTH} {characters}, and start with a letter")
        return step_id


class SecondsField(StrictIntegerField):
    def __init__(self, **options: Any) -> None:
        super().__init__(min_value=1, max_value=MAX_WAIT_SECONDS, **options)


class PathField(SingleLineField):
    def __init__(self, help_text: str) -> None:
        super().__init__(max_length=200, required=False, help_text=help_text)

    def to_internal_value(self, data: object) -> str:
        if not PATH.fullmatch(path := super().to_internal_value(data)):
            raise ValidationError(f"{path[:100]} is not a path: write names joined by dots, such as data.threadId")
        return path


class ClockField(SingleLineField):
    def to_internal_value(self, data: object) -> str:
        found = re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)", super().to_internal_value(data), re.ASCII)
        if not found:
            raise ValidationError("must be a time of day from 00:00 to 23:59")
        return f"{time(int(found[1]), int(found[2])):%H:%M}"


class DayField(KeywordField):
    def to_internal_value(self, data: object) -> str:
        is_whole_name = isinstance(data, str) and data[:20].lower() in WEEKDAYS
        return super().to_internal_value(str(data)[:3] if is_whole_name else data)


class StepFields(Schema):
    id = StepIdField(help_text="Its name within the workflow. Conditions, open digests and counts go by it.")

    def get_fields(self) -> dict[str, Any]:
        help_text = "A Liquid condition, such as `steps.bell.read == false`. The step is skipped unless it is true."
        return {**super().get_fields(), "if": SingleLineField(max_length=1000, required=False, help_text=help_text)}


class EventStep(StepFields):
    eventType = SingleLineField(max_length=EVENT_TYPE_LENGTH, help_text="Endpoints that subscribe to it get the run.")
    consumer = ConsumerField()
    sensitive = SensitiveField()
    metadata = MetadataField()

    example = {"id": "tell-crm", "eventType": "onboarding.finished"}

    def validate_eventType(self, name: str) -> str:
        return check_published_name(name)


class TimedStep(StepFields):
    ways = ("seconds", "at")

    seconds = SecondsField(required=False)
    at = ClockField(required=False, help_text="The next time that the person's clock shows this, such as `09:00`.")
    days = BoundedListField(
        DayField(DAYS), max_length=7, allow_empty=False, required=False, help_text="For `at`. By default, every day."
    )

    def validate(self, attrs: Fields) -> Fields:
        given = [way for way in self.ways if way in attrs]
        if not given:
            raise ValidationError({"seconds": f"is required, unless {' or '.join(self.ways[1:])} is given"})
        if len(given) > 1:
            raise ValidationError({given[1]: f"cannot be given with {given[0]}"})
        if "days" in attrs and "at" not in attrs:
            raise ValidationError({"days": "needs at too"})
        return attrs


class DelayStep(TimedStep):
    ways = ("seconds", "at", "until")  # type: ignore[assignment]

    until = PathField("The path to an ISO 8601 time in the trigger's data, such as `data.startsAt`.")

    example = {"id": "next-day", "seconds": 86400}


class DigestStep(TimedStep):
    key = PathField("A path, such as `data.threadId`. Each of its values has a digest of its own.")
    maxItems = StrictIntegerField(
        min_value=1, max_value=MAX_DIGEST_ITEMS, required=False, help_text="It closes early with this many."
    )
    firstAtOnce = StrictBooleanField(required=False, help_text="The run that opens it goes on at once, by itself.")

    example = {"id": "gather", "seconds": 600, "key": "data.threadId"}


class ThrottleStep(StepFields):
    count = StrictIntegerField(min_value=1, max_value=MAX_THROTTLE_COUNT, help_text="How many runs pass in `seconds`.")
    seconds = SecondsField()
    key = PathField("A path, such as `data.alertId`. Each of its values is counted by itself.")

    example = {"id": "at-most-three", "count": 3, "seconds": 3600}


class WaitStep(StepFields):
    step = StepIdField(help_text="The id of an earlier step that sends.")
    seconds = SecondsField(help_text="The longest that it waits.")
    cancelUnsent = StrictBooleanField(required=False, help_text="A timeout cancels that message if it has not left.")

    example = {"id": "arrived", "step": "push", "for": "delivered", "seconds": 30}

    def get_fields(self) -> dict[str, Any]:
        return {**super().get_fields(), "for": KeywordField(["delivered", "read"])}


def sending_schema(channel: str) -> type[Schema]:
    """Return the schema of a step that sends on a channel: a template, and the channel's options."""
    schema: Any = CHANNELS[channel].schema
    left_out = NOT_FOR_STEPS | dict.fromkeys(getattr(schema, "parts", ()), "comes from the template")

    class SendingStep(StepFields, schema):  # type: ignore[misc]
        example = {"id": channel, "template": "comment"}

        def get_fields(self) -> dict[str, Any]:
            options = {name: field for name, field in super().get_fields().items() if name not in left_out}
            template = TemplateName(help_text="It is read when the step runs.")
            lifetime = SecondsField(required=False, help_text="Its job expires if it has not left in this long.")
            return options | {"template": template, "expiresIn": lifetime}

        def explain_unknown(self, name: str) -> str:
            return left_out.get(name) or super().explain_unknown(name)

        def validate(self, attrs: Fields) -> Fields:
            super().validate(attrs | {"subscriber": "anyone"})
            return attrs

    SendingStep.__name__ = f"{channel.capitalize()}Step"
    return SendingStep


CHANNEL_STEPS = {channel: sending_schema(channel) for channel in personal_channels()}
SENDING_STEPS: dict[str, type[Schema]] = {**CHANNEL_STEPS, EVENT: EventStep}
SCHEMAS: dict[str, type[Schema]] = {
    **SENDING_STEPS,
    DELAY: DelayStep,
    DIGEST: DigestStep,
    THROTTLE: ThrottleStep,
    WAIT: WaitStep,
}


def as_stored(step: Fields) -> Fields:
    return {name: value.text if isinstance(value, RawJson) else value for name, value in step.items()}


def as_given(stored: Fields) -> Fields:
    """Return a stored step as the API takes it, with its fields in a readable order."""
    schema = SCHEMAS[stored["type"]]
    names = dict.fromkeys(["id", "type", "template", *built(schema).fields])
    raw = schema.layout().raw
    return {name: RawJson(stored[name]) if name in raw else stored[name] for name in names if name in stored}


def without_type(step: Fields) -> Fields:
    return {name: value for name, value in step.items() if name != "type"}
