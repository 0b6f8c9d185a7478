from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from django.http import HttpRequest, HttpResponseBase
from django.utils import timezone

from notifykit.core.middleware import Handler, is_api

COOKIE = "notifykit_zone"


def use_readers_zone(get_response: Handler) -> Handler:
    """app.js puts the browser's zone in a cookie."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        if is_api(request):
            return get_response(request)
        try:
            zone = ZoneInfo(request.COOKIES.get(COOKIE, "UTC"))
        except (ZoneInfoNotFoundError, ValueError, OSError):
            zone = ZoneInfo("UTC")
        with timezone.override(zone):
            return get_response(request)

    return middleware
