"""Teach drf-spectacular this API's conventions. Importing it costs 4 MB, so that waits until the document is wanted."""

import inspect
import json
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
    spell_out_free_forms(document)
    return document


def spell_out_free_forms(node: object) -> None:
    """Say that an object or an array with no stated content holds anything. Generators take it to hold nothing."""
    if isinstance(node, list):
        for item in node:
            spell_out_free_forms(item)
    elif isinstance(node, dict):
        types = node["type"] if isinstance(node.get("type"), list) else [node.get("type")]
        if "object" in types and "properties" not in node:
            node.setdefault("additionalProperties", True)
        if "array" in types:
            node.setdefault("items", {})
        for keyword, value in node.items():
            if keyword not in ("example", "examples"):
                spell_out_free_forms(list(value.values()) if keyword == "properties" else value)


def describe_default(field: Fields) -> None:
    """Move a field's default into its description. openapi-typescript makes a field with a `default` required."""
    if "default" in field:
        default = json.dumps(field.pop("default")).strip('"')
        field["description"] = f"{field.get('description', '')} By default `{default}`.".strip()


def add_query_to_form(operation: Fields) -> None:
    """List an upload's query parameters among the fields of its form, which takes them too."""
    if form := operation["requestBody"]["content"].get("multipart/form-data"):
        query = [parameter for parameter in operation.get("parameters", []) if parameter["in"] == "query"]
        fields = {each["name"]: {**each["schema"], "description": each.get("description", "")} for each in query}
        for field in fields.values():
            describe_default(field)
        form["schema"] = {**form["schema"], "properties": form["schema"]["properties"] | fields}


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
            add_query_to_form(operation)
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
                for described in schema.get("properties", {}).values():
                    describe_default(described)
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
