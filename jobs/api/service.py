from django.conf import settings
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.api import serializers
from jobs.monitoring.health import check_health
from jobs.usage import usage_of
from notifykit import __version__
from notifykit.core.api.openapi.calls import documented
from notifykit.core.errors import Unavailable
from tenants.api import PublicAPIView, TenantAPIView


class PingView(PublicAPIView):
    @documented("Ping", gives=serializers.Pong)
    def get(self, request: Request) -> Response:
        return Response({"message": "pong"})


class InfoView(PublicAPIView):
    @documented("Get the version", gives=serializers.Info)
    def get(self, request: Request) -> Response:
        return Response(
            {
                "name": "NotifyKit",
                "version": __version__,
                "description": "Takes an email or a webhook over a REST API, and gets it delivered.",
                "documentation": f"{settings.PUBLIC_URL}/docs",
            }
        )


class SimpleHealthView(PublicAPIView):
    @documented("Check the process", gives=serializers.SimpleHealth)
    def get(self, request: Request) -> Response:
        return Response({"status": "ok"})


class HealthView(PublicAPIView):
    @documented("Check health", gives=serializers.Health, errors=[503])
    def get(self, request: Request) -> Response:
        """The database, the broker and the workers. 503 when jobs cannot be accepted."""
        health = check_health()
        if health["database"] != "up":
            raise Unavailable("Jobs cannot be accepted, because the database takes no writes", data=health)
        return Response(health)


class UsageView(TenantAPIView):
    @documented("Get usage", gives=serializers.UsageShape)
    def get(self, request: Request) -> Response:
        return Response(usage_of(self.tenant))
