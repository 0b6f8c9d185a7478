"""`notifykit.core.api.envelope` and `notifykit.core.api.pagination`, as JSON Schema."""

from collections.abc import Collection

from notifykit.core.api.fields import Fields

TEXT = {"type": "string"}
TIME = {"type": "string", "format": "date-time"}
COUNT = {"type": "integer", "minimum": 0}
WAIT = {**COUNT, "description": "Seconds to wait before trying again."}

# For each status: its name, its meaning, and an example's code and message.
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
    503: ("Unavailable", "Something that the call needs is away.", "unavailable", "The database is unavailable"),
}
EXTRAS: dict[int, Fields] = {
    409: {"jobId": {"type": "string", "format": "uuid", "description": "The job that first used `idempotencyKey`."}},
    429: {"retryAfter": WAIT},
    503: {"retryAfter": WAIT, "data": {"type": "object", "description": "From `GET /health`: its usual report."}},
}


def record(properties: Fields, *, optional: Collection[str] = ()) -> Fields:
    required = [name for name in properties if name not in optional]
    return {"type": "object", "properties": properties, "required": required}


def success(data: Fields) -> Fields:
    return record({"success": {"type": "boolean", "const": True}, "data": data, "timestamp": TIME})


def page(item: Fields, *, by_cursor: bool) -> Fields:
    numbers: Fields = dict.fromkeys(("page", "limit", "total", "totalPages"), COUNT)
    if by_cursor:
        uncounted = {"type": ["integer", "null"], "description": "Null when `cursor` is given."}
        cursor = {"type": ["string", "null"], "format": "uuid", "description": "Null on the last page."}
        numbers |= {"page": uncounted, "total": uncounted, "totalPages": uncounted, "nextCursor": cursor}
    return record({"data": {"type": "array", "items": item}, "pagination": record(numbers)})


def error_reference(status: int) -> Fields:
    return {"$ref": f"#/components/responses/{ERRORS[status][0]}"}


def error_responses() -> Fields:
    return {name: error_response(status) for status, (name, *_) in ERRORS.items()}


def error_response(status: int) -> Fields:
    _, meaning, code, message = ERRORS[status]
    extras, always = EXTRAS.get(status, {}), {"retryAfter": 12} if status == 429 else {}
    properties = {
        "success": {"type": "boolean", "const": False},
        "error": {**TEXT, "description": "For people. Its wording may change."},
        "code": {**TEXT, "description": "For programs."},
        "details": {"type": "array", "items": record({"field": TEXT, "message": TEXT})},
        **extras,
        "timestamp": TIME,
    }
    example = {"success": False, "error": message, "code": code, "details": [], **always}
    body = {
        "schema": record(properties, optional=extras.keys() - always.keys()),
        "example": {**example, "timestamp": "2027-01-05T10:00:00.000Z"},
    }
    response: Fields = {"description": meaning, "content": {"application/json": body}}
    if "retryAfter" in extras:
        response["headers"] = {"Retry-After": {"schema": WAIT, "required": bool(always)}}
    return response
