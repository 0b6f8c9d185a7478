"""The API's calls on keys."""

from typing import Any
from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request
from rest_framework.response import Response

from notifykit.core.api.fields import (
    AwareDateTimeField,
    Fields,
    KeywordField,
    Schema,
    SingleLineField,
    StrictBooleanField,
    validated,
)
from notifykit.core.api.pagination import PageQuery, serialized_page
from tenants import keys
from tenants.api import TenantAPIView
from tenants.models import ApiKey


class NewKey(Schema):
    name = SingleLineField(max_length=100)
    scope = KeywordField(ApiKey.Scope.values, default=ApiKey.Scope.SEND.value)
    test = StrictBooleanField(default=False, help_text="What a test key sends goes to the test inbox.")

    example = {"name": "Shop", "scope": "send", "test": False}

    def validate(self, attrs: Fields) -> Fields:
        if attrs["test"] and attrs["scope"] != ApiKey.Scope.SEND:
            raise ValidationError({"scope": "must be send for a test key"})
        return attrs


class KeySerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField()
    name = serializers.CharField()
    hint = serializers.CharField(help_text="Its prefix and its last four characters.")
    scope = serializers.ChoiceField(ApiKey.Scope.values)
    test = serializers.BooleanField()
    createdBy = serializers.CharField(
        source="created_by.email", allow_null=True, help_text="Its maker's address, if that was recorded."
    )
    createdAt = AwareDateTimeField(source="created_at")
    lastUsedAt = AwareDateTimeField(source="last_used_at", allow_null=True, help_text="To within a minute.")


class CreatedKeySerializer(KeySerializer):
    key = serializers.CharField(help_text="It is shown only now.")


class KeyListView(TenantAPIView):
    @extend_schema(summary="List keys", parameters=[PageQuery], responses=KeySerializer(many=True))
    def get(self, request: Request) -> Response:
        query = validated(PageQuery, request.query_params)
        return serialized_page(keys.working_keys().filter(tenant=self.tenant), query, KeySerializer)

    @extend_schema(summary="Create a key", request=NewKey, responses={201: CreatedKeySerializer})
    def post(self, request: Request) -> Response:
        """The new key belongs to the maker of the key that you call with."""
        key, text = keys.create_key_with(self.key, **validated(NewKey, request.data))
        return Response({**KeySerializer(key).data, "key": text}, status=201)


class KeyView(TenantAPIView):
    @extend_schema(summary="Revoke a key", responses={200: KeySerializer})
    def delete(self, request: Request, key_id: UUID) -> Response:
        """Every process refuses it within two seconds."""
        key = keys.get_key(self.tenant, key_id)
        keys.revoke_key_as(self.key.created_by, key)
        return Response(KeySerializer(key).data)
