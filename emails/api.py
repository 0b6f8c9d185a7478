from typing import Any

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from emails.fields import MailboxField
from emails.senders import clear_default_sender, default_sender, set_default_sender
from notifykit.core.api.fields import Schema, validated
from notifykit.core.api.openapi.calls import documented
from tenants.api import TenantAPIView


class SenderFields(Schema):
    def get_fields(self) -> dict[str, Any]:
        return {"from": MailboxField()}


class SenderSerializer(serializers.Serializer[Any]):
    def get_fields(self) -> dict[str, Any]:
        return {"from": serializers.CharField(allow_null=True)}


class SenderView(TenantAPIView):
    @documented("Get the default sender", gives=SenderSerializer)
    def get(self, request: Request) -> Response:
        return Response(SenderSerializer({"from": default_sender(self.tenant)}).data)

    @documented("Set the default sender", takes=SenderFields, gives=SenderSerializer)
    def put(self, request: Request) -> Response:
        set_default_sender(self.tenant, validated(SenderFields, request.data)["from"])
        return self.get(request)

    @documented("Clear the default sender", gives=SenderSerializer)
    def delete(self, request: Request) -> Response:
        clear_default_sender(self.tenant)
        return self.get(request)
