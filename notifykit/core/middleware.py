"""The middleware that every request passes through, whether it is for the API or for a page."""

from collections.abc import Callable
from ipaddress import IPv4Address, IPv6Address, ip_address

from django.conf import settings
from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse, HttpResponseBadRequest, HttpResponseBase, HttpResponseRedirect
from django.http.request import split_domain_port
from django.template.response import SimpleTemplateResponse
from django.urls import resolve

from notifykit.core.api.envelope import error_response
from notifykit.core.errors import Invalid, NotFound
from notifykit.environment import LOCAL_NAMES

Handler = Callable[[HttpRequest], HttpResponseBase]

METRICS_PATH = "/metrics"
ESCAPED_SLASHES = "notifykit.escaped_slashes"
# Load balancers and Prometheus ask for these by address, over plain HTTP.
ANY_HOST_PATHS = {"/api/v1/health", "/api/v1/health/simple", METRICS_PATH}
SUBSCRIBER_CALLS = "/api/v1/me/"
CORS_HEADERS = {
    "Access-Control-Allow-Origin": "*",
    "Access-Control-Expose-Headers": "Retry-After, X-Request-Id",
    "Cache-Control": "no-store",
}
PREFLIGHT_HEADERS = {
    "Access-Control-Allow-Methods": "GET, POST, PATCH, DELETE",
    "Access-Control-Allow-Headers": "Authorization, Content-Type, *",  # The wildcard does not cover Authorization.
    "Access-Control-Max-Age": "86400",
}


def is_api(request: HttpRequest) -> bool:
    return request.path_info.startswith("/api/")


def is_page(request: HttpRequest) -> bool:
    return not is_api(request) and request.path_info != METRICS_PATH


def set_content_length(get_response: Handler) -> Handler:
    """Set Content-Length, without which a reply is sent in chunks, and then drop the body of a reply to HEAD."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        response = get_response(request)
        if isinstance(response, HttpResponse):
            response.headers["Content-Length"] = str(len(response.content))
            if request.method == "HEAD":
                response.content = b""
        return response

    return middleware


def allow_any_origin(get_response: Handler) -> Handler:
    """Let any site's script make a subscriber's calls, which take a token and no cookies.

    It comes before the middleware that refuses requests, so that a script can read those errors too.
    """

    def middleware(request: HttpRequest) -> HttpResponseBase:
        if not request.path_info.startswith(SUBSCRIBER_CALLS):
            return get_response(request)
        is_preflight = request.method == "OPTIONS"
        response = HttpResponse(status=204, headers=PREFLIGHT_HEADERS) if is_preflight else get_response(request)
        for name, value in CORS_HEADERS.items():
            response[name] = value
        return response

    return middleware


def apply_proxy_headers(get_response: Handler) -> Handler:
    """Take the client's address and scheme from the proxies in NOTIFYKIT_TRUSTED_PROXIES, and from nobody else."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        meta = request.META
        hops, scheme = meta.get("HTTP_X_FORWARDED_FOR", ""), meta.get("HTTP_X_FORWARDED_PROTO", "")
        if (hops or scheme) and _is_trusted(meta["REMOTE_ADDR"]):
            meta["REMOTE_ADDR"] = _client_address(meta["REMOTE_ADDR"], hops.split(","))
            if scheme.split(",")[0].strip().lower() == "https":
                meta["wsgi.url_scheme"] = "https"
        return get_response(request)

    return middleware


def require_public_address(get_response: Handler) -> Handler:
    """Refuse a request that did not come by the address in NOTIFYKIT_URL. The machine's own names always work."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        if request.path_info in ANY_HOST_PATHS:
            return get_response(request)
        try:
            host = request.get_host()
        except DisallowedHost:
            return _refuse(request, "This server does not answer to that host name. Its operator sets NOTIFYKIT_URL.")
        needs_https = settings.PUBLIC_URL.startswith("https://") and not request.is_secure()
        if needs_https and split_domain_port(host)[0] not in LOCAL_NAMES:
            return _redirect_or_refuse_http(request)
        return get_response(request)

    return middleware


def serve_api_directly(get_response: Handler) -> Handler:
    """Call the view of an API or metrics request here, which skips all later middleware and every `process_view`.

    These requests need no session, CSRF check or browser headers, and would pay for them on every call.
    """

    def middleware(request: HttpRequest) -> HttpResponseBase:
        if is_page(request):
            return get_response(request)
        match = request.resolver_match = resolve(request.path_info)
        # Routes see the decoded path, where an id such as `shop.example%2Fdkim` would lead to another call.
        if request.META.get(ESCAPED_SLASHES, 0) > sum(str(value).count("/") for value in match.kwargs.values()):
            return error_response(NotFound("An id in this path cannot contain a slash."))
        response: HttpResponseBase = match.func(request, *match.args, **match.kwargs)
        return response.render() if isinstance(response, SimpleTemplateResponse) else response

    return middleware


def _redirect_or_refuse_http(request: HttpRequest) -> HttpResponseBase:
    # A redirect would loop behind a proxy that we do not trust, and turn an API client's POST into a GET.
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


def _is_trusted(text: str) -> bool:
    address = _parse_address(text)
    return address is not None and any(address in network for network in settings.TRUSTED_PROXIES)


def _client_address(peer: str, hops: list[str]) -> str:
    """Return the nearest address that is not a trusted proxy's. Those before it in the list may be forged."""
    for hop in reversed(hops):
        address = _parse_address(hop)
        if address is None or not _is_trusted(peer):
            break
        peer = str(address)
    return peer


def _parse_address(text: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(text.strip())
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
