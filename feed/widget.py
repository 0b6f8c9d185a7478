"""Serves the script of `<notifykit-feed>` to pages on any origin."""

from pathlib import Path

from django.http import HttpRequest, HttpResponse
from django.urls import path
from django.views.decorators.gzip import gzip_page
from django.views.decorators.http import conditional_page, require_safe

SCRIPT = Path(__file__).with_suffix(".js")
HEADERS = {
    "Access-Control-Allow-Origin": "*",  # A module is fetched with CORS.
    "Cross-Origin-Resource-Policy": "cross-origin",
    "Cache-Control": "public, max-age=300",  # The URL never changes, so this is how long an upgrade takes to arrive.
}


@require_safe
@gzip_page
@conditional_page
def script(request: HttpRequest) -> HttpResponse:
    return HttpResponse(SCRIPT.read_bytes(), content_type="text/javascript; charset=utf-8", headers=HEADERS)


urlpatterns = [path("widget.js", script, name="widget")]
