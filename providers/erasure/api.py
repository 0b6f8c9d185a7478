from typing import Any

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from notifykit.core.fields import validated
from notifykit.core.openapi.calls import documented
from operations.api import OperationShape, respond
from providers.erasure.erasing import ERASURE, erasure_run
from providers.suppressions.api import AddressFields
from tenants.api import TenantAPIView


class ErasedSerializer(serializers.Serializer[Any]):
    jobs = serializers.IntegerField(help_text="The jobs that were to the address, or mentioned it.")
    cancelled = serializers.IntegerField(help_text="Those that were waiting, and to nobody else.")
    keptForOthers = serializers.IntegerField(
        help_text="Those that others still wait for. Their content is erased when they end."
    )


class ErasuresView(TenantAPIView):
    @documented("Erase a person", takes=AddressFields, gives=ErasedSerializer, if_async=OperationShape)
    def post(self, request: Request) -> Response:
        """Cancels the address's waiting mail, and erases it from jobs, logs, events and the inbox."""
        return respond(request, ERASURE, erasure_run(self.tenant, validated(AddressFields, request.data)["email"]))
