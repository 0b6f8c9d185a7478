from uuid import UUID

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.api.sending import IntakeView
from jobs.api.serializers import Count, Receipts, ReceiptShape, Shape, TextOrNull, show_receipt
from jobs.channels import Caller
from jobs.idempotency import Receipt
from jobs.intake import JobRequest
from notifykit.core.api.fields import AwareDateTimeField, validated
from notifykit.core.api.openapi.calls import Page, documented
from notifykit.core.api.pagination import page_of
from operations.api import OperationShape, respond
from tenants.api import SendingAPIView, TenantAPIView
from tenants.models import ApiKey
from webhooks.api import NewSecretSerializer, Rotation
from webhooks.endpoints import actions
from webhooks.endpoints.actions import find_endpoint
from webhooks.endpoints.events import fan_out
from webhooks.endpoints.schema import EndpointChange, EndpointQuery, EventRequest, NewEndpoint, ReplayRequest
from webhooks.models import CHANNEL


class EndpointShape(Shape):
    id = serializers.UUIDField()
    url = serializers.CharField(help_text="Without its login.")
    eventTypes = serializers.ListField(child=serializers.CharField(), source="event_types")
    consumer = TextOrNull()
    enabled = serializers.BooleanField()
    disabledReason = TextOrNull(source="disabled_reason", help_text="`manual`, or `gone` if it answered 410.")
    destination = serializers.CharField(help_text="What its jobs show, and what a pause takes.")
    createdAt = AwareDateTimeField(source="created_at")


class CreatedEndpoint(EndpointShape):
    secret = serializers.CharField(help_text="Shown this once.")


class EndpointListView(TenantAPIView):
    @documented("List endpoints", query=EndpointQuery, gives=Page(EndpointShape))
    def get(self, request: Request) -> Response:
        query, endpoints = validated(EndpointQuery, request.query_params), self.tenant.endpoints.order_by("-id")
        if "consumer" in query:
            endpoints = endpoints.filter(consumer=query["consumer"])
        return Response(page_of(endpoints, query, lambda page: EndpointShape(page, many=True).data))

    @documented("Add an endpoint", takes=NewEndpoint, gives=CreatedEndpoint, status=201)
    def post(self, request: Request) -> Response:
        """A `*` in an event type stands for one word or more. It never matches a status event."""
        endpoint, secret = actions.create_endpoint(self.tenant, validated(NewEndpoint, request.data))
        return Response({**EndpointShape(endpoint).data, "secret": secret}, status=201)


class EndpointView(TenantAPIView):
    @documented("Get an endpoint", gives=EndpointShape)
    def get(self, request: Request, endpoint_id: UUID) -> Response:
        return Response(EndpointShape(find_endpoint(self.tenant, endpoint_id)).data)

    @documented("Change an endpoint", takes=EndpointChange, gives=EndpointShape)
    def patch(self, request: Request, endpoint_id: UUID) -> Response:
        """Waiting events follow a new URL. While it is not `enabled`, they are held, for up to 72 hours."""
        endpoint = find_endpoint(self.tenant, endpoint_id)
        return Response(EndpointShape(actions.change_endpoint(endpoint, validated(EndpointChange, request.data))).data)

    @documented("Delete an endpoint", gives=EndpointShape)
    def delete(self, request: Request, endpoint_id: UUID) -> Response:
        """Its waiting jobs fail as `endpoint_deleted`."""
        endpoint = find_endpoint(self.tenant, endpoint_id)
        actions.delete_endpoint(endpoint)
        return Response(EndpointShape(endpoint).data)


class EndpointSecretView(TenantAPIView):
    @documented("Rotate an endpoint secret", takes=Rotation, gives=NewSecretSerializer, status=201)
    def post(self, request: Request, endpoint_id: UUID) -> Response:
        """Shows the new secret once. The old one signs too for 24 hours, unless `immediately` is true."""
        endpoint = find_endpoint(self.tenant, endpoint_id)
        secret = actions.rotate_endpoint_secret(endpoint, **validated(Rotation, request.data))
        return Response({"secret": secret}, status=201)


class EndpointTestView(SendingAPIView):
    scope = ApiKey.Scope.FULL

    @documented("Send a test event", gives=ReceiptShape, status=202)
    def post(self, request: Request, endpoint_id: UUID) -> Response:
        """Sends `endpoint.test` to this endpoint alone, as an ordinary job."""
        job_id = actions.send_test_event(find_endpoint(self.tenant, endpoint_id))
        return Response(show_receipt(Receipt(job_id, CHANNEL)), status=202)


class EndpointReplayView(TenantAPIView):
    @documented("Replay endpoint failures", takes=ReplayRequest, gives=Count, if_async=OperationShape)
    def post(self, request: Request, endpoint_id: UUID) -> Response:
        """Retries its jobs that have failed since then, the expired ones included."""
        endpoint = find_endpoint(self.tenant, endpoint_id)
        run = actions.replay_run(endpoint, validated(ReplayRequest, request.data)["since"])
        return respond(request, actions.REPLAY, run, subject=str(endpoint.id))


class EventView(IntakeView):
    @documented("Send an event", takes=EventRequest, gives=Receipts, status=202, idempotent=True)
    def post(self, request: Request) -> Response:
        """Makes a job for each endpoint that has the same `consumer` and wants this `type`: all of them, or none."""
        return self.accept(request)

    def notifications(self, sender: Caller, data: object) -> list[JobRequest]:
        return fan_out(sender.tenant, validated(EventRequest, data))
