"""The API's calls on a subscriber's devices: the tenant's, and the subscriber's own."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request
from rest_framework.response import Response

from notifykit.core.api.fields import AwareDateTimeField, Fields, OptionalText, SingleLineField, validated
from notifykit.core.api.pagination import PageQuery, serialized_page
from notifykit.core.errors import Forbidden
from push.devices import add_device, remove_device
from push.message import CHANNEL
from push.models import Device
from push.targets import ADDRESS, FCM, WEBPUSH, TargetFields, reachable_target_in, target_in
from recipients.api.me import SubscriberAPIView
from recipients.api.subscribers import checked_id
from recipients.models import Subscriber
from recipients.subscribers.search import find_subscriber
from tenants.api import TenantAPIView


class NewDevice(TargetFields):
    example = {"token": "cX7example:APA91bExampleToken"}

    def validate(self, attrs: Fields) -> Fields:
        if len(attrs) != 1:
            *others, last = self.fields
            raise ValidationError(f"Give just one of {', '.join(others)} and {last}")
        return attrs


class DeviceToRemove(NewDevice):
    id = SingleLineField(required=False, help_text="As the list of devices has it.")

    example = NewDevice.example

    def validate_id(self, address: str) -> str:
        if not ADDRESS.fullmatch(address):
            raise ValidationError("must be a device's id, which starts with dev_")
        return address


class DeviceSerializer(serializers.Serializer[Any]):
    id = serializers.CharField(source="address", help_text="Its address in jobs and suppressions.")
    type = serializers.ChoiceField([FCM, WEBPUSH])
    service = OptionalText(help_text="The origin of a subscription's push service.")
    registeredAt = AwareDateTimeField(source="registered_at", help_text="When it was last added.")


class RemovedDeviceSerializer(serializers.Serializer[Any]):
    id = serializers.CharField()
    deleted = serializers.BooleanField(help_text="False if they did not have it.")


class PushKeySerializer(serializers.Serializer[Any]):
    publicKey = serializers.CharField(allow_null=True, help_text="Null if there is no Web Push provider.")


ADDED = {200: DeviceSerializer, 201: DeviceSerializer}


class DevicesView(TenantAPIView):
    delete_schema = DeviceToRemove

    @extend_schema(summary="List devices", parameters=[PageQuery], responses=DeviceSerializer(many=True))
    def get(self, request: Request, subscriber_id: str) -> Response:
        """Tokens and subscriptions are never shown again."""
        devices = Device.objects.filter(subscriber=find_subscriber(self.tenant, checked_id(subscriber_id)))
        return serialized_page(devices, validated(PageQuery, request.query_params), DeviceSerializer)

    @extend_schema(summary="Add a device", request=NewDevice, responses=ADDED)
    def post(self, request: Request, subscriber_id: str) -> Response:
        """It is safe to repeat. A device that another subscriber has moves to this one."""
        return add(find_subscriber(self.tenant, checked_id(subscriber_id)), request)

    @extend_schema(summary="Remove a device", responses={200: RemovedDeviceSerializer})
    def delete(self, request: Request, subscriber_id: str) -> Response:
        return remove(find_subscriber(self.tenant, checked_id(subscriber_id)), request)


class OwnDevicesView(SubscriberAPIView):
    delete_schema = DeviceToRemove

    def check_permissions(self, request: Request) -> None:
        if not self.grant.devices:
            raise Forbidden("This call needs a token that was made with devices: true", code="insufficient_scope")
        if request.method != "DELETE":  # Signing out must hold when a suspended tenant sends again.
            super().check_permissions(request)

    @extend_schema(summary="Add my device", request=NewDevice, responses=ADDED)
    def post(self, request: Request) -> Response:
        """Needs a token made with `devices: true`. Call it at each sign-in."""
        return add(self.subscriber, request)

    @extend_schema(summary="Remove my device", responses={200: RemovedDeviceSerializer})
    def delete(self, request: Request) -> Response:
        """Needs a token made with `devices: true`. Call it at each sign-out."""
        return remove(self.subscriber, request)


class PushKeyView(SubscriberAPIView):
    @extend_schema(summary="Get my push key", responses=PushKeySerializer)
    def get(self, request: Request) -> Response:
        """The `applicationServerKey` with which a browser subscribes: that of the first Web Push provider."""
        shown = self.tenant.providers.filter(channel=CHANNEL, type=WEBPUSH).values_list("masked", flat=True).first()
        return Response({"publicKey": shown["publicKey"] if shown else None})


def add(subscriber: Subscriber, request: Request) -> Response:
    device, is_new = add_device(subscriber, reachable_target_in(validated(NewDevice, request.data)))
    return Response(DeviceSerializer(device).data, status=201 if is_new else 200)


def remove(subscriber: Subscriber, request: Request) -> Response:
    fields = validated(DeviceToRemove, request.data)
    address = fields.get("id") or target_in(fields).address
    return Response({"id": address, "deleted": remove_device(subscriber, address)})
