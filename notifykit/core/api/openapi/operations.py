"""Turns a `documented` method into an operation, adding all that the calls have in common."""

import inspect
import re
from typing import Any

from drf_spectacular.drainage import error

from notifykit.core.api.fields import Fields
from notifykit.core.api.openapi import envelopes
from notifykit.core.api.openapi.calls import Call, Media, Page, Variants
from notifykit.core.api.openapi.shapes import Shapes
from notifykit.core.api.openapi.topics import PATH_PARAMETERS, tag_for

IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "Makes it safe to repeat: for 14 days, the same request gets the first reply, and another gets 409.",
    "schema": {"type": "string", "maxLength": 255},
}
REPLAYED = {
    "description": "Present when this is the reply to an earlier request with the same `Idempotency-Key`.",
    "schema": {"type": "string", "enum": ["true"]},
}
PREFER = {
    "name": "Prefer",
    "in": "header",
    "description": "With `respond-async`, the work is done in the background, and the reply is a 202 with its URL.",
    "schema": {"type": "string", "examples": ["respond-async"]},
}
ASYNC_IDEMPOTENCY_KEY = {
    **IDEMPOTENCY_KEY,
    "description": "With `respond-async`: while its operation is kept, the same request gets it, and another gets 409.",
}
ASYNC_HEADERS = {
    "Location": {"description": "With `respond-async`: the operation's URL.", "schema": {"type": "string"}},
    "Preference-Applied": {"schema": {"type": "string", "enum": ["respond-async"]}},
    "Idempotent-Replayed": REPLAYED,
}


class Operation(Shapes):
    @property
    def handler(self) -> Any:
        return getattr(self.view, self.method.lower())

    @property
    def call(self) -> Call:
        call: Call = self.handler.call
        return call

    @property
    def scope(self) -> str | None:
        return getattr(self.view, "scope", None)

    def is_excluded(self) -> bool:
        if undocumented := not hasattr(self.handler, "call"):
            error(f"{self.method} {self.path} needs @documented")
        return undocumented

    def get_summary(self) -> str:
        return self.call.summary.format(view=self.view)

    def get_operation_id(self) -> str:
        first, *rest = (word for word in self.get_summary().lower().split() if word not in ("a", "an", "the", "one"))
        return re.sub(r"\W", "", first + "".join(map(str.capitalize, rest)))

    def get_description(self) -> str:  # type: ignore[override]
        needs = {None: "Needs no key.", "full": "Needs a live key with scope `full`."}.get(self.scope, "")
        return f"{inspect.cleandoc(self.handler.__doc__ or '')}\n\n{needs}".strip()

    def get_tags(self) -> list[str]:
        return [tag_for(self.path.removeprefix("/api/v1/"))]

    def get_auth(self) -> list[Fields]:
        return [{"ApiKey": []}, {"Bearer": []}] if self.scope else [{}]

    def path_parameter(self, name: str) -> Fields:
        schema: Fields = {"type": "string", "format": "uuid"} if name.endswith("_id") else {"type": "string"}
        if words := re.search(rf"\(\?P<{name}>([\w|]+)\)", self.path_regex):
            schema["enum"] = words[1].split("|")
        return {"name": name, "in": "path", "required": True, "schema": schema, **PATH_PARAMETERS.get(name, {})}

    def _get_parameters(self) -> list[Fields]:
        parameters = [self.path_parameter(name) for name in re.findall(r"{(\w+)}", self.path)]
        if self.call.query:
            query = self.call.query()
            for name, field in query.fields.items():
                schema = self.schema_of(field, "request")
                self._insert_field_validators(field, schema)  # type: ignore[no-untyped-call]
                about = {"description": schema.pop("description")} if "description" in schema else {}
                parameters.append({"name": name, "in": "query", "required": field.required, "schema": schema, **about})
        if self.call.if_async:
            return [*parameters, PREFER, ASYNC_IDEMPOTENCY_KEY]
        return [*parameters, IDEMPOTENCY_KEY] if self.call.idempotent else parameters

    def _get_request_body(self, direction: str = "request") -> Fields | None:
        takes: Any = self.call.takes
        if inspect.isfunction(takes):
            takes = takes(self.view)
        if takes is None:
            return None
        if isinstance(takes, Media):
            return {"content": content_of(takes), "required": True}
        if isinstance(takes, Variants):
            schema, required = self.union_of(takes), not takes.partial
        elif fields := takes().fields:
            schema, required = self.schema_of(takes(), "request"), any(one.required for one in fields.values())
        else:
            schema, required = {"type": "object", "additionalProperties": False}, False
        return {"content": {"application/json": {"schema": schema}}, "required": required}

    def _get_response_bodies(self, direction: Any = "response") -> Fields:
        success: Fields = {"description": {201: "Created.", 202: "Stored, to be sent."}.get(self.call.status, "Done.")}
        success["content"] = self.success_content()
        if self.call.idempotent:
            success["headers"] = {"Idempotent-Replayed": REPLAYED}
        errors = {str(status): envelopes.error_reference(status) for status in sorted(self.errors())}
        dry_run = {"200": {**success, "description": "A dry run. Nothing is stored."}} if self.call.dry_run else {}
        return {**dry_run, str(self.call.status): success, **self.async_response(success), **errors}

    def async_response(self, usual: Fields) -> Fields:
        if not self.call.if_async:
            return {}
        schema = envelopes.success(self.schema_of(self.call.if_async(), "response"))
        description = "With `Prefer: respond-async`: an operation, to be followed at its URL."
        if self.call.status == 202:
            schema = {"anyOf": [usual["content"]["application/json"]["schema"], schema]}
            description = f"{usual['description']} {description}"
        content = {"application/json": {"schema": schema}}
        return {"202": {"description": description, "content": content, "headers": ASYNC_HEADERS}}

    def success_content(self) -> Fields:
        gives, query = self.call.gives, self.call.query
        if isinstance(gives, Media):
            return content_of(gives)
        if isinstance(gives, Page):
            by_cursor = query is not None and "cursor" in query().fields
            data = envelopes.page(self.schema_of(gives.of(), "response"), by_cursor=by_cursor)
        else:
            data = self.schema_of(gives(), "response")
        return {"application/json": {"schema": envelopes.success(data)}}

    def errors(self) -> set[int]:
        implied = {
            (401, 403, 429, 503): self.scope,
            (400, 413): self.call.takes,
            (400,): self.call.query,
            (404,): "{" in self.path,
            (409,): self.call.idempotent or self.call.if_async,
        }
        return {500, *self.call.errors}.union(*(statuses for statuses, applies in implied.items() if applies))


def content_of(media: Media) -> Fields:
    return {content_type: {"schema": schema} for content_type, schema in media.schemas.items()}
