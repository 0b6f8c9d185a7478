"""The settings of the API reference: its own words, and the hook that adds what every call shares."""

from collections.abc import Collection
from typing import Any

from notifykit import __version__

Json = dict[str, Any]

INTRODUCTION = """\
Takes an email, an SMS, a push notification, a chat message, a feed item or a webhook, and gets it delivered.
A workflow turns one trigger into the right messages and digests.

- Send your key as `X-API-Key` or as `Authorization: Bearer`. Nothing sent with a test key (`nh_test_…`) leaves: it
  goes to your inbox.
- A JSON reply is `{success: true, data, timestamp}` or `{success: false, error, code, details, timestamp}`.
- Unknown fields are rejected, `null` means absent, and words from a fixed list may be in any case.
- Times are ISO 8601. Those that you send need an offset, and those that you get are in UTC.
- A list returns at most 100 items a page, whatever its `limit`.
- After a 429 or a 5xx, repeat the request. With an `Idempotency-Key`, that never sends twice.
"""
TAGS = {
    "Sending": "A 202 means that the job is stored, and will end completed, failed or cancelled.",
    "Jobs": "What became of each message.",
    "Templates": "Each channel's parts in Liquid, which a message names and fills with variables.",
    "Layouts": "What surrounds the email of a template, such as a header and a footer.",
    "Subscribers": "The people whom you notify, under your own ids, and their preferences.",
    "Me": "What a subscriber's own browser or app can do with their token, from any origin.",
    "Lists": "Sets of subscribers.",
    "Topics": "The kinds of message that a person can turn off.",
    "Workflows": "Steps that send, wait and gather digests for each person that a trigger names.",
    "Runs": "What a trigger did for each person.",
    "Configuration": "Layouts, templates, topics, event types and workflows, read and changed together.",
    "Campaigns": "A campaign exists from the first job that names it.",
    "Operations": "Long work that a call has left to the background.",
    "Pauses": "A pause holds the jobs that match it, until it is removed.",
    "Providers": "The services that your email, SMS and push leave through. Each channel tries its own in order.",
    "Domains": "The domains that you send from.",
    "Suppressions": "Addresses and numbers that are not sent to.",
    "Signing": "The secret that signs your webhooks.",
    "Consumers": "Your customers, who can manage their own endpoints in a portal.",
    "Keys": "The API keys that work, and who made them.",
    "Account": "Usage, settings and erasure.",
    "Service": "Whether NotifyKit is up.",
    "Callbacks": "What providers and payment gateways post to NotifyKit.",
}

TEXT = {"type": "string"}
TIME = {"type": "string", "format": "date-time"}
COUNT = {"type": "integer", "minimum": 0}
WAIT = {**COUNT, "description": "Seconds to wait before trying again."}

SUCCESSES = {200: "Done.", 201: "Created.", 202: "Stored, to be sent."}
# For each status: its component's name, its meaning, and an example's code and message.
ERRORS = {
    400: ("Invalid", "Bad input, unknown fields included.", "invalid_request", "The body must be a JSON object"),
    401: ("Unauthorized", "No valid key or signature.", "unauthorized", "The key is not valid"),
    403: (
        "Forbidden",
        "Not allowed: by the key's scope, the plan, the quota, an unverified domain or a suspension.",
        "insufficient_scope",
        "This call needs a live key with scope full",
    ),
    404: ("NotFound", "Missing, or another tenant's.", "not_found", "There is no campaign with this name"),
    409: ("Conflict", "It clashes with what is already there.", "conflict", "It is already set up"),
    413: ("TooLarge", "The request, or a part of it, is too large.", "too_large", "The request is larger than 20 MB"),
    429: ("RateLimited", "Too many requests. Wait, and repeat it.", "rate_limited", "Too many sending requests"),
    500: ("Unexpected", "A fault in NotifyKit. It is in the server's log.", "internal_error", "Something went wrong"),
    503: ("Unavailable", "A service that the call needs is unavailable.", "unavailable", "The database is unavailable"),
}
ERROR_FIELDS: dict[int, Json] = {
    409: {"jobId": {"type": "string", "format": "uuid", "description": "The job that first used `idempotencyKey`."}},
    429: {"retryAfter": WAIT},
    503: {"retryAfter": WAIT, "data": {"type": "object", "description": "From `GET /health`: its usual report."}},
}

SETTINGS: Json = {
    "OAS_VERSION": "3.1.0",
    "TITLE": "NotifyKit",
    "VERSION": __version__,
    "DESCRIPTION": INTRODUCTION,
    "TAGS": [{"name": name, "description": description} for name, description in TAGS.items()],
    "SERVERS": [{"url": "/api/v1"}],
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "SCHEMA_PATH_PREFIX_TRIM": True,
    "SORT_OPERATIONS": False,
    "SORT_OPERATION_PARAMETERS": False,
    "CAMELIZE_NAMES": True,
    "COMPONENT_SPLIT_PATCH": False,
    "DISABLE_DOCSTRING_DESCRIPTIONS": True,  # A class's docstring is for developers.
    "ENUM_GENERATE_CHOICE_DESCRIPTION": False,
    "POSTPROCESSING_HOOKS": [
        "drf_spectacular.hooks.postprocess_schema_enum_id_removal",
        "notifykit.openapi.add_shared_parts",
    ],
    "APPEND_COMPONENTS": {
        "securitySchemes": {
            "ApiKey": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
            "Bearer": {"type": "http", "scheme": "bearer", "description": "The same key, as a bearer token."},
            "SubscriberToken": {
                "type": "http",
                "scheme": "bearer",
                "description": "From `POST /subscribers/:id/token`. It works only under `/me`.",
            },
        },
    },
}


def add_shared_parts(result: Json, **context: object) -> Json:
    """Put each reply in the envelope, add each call's errors, and mark the calls that need no key."""
    result["components"]["responses"] = {ERRORS[status][0]: error_response(status) for status in ERRORS}
    for operations in result["paths"].values():
        for operation in operations.values():
            statuses = sorted({*map(int, operation["responses"]), *implied_errors(operation)})
            operation["responses"] = {str(status): response_of(operation, status) for status in statuses}
            if "security" not in operation:
                operation["security"] = [{}]
                operation["description"] = f"{operation.get('description', '')}\n\nNeeds no key.".strip()
    return result


def implied_errors(operation: Json) -> set[int]:
    """Return the statuses that follow from what a call takes. A view lists only its others."""
    parameters = operation.get("parameters", [])
    locations = {parameter["in"] for parameter in parameters}
    applies = {
        (401, 403, 429, 503): "security" in operation,
        (400, 413): "requestBody" in operation,
        (400,): "query" in locations,
        (404,): "path" in locations,
        (409,): any(parameter["name"] == "Idempotency-Key" for parameter in parameters),
    }
    return {500}.union(*(statuses for statuses in applies if applies[statuses]))


def response_of(operation: Json, status: int) -> Json:
    if status in ERRORS:
        return {"$ref": f"#/components/responses/{ERRORS[status][0]}"}
    response: Json = operation["responses"][str(status)]
    if body := response.get("content", {}).get("application/json"):
        data = body["schema"]
        if data.get("type") == "array":  # Every list is paginated.
            data = page(data, by_cursor=any(each["name"] == "cursor" for each in operation.get("parameters", [])))
        body["schema"] = json_object({"success": {"type": "boolean", "const": True}, "data": data, "timestamp": TIME})
    return {**response, "description": response["description"] or SUCCESSES[status]}


def page(items: Json, *, by_cursor: bool) -> Json:
    numbers: Json = dict.fromkeys(("page", "limit", "total", "totalPages"), COUNT)
    if by_cursor:
        uncounted = {"type": ["integer", "null"], "description": "Null when `cursor` is given."}
        cursor = {"type": ["string", "null"], "description": "Null on the last page."}
        numbers |= {"page": uncounted, "total": uncounted, "totalPages": uncounted, "nextCursor": cursor}
    return json_object({"data": items, "pagination": json_object(numbers)})


def error_response(status: int) -> Json:
    _, meaning, code, message = ERRORS[status]
    extra = ERROR_FIELDS.get(status, {})
    always = {"retryAfter": 12} if status == 429 else {}
    properties = {
        "success": {"type": "boolean", "const": False},
        "error": {**TEXT, "description": "For people. Its wording may change."},
        "code": {**TEXT, "description": "For programs."},
        "details": {"type": "array", "items": json_object({"field": TEXT, "message": TEXT})},
        **extra,
        "timestamp": TIME,
    }
    example = {"success": False, "error": message, "code": code, "details": [], **always}
    body = {
        "schema": json_object(properties, optional=extra.keys() - always.keys()),
        "example": {**example, "timestamp": "2027-01-05T10:00:00.000Z"},
    }
    response: Json = {"description": meaning, "content": {"application/json": body}}
    if "retryAfter" in extra:
        response["headers"] = {"Retry-After": {"schema": WAIT, "required": bool(always)}}
    return response


def json_object(properties: Json, *, optional: Collection[str] = ()) -> Json:
    required = [name for name in properties if name not in optional]
    return {"type": "object", "properties": properties, "required": required}
