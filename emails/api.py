"""The API's calls on the default sender."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from emails.fields import MailboxField
from emails.senders import clear_default_sender, default_sender, set_default_sender
from notifykit.core.api.fields import Schema, validated
from tenants.api import TenantAPIView


class SenderFields(Schema):
    example = {"from": "Shop <orders@shop.example>"}

    def get_fields(self) -> dict[str, Any]:
        return {"from": MailboxField()}


class SenderSerializer(serializers.Serializer[Any]):
    def get_fields(self) -> dict[str, Any]:
        return {"from": serializers.CharField(allow_null=True)}


@extend_schema(tags=["Providers"])
class SenderView(TenantAPIView):
    @extend_schema(summary="Get the default sender", responses=SenderSerializer)
    def get(self, request: Request) -> Response:
        return Response(SenderSerializer({"from": default_sender(self.tenant)}).data)

    @extend_schema(summary="Set the default sender", request=SenderFields, responses=SenderSerializer)
    def put(self, request: Request) -> Response:
        set_default_sender(self.tenant, validated(SenderFields, request.data)["from"])
        return self.get(request)

    @extend_schema(summary="Clear the default sender", responses={200: SenderSerializer})
    def delete(self, request: Request) -> Response:
        clear_default_sender(self.tenant)
        return self.get(request)
