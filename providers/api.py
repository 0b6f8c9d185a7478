from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cache
from typing import Any

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from notifykit.core.api.fields import (
    AwareDateTimeField,
    BoundedListField,
    Fields,
    KeywordField,
    Schema,
    StrictBooleanField,
    validated,
)
from notifykit.core.api.openapi.calls import Page, Variants, documented, shown_as
from notifykit.core.api.pagination import PageQuery, page_of
from notifykit.core.errors import Invalid
from providers.accounts import add_provider, change_provider, order_providers, remove_provider, set_marketing
from providers.base import ADAPTERS
from providers.events.receiving import EventSetupSerializer
from providers.events.registering import event_setup
from providers.health import seconds_held, status_of
from providers.models import Provider
from tenants.api import TenantAPIView
from tenants.models import Tenant


class SettingFields(Schema):
    marketing = StrictBooleanField(
        required=False, help_text="`false` keeps marketing mail off it, unless the mail names it."
    )


@cache
def provider_schemas() -> dict[str, type[Schema]]:
    return {name: type(one.schema.__name__, (one.schema, SettingFields), {}) for name, one in ADAPTERS.items()}


NEW_PROVIDER = Variants("Provider", provider_schemas)
PROVIDER_CHANGE = Variants("Change", provider_schemas, partial=True)


class TypeFields(Schema):
    type = KeywordField(Provider.Type.values)


class OrderFields(Schema):
    order = BoundedListField(KeywordField(Provider.Type.values), most=len(Provider.Type))


class ProblemSerializer(serializers.Serializer[Any]):
    code = serializers.CharField()
    message = serializers.CharField()
    since = AwareDateTimeField()


class ProviderSerializer(serializers.Serializer[Any]):
    type = serializers.ChoiceField(Provider.Type.values)
    credentials = serializers.DictField(source="masked", help_text="Secrets are masked.")
    status = serializers.SerializerMethodField()
    heldUntil = serializers.SerializerMethodField()
    problems = serializers.SerializerMethodField()
    marketing = serializers.BooleanField()
    managesDomains = serializers.BooleanField(source="manages_domains")
    events = serializers.SerializerMethodField()
    createdAt = AwareDateTimeField(source="created_at")

    @shown_as(serializers.ChoiceField(["ok", "failing", "needs_attention"]))
    def get_status(self, provider: Provider) -> str:
        return status_of(provider)

    def get_heldUntil(self, provider: Provider) -> datetime | None:
        return provider.held_until if seconds_held(provider) else None

    @shown_as(EventSetupSerializer(allow_null=True))
    def get_events(self, provider: Provider) -> Fields | None:
        return EventSetupSerializer(setup).data if (setup := event_setup(provider)) else None

    @shown_as(ProblemSerializer(many=True))
    def get_problems(self, provider: Provider) -> list[Fields]:
        return [
            {**problem, "since": datetime.fromisoformat(problem["since"])} for problem in provider.problems.values()
        ]


class RemovedProviderSerializer(serializers.Serializer[Any]):
    type = serializers.CharField()
    deleted = serializers.BooleanField()


class ProvidersView(TenantAPIView):
    @documented("List providers", query=PageQuery, gives=Page(ProviderSerializer))
    def get(self, request: Request) -> Response:
        return provider_list(self.tenant, request)

    @documented("Add a provider", takes=NEW_PROVIDER, gives=ProviderSerializer, status=201, errors=[409])
    def post(self, request: Request) -> Response:
        """One of each type. The credentials are tried with the provider before they are stored."""
        given = object_in(request)
        provider_type = validated(TypeFields, {"type": given.pop("type", None)})["type"]
        settings = take_settings(given)
        provider = add_provider(self.tenant, provider_type, given, **settings)
        return Response(ProviderSerializer(provider).data, status=201)


class ProviderView(TenantAPIView):
    @documented("Change a provider", takes=PROVIDER_CHANGE, gives=ProviderSerializer)
    def patch(self, request: Request, provider_type: str) -> Response:
        """Takes the fields of that provider's type. Those left out are kept."""
        given = object_in(request)
        if str(given.pop("type", None) or provider_type).upper() != provider_type.upper():
            raise Invalid("cannot be changed", field="type")
        settings = take_settings(given)
        if given or not settings:
            provider = change_provider(self.tenant, provider_type, given)
        if settings:
            provider = set_marketing(self.tenant, provider_type, allowed=settings["marketing"])
        return Response(ProviderSerializer(provider).data)

    @documented("Remove a provider", gives=RemovedProviderSerializer)
    def delete(self, request: Request, provider_type: str) -> Response:
        remove_provider(self.tenant, provider_type)
        return Response(RemovedProviderSerializer({"type": provider_type.upper(), "deleted": True}).data)


class ProviderOrderView(TenantAPIView):
    @documented("Order the providers", takes=OrderFields, gives=Page(ProviderSerializer))
    def put(self, request: Request) -> Response:
        order_providers(self.tenant, validated(OrderFields, request.data)["order"])
        return provider_list(self.tenant, request)


def provider_list(tenant: Tenant, request: Request) -> Response:
    def show(providers: Sequence[Provider]) -> Any:
        return ProviderSerializer(providers, many=True).data

    return Response(page_of(tenant.providers.all(), validated(PageQuery, request.query_params), show))


def take_settings(given: Fields) -> Fields:
    """Remove and return the fields that are not credentials."""
    return validated(SettingFields, {"marketing": given.pop("marketing", None)})


def object_in(request: Request) -> Fields:
    """The body, whose fields depend on the provider's type."""
    if not isinstance(request.data, Mapping):
        raise Invalid("Expected a JSON object")
    return dict(request.data.items())
