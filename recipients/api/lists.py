"""The API's calls on lists of subscribers."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from notifykit.core.api.fields import AwareDateTimeField, BoundedListField, Schema, SingleLineField, validated
from notifykit.core.api.pagination import CursorQuery, PageQuery, Span, found_page, serialized_page
from notifykit.core.api.parsing import MAX_BATCH
from recipients.api.subscribers import SubscriberSerializer, serialized
from recipients.api.topics import RemovedTopicSerializer, checked_key
from recipients.keys import SubscriberIdField
from recipients.lists import add_members, delete_list, find_list, lists_of, newest_members, remove_members, save_list
from recipients.models import NAME_LENGTH
from tenants.api import TenantAPIView


class ListFields(Schema):
    name = SingleLineField(max_length=NAME_LENGTH, required=False, help_text="By default, its key.")

    example = {"name": "Newsletter readers"}


class MemberFields(Schema):
    subscribers = BoundedListField(SubscriberIdField(), max_length=MAX_BATCH, allow_empty=False, help_text="Their ids.")

    example = {"subscribers": ["user-42"]}


class ListSerializer(serializers.Serializer[Any]):
    key = serializers.CharField()
    name = serializers.CharField()
    size = serializers.IntegerField(help_text="Its number of members.")
    updatedAt = AwareDateTimeField(source="updated_at")


class RemovedListSerializer(RemovedTopicSerializer):
    pass


class AddedMembersSerializer(serializers.Serializer[Any]):
    added = serializers.IntegerField(help_text="Those who were not in it.")
    size = serializers.IntegerField()


class RemovedMembersSerializer(serializers.Serializer[Any]):
    removed = serializers.IntegerField(help_text="Those who were in it.")
    size = serializers.IntegerField()


class ListsView(TenantAPIView):
    @extend_schema(summary="List lists", parameters=[PageQuery], responses=ListSerializer(many=True))
    def get(self, request: Request) -> Response:
        return serialized_page(lists_of(self.tenant), validated(PageQuery, request.query_params), ListSerializer)


class ListView(TenantAPIView):
    @extend_schema(summary="Get a list", responses={200: ListSerializer, 400: None})
    def get(self, request: Request, key: str) -> Response:
        return Response(ListSerializer(find_list(self.tenant, checked_key(key))).data)

    @extend_schema(summary="Save a list", request=ListFields, responses=ListSerializer)
    def put(self, request: Request, key: str) -> Response:
        """Creates or renames the list. Its members stay."""
        saved = save_list(self.tenant, checked_key(key), **validated(ListFields, request.data))
        return Response(ListSerializer(saved).data)

    @extend_schema(summary="Delete a list", responses={200: RemovedListSerializer, 400: None})
    def delete(self, request: Request, key: str) -> Response:
        """Its subscribers stay."""
        delete_list(self.tenant, checked_key(key))
        return Response({"key": key, "deleted": True})


class MembersView(TenantAPIView):
    delete_schema = MemberFields

    @extend_schema(summary="List members", parameters=[CursorQuery], responses=SubscriberSerializer(many=True))
    def get(self, request: Request, key: str) -> Response:
        """Lists the newest subscribers first."""
        group, query = find_list(self.tenant, checked_key(key)), validated(CursorQuery, request.query_params)
        return found_page(newest_members(group, Span.of(query)), query, serialized, lambda: group.size)

    @extend_schema(summary="Add members", request=MemberFields, responses=AddedMembersSerializer)
    def post(self, request: Request, key: str) -> Response:
        """Adds all or none. Every id must be a subscriber's."""
        group = find_list(self.tenant, checked_key(key))
        added = add_members(group, validated(MemberFields, request.data)["subscribers"])
        return Response({"added": added, "size": group.size})

    @extend_schema(summary="Remove members", responses={200: RemovedMembersSerializer})
    def delete(self, request: Request, key: str) -> Response:
        group = find_list(self.tenant, checked_key(key))
        removed = remove_members(group, validated(MemberFields, request.data)["subscribers"])
        return Response({"removed": removed, "size": group.size})
