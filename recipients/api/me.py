"""Subscriber tokens, and the calls under /me that a subscriber's own browser or app makes with one."""

from datetime import timedelta
from typing import Any, ClassVar

from django.conf import settings
from django.urls import reverse
from django.utils import timezone, translation
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.channels import CHANNELS
from notifykit.core.api import large_requests
from notifykit.core.api.fields import (
    AwareDateTimeField,
    Fields,
    Schema,
    StrictBooleanField,
    StrictIntegerField,
    validated,
)
from notifykit.core.api.openapi import ViewSchema
from notifykit.core.errors import Forbidden, Unauthorized
from notifykit.core.logging import note_tenant
from recipients.api.subscribers import checked_id
from recipients.languages import labelled_channels, language_for, locale_for_topics, wanted_locales
from recipients.models import Subscriber
from recipients.preferences.choices import Source
from recipients.preferences.fields import PreferenceFields, PreferencesSerializer, merge_preferences, preferences_of
from recipients.preferences.reach import obstacles_to
from recipients.subscribers.search import find_subscriber
from recipients.tokens import FOR_API, FOR_PAGE, Grant, read_grant, subscriber_with, write_grant
from recipients.topics import topics_of, translated
from tenants.api import PublicAPIView, TenantAPIView
from tenants.limits import check_rate
from tenants.models import Tenant

USUAL_SECONDS = 3600
MAX_SECONDS = 86_400
REQUESTS_PER_MINUTE = 120


class TokenRequest(Schema):
    expiresIn = StrictIntegerField(min_value=1, max_value=MAX_SECONDS, default=USUAL_SECONDS, help_text="In seconds.")
    devices = StrictBooleanField(default=False, help_text="The token may also add and remove their devices.")

    example = {"expiresIn": 3600}


class SubscriberTokenSerializer(serializers.Serializer[Any]):
    token = serializers.CharField(help_text="For the calls under `/me`.")
    preferencesUrl = serializers.CharField(help_text="Their preference page. Its own token is good for nothing else.")
    expiresAt = AwareDateTimeField(help_text="Of both.")


class AvailableTopicSerializer(serializers.Serializer[Any]):
    key = serializers.CharField()
    name = serializers.CharField()
    description = serializers.CharField(allow_blank=True)
    default = serializers.ChoiceField(["on", "off"])
    required = serializers.BooleanField()  # type: ignore[assignment]


class AvailableChannelSerializer(serializers.Serializer[Any]):
    key = serializers.CharField()
    name = serializers.CharField()
    quietHours = serializers.BooleanField(help_text="Quiet hours hold its messages.")


class AvailableSerializer(serializers.Serializer[Any]):
    topics = AvailableTopicSerializer(many=True)
    channels = AvailableChannelSerializer(many=True, help_text="Only those that can reach them.")
    timeZone = serializers.CharField(help_text="The zone of their quiet hours.")


class OwnPreferencesSerializer(PreferencesSerializer):
    available = AvailableSerializer(help_text="What there is to choose from, named in their language.")


class TokenView(TenantAPIView):
    @extend_schema(summary="Make a subscriber token", request=TokenRequest, responses={201: SubscriberTokenSerializer})
    def post(self, request: Request, subscriber_id: str) -> Response:
        """Whoever has the token or the URL acts as this subscriber, until it expires or they are erased."""
        fields = validated(TokenRequest, request.data)
        subscriber = find_subscriber(self.tenant, checked_id(subscriber_id))
        grant = Grant(self.tenant.id, subscriber.id, timezone.now() + timedelta(seconds=fields["expiresIn"]))
        reply = {
            "token": write_grant(grant._replace(devices=fields["devices"]), FOR_API),
            "preferencesUrl": settings.PUBLIC_URL + reverse("preference_page", args=[write_grant(grant, FOR_PAGE)]),
            "expiresAt": grant.expires_at,
        }
        return Response(reply, status=201)


class TokenSchema(ViewSchema):
    def get_auth(self) -> list[dict[str, Any]]:
        return [{"SubscriberToken": []}]


class SubscriberAPIView(PublicAPIView):
    """A call that needs a subscriber's token. Route it under /me/, which `allow_any_origin` opens to browsers."""

    schema = TokenSchema()
    works_while_suspended: ClassVar[bool] = False
    grant: Grant
    subscriber: Subscriber
    tenant: Tenant

    def token_in(self, request: Request) -> str:
        scheme, _, token = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
        return str(token).strip() if scheme.lower() == "bearer" else ""

    def perform_authentication(self, request: Request) -> None:
        if (grant := read_grant(self.token_in(request), FOR_API)) is None:
            raise Unauthorized("Send a token from POST /subscribers/:id/token, as Authorization: Bearer")
        if (subscriber := subscriber_with(grant)) is None:
            raise Unauthorized("The token has ended. Get a new one", code="token_expired")
        self.grant, self.subscriber, self.tenant = grant, subscriber, subscriber.tenant
        note_tenant(self.tenant.id)
        large_requests.admit(request, self.tenant.id)

    def check_permissions(self, request: Request) -> None:
        if self.tenant.suspended and not self.works_while_suspended:
            raise Forbidden("This tenant is suspended")

    def check_throttles(self, request: Request) -> None:
        check_rate(f"me:{self.subscriber.id}", REQUESTS_PER_MINUTE, what="requests by one subscriber")


class OwnPreferencesView(SubscriberAPIView):
    works_while_suspended = True  # A "no" must hold when the tenant sends again.

    @extend_schema(summary="Get my preferences", responses=OwnPreferencesSerializer)
    def get(self, request: Request) -> Response:
        """Names are in the subscriber's language, or else in that of `Accept-Language`."""
        return Response(preferences_of(self.subscriber) | {"available": self.available(request)})

    @extend_schema(summary="Change my preferences", request=PreferenceFields, responses=OwnPreferencesSerializer)
    def patch(self, request: Request) -> Response:
        """What is left out stays, and `null` forgets a choice. Send only what the person has changed."""
        merge_preferences(self.subscriber, request.data, Source.TOKEN)
        return self.get(request)

    def available(self, request: Request) -> Fields:
        wanted, topics = wanted_locales(request, self.subscriber.locale), list(topics_of(self.tenant))
        locale = locale_for_topics(wanted, topics)
        with translation.override(language_for(wanted)):
            labels = labelled_channels()
        obstacles = obstacles_to(self.subscriber)
        return {
            "topics": [
                {
                    "key": topic.key,
                    "name": translated(topic, "name", locale),
                    "description": translated(topic, "description", locale),
                    "default": "on" if topic.on_by_default else "off",
                    "required": topic.required,
                }
                for topic in topics
            ],
            "channels": [
                {"key": key, "name": name, "quietHours": CHANNELS[key].obeys_quiet_hours}
                for key, name in labels.items()
                if key not in obstacles
            ],
            "timeZone": self.subscriber.time_zone or "UTC",
        }
