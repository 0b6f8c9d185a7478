"""The API's calls on the secret that signs webhooks."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from notifykit.core.api.fields import AwareDateTimeField, Schema, SingleLineField, StrictBooleanField, validated
from tenants.api import TenantAPIView
from webhooks.signing import SecretStatus, remove_secrets, rotate_secret, secret_status


class Rotation(Schema):
    secret = SingleLineField(max_length=200, required=False)
    immediately = StrictBooleanField(required=False)

    example = {"immediately": False}


class NewSecretSerializer(serializers.Serializer[Any]):
    secret = serializers.CharField()


class SecretStatusSerializer(serializers.Serializer[SecretStatus]):
    configured = serializers.BooleanField()
    createdAt = AwareDateTimeField(source="created_at", allow_null=True)
    previousExpiresAt = AwareDateTimeField(source="previous_expires_at", allow_null=True)


@extend_schema(tags=["Signing"])
class SigningSecretView(TenantAPIView):
    @extend_schema(summary="Get the signing status", responses=SecretStatusSerializer)
    def get(self, request: Request) -> Response:
        return Response(SecretStatusSerializer(secret_status(self.tenant)).data)

    @extend_schema(summary="Rotate the signing secret", request=Rotation, responses={201: NewSecretSerializer})
    def post(self, request: Request) -> Response:
        """Returns the new secret, this once. The old one also signs for 24 hours, unless `immediately` is true."""
        secret = rotate_secret(self.tenant, **validated(Rotation, request.data))
        return Response({"secret": secret}, status=201)

    @extend_schema(summary="Remove the signing secret", responses={200: SecretStatusSerializer})
    def delete(self, request: Request) -> Response:
        """Webhooks are then sent unsigned."""
        remove_secrets(self.tenant)
        return self.get(request)
