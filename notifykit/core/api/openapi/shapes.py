"""Serializers and their fields, as JSON Schema."""

import re
from typing import Any

from drf_spectacular.openapi import AutoSchema
from drf_spectacular.plumbing import ResolvedComponent, append_meta

from notifykit.core.api.fields import Fields, Schema
from notifykit.core.api.openapi.calls import Variants
from notifykit.core.api.openapi.examples import EXAMPLES

MAILBOX = {"type": "string", "description": "`ada@example.com` or `Ada <ada@example.com>`."}
HEADERS = {"type": "object", "additionalProperties": {"type": ["string", "null"]}, "maxProperties": 50}

# The fields that say too little of themselves. By name, because the core imports no app.
CUSTOM_FIELDS: dict[str, Fields] = {
    "notifykit.core.api.fields.RawJsonField": {
        "type": ["object", "array"],
        "description": "Arrives with its key order and every digit kept. At most 256 KB and 64 levels.",
    },
    "content.fields.Variables": {"type": "object", "description": "Numbers keep their digits. At most 256 KB."},
    "jobs.options.PriorityField": {
        "type": ["integer", "string"],
        "enum": [1, 5, 10, "critical", "normal", "low"],
    },
    "emails.fields.MailboxField": MAILBOX,
    "emails.fields.Headers": HEADERS,
    "webhooks.schema.Headers": {**HEADERS, "description": "Their values are kept as secrets."},
    "webhooks.schema.Url": {"type": "string", "maxLength": 8000, "description": "HTTPS, to a public address."},
}


def name_of(field: object) -> str:
    return f"{type(field).__module__}.{type(field).__name__}"


def or_null(schema: Fields) -> Fields:
    schema = {**schema, "enum": [*schema["enum"], None]} if "enum" in schema else schema
    return append_meta(schema, {"nullable": True})


class Shapes(AutoSchema):
    def get_serializer_name(self, serializer: Any, direction: Any) -> str:
        return re.sub("(Serializer|Shape|Fields|Request)$", "", type(serializer).__name__)

    def schema_of(self, field: Any, direction: str) -> Fields:
        return self._map_serializer_field(field, direction)

    def _map_serializer_field(self, field: Any, direction: Any, bypass_extensions: bool = False) -> Fields:
        if isinstance(field, Variants):
            return self.union_of(field)
        if name_of(field) in CUSTOM_FIELDS:
            return append_meta(CUSTOM_FIELDS[name_of(field)], self._get_serializer_field_meta(field, direction))  # type: ignore[no-untyped-call]
        schema: Fields = super()._map_serializer_field(field, direction, bypass_extensions)  # type: ignore[no-untyped-call]
        schema.pop("x-spec-enum-id", None)
        if "enum" in schema and schema.get("default") == "":
            del schema["default"]
        if hasattr(field, "most"):
            schema |= {"minItems": int(not field.allow_empty), "maxItems": field.most}
        return {"oneOf": [schema["items"], schema]} if name_of(field) == "emails.fields.Mailboxes" else schema

    def _map_response_type_hint(self, method: Any) -> Any:
        if hasattr(method, "shown_as"):
            return self.schema_of(method.shown_as, "response")
        return super()._map_response_type_hint(method)  # type: ignore[no-untyped-call]

    def _map_basic_serializer(self, serializer: Any, direction: Any) -> Fields:
        schema: Fields = super()._map_basic_serializer(serializer, direction)  # type: ignore[no-untyped-call]
        if isinstance(serializer, Schema) and direction == "request":
            schema["additionalProperties"] = False
            schema["properties"] = {
                name: one if name in schema.get("required", ()) else or_null(one)
                for name, one in schema.get("properties", {}).items()
            }
        if example := EXAMPLES.get(self._get_serializer_name(serializer, direction)):
            schema["examples"] = [example]
        return schema

    def union_of(self, variants: Variants) -> Fields:
        options = {tag: self.variant(variants, tag, schema()) for tag, schema in variants.schemas().items()}
        if variants.partial:
            return {"anyOf": list(options.values())}
        mapping = {tag: option["$ref"] for tag, option in options.items()}
        return {"oneOf": list(options.values()), "discriminator": {"propertyName": "type", "mapping": mapping}}

    def variant(self, variants: Variants, tag: str, serializer: Schema) -> Fields:
        schema = self._map_basic_serializer(serializer, "request")
        schema["properties"] = {"type": {"type": "string", "enum": [tag]}, **schema["properties"]}
        schema["examples"] = [{"type": tag, **example} for example in schema.get("examples", ())]
        required = ["type", *schema.pop("required", ())]
        if variants.partial:
            schema["properties"] |= {name: or_null(schema["properties"][name]) for name in required}
        else:
            schema["required"] = required
        name = self.get_serializer_name(serializer, "request") + variants.name
        component = ResolvedComponent(name, ResolvedComponent.SCHEMA, schema, name)  # type: ignore[no-untyped-call]
        self.registry.register_on_missing(component)
        return component.ref
