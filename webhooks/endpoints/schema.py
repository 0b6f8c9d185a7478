"""The fields of the requests about endpoints and events."""

import re
from collections.abc import Mapping
from typing import Any

from rest_framework import serializers
from rest_framework.exceptions import ValidationError

from jobs.channels import CHANNELS
from jobs.models import CONSUMER_LENGTH, EVENT_TYPE_LENGTH
from jobs.options import MetadataField, SensitiveField
from notifykit.core.api.fields import (
    AwareDateTimeField,
    Fields,
    RawJsonField,
    Schema,
    SingleLineField,
    StrictBooleanField,
)
from notifykit.core.api.pagination import PageQuery
from notifykit.core.rates import RateLimitFields
from webhooks.models import DESCRIPTION_LENGTH
from webhooks.schema import Headers, Url

MAX_EVENT_TYPES = 100
FAILING, RECOVERED, DISABLED = "endpoint.failing", "endpoint.recovered", "endpoint.disabled"
WORD = r"[A-Za-z0-9_:/-]+"
NAME = re.compile(rf"{WORD}(\.{WORD})*")
PATTERN = re.compile(rf"({WORD}|\*)(\.({WORD}|\*))*")
NAME_RULE = "must be words of ASCII letters, digits, _, -, : or /, joined by dots, such as order.paid"
TEST_EVENT = "endpoint.test"


def status_events() -> list[str]:
    """Return the names of the events that NotifyKit itself sends, about a tenant's jobs and endpoints."""
    of_channels = [f"{channel.name}.{kind}" for channel in CHANNELS.values() for kind in channel.event_types]
    return ["job.completed", "job.failed", *of_channels, FAILING, RECOVERED, DISABLED]


def check_published_name(name: str) -> str:
    """Return the type of an event that a tenant publishes, or raise `ValidationError`."""
    if not NAME.fullmatch(name):
        raise ValidationError(NAME_RULE)
    if name.lower() in status_events():
        raise ValidationError("is the name of a status event, which only NotifyKit may send")
    return name


class EventPattern(SingleLineField):
    def to_internal_value(self, data: object) -> str:
        pattern = super().to_internal_value(data)
        if not PATTERN.fullmatch(pattern):
            raise ValidationError(f"{NAME_RULE}; a * may stand in place of a word, as in order.*")
        return pattern


class EventTypes(serializers.ListField):
    default_error_messages = {"empty": "must not be empty", "not_a_list": "must be a list"}

    def __init__(self, **options: Any) -> None:
        super().__init__(child=EventPattern(max_length=200), allow_empty=False, **options)

    def to_internal_value(self, data: Any) -> list[str]:
        if isinstance(data, list) and len(data) > MAX_EVENT_TYPES:
            raise ValidationError(f"must be at most {MAX_EVENT_TYPES}")
        return list(dict.fromkeys(super().to_internal_value(data)))


class ConsumerField(SingleLineField):
    def __init__(self, *, required: bool = False) -> None:
        super().__init__(max_length=CONSUMER_LENGTH, required=required)


class EndpointOptions(Schema):
    description = SingleLineField(max_length=DESCRIPTION_LENGTH, required=False, allow_blank=True)
    headers = Headers(required=False, help_text="Sent with each request. Their values are kept as secrets.")
    rateLimit = RateLimitFields(required=False)


class NewEndpoint(EndpointOptions):
    url = Url()
    eventTypes = EventTypes()
    consumer = ConsumerField()
    secret = SingleLineField(max_length=200, required=False)

    example = {"url": "https://partner.example/hooks", "eventTypes": ["order.*"], "consumer": "shop-17"}


class EndpointChange(EndpointOptions):
    """`headers` replaces them all, and a masked value keeps its own. `null` removes `description` or `rateLimit`."""

    url = Url(required=False)
    eventTypes = EventTypes(required=False)
    enabled = StrictBooleanField(required=False)

    example = {"enabled": False}

    def to_internal_value(self, data: object) -> Fields:
        fields = super().to_internal_value(data)
        given = data if isinstance(data, Mapping) else {}
        removed: Fields = {name: empty for name, empty in (("description", ""), ("rateLimit", None)) if name in given}
        return removed | fields


class TestEvent(Schema):
    eventType = SingleLineField(
        max_length=EVENT_TYPE_LENGTH, required=False, help_text="A type in the catalogue, whose example is sent."
    )

    example = {}


class EndpointQuery(PageQuery):
    consumer = ConsumerField()


class ReplayRequest(Schema):
    since = AwareDateTimeField()

    example = {"since": "2027-01-05T00:00:00Z"}


class EventRequest(Schema):
    type = SingleLineField(max_length=EVENT_TYPE_LENGTH)
    data = RawJsonField()  # type: ignore[assignment]
    consumer = ConsumerField()
    orderingKey = SingleLineField(max_length=255, required=False, trim_whitespace=False)
    sensitive = SensitiveField()
    metadata = MetadataField("Your own labels for each of its jobs. No endpoint is sent them with the event.")

    example = {"type": "order.paid", "data": {"order": 1042}, "consumer": "shop-17"}

    def validate_type(self, name: str) -> str:
        return check_published_name(name)
