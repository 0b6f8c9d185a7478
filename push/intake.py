"""Turns a sending request into a push, and says which destination it waits at."""

import hashlib
import re
from collections.abc import Collection
from dataclasses import replace
from uuid import UUID

from drf_spectacular.utils import extend_schema_field
from rest_framework.exceptions import ValidationError

from content.composing import Composer, MessageFields
from jobs.channels import Caller, Message
from jobs.models import DESTINATION_LENGTH
from notifykit.core.api.fields import Fields, LinkField, RawJsonField, SingleLineField, TextField
from notifykit.core.api.parsing import RawJson
from notifykit.core.errors import Invalid
from providers.routing import ProviderOptions, Routes, for_engine
from push.devices import devices_of
from push.message import CHANNEL, Push, compact, members
from push.targets import FCM, WEBPUSH, TargetFields, reachable_target_in
from recipients.audience import check_one_address, no_address
from recipients.message import as_title

MAX_BROWSER_BYTES = 3993  # 4,096 once it is encrypted.
MAX_APP_BYTES = 4096
RESERVED_KEY = re.compile(r"from|notification|message_type|collapse_key|(google|gcm)\..*", re.DOTALL)
AND = "+"  # Joins the destinations of a push whose devices are at several.


@extend_schema_field({"type": "object", "description": "For your app or service worker. Numbers keep their digits."})
class DataField(RawJsonField):
    def to_internal_value(self, data: object) -> RawJson:
        raw = RawJson(compact(data)) if isinstance(data, dict) else data
        if not (isinstance(raw, RawJson) and raw.text.startswith("{")):
            raise ValidationError("must be a JSON object")
        if len(raw.text) > MAX_APP_BYTES:
            raise ValidationError(f"is too large: a whole push must fit in {MAX_BROWSER_BYTES:,} bytes")
        for name, value in members(raw.text):
            if re.search("[\ud800-\udfff]", name + value):
                raise ValidationError("must not contain half of a surrogate pair")
            if RESERVED_KEY.fullmatch(name):
                raise ValidationError(f"cannot have the key {name}, which FCM keeps for itself")
        return raw


class PushFields(MessageFields, ProviderOptions, TargetFields):
    parts, needed = ("title", "body", "url"), ("title", "body")

    title = SingleLineField(max_length=200, required=False)
    body = TextField(max_length=2000, required=False)
    url = LinkField(required=False)
    data = DataField(required=False)  # type: ignore[assignment]
    collapseKey = SingleLineField(max_length=64, required=False, help_text="It replaces an earlier push with this key.")

    example = {"subscriber": "user-42", "title": "Kim replied", "body": "See you there."}

    def validate_collapseKey(self, key: str) -> str:
        if not re.fullmatch(r"[ -~]+", key):
            raise ValidationError("must be ASCII, because it travels in a header")
        return key

    def validate(self, attrs: Fields) -> Fields:
        check_one_address(attrs, "token", "subscription")
        return super().validate(attrs)


class Intake:
    """Makes the pushes of one request."""

    def __init__(self, caller: Caller) -> None:
        self.caller = caller
        self.routes, self.composer = Routes(caller.tenant.id, CHANNEL), Composer(caller, CHANNEL)

    def message(self, given: Fields) -> Message:
        pinned = self.routes.choose(self.caller, given)
        fields, subscriber, audience = self.composer.compose(given)
        if subscriber:  # Their tokens are read at each try, so that a device that they lose meanwhile gets nothing.
            services, secret = {device.address: device.service for device in devices_of([subscriber.id])}, b""
            if not services:
                raise no_address("device")
        else:
            target = reachable_target_in(fields)
            services, secret = {target.address: target.service}, target.to_text().encode()
        self.require_provider(pinned, {WEBPUSH if service else FCM for service in services.values()})
        push = Push(
            devices=tuple(services),
            **{part: fields.get(part, "") for part in PushFields.parts},
            data=fields["data"].text if "data" in fields else "",
            collapse_key=fields.get("collapseKey", ""),
            pinned=pinned,
            **audience,
        )
        check_content(push)
        message = for_engine(push)
        return replace(
            message,
            destination=joined({service or message.destination for service in services.values()}),
            path=",".join(services) if any(services.values()) else "",
            private=as_title(push.title or push.body),
            secret=secret,
        )

    def require_provider(self, pinned: tuple[str, ...], types: set[str]) -> None:
        if self.caller.test or self.caller.tenant.allowlist is not None:  # It may need none.
            return
        if types.isdisjoint(provider.type for provider in self.routes.named(pinned)):
            advice = "Name one of that type" if pinned else "Add one with POST /api/v1/providers"
            message = f"This push needs a {' or '.join(sorted(types))} provider. {advice}"
            raise Invalid(message, field="provider" if pinned else "", code="no_provider")


def joined(destinations: Collection[str]) -> str:
    """Return one destination for these. Each push service is its own, so that one that hangs holds up no other."""
    text = AND.join(sorted(destinations))
    if len(text) <= DESTINATION_LENGTH:
        return text
    return f"{len(destinations)}-services{AND}{hashlib.sha256(text.encode()).hexdigest()[:16]}"


def check_content(push: Push) -> None:
    """Raise unless both types of device can take it, so that a push is never valid for only some people."""
    if push.url and "url" in dict(members(push.data)):
        raise Invalid("cannot have the key url, because an app finds the push's own url there", field="data")
    for size, limit, service in (
        (len(push.for_browser(UUID(int=0))), MAX_BROWSER_BYTES, "Web Push"),
        (len(compact(push.for_app()).encode()), MAX_APP_BYTES, "FCM"),
    ):
        if size > limit:
            message = f"The title, body, url and data make {size:,} bytes, and {service} takes at most {limit:,}"
            raise Invalid(message, code="too_large")
