"""The API's calls on endpoints, and the one that publishes an event to them."""

from collections.abc import Sequence
from functools import partial
from typing import Any
from uuid import UUID

from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.api.sending import REPLAYED, IntakeView
from jobs.api.serializers import CountSerializer, ReceiptSerializer, ReceiptsSerializer, TextOrNull, show_receipt
from jobs.channels import Caller
from jobs.idempotency import Receipt
from jobs.intake import JobRequest
from notifykit.core.api.fields import AwareDateTimeField, validated
from notifykit.core.api.pagination import page_of
from notifykit.core.rates import RateLimitSerializer
from operations.api import ASYNC_HEADERS, ASYNC_RESPONSE, respond
from tenants.api import SendingAPIView, TenantAPIView
from tenants.models import ApiKey, Tenant
from webhooks.api import NewSecretSerializer, Rotation
from webhooks.catalogue import check_event_type
from webhooks.endpoints import actions
from webhooks.endpoints.actions import find_endpoint
from webhooks.endpoints.events import fan_out
from webhooks.endpoints.health import health_of
from webhooks.endpoints.schema import (
    TEST_EVENT,
    EndpointChange,
    EndpointQuery,
    EventRequest,
    NewEndpoint,
    ReplayRequest,
    TestEvent,
)
from webhooks.models import CHANNEL, Endpoint
from webhooks.unmatched import count_unmatched


class EndpointHealthSerializer(serializers.Serializer[Any]):
    status = serializers.ChoiceField(["ok", "failing", "off"])
    since = AwareDateTimeField(allow_null=True, help_text="When it began to fail, or was switched off.")
    lastError = TextOrNull(source="last_error", help_text="While it is not `ok`, or is slowed down.")
    waiting = serializers.IntegerField(help_text="How many of its events have not ended.")


class EndpointSerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField()
    url = serializers.CharField(help_text="Without its login.")
    eventTypes = serializers.ListField(child=serializers.CharField(), source="event_types")
    consumer = TextOrNull()
    description = TextOrNull()
    headers = serializers.DictField(source="masked_headers", child=serializers.CharField(), help_text="Masked.")
    rateLimit = RateLimitSerializer(source="rate_limit", allow_null=True)
    enabled = serializers.BooleanField()
    disabledReason = TextOrNull(source="disabled_reason", help_text="`manual`, `gone` after a 410, or `failing`.")
    destination = serializers.CharField(help_text="What its jobs show, and what a pause takes.")
    health = serializers.SerializerMethodField()
    createdAt = AwareDateTimeField(source="created_at")

    @extend_schema_field(EndpointHealthSerializer)
    def get_health(self, endpoint: Endpoint) -> Any:
        return EndpointHealthSerializer(self.context["healths"][endpoint.id]).data


class CreatedEndpointSerializer(EndpointSerializer):
    secret = serializers.CharField(help_text="Shown this once.")


def show_endpoints(tenant: Tenant, endpoints: Sequence[Endpoint]) -> Any:
    healths = {health.endpoint.id: health for health in health_of(tenant, endpoints)}
    return EndpointSerializer(endpoints, many=True, context={"healths": healths}).data


def show_endpoint(endpoint: Endpoint) -> Any:
    return show_endpoints(endpoint.tenant, [endpoint])[0]


class EndpointListView(TenantAPIView):
    @extend_schema(summary="List endpoints", parameters=[EndpointQuery], responses=EndpointSerializer(many=True))
    def get(self, request: Request) -> Response:
        query = validated(EndpointQuery, request.query_params)
        endpoints = actions.endpoints_of(self.tenant, query.get("consumer")).order_by("-id")
        return page_of(endpoints, query, partial(show_endpoints, self.tenant))

    @extend_schema(summary="Add an endpoint", request=NewEndpoint, responses={201: CreatedEndpointSerializer})
    def post(self, request: Request) -> Response:
        """A `*` in an event type stands for one word or more. It never matches a status event."""
        endpoint, secret = actions.create_endpoint(self.tenant, validated(NewEndpoint, request.data))
        return Response({**show_endpoint(endpoint), "secret": secret}, status=201)


class EndpointView(TenantAPIView):
    @extend_schema(summary="Get an endpoint", responses=EndpointSerializer)
    def get(self, request: Request, endpoint_id: UUID) -> Response:
        return Response(show_endpoint(find_endpoint(self.tenant, endpoint_id)))

    @extend_schema(summary="Change an endpoint", request=EndpointChange, responses=EndpointSerializer)
    def patch(self, request: Request, endpoint_id: UUID) -> Response:
        """Waiting events follow a new URL. At a new origin, it has only the `headers` that are given with it.

        While it is not `enabled`, its events are held, for up to 72 hours.
        """
        endpoint = find_endpoint(self.tenant, endpoint_id)
        changed = actions.change_endpoint(endpoint, validated(EndpointChange, request.data))
        return Response(show_endpoint(changed))

    @extend_schema(summary="Delete an endpoint", responses={200: EndpointSerializer})
    def delete(self, request: Request, endpoint_id: UUID) -> Response:
        """The endpoint's waiting jobs fail as `endpoint_deleted`."""
        endpoint = find_endpoint(self.tenant, endpoint_id)
        shown = show_endpoint(endpoint)
        actions.delete_endpoint(endpoint)
        return Response(shown)


class EndpointSecretView(TenantAPIView):
    @extend_schema(summary="Rotate an endpoint secret", request=Rotation, responses={201: NewSecretSerializer})
    def post(self, request: Request, endpoint_id: UUID) -> Response:
        """Returns the new secret, this once. The old one also signs for 24 hours, unless `immediately` is true."""
        endpoint = find_endpoint(self.tenant, endpoint_id)
        secret = actions.rotate_endpoint_secret(endpoint, **validated(Rotation, request.data))
        return Response({"secret": secret}, status=201)


class EndpointTestView(SendingAPIView):
    scope = ApiKey.Scope.FULL

    @extend_schema(summary="Send a test event", request=TestEvent, responses={202: ReceiptSerializer})
    def post(self, request: Request, endpoint_id: UUID) -> Response:
        """Sends `endpoint.test`, or a type's example, to this endpoint alone, as an ordinary job."""
        endpoint, fields = find_endpoint(self.tenant, endpoint_id), validated(TestEvent, request.data)
        job_id = actions.send_test_event(endpoint, fields.get("eventType", TEST_EVENT))
        return Response(show_receipt(Receipt(job_id, CHANNEL)), status=202)


class EndpointReplayView(TenantAPIView):
    @extend_schema(
        summary="Replay endpoint failures",
        parameters=ASYNC_HEADERS,
        request=ReplayRequest,
        responses={200: CountSerializer, 202: ASYNC_RESPONSE},
    )
    def post(self, request: Request, endpoint_id: UUID) -> Response:
        """Retries the endpoint's jobs that failed at or after `since`, the expired ones included."""
        endpoint = find_endpoint(self.tenant, endpoint_id)
        run = actions.replay_run(endpoint, validated(ReplayRequest, request.data)["since"])
        return respond(request, actions.REPLAY, run, subject=str(endpoint.id))


class EventView(IntakeView):
    serializer_class = EventRequest

    @extend_schema(summary="Send an event", tags=["Events"], responses={202: ReceiptsSerializer})
    def post(self, request: Request) -> Response:
        """Creates a job for each endpoint that has the same `consumer` and subscribes to this `type`: all, or none.

        With `strictEventTypes`, a type that is not in the catalogue gets a 400.
        """
        response = self.accept(request)
        if not response.data["jobs"] and REPLAYED.name not in response:
            count_unmatched(self.tenant, self.event["type"], self.event.get("consumer", ""), test=self.key.test)
        return response

    def job_requests(self, caller: Caller, data: object) -> list[JobRequest]:
        self.event = validated(EventRequest, data)
        check_event_type(caller.tenant, self.event["type"])
        return fan_out(caller.tenant, self.event)
