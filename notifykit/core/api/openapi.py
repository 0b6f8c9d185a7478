"""What views need to describe themselves with `extend_schema`, and the views that serve the API reference."""

import inspect
import json
import re
from collections.abc import Mapping
from functools import cache
from threading import Lock
from typing import Any, ClassVar

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe
from drf_spectacular.utils import extend_schema_serializer, inline_serializer
from rest_framework import serializers
from rest_framework.schemas.inspectors import ViewInspector

from notifykit.core.api.envelope import error_response
from notifykit.core.api.fields import KeywordField, Schema
from notifykit.core.errors import MethodNotAllowed

EMPTY_BODY = {"application/json": {"type": "object", "additionalProperties": False}}
SIGNED_BODY = {"application/json": {"description": "As its sender writes and signs it."}}
SIGNED_RESPONSES = {200: inline_serializer("Received", {"received": serializers.BooleanField()}), 401: None, 503: None}

build_lock = Lock()


class ViewSchema(ViewInspector):
    """The base that `extend_schema` subclasses. It stands in for the generator's far heavier `AutoSchema`."""

    view: Any
    method: str
    method_mapping: ClassVar[dict[str, str]] = {}  # A viewset's actions. This API has none.

    def get_description(self) -> str:  # type: ignore[override]
        return inspect.cleandoc(getattr(self.view, self.method.lower()).__doc__ or "")


def schemas_by_type(suffix: str, schemas: Mapping[str, type[Schema]], *mixins: type[Schema]) -> dict[str, Any]:
    """Return each schema with a `type` field that holds its key, for a `PolymorphicProxySerializer`."""
    tagged = {}
    for tag, schema in schemas.items():
        type_field = type("TypeField", (Schema,), {"type": KeywordField([tag])})
        example = schema.example and {"type": tag, **schema.example}
        subclass = type(schema.__name__, (type_field, schema, *mixins), {"example": example})
        tagged[tag] = extend_schema_serializer(component_name=base_name(schema) + suffix)(subclass)
    return tagged


def base_name(serializer: type) -> str:
    return re.sub("(Serializer|Fields|Request)$", "", serializer.__name__)


def document(request: HttpRequest) -> HttpResponse:
    if request.method not in ("GET", "HEAD"):
        return error_response(MethodNotAllowed("This path takes only GET, HEAD"))
    with build_lock:  # The generator keeps global state.
        return HttpResponse(document_as_json(), content_type="application/json")


@require_safe
def reference(request: HttpRequest) -> HttpResponse:
    return render(request, "openapi/reference.html")


@cache
def document_as_json() -> bytes:
    from notifykit.core.api.openapi_generator import build_document  # Late, so that other requests never pay for it.

    return json.dumps(build_document()).encode()
