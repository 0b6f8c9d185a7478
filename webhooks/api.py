from typing import Any

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from notifykit.core.api.fields import AwareDateTimeField, Schema, SingleLineField, StrictBooleanField, validated
from notifykit.core.api.openapi.calls import documented
from tenants.api import TenantAPIView
from webhooks.signing import SecretStatus, remove_secrets, rotate_secret, secret_status


class Rotation(Schema):
    secret = SingleLineField(max_length=200, required=False)
    immediately = StrictBooleanField(required=False)


class NewSecretSerializer(serializers.Serializer[Any]):
    secret = serializers.CharField()


class SecretStatusSerializer(serializers.Serializer[SecretStatus]):
    configured = serializers.BooleanField()
    createdAt = AwareDateTimeField(source="created_at", allow_null=True)
    previousExpiresAt = AwareDateTimeField(source="previous_expires_at", allow_null=True)


class SigningSecretView(TenantAPIView):
    @documented("Get the signing status", gives=SecretStatusSerializer)
    def get(self, request: Request) -> Response:
        return Response(SecretStatusSerializer(secret_status(self.tenant)).data)

    @documented("Rotate the signing secret", takes=Rotation, gives=NewSecretSerializer, status=201)
    def post(self, request: Request) -> Response:
        """Shows the new secret once. The old one signs too for 24 hours, unless `immediately` is true."""
        secret = rotate_secret(self.tenant, **validated(Rotation, request.data))
        return Response(NewSecretSerializer({"secret": secret}).data, status=201)

    @documented("Remove the signing secret", gives=SecretStatusSerializer)
    def delete(self, request: Request) -> Response:
        """Webhooks then go unsigned."""
        remove_secrets(self.tenant)
        return self.get(request)
