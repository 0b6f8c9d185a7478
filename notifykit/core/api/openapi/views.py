import json
from functools import cache
from threading import Lock

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from notifykit.core.api.envelope import error_response
from notifykit.core.errors import MethodNotAllowed

BUILDING = Lock()


@cache
def document_as_json() -> bytes:
    from notifykit.core.api.openapi.document import build_document  # Late, so that other requests never pay for it.

    return json.dumps(build_document()).encode()


def document(request: HttpRequest) -> HttpResponse:
    if request.method not in ("GET", "HEAD"):
        return error_response(MethodNotAllowed("This path takes only GET, HEAD"))
    with BUILDING:
        return HttpResponse(document_as_json(), content_type="application/json")


@require_safe
def reference(request: HttpRequest) -> HttpResponse:
    return render(request, "openapi/reference.html")
