"""Teach drf-spectacular this API's conventions. Importing it costs 4 MB, so that waits until the document is wanted."""

import inspect
import re
from typing import Any

from drf_spectacular.extensions import OpenApiSerializerFieldExtension
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.utils import Direction

from notifykit.core.api.fields import Fields, LateSchemaField, RawJsonField, Schema, TextField
from notifykit.core.api.openapi import EMPTY_BODY, base_name
from notifykit.core.api.parsing import MAX_DEPTH


def build_document() -> Fields:
    document: Fields = ApiGenerator().get_schema(public=True)  # type: ignore[no-untyped-call]
    return document


class ApiGenerator(SchemaGenerator):
    def create_view(self, callback: Any, method: str, request: Any = None) -> Any:
        """Return the view, with `ApiSchema` behind the `ViewSchema` that `extend_schema` has built for it."""
        view = super().create_view(callback, method, request)  # type: ignore[no-untyped-call]
        view.schema = type("CompleteSchema", (view.schema.__class__, ApiSchema), {})()
        return view


class ApiSchema(AutoSchema):
    """Generated clients depend on the operation ids and component names that this derives."""

    def get_operation_id(self) -> str:
        """Return the summary without its articles, such as `get_job` for "Get a job"."""
        words = re.findall(r"\w+", (self.get_summary() or f"{self.method} {self.path}").lower())
        return "_".join(word for word in words if word not in ("a", "an", "the", "one"))

    def get_tags(self) -> list[str]:
        return [tag.capitalize() for tag in super().get_tags()]

    def get_serializer_name(self, serializer: Any, direction: Direction) -> str:
        return base_name(type(serializer)) + ("Request" if direction == "request" else "")

    def get_operation(self, *args: Any, **kwargs: Any) -> Fields | None:
        """Mark plain and tagged bodies as required. The library does so only for a serializer's required fields."""
        operation = super().get_operation(*args, **kwargs)
        if operation and "requestBody" in operation:
            body = self.get_request_serializer()
            if (isinstance(body, dict) and body != EMPTY_BODY) or getattr(body, "resource_type_field_name", None):
                operation["requestBody"]["required"] = True
        if operation and self.method == "DELETE" and (schema := getattr(self.view, "delete_schema", None)):
            content = {"application/json": {"schema": self.resolve_serializer(schema, "request").ref}}
            operation["requestBody"] = {"required": True, "content": content}  # The library gives a DELETE none.
        return operation

    def resolve_serializer(self, serializer: Any, direction: Direction, bypass_extensions: bool = False) -> Any:
        """Add a serializer's own `example`, and the rules of a `Schema`: no unknown fields, and null for absent."""
        serializer = serializer() if inspect.isclass(serializer) else serializer
        if isinstance(serializer, Schema):
            for field in serializer.fields.values():
                field.allow_null = not field.required
        component = super().resolve_serializer(serializer, direction, bypass_extensions)
        if schema := component.schema:
            if isinstance(serializer, Schema):
                schema["additionalProperties"] = False
            if example := vars(type(serializer)).get("example"):
                schema["examples"] = [example]
            if "oneOf" in schema and "discriminator" not in schema:  # With no tag, a value may fit several.
                schema["anyOf"] = schema.pop("oneOf")
        return component


class TextFieldExtension(OpenApiSerializerFieldExtension):  # type: ignore[no-untyped-call]
    target_class = TextField
    match_subclasses = True

    def map_serializer_field(self, auto_schema: object, direction: str) -> Fields:
        return {"type": "string"} if self.target.allow_blank else {"type": "string", "minLength": 1}


class RawJsonFieldExtension(OpenApiSerializerFieldExtension):  # type: ignore[no-untyped-call]
    target_class = RawJsonField
    match_subclasses = True

    def map_serializer_field(self, auto_schema: object, direction: str) -> Fields:
        limits = f"At most {self.target.max_bytes // 1024} KB and {MAX_DEPTH} levels."
        return {
            "type": ["object", "array"],
            "description": f"Arrives with its key order and every digit kept. {limits}",
        }


class LateSchemaFieldExtension(OpenApiSerializerFieldExtension):  # type: ignore[no-untyped-call]
    target_class = LateSchemaField
    match_subclasses = True

    def map_serializer_field(self, auto_schema: AutoSchema, direction: Direction) -> Fields:
        schema: Fields = self.target.json_schema()
        return schema
