"""The gateways' webhooks. An event is committed before the reply, and handled later by a chore."""

import json
from collections.abc import Mapping

from django.db import transaction
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from billing.gateways import configured
from billing.models import PaymentEvent
from notifykit.core.api.openapi import SIGNED_BODY, SIGNED_RESPONSES
from notifykit.core.errors import Invalid, Unauthorized
from tenants.api import PublicAPIView


@extend_schema(tags=["Callbacks"], parameters=[OpenApiParameter("gateway", str, "path", enum=["paystack", "polar"])])
class PaymentEventsView(PublicAPIView):
    @extend_schema(summary="Receive a payment event", request=SIGNED_BODY, responses=SIGNED_RESPONSES)
    def post(self, request: Request, gateway: str) -> Response:
        """The gateway's signature authenticates the request."""
        receive_event(gateway, request.headers, request.read())  # tenants.bodies limits its size.
        return Response({"received": True})


def receive_event(name: str, headers: Mapping[str, str], body: bytes) -> None:
    gateway = configured().get(name)
    if gateway is None or not gateway.is_signed(headers, body):
        raise Unauthorized("The signature is missing or wrong, or no secret is set to check it with")
    try:
        payload = json.loads(body)
    except (ValueError, RecursionError):
        raise Invalid("The body is not JSON") from None
    if event := gateway.read_event(headers, body, payload):
        with transaction.atomic():  # SQLite's writers queue only for transactions.
            PaymentEvent.objects.bulk_create([event], ignore_conflicts=True)
