"""Formats log records, with their request's id, and without anything that could quote a secret or a message."""

import json
import logging
import re
import time
import traceback
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from datetime import UTC, datetime
from uuid import UUID

from django.conf import settings
from django.http import HttpRequest, HttpResponseBase

from notifykit.core.ids import random_bytes

VALID_REQUEST_ID = re.compile(r"[\w.-]{8,64}", re.ASCII)
REQUEST_ID, TENANT_ID = "notifykit.request_id", "notifykit.tenant_id"
# What a caller may pass in `extra`.
FIELDS = ("job_id", "tenant_id", "channel", "provider", "attempts", "code", "status", "method", "ms")
PATH_AND_REST = re.compile(r"(?<!\S)[^\s/]*/.*", re.DOTALL)
MASK = "..."

Handler = Callable[[HttpRequest], HttpResponseBase]

logger = logging.getLogger(__name__)
current: ContextVar[HttpRequest | None] = ContextVar("request", default=None)


def assign_request_id(get_response: Handler) -> Handler:
    """Give each request an id, which its reply and its log lines carry."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        incoming = request.META.get("HTTP_X_REQUEST_ID", "")
        request.META[REQUEST_ID] = incoming if VALID_REQUEST_ID.fullmatch(incoming) else random_bytes(12).hex()
        token, started = current.set(request), time.monotonic()
        try:
            response = get_response(request)
            response.headers["X-Request-Id"] = request.META[REQUEST_ID]
            if logger.isEnabledFor(logging.DEBUG):
                ms = round((time.monotonic() - started) * 1000, 1)
                logger.debug("Request", extra={"method": request.method, "status": response.status_code, "ms": ms})
            return response
        finally:
            current.reset(token)

    return middleware


def note_tenant(tenant_id: UUID) -> None:
    """Add the tenant to the log lines of the current request."""
    if request := current.get():
        request.META[TENANT_ID] = tenant_id


class Lines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = "".join(f" {name}={quoted(str(value))}" for name, value in fields_of(record).items())
        line = f"{time_of(record)} {record.levelname} {record.name}: {message_of(record)}{fields}"
        return "\n  ".join(map(printable, [line, *trace_of(record).splitlines()]))


class Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        head = {"time": time_of(record), "level": record.levelname, "logger": record.name}
        tail = {"traceback": trace} if (trace := trace_of(record)) else {}
        return json.dumps({**head, "message": message_of(record), **fields_of(record), **tail}, default=str)


def time_of(record: logging.LogRecord) -> str:
    return datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def fields_of(record: logging.LogRecord) -> dict[str, object]:
    extra = {name: value for name in FIELDS if (value := getattr(record, name, None)) not in (None, "")}
    return request_fields(record) | extra


def request_fields(record: logging.LogRecord) -> dict[str, object]:
    """Return the fields of the record's request, or of the current one. The path is left out: it may hold a token."""
    named = getattr(record, "request", None)
    request = named if isinstance(named, HttpRequest) else current.get()
    if request is None:
        return {}
    match = request.resolver_match
    fields = {
        "request_id": request.META.get(REQUEST_ID),
        "route": match and f"/{match.route}",
        "tenant_id": request.META.get(TENANT_ID),
    }
    return {name: value for name, value in fields.items() if value}


def message_of(record: logging.LogRecord) -> str:
    """Return the message. A library's keeps only its wording and numbers, as the rest may be a URL or a payload."""
    if record.name.partition(".")[0] in settings.OWN_LOGGERS:
        return record.getMessage()
    text = record.msg if isinstance(record.msg, str) else str(masked(record.msg))
    if isinstance(record.args, Mapping) and "%(" in text:
        text %= {name: masked(value) for name, value in record.args.items()}
    elif record.args:
        text %= tuple(map(masked, record.args if isinstance(record.args, tuple) else [record.args]))
    return PATH_AND_REST.sub(MASK, text).strip()


def masked(value: object) -> object:
    if isinstance(value, BaseException):
        return type(value).__name__
    return value if isinstance(value, int | float) else MASK


def trace_of(record: logging.LogRecord) -> str:
    error = record.exc_info[1] if record.exc_info else None
    return bare_traceback(error) if error else getattr(record, "trace", "")


def bare_traceback(error: BaseException) -> str:
    """Return the traceback of an exception and its causes without their messages, which may quote a row or a body."""
    chain = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
        chain.append(cause)
    return "\n".join(
        f"Traceback (most recent call last):\n{''.join(traceback.format_tb(link.__traceback__))}"
        f"{type(link).__module__}.{type(link).__qualname__}".replace("\nbuiltins.", "\n")
        for link in reversed(chain)
    )


def quoted(value: str) -> str:
    return json.dumps(value) if re.search(r'[\s"=]', value) else value


def printable(text: str) -> str:
    """Escape the characters that could start a line or control a terminal."""
    return text if text.isprintable() else "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
