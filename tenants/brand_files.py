"""Serves tenants' logos, and the stylesheets of their colours, to anyone. Each URL names its content."""

from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import path, re_path
from django.views.decorators.cache import cache_control
from django.views.decorators.http import require_safe

from tenants.models import Brand
from tenants.palette import stylesheet_for

HOUR, DAY = 3600, 86_400
LOGO_HEADERS = {
    # An SVG that is opened by its URL is a document on our origin, and may hold a script.
    "Content-Security-Policy": "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; font-src data:",
}
PAGE_SELECTOR = "html:root"  # It outranks the `:root` of style.css, whichever is linked first.
PREVIEW_SELECTOR = ".look"


@require_safe
def logo(request: HttpRequest, tenant_id: UUID, digest: str) -> HttpResponse:
    """Serve a tenant's logo. The URL of an earlier one, which is still in sent mail, gets the current one."""
    brand = get_object_or_404(Brand.objects.exclude(logo_digest=""), tenant=tenant_id, tenant__deleted_at=None)
    lifetime = f"max-age={365 * DAY}, immutable" if digest == brand.logo_digest else f"max-age={HOUR}"
    headers = {**LOGO_HEADERS, "Cache-Control": f"public, {lifetime}"}
    return HttpResponse(bytes(brand.logo), content_type=brand.logo_type, headers=headers)


@require_safe
@cache_control(public=True, max_age=DAY)  # A new release may derive other colours.
def stylesheet(request: HttpRequest, color: str, selector: str = PAGE_SELECTOR) -> HttpResponse:
    return HttpResponse(stylesheet_for(f"#{color}", selector), content_type="text/css")


urlpatterns = [
    path("brand/<uuid:tenant_id>/logo/<slug:digest>", logo, name="brand_logo"),
    re_path(r"^brand/(?P<color>[0-9a-f]{6})\.css$", stylesheet, name="brand_stylesheet"),
    re_path(
        r"^brand/(?P<color>[0-9a-f]{6})-preview\.css$", stylesheet, {"selector": PREVIEW_SELECTOR}, "brand_preview"
    ),
]
