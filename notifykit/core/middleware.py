"""Django's middleware for pages, arranged so that API calls, which need none of it, step over it."""

from collections.abc import Callable
from typing import Any

from csp.middleware import CSPMiddleware
from django.contrib.auth.middleware import AuthenticationMiddleware
from django.contrib.messages.middleware import MessageMiddleware
from django.contrib.sessions.middleware import SessionMiddleware
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.middleware.clickjacking import XFrameOptionsMiddleware
from django.middleware.common import CommonMiddleware
from django.middleware.csrf import CsrfViewMiddleware
from django.middleware.security import SecurityMiddleware
from django_htmx.middleware import HtmxMiddleware
from whitenoise.middleware import WhiteNoiseMiddleware

Handler = Callable[[HttpRequest], HttpResponseBase]
METRICS_PATH = "/metrics"


def is_api(request: HttpRequest) -> bool:
    return request.path_info.startswith("/api/")


def is_page(request: HttpRequest) -> bool:
    return not is_api(request) and request.path_info != METRICS_PATH


def finish_response(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        response = get_response(request)
        if isinstance(response, HttpResponse):
            # Without a length the server would send the reply in chunks, and a HEAD would not tell its size.
            response.headers["Content-Length"] = str(len(response.content))
            if request.method == "HEAD":
                response.content = b""
        return response

    return middleware


class PagesOnly:
    get_response: Any

    def __call__(self, request: HttpRequest) -> Any:
        if not is_page(request):
            return self.get_response(request)
        return super().__call__(request)  # type: ignore[misc]


class Security(PagesOnly, SecurityMiddleware): ...


class StaticFiles(PagesOnly, WhiteNoiseMiddleware): ...  # type: ignore[misc]


class Sessions(PagesOnly, SessionMiddleware): ...


class Common(PagesOnly, CommonMiddleware): ...


class Csrf(PagesOnly, CsrfViewMiddleware):
    def process_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        return super().process_view(request, *args, **kwargs) if is_page(request) else None


class Authentication(PagesOnly, AuthenticationMiddleware): ...


class Messages(PagesOnly, MessageMiddleware): ...


class FrameOptions(PagesOnly, XFrameOptionsMiddleware): ...


class ContentSecurity(PagesOnly, CSPMiddleware): ...


class Htmx(PagesOnly, HtmxMiddleware): ...
