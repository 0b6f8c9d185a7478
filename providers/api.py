"""The API's calls on providers, and the URL to which providers post their events."""

from collections.abc import Mapping
from datetime import datetime
from functools import cache
from typing import Any
from uuid import UUID

from django.http import HttpResponse
from drf_spectacular.utils import OpenApiParameter, PolymorphicProxySerializer, extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.channels import CHANNELS
from notifykit.core.api.fields import (
    AwareDateTimeField,
    BoundedListField,
    Fields,
    KeywordField,
    Schema,
    built,
    validated,
)
from notifykit.core.api.openapi import SIGNED_BODY, SIGNED_RESPONSES, base_name, schemas_by_type
from notifykit.core.api.pagination import PageQuery, serialized_page
from notifykit.core.errors import Invalid
from notifykit.core.rates import RateLimitSerializer
from providers.accounts import (
    MAX_PROVIDERS,
    SettingFields,
    add_provider,
    change_provider,
    change_settings,
    find_provider,
    order_providers,
    remove_provider,
)
from providers.base import ADAPTERS
from providers.events.receiving import receive_post
from providers.events.registering import event_setup
from providers.health import seconds_held, status_of
from providers.models import Provider
from providers.routing import ProviderNameField
from tenants.api import PublicAPIView, TenantAPIView
from tenants.models import Tenant

PROVIDER_NAME = OpenApiParameter(
    "provider_name",
    {"type": "string", "examples": ["sendgrid"]},
    "path",
    description="The provider's `name`, which by default is its `type`.",
)


class NameFields(Schema):
    name = ProviderNameField("By default its type. A second provider of a type needs one. It cannot be changed.")


class OptionalFields(Schema):
    """Fields that are left out are kept."""

    def get_fields(self) -> dict[str, Any]:
        fields = super().get_fields()
        for name, field in fields.items():
            if isinstance(field, Schema) and name not in built(SettingFields).fields:  # A setting is replaced whole.
                fields[name] = optional(type(field))(help_text=field.help_text)
            fields[name].required, fields[name].default = False, serializers.empty
        return fields


@cache
def optional(schema: type[Schema]) -> type[Schema]:
    """Return a nested schema as the API reference shows it in a change."""
    return type(f"{base_name(schema)}Change", (OptionalFields, schema), {})


SCHEMAS = {name: adapter.schema for name, adapter in ADAPTERS.items()}
NEW_PROVIDER = PolymorphicProxySerializer(
    "AddProvider", schemas_by_type("Provider", SCHEMAS, NameFields, SettingFields), "type"
)
# `OptionalFields` comes first, so that it also covers the fields that a schema adds in `get_fields`.
CHANGES = {name: type(schema.__name__, (OptionalFields, schema), {}) for name, schema in SCHEMAS.items()}
PROVIDER_CHANGE = PolymorphicProxySerializer(
    "ChangeProvider", schemas_by_type("Change", CHANGES, NameFields, SettingFields), None
)


class TypeFields(Schema):
    type = KeywordField(list(ADAPTERS))


class OrderFields(Schema):
    order = BoundedListField(
        ProviderNameField(), max_length=MAX_PROVIDERS, help_text="The names of one channel's providers."
    )

    example = {"order": ["RESEND", "SENDGRID"]}


class ProviderQuery(PageQuery):
    channel = KeywordField(list(CHANNELS), required=False)


class EventSetupSerializer(serializers.Serializer[Any]):
    url = serializers.CharField(help_text="Where the provider must post its events.")
    status = serializers.ChoiceField(["registered", "registering", "manual", "not_set_up"])
    problem = serializers.CharField(allow_null=True)


class ProblemSerializer(serializers.Serializer[Any]):
    code = serializers.CharField()
    message = serializers.CharField()
    since = AwareDateTimeField()


class ProviderSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    channel = serializers.ChoiceField(list(CHANNELS))
    type = serializers.ChoiceField(list(ADAPTERS))
    credentials = serializers.DictField(source="masked", help_text="Secrets are masked.")
    status = serializers.SerializerMethodField()
    heldUntil = serializers.SerializerMethodField()
    problems = serializers.SerializerMethodField()
    marketing = serializers.BooleanField()
    rateLimit = RateLimitSerializer(source="rate_limit", allow_null=True)
    maxConnections = serializers.IntegerField(source="max_connections", allow_null=True)
    managesDomains = serializers.BooleanField(source="manages_domains")
    sendRate = serializers.FloatField(
        source="send_rate", allow_null=True, help_text="Recipients a second, as the provider said when last checked."
    )
    notice = serializers.SerializerMethodField(help_text="What else limited the account then, such as a sandbox.")
    events = serializers.SerializerMethodField()
    createdAt = AwareDateTimeField(source="created_at")

    @extend_schema_field(serializers.ChoiceField(["ok", "failing", "needs_attention"]))
    def get_status(self, provider: Provider) -> str:
        return status_of(provider)

    def get_heldUntil(self, provider: Provider) -> datetime | None:
        return provider.held_until if seconds_held(provider) else None

    def get_notice(self, provider: Provider) -> str | None:
        return provider.notice or None

    @extend_schema_field(EventSetupSerializer(allow_null=True))
    def get_events(self, provider: Provider) -> Fields | None:
        return EventSetupSerializer(setup).data if (setup := event_setup(provider)) else None

    @extend_schema_field(ProblemSerializer(many=True))
    def get_problems(self, provider: Provider) -> list[Fields]:
        return [
            {**problem, "since": datetime.fromisoformat(problem["since"])} for problem in provider.problems.values()
        ]


class RemovedProviderSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    type = serializers.CharField()
    deleted = serializers.BooleanField()


class ProvidersView(TenantAPIView):
    @extend_schema(summary="List providers", parameters=[ProviderQuery], responses=ProviderSerializer(many=True))
    def get(self, request: Request) -> Response:
        return provider_list(self.tenant, request)

    @extend_schema(summary="Add a provider", request=NEW_PROVIDER, responses={201: ProviderSerializer, 409: None})
    def post(self, request: Request) -> Response:
        """The credentials are tried with the provider before they are stored."""
        given = object_in(request)
        provider_type = validated(TypeFields, {"type": given.pop("type", None)})["type"]
        name = validated(NameFields, {"name": given.pop("name", None)}).get("name", "")
        settings = pop_settings(given)
        provider = add_provider(self.tenant, provider_type, given, name=name, settings=settings)
        return Response(ProviderSerializer(provider).data, status=201)


@extend_schema(parameters=[PROVIDER_NAME])
class ProviderView(TenantAPIView):
    @extend_schema(summary="Change a provider", request=PROVIDER_CHANGE, responses=ProviderSerializer)
    def patch(self, request: Request, provider_name: str) -> Response:
        """Takes the fields of that provider's type. Those left out are kept, also inside `oauth`."""
        given, provider = object_in(request), find_provider(self.tenant, provider_name)
        for field, fixed in ("type", provider.type), ("name", provider.name):
            if str(given.pop(field, None) or fixed).lower() != fixed.lower():
                raise Invalid("cannot be changed", field=field)
        settings = pop_settings(given)
        if given or not settings:
            provider = change_provider(self.tenant, provider_name, given, settings=settings)
        else:
            provider = change_settings(self.tenant, provider_name, settings)
        return Response(ProviderSerializer(provider).data)

    @extend_schema(summary="Remove a provider", responses={200: RemovedProviderSerializer})
    def delete(self, request: Request, provider_name: str) -> Response:
        provider = remove_provider(self.tenant, provider_name)
        return Response({"name": provider.name, "type": provider.type, "deleted": True})


class ProviderOrderView(TenantAPIView):
    @extend_schema(summary="Order the providers", request=OrderFields, responses=ProviderSerializer(many=True))
    def put(self, request: Request) -> Response:
        order_providers(self.tenant, validated(OrderFields, request.data)["order"])
        return provider_list(self.tenant, request)


@extend_schema(tags=["Callbacks"], parameters=[PROVIDER_NAME, OpenApiParameter("tenant_id", UUID, "path")])
class ProviderEventsView(PublicAPIView):
    @extend_schema(summary="Receive provider events", request=SIGNED_BODY, responses=SIGNED_RESPONSES)
    def post(self, request: Request, provider_name: str, tenant_id: str) -> HttpResponse:
        """The provider's `eventSecret`, `topicArn` or `authToken` authenticates the request. Twilio gets TwiML."""
        body, query = request.read(), request.META.get("QUERY_STRING", "")  # tenants.bodies limits its size.
        if reply := receive_post(tenant_id, provider_name, request.headers, body, query):
            return HttpResponse(reply.content, content_type=reply.type)
        return Response({"received": True})


def provider_list(tenant: Tenant, request: Request) -> Response:
    query, providers = validated(ProviderQuery, request.query_params), tenant.providers.all()
    if "channel" in query:
        providers = providers.filter(channel=query["channel"])
    return serialized_page(providers, query, ProviderSerializer)


def pop_settings(given: Fields) -> Fields:
    """Remove and return the fields that are not credentials."""
    return {name: given.pop(name) for name in list(given) if name in built(SettingFields).fields}


def object_in(request: Request) -> Fields:
    """Return a copy of the body, whose fields depend on the provider's type."""
    if not isinstance(request.data, Mapping):
        raise Invalid("Expected a JSON object")
    return dict(request.data.items())
