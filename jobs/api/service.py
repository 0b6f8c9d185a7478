"""The API's calls on the service itself, and on a tenant's usage."""

from django.conf import settings
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.api import serializers
from jobs.monitoring.health import check_health
from jobs.usage import usage_of
from notifykit import __version__
from notifykit.core.errors import Unavailable
from tenants.api import PublicAPIView, TenantAPIView


class PingView(PublicAPIView):
    @extend_schema(summary="Ping", tags=["Service"], responses=serializers.PongSerializer)
    def get(self, request: Request) -> Response:
        return Response({"message": "pong"})


class InfoView(PublicAPIView):
    @extend_schema(summary="Get the version", tags=["Service"], responses=serializers.InfoSerializer)
    def get(self, request: Request) -> Response:
        return Response(
            {
                "name": "NotifyKit",
                "version": __version__,
                "description": "Takes a notification over a REST API, and gets it delivered.",
                "documentation": f"{settings.PUBLIC_URL}/docs",
            }
        )


class SimpleHealthView(PublicAPIView):
    @extend_schema(summary="Check the process", tags=["Service"], responses=serializers.SimpleHealthSerializer)
    def get(self, request: Request) -> Response:
        return Response({"status": "ok"})


class HealthView(PublicAPIView):
    @extend_schema(summary="Check health", tags=["Service"], responses={200: serializers.HealthSerializer, 503: None})
    def get(self, request: Request) -> Response:
        """Reports on the database, the broker and the workers. Returns 503 when jobs cannot be accepted."""
        health = check_health()
        if health["database"] != "up":
            raise Unavailable("Jobs cannot be accepted, because the database takes no writes", data=health)
        return Response(health)


class UsageView(TenantAPIView):
    @extend_schema(summary="Get usage", tags=["Account"], responses=serializers.UsageSerializer)
    def get(self, request: Request) -> Response:
        return Response(usage_of(self.tenant))
