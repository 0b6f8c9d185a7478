"""The envelope around every API reply, whether a success or an error."""

import json
import logging
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from django.core.exceptions import SuspiciousOperation
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.views.decorators.csrf import csrf_exempt
from rest_framework import exceptions
from rest_framework.negotiation import BaseContentNegotiation
from rest_framework.parsers import BaseParser
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request

from notifykit.core.api.parsing import PIECE_BYTES, RawJson
from notifykit.core.db.outages import is_outage, log_outage
from notifykit.core.errors import Invalid, MethodNotAllowed, NotFound, Refusal, Unavailable

logger = logging.getLogger(__name__)


class Unexpected(Refusal):
    status = 500
    code = "internal_error"


def iso_time(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def to_json(document: object) -> str:
    """Return compact JSON, with each `RawJson` exactly as it was sent."""
    match document:
        case RawJson():
            return document.text
        case datetime():
            return f'"{iso_time(document)}"'
        case Mapping():
            return "{" + ",".join(f"{json.dumps(name)}:{to_json(value)}" for name, value in document.items()) + "}"
        case list() | tuple():
            return "[" + ",".join(map(to_json, document)) + "]"
        case _:
            return json.dumps(document, default=str)


def string_pieces(text: str, encoder: json.JSONEncoder) -> Iterator[str]:
    """Yield a long string as JSON, a piece at a time, so that it is never in memory twice."""
    yield '"'
    for start in range(0, len(text), PIECE_BYTES):
        yield encoder.encode(text[start : start + PIECE_BYTES])[1:-1]
    yield '"'


class EnvelopeRenderer(BaseRenderer):
    media_type = "application/json"
    format = "json"
    charset = None

    def render(self, data: object, accepted_media_type: str | None = None, renderer_context: Any = None) -> bytes:
        return to_json({"success": True, "data": data, "timestamp": timezone.now()}).encode()


class AlwaysJson(BaseContentNegotiation):
    """Replies in JSON whatever `Accept` says, and lets the view's one parser check the content type."""

    def select_parser(self, request: Request, parsers: Iterable[BaseParser]) -> BaseParser:
        return next(iter(parsers))

    def select_renderer(
        self, request: Request, renderers: Iterable[BaseRenderer], format_suffix: str | None = None
    ) -> tuple[BaseRenderer, str]:
        renderer = next(iter(renderers))
        return renderer, renderer.media_type


def error_response(refusal: Refusal) -> HttpResponse:
    body = {
        "success": False,
        "error": str(refusal),
        "code": refusal.code,
        "details": [problem._asdict() for problem in refusal.problems if problem.field],
        **refusal.extra,
        "timestamp": timezone.now(),
    }
    response = HttpResponse(to_json(body), status=refusal.status, content_type="application/json")
    if "retryAfter" in refusal.extra:
        response["Retry-After"] = str(refusal.extra["retryAfter"])
    return response


def handle_exception(error: Exception, context: Mapping[str, Any]) -> HttpResponse:
    match error:
        case Refusal():
            return error_response(error)
        case exceptions.MethodNotAllowed():
            allowed = ", ".join(context["view"].allowed_methods)
            return error_response(MethodNotAllowed(f"This path takes only {allowed}"))
        case exceptions.APIException():
            return error_response(Invalid(str(error.detail)))
        case SuspiciousOperation():
            return error_response(Invalid(str(error)))
        case _ if is_outage(error):
            log_outage(error)
            return error_response(Unavailable("The database is unavailable. Try again shortly.", retryAfter=2))
        case _:
            logger.error("Unexpected error in %s", type(context["view"]).__name__, exc_info=error)
            return error_response(Unexpected("Something went wrong on our side. The server's log has the cause."))


@csrf_exempt
def no_such_call(request: HttpRequest) -> HttpResponse:
    hint = " Paths have no trailing slash." if request.path.endswith("/") else ""
    return error_response(NotFound(f"There is no such API call.{hint}"))
