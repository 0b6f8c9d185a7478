"""Django's middleware for pages, arranged so that API calls, which need none of it, step over it."""

from collections.abc import Callable
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Any

from csp.middleware import CSPMiddleware
from django.conf import settings
from django.contrib.auth.middleware import AuthenticationMiddleware
from django.contrib.messages.middleware import MessageMiddleware
from django.contrib.sessions.middleware import SessionMiddleware
from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse, HttpResponseBadRequest, HttpResponseBase, HttpResponseRedirect
from django.http.request import split_domain_port
from django.middleware.clickjacking import XFrameOptionsMiddleware
from django.middleware.common import CommonMiddleware
from django.middleware.csrf import CsrfViewMiddleware
from django.middleware.security import SecurityMiddleware
from django_htmx.middleware import HtmxMiddleware
from whitenoise.middleware import WhiteNoiseMiddleware

from notifykit.core.api.envelope import error_response
from notifykit.core.errors import Invalid
from notifykit.environment import LOCAL_NAMES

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


# Refuses requests that did not come by the address in NOTIFYKIT_URL. The machine's own names always work.

# Load balancers and Prometheus ask for these by address, over plain HTTP.
ANY_HOST_PATHS = {"/api/v1/health", "/api/v1/health/simple", METRICS_PATH}


def require_public_address(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        if request.path_info in ANY_HOST_PATHS:
            return get_response(request)
        try:
            host = request.get_host()
        except DisallowedHost:
            return _refuse(request, "This server does not answer to that host name. Its operator sets NOTIFYKIT_URL.")
        if settings.PUBLIC_URL.startswith("https://") and not request.is_secure() and not _is_local(host):
            return _insist_on_https(request)
        return get_response(request)

    return middleware


def _is_local(host: str) -> bool:
    return split_domain_port(host)[0] in LOCAL_NAMES


def _insist_on_https(request: HttpRequest) -> HttpResponseBase:
    # A redirect would loop behind a proxy that we do not believe, and turn an API client's POST into a GET.
    if request.headers.get("X-Forwarded-Proto", "").lower().startswith("https"):
        proxy = request.META["REMOTE_ADDR"]
        return _refuse(request, f"The proxy at {proxy} is not in NOTIFYKIT_TRUSTED_PROXIES.")
    if is_api(request):
        return _refuse(request, f"Use {settings.PUBLIC_URL}. A proxy in front must send X-Forwarded-Proto: https.")
    return HttpResponseRedirect(settings.PUBLIC_URL + request.get_full_path())


def _refuse(request: HttpRequest, message: str) -> HttpResponseBase:
    if is_api(request):
        return error_response(Invalid(message, code="wrong_address"))
    return HttpResponseBadRequest(message, content_type="text/plain; charset=utf-8")


# Learns a request's real client and scheme from the proxies in NOTIFYKIT_TRUSTED_PROXIES, and from nobody else.


def believe_trusted_proxies(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        meta = request.META
        hops, scheme = meta.get("HTTP_X_FORWARDED_FOR", ""), meta.get("HTTP_X_FORWARDED_PROTO", "")
        if (hops or scheme) and _is_trusted(meta["REMOTE_ADDR"]):
            meta["REMOTE_ADDR"] = _client(meta["REMOTE_ADDR"], hops.split(","))
            if scheme.split(",")[0].strip().lower() == "https":
                meta["wsgi.url_scheme"] = "https"
        return get_response(request)

    return middleware


def _is_trusted(text: str) -> bool:
    address = _address(text)
    return address is not None and any(address in network for network in settings.TRUSTED_PROXIES)


def _client(peer: str, hops: list[str]) -> str:
    """Each proxy appends its own peer, so whatever stands left of the first stranger is that stranger's claim."""
    for hop in reversed(hops):
        address = _address(hop)
        if address is None or not _is_trusted(peer):
            break
        peer = str(address)
    return peer


def _address(text: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(text.strip())
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
