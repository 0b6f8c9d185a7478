"""Writes log records as lines or as JSON, leaving out whatever could quote a secret or a message."""

import json
import logging
import re
import secrets
import time
import traceback
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from datetime import UTC, datetime
from uuid import UUID

from django.conf import settings
from django.http import HttpRequest, HttpResponseBase

# Gives each request an id, which its reply and its log lines carry.

USABLE_ID = re.compile(r"[\w.-]{8,64}", re.ASCII)
REQUEST_ID, TENANT_ID = "notifykit.request_id", "notifykit.tenant_id"

logger = logging.getLogger(__name__)
current: ContextVar[HttpRequest | None] = ContextVar("request", default=None)


def identify(get_response: Callable[[HttpRequest], HttpResponseBase]) -> Callable[[HttpRequest], HttpResponseBase]:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        given = request.META.get("HTTP_X_REQUEST_ID", "")
        request.META[REQUEST_ID] = given if USABLE_ID.fullmatch(given) else secrets.token_hex(12)
        token, began = current.set(request), time.monotonic()
        try:
            response = get_response(request)
            response.headers["X-Request-Id"] = request.META[REQUEST_ID]
            if logger.isEnabledFor(logging.DEBUG):
                ms = round((time.monotonic() - began) * 1000, 1)
                logger.debug("Request", extra={"method": request.method, "status": response.status_code, "ms": ms})
            return response
        finally:
            current.reset(token)

    return middleware


def note_tenant(tenant_id: UUID) -> None:
    if request := current.get():
        request.META[TENANT_ID] = tenant_id


def request_fields(named: object) -> dict[str, object]:
    """Of the request that a record names, or the one being served. Its path may hold a token; no route does."""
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


# What a caller may pass in `extra`.
FIELDS = ("job_id", "tenant_id", "channel", "provider", "attempts", "code", "status", "method", "ms")
FROM_A_PATH_ON = re.compile(r"(?<!\S)[^\s/]*/.*", re.DOTALL)
LEFT_OUT = "..."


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
    fields = request_fields(getattr(record, "request", None))
    return fields | {name: value for name in FIELDS if (value := getattr(record, name, None)) not in (None, "")}


def message_of(record: logging.LogRecord) -> str:
    """Libraries log paths, URLs and payloads, so only their own wording and their numbers are kept."""
    if record.name.partition(".")[0] in settings.OWN_LOGGERS:
        return record.getMessage()
    text = record.msg if isinstance(record.msg, str) else str(masked(record.msg))
    if isinstance(record.args, Mapping) and "%(" in text:
        text %= {name: masked(value) for name, value in record.args.items()}
    elif record.args:
        text %= tuple(map(masked, record.args if isinstance(record.args, tuple) else [record.args]))
    return FROM_A_PATH_ON.sub(LEFT_OUT, text).strip()


def masked(value: object) -> object:
    if isinstance(value, BaseException):
        return type(value).__name__
    return value if isinstance(value, int | float) else LEFT_OUT


def trace_of(record: logging.LogRecord) -> str:
    error = record.exc_info[1] if record.exc_info else None
    return bare_traceback(error) if error else getattr(record, "trace", "")


def bare_traceback(error: BaseException) -> str:
    """The types and places of an exception and its causes. Their texts may quote a row, a header or a body."""
    chain = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
        chain.append(cause)
    return "\n".join(
        f"Traceback (most recent call last):\n{''.join(traceback.format_tb(one.__traceback__))}"
        f"{type(one).__module__}.{type(one).__qualname__}".replace("\nbuiltins.", "\n")
        for one in reversed(chain)
    )


def quoted(value: str) -> str:
    return json.dumps(value) if re.search(r'[\s"=]', value) else value


def printable(text: str) -> str:
    """Nobody's text can start a line or steer a terminal."""
    return text if text.isprintable() else "".join(one if one.isprintable() else ascii(one)[1:-1] for one in text)
