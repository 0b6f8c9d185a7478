"""Fills in a short message, such as an SMS, from its template. Unlike an email, it is stored as it was rendered."""

from typing import ClassVar, NamedTuple, cast

from django.utils import timezone
from rest_framework.exceptions import ValidationError
from rest_framework.fields import CharField

from content.fields import TemplateName, Variables
from content.library import template_called
from content.models import Template
from content.rendering import render_channel, variables_as_text
from content.subscribers import encode_subscriber
from jobs.channels import CHANNELS, Caller
from jobs.options import Options
from notifykit.core.api.fields import Fields, built, problems_in
from notifykit.core.budget import Budget
from notifykit.core.errors import Invalid, truncate
from notifykit.core.locales import LocaleField
from recipients.audience import Audience, AudienceFields, audience_of
from recipients.models import Subscriber

SMALLER_BATCHES = "Send at most {fitting:,} of these messages in a batch, or make the template's loops shorter"


class MessageFields(Options, AudienceFields):
    """The base of such a channel's schema. A template may give the fields in `parts`, and one of `needed` is."""

    parts: ClassVar[tuple[str, ...]]
    needed: ClassVar[tuple[str, ...]]

    template = TemplateName(required=False, help_text="A stored template that has this channel's parts.")
    variables = Variables(required=False, help_text="An object of the template's variables.")
    locale = LocaleField(required=False, help_text="The reader's, such as `de-CH`. By default, the subscriber's.")

    def validate(self, attrs: Fields) -> Fields:
        if "template" in attrs:
            if given := [part for part in self.parts if part in attrs]:
                raise ValidationError(dict.fromkeys(given, "comes from the template, so leave it out"))
        elif given := [name for name in ("variables", "locale") if name in attrs]:
            raise ValidationError(dict.fromkeys(given, "needs template too"))
        elif not any(part in attrs for part in self.needed):
            first, *others = (*self.needed, "template")
            raise ValidationError({first: f"is required, unless {' or '.join(others)} is given"})
        return super().validate(attrs)


def schemas_with_parts() -> dict[str, type[MessageFields]]:
    """Return the schema of each channel, other than email, that a template can have parts for."""
    return {name: channel.schema for name, channel in CHANNELS.items() if issubclass(channel.schema, MessageFields)}


class Composed(NamedTuple):
    """A request's fields with its template's parts, and in `audience` the arguments of a `PersonalMessage`."""

    fields: Fields
    subscriber: Subscriber | None
    audience: Fields


class Composer:
    """Completes the messages of one request on one channel, and looks up each template and topic once."""

    def __init__(self, caller: Caller, channel: str) -> None:
        self.tenant, self.channel = caller.tenant, channel
        self.audience = Audience(caller.tenant)
        self.budget = Budget(item="message", field="template", advice=SMALLER_BATCHES)
        self.now = timezone.now().replace(microsecond=0)
        self.templates: dict[str, Template] = {}

    def compose(self, fields: Fields) -> Composed:
        """Complete a message. Our own code may add `shorten` to its fields, to cut a text that comes out too long."""
        topic, subscriber = self.audience.topic(fields), self.audience.subscriber(fields)
        if "template" in fields:
            with self.budget.next_item():
                parts = self.rendered(fields, subscriber)
                parts = shortened(self.channel, parts) if fields.get("shorten") else parts
                fields = fields | checked_parts(self.channel, parts)
        return Composed(fields, subscriber, audience_of(fields, topic, subscriber))

    def rendered(self, fields: Fields, subscriber: Subscriber | None) -> dict[str, str]:
        name = fields["template"]
        if name not in self.templates:
            self.templates[name] = template_called(self.tenant, name)
        return render_channel(
            self.templates[name],
            self.channel,
            variables_as_text(fields.get("variables")),
            max(self.now, fields.get("sendAt") or self.now),
            fields.get("locale") or (subscriber.locale if subscriber else ""),
            subscriber=encode_subscriber(subscriber) if subscriber else "",
            time_zone=subscriber.time_zone if subscriber else "",
        )


def preview_parts(
    template: Template, channel: str, variables: object, locale: str, *, subscriber: str = "", time_zone: str = ""
) -> Fields:
    """Return a channel's parts as a send now would make them, with what the channel says about them."""
    text, now = variables_as_text(variables), timezone.now()
    rendered = render_channel(template, channel, text, now, locale, subscriber=subscriber, time_zone=time_zone)
    parts = checked_parts(channel, rendered)
    return dict.fromkeys(schemas_with_parts()[channel].parts) | parts | CHANNELS[channel].describe_parts(parts)


def shortened(channel: str, rendered: dict[str, str]) -> dict[str, str]:
    schema = schemas_with_parts()[channel]
    limits = {part: cast(CharField, built(schema).fields[part]).max_length for part in schema.needed}
    return {part: truncate(text, limit) if (limit := limits.get(part)) else text for part, text in rendered.items()}


def checked_parts(channel: str, rendered: dict[str, str]) -> Fields:
    """Return rendered parts as the channel's schema reads them, less the empty ones. Raise for one that it refuses."""
    schema = schemas_with_parts()[channel]
    parts: Fields = {}
    if not any(rendered.get(part) for part in schema.needed):
        raise Invalid(f"would leave the {channel} message empty", field="variables")
    for part, text in rendered.items():
        try:
            parts |= {part: built(schema).fields[part].run_validation(text)} if text else {}
        except ValidationError as error:
            problem = next(problems_in(error.detail)).message
            raise Invalid(f"once it is filled in, its {channel}.{part} {problem}", field="template") from None
    return parts
