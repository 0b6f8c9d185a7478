"""The API's calls on providers, and the URL to which providers post their events."""

from collections.abc import Mapping
from datetime import datetime
from functools import cache
from typing import Any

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
    StrictBooleanField,
    validated,
)
from notifykit.core.api.openapi.calls import SIGNED_POST, Page, Received, Variants, documented, shown_as
from notifykit.core.api.pagination import PageQuery, page_of
from notifykit.core.errors import Invalid, TooLarge
from providers.accounts import (
    MAX_PROVIDERS,
    add_provider,
    change_provider,
    find_provider,
    order_providers,
    remove_provider,
    set_marketing,
)
from providers.base import ADAPTERS
from providers.events.receiving import receive_post
from providers.events.registering import event_setup
from providers.health import seconds_held, status_of
from providers.models import Provider
from providers.routing import ProviderNameField
from tenants.api import PublicAPIView, TenantAPIView
from tenants.models import Tenant

MAX_POST_BYTES = 2 * 2**20  # SendGrid's events, the largest, are cut at about 768 KB.


class SettingFields(Schema):
    """A provider's fields that are not credentials."""

    name = ProviderNameField("By default its type. A second provider of a type needs one. It cannot be changed.")
    marketing = StrictBooleanField(required=False, help_text="`false` keeps marketing off it, unless that names it.")


@cache
def provider_schemas() -> dict[str, type[Schema]]:
    return {name: type(each.schema.__name__, (each.schema, SettingFields), {}) for name, each in ADAPTERS.items()}


NEW_PROVIDER = Variants("Provider", provider_schemas)
PROVIDER_CHANGE = Variants("Change", provider_schemas, partial=True)


class TypeFields(Schema):
    type = KeywordField(list(ADAPTERS))


class OrderFields(Schema):
    order = BoundedListField(ProviderNameField(), most=MAX_PROVIDERS, help_text="The names of one channel's providers.")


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
    channel = serializers.CharField()
    type = serializers.ChoiceField(list(ADAPTERS))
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
    name = serializers.CharField()
    type = serializers.CharField()
    deleted = serializers.BooleanField()


class ProvidersView(TenantAPIView):
    @documented("List providers", query=ProviderQuery, gives=Page(ProviderSerializer))
    def get(self, request: Request) -> Response:
        return provider_list(self.tenant, request)

    @documented("Add a provider", takes=NEW_PROVIDER, gives=ProviderSerializer, status=201, errors=[409])
    def post(self, request: Request) -> Response:
        """The credentials are tried with the provider before they are stored."""
        given = object_in(request)
        provider_type = validated(TypeFields, {"type": given.pop("type", None)})["type"]
        settings = pop_settings(given)
        provider = add_provider(self.tenant, provider_type, given, **settings)
        return Response(ProviderSerializer(provider).data, status=201)


class ProviderView(TenantAPIView):
    @documented("Change a provider", takes=PROVIDER_CHANGE, gives=ProviderSerializer)
    def patch(self, request: Request, provider_name: str) -> Response:
        """Takes the fields of that provider's type. Those left out are kept."""
        given, provider = object_in(request), find_provider(self.tenant, provider_name)
        for field, fixed in ("type", provider.type), ("name", provider.name):
            if str(given.pop(field, None) or fixed).lower() != fixed.lower():
                raise Invalid("cannot be changed", field=field)
        settings = pop_settings(given)
        if given or not settings:
            provider = change_provider(self.tenant, provider_name, given)
        if settings:
            provider = set_marketing(self.tenant, provider_name, allowed=settings["marketing"])
        return Response(ProviderSerializer(provider).data)

    @documented("Remove a provider", gives=RemovedProviderSerializer)
    def delete(self, request: Request, provider_name: str) -> Response:
        provider = remove_provider(self.tenant, provider_name)
        return Response(RemovedProviderSerializer({"name": provider.name, "type": provider.type, "deleted": True}).data)


class ProviderOrderView(TenantAPIView):
    @documented("Order the providers", takes=OrderFields, gives=Page(ProviderSerializer))
    def put(self, request: Request) -> Response:
        order_providers(self.tenant, validated(OrderFields, request.data)["order"])
        return provider_list(self.tenant, request)


class ProviderEventsView(PublicAPIView):
    @documented("Receive provider events", takes=SIGNED_POST, gives=Received, errors=[401, 503])
    def post(self, request: Request, provider_name: str, tenant_id: str) -> Response:
        """Verified by the provider's own scheme, with the provider's `eventSecret`."""
        body = request.read(MAX_POST_BYTES + 1)
        if len(body) > MAX_POST_BYTES:
            raise TooLarge(f"The request is larger than {MAX_POST_BYTES // 2**20} MB")
        receive_post(tenant_id, provider_name, request.headers, body)
        return Response({"received": True})


def provider_list(tenant: Tenant, request: Request) -> Response:
    query, providers = validated(ProviderQuery, request.query_params), tenant.providers.all()
    if "channel" in query:
        providers = providers.filter(channel=query["channel"])
    return Response(page_of(providers, query, lambda page: ProviderSerializer(page, many=True).data))


def pop_settings(given: Fields) -> Fields:
    """Remove and return the fields that are not credentials."""
    return validated(SettingFields, {field: given.pop(field, None) for field in ("name", "marketing")})


def object_in(request: Request) -> Fields:
    """Return a copy of the body, whose fields depend on the provider's type."""
    if not isinstance(request.data, Mapping):
        raise Invalid("Expected a JSON object")
    return dict(request.data.items())
