from collections.abc import Sequence
from typing import Any

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from emails.domains.actions import add_domain, find_domain, parse_domain, remove_domain, verify_domain
from emails.domains.records import has_dmarc, statuses_of
from emails.models import Domain
from notifykit.core.api.fields import AwareDateTimeField, Schema, SingleLineField, validated
from notifykit.core.api.openapi.calls import Page, documented, shown_as
from notifykit.core.api.pagination import PageQuery, page_of
from tenants.api import TenantAPIView


class DomainFields(Schema):
    domain = SingleLineField()


class RecordSerializer(serializers.Serializer[Any]):
    type = serializers.CharField()
    name = serializers.CharField()
    value = serializers.CharField()
    priority = serializers.IntegerField(allow_null=True)
    status = serializers.ChoiceField(["verified", "published", "missing", "wrong", "unchecked"])
    found = serializers.ListField(child=serializers.CharField())


class DomainStatusSerializer(serializers.Serializer[Any]):
    name = serializers.CharField(source="provider.name")
    type = serializers.CharField(source="provider.type")
    status = serializers.ChoiceField(["pending", "verified", "unmanaged"])
    message = serializers.CharField(allow_null=True)
    problem = serializers.CharField(allow_null=True)
    records = RecordSerializer(many=True)
    checkedAt = AwareDateTimeField(source="checked_at", allow_null=True)


class DomainSerializer(serializers.Serializer[Any]):
    domain = serializers.CharField(source="name")
    status = serializers.SerializerMethodField()
    providers = serializers.SerializerMethodField()
    createdAt = AwareDateTimeField(source="created_at")

    @shown_as(serializers.ChoiceField(["pending", "verified"]))
    def get_status(self, domain: Domain) -> str:
        return "verified" if domain.verified else "pending"

    @shown_as(DomainStatusSerializer(many=True))
    def get_providers(self, domain: Domain) -> Any:
        return DomainStatusSerializer(statuses_of(domain), many=True).data


class CheckedDomainSerializer(DomainSerializer):
    dmarc = serializers.SerializerMethodField()

    def get_dmarc(self, domain: Domain) -> bool | None:
        return has_dmarc(domain.name)


class RemovedDomainSerializer(serializers.Serializer[Any]):
    domain = serializers.CharField()
    deleted = serializers.BooleanField()
    leftAt = serializers.DictField(child=serializers.CharField(), help_text="Why a provider still has it, by its name.")


class DomainsView(TenantAPIView):
    @documented("List domains", query=PageQuery, gives=Page(DomainSerializer))
    def get(self, request: Request) -> Response:
        def show(domains: Sequence[Domain]) -> Any:
            return DomainSerializer(domains, many=True).data

        domains = Domain.objects.filter(tenant=self.tenant).prefetch_related("registrations", "tenant__providers")
        return Response(page_of(domains, validated(PageQuery, request.query_params), show))

    @documented("Add a domain", takes=DomainFields, gives=DomainSerializer, status=201, errors=[409])
    def post(self, request: Request) -> Response:
        """Gives the DNS records to publish, for each provider."""
        domain = add_domain(self.tenant, validated(DomainFields, request.data)["domain"])
        return Response(DomainSerializer(domain).data, status=201)


class DomainView(TenantAPIView):
    @documented("Get a domain", gives=DomainSerializer, errors=[400])
    def get(self, request: Request, domain: str) -> Response:
        return Response(DomainSerializer(find_domain(self.tenant, domain)).data)

    @documented("Remove a domain", gives=RemovedDomainSerializer, errors=[400])
    def delete(self, request: Request, domain: str) -> Response:
        left_at = {provider.name: why for provider, why in remove_domain(self.tenant, domain).items()}
        removed = {"domain": parse_domain(domain), "deleted": True, "leftAt": left_at}
        return Response(RemovedDomainSerializer(removed).data)


class VerifyDomainView(TenantAPIView):
    @documented("Verify a domain", gives=CheckedDomainSerializer, errors=[400])
    def post(self, request: Request, domain: str) -> Response:
        return Response(CheckedDomainSerializer(verify_domain(self.tenant, domain)).data)
