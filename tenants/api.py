"""The base classes of the API's views: authentication, scopes and rate limits."""

from typing import Any, ClassVar

from django.http import HttpRequest, HttpResponseBase
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from notifykit.core.api import large_requests
from notifykit.core.api.openapi import ViewSchema
from notifykit.core.errors import Forbidden
from notifykit.core.logging import note_tenant
from tenants.keys import authenticate
from tenants.limits import check_rate, check_send_rate
from tenants.models import ApiKey, Tenant


class KeyedSchema(ViewSchema):
    """Describes the key that a call needs, in the API reference."""

    def get_auth(self) -> list[dict[str, Any]]:
        return [{"ApiKey": []}, {"Bearer": []}]

    def get_description(self) -> str:  # type: ignore[override]
        needs = "Needs a live key with scope `full`." if self.view.scope == ApiKey.Scope.FULL else ""
        return f"{super().get_description()}\n\n{needs}".strip()


class PublicAPIView(APIView):
    metadata_class = None

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        """Render the reply, and break the cycles that would keep the request's data until a garbage collection."""
        response = super().dispatch(request, *args, **kwargs)
        if isinstance(response, Response):
            response.render()
            response.renderer_context = {}  # type: ignore[attr-defined]
        self.request.parser_context = {}
        del self.request, self.response
        return response

    def perform_authentication(self, request: Request) -> None:
        large_requests.admit(request, None)


class TenantAPIView(PublicAPIView):
    """A call that needs a key. The tenant comes from that key, never from the request."""

    schema = KeyedSchema()
    scope: ClassVar[str] = ApiKey.Scope.FULL
    key: ApiKey
    tenant: Tenant

    def perform_authentication(self, request: Request) -> None:
        scheme, _, token = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
        text = request.META.get("HTTP_X_API_KEY") or (token if scheme.lower() == "bearer" else "")
        self.key = authenticate(text.strip())
        self.tenant = self.key.tenant
        note_tenant(self.tenant.id)
        # Before the rate limit, so that a rejected request uses none of it.
        large_requests.admit(request, self.tenant.id, test=self.key.test)

    def check_permissions(self, request: Request) -> None:
        if self.scope == ApiKey.Scope.FULL and self.key.scope != ApiKey.Scope.FULL:
            raise Forbidden("This call needs a live key with scope full", code="insufficient_scope")

    def check_throttles(self, request: Request) -> None:
        check_rate(f"read:{self.tenant.id}", self.tenant.limits.reads_per_minute, what="requests other than sends")


class SendingAPIView(TenantAPIView):
    scope = ApiKey.Scope.SEND

    def check_throttles(self, request: Request) -> None:
        check_send_rate(self.tenant, test=self.key.test)
