"""Middleware that limits a request's body before anything parses it, and frees what a large one leaves behind."""

import re
import threading
from typing import Any
from urllib.parse import unquote_to_bytes

from django.conf import settings
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import TooManyFieldsSent
from django.db import connections
from django.http import HttpRequest, HttpResponse, HttpResponseBase, QueryDict
from django.shortcuts import render

from notifykit.core.api import large_requests
from notifykit.core.api.envelope import error_response
from notifykit.core.api.large_requests import body_size
from notifykit.core.errors import RateLimited, Refusal, TooLarge
from notifykit.core.middleware import Handler, is_api, is_page
from notifykit.core.server.process import release_memory
from tenants.models import Member

KB, MB = 2**10, 2**20
DEFAULT_LIMIT = 128 * KB
# By the path as a regular expression. JSON and forms may spend 12 bytes on a character, and JSON may be indented.
LIMITS = {
    r"/api/v1/(notifications/webhook|events|templates/[^/]+/preview|workflows/[^/]+/trigger)": 4 * MB,
    r"/api/v1/notifications/(email|batch)": settings.MAX_REQUEST_BYTES,
    r"/api/v1/notifications/(?!jobs$)[^/]+": 1 * MB,
    r"/api/v1/(templates|layouts)/[^/]+": 8 * MB,
    r"/api/v1/(subscribers/(batch|import)|configuration)": settings.MAX_REQUEST_BYTES,
    r"/api/v1/(subscribers/[^/]+|topics/[^/]+|lists/[^/]+/members)": 1 * MB,
    r"/api/v1/(suppressions/import|campaigns/[^/]+/recipients)": settings.MAX_REQUEST_BYTES,
    r"/api/v1/webhooks/[^/]+/[^/]+": 2 * MB,  # SendGrid's events, the largest, are cut at about 768 KB.
    r"/api/v1/payment/[^/]+/webhook": 1 * MB,
    r"/api/v1/(event-types/.+|settings|workflows/[^/]+(/cancel)?)": 1 * MB,
    r"/t/[^/]+/event-types/(new|edit)/": 1 * MB,
    r"/t/[^/]+/(subscribers|topics)/(new|[^/]+/edit)/": 1 * MB,
    r"/t/[^/]+/(templates|layouts)/(new|preview|[^/]+/edit)/": 8 * MB,
}
UPLOAD_PAGES = r"/t/[^/]+/((suppressions|subscribers)/import|campaigns/upload|settings/look)/"
FORM_PIECE = re.compile(rb"(?:%[0-9A-Fa-f]{2}|[^%]{1,16}+|%){1,4096}+")
RELEASE_EVERY_BYTES = 4 * MB

this_thread = threading.local()


class BodyLimitMiddleware:
    """Refuses a body that is too large. It must come before the CSRF middleware, which parses forms."""

    def __init__(self, get_response: Handler) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        try:
            # API calls never reach `process_view`. Their views admit a large request, once they know its key.
            if not is_page(request) and (refusal := check_size(request)):
                return refuse(request, refusal)
            return self.get_response(request)
        finally:
            large_requests.release(request)
            free_memory_after(body_size(request))

    def process_view(self, request: HttpRequest, view: object, args: object, kwargs: dict[str, Any]) -> Any:
        if body_size(request) <= DEFAULT_LIMIT:
            return None
        if refusal := check_size(request):
            return refuse(request, refusal)
        if not request.user.is_authenticated:
            return redirect_to_login(request.get_full_path())
        is_member = Member.objects.filter(user=request.user.pk, tenant=kwargs["tenant_id"]).exists()
        try:
            large_requests.admit(request, kwargs["tenant_id"] if is_member else None)
        except RateLimited as error:
            return refuse(request, error)
        if request.content_type == "application/x-www-form-urlencoded":
            request.POST = read_form(request.body)  # type: ignore[assignment]
        return None


def check_size(request: HttpRequest) -> TooLarge | None:
    """Return the error for a body that is over its path's limit."""
    size = body_size(request)
    if size <= DEFAULT_LIMIT or size <= (limit := limit_for(request)):
        return None
    shown = f"{limit // MB} MB" if limit >= MB else f"{limit // KB} KB"
    return TooLarge(f"The request is larger than {shown}")


def limit_for(request: HttpRequest) -> int:
    if request.content_type == "multipart/form-data" and re.fullmatch(UPLOAD_PAGES, request.path_info):
        return int(settings.MAX_REQUEST_BYTES)
    return next((limit for path, limit in LIMITS.items() if re.fullmatch(path, request.path_info)), DEFAULT_LIMIT)


def refuse(request: HttpRequest, refusal: Refusal) -> HttpResponse:
    if is_api(request):
        return error_response(refusal)
    response = render(request, "tenants/refused_form.html", {"reason": str(refusal)}, status=refusal.status)
    if "retryAfter" in refusal.extra:
        response["Retry-After"] = str(refusal.extra["retryAfter"])
    return response


def read_form(body: bytes) -> QueryDict:
    """Parse a form a piece at a time. Decoding a whole value at once takes about 70 times its size in escapes."""
    if body.count(b"&") >= settings.DATA_UPLOAD_MAX_NUMBER_FIELDS:
        raise TooManyFieldsSent("The form has too many fields")
    form = QueryDict(mutable=True)
    for pair in filter(None, body.split(b"&")):
        name, _, value = pair.partition(b"=")
        form.appendlist(unquote_in_pieces(name), unquote_in_pieces(value))
    return form


def unquote_in_pieces(quoted: bytes) -> str:
    pieces = (unquote_to_bytes(piece[0].replace(b"+", b" ")) for piece in FORM_PIECE.finditer(quoted))
    return b"".join(pieces).decode(errors="replace")


def free_memory_after(size: int) -> None:
    """Free memory each time that this thread has read a few megabytes."""
    this_thread.bytes_read = getattr(this_thread, "bytes_read", 0) + size
    if this_thread.bytes_read >= RELEASE_EVERY_BYTES:
        this_thread.bytes_read = 0
        connections.close_all()  # SQLite's cached statements keep their last values, and libpq's buffers never shrink.
        release_memory()
