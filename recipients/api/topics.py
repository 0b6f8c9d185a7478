"""The API's calls on topics."""

from typing import Any

from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from notifykit.core.api.fields import AwareDateTimeField, Schema, validated
from notifykit.core.api.pagination import PageQuery, serialized_page
from notifykit.core.locales import Locales
from recipients.keys import KeyField
from recipients.models import Topic
from recipients.topics import TopicFields, delete_topic, find_topic, save_topic, topics_of
from tenants.api import TenantAPIView


class KeyFields(Schema):
    key = KeyField()


class TopicLocaleSerializer(serializers.Serializer[Any]):
    name = serializers.CharField(required=False)
    description = serializers.CharField(required=False)


class TopicSerializer(serializers.Serializer[Any]):
    key = serializers.CharField()
    name = serializers.CharField()
    description = serializers.CharField(allow_blank=True)
    default = serializers.SerializerMethodField("default_of")
    required = serializers.BooleanField()  # type: ignore[assignment]
    locales = Locales(child=TopicLocaleSerializer())
    updatedAt = AwareDateTimeField(source="updated_at")

    @extend_schema_field(serializers.ChoiceField(["on", "off"]))
    def default_of(self, topic: Topic) -> str:
        return "on" if topic.on_by_default else "off"


class RemovedTopicSerializer(serializers.Serializer[Any]):
    key = serializers.CharField()
    deleted = serializers.BooleanField()


def checked_key(key: str) -> str:
    return str(validated(KeyFields, {"key": key})["key"])


class TopicsView(TenantAPIView):
    @extend_schema(summary="List topics", parameters=[PageQuery], responses=TopicSerializer(many=True))
    def get(self, request: Request) -> Response:
        return serialized_page(topics_of(self.tenant), validated(PageQuery, request.query_params), TopicSerializer)


class TopicView(TenantAPIView):
    @extend_schema(summary="Get a topic", responses={200: TopicSerializer, 400: None})
    def get(self, request: Request, key: str) -> Response:
        return Response(TopicSerializer(find_topic(self.tenant, checked_key(key))).data)

    @extend_schema(summary="Save a topic", request=TopicFields, responses={200: TopicSerializer, 409: None})
    def put(self, request: Request, key: str) -> Response:
        """Creates or replaces the topic. A new `default` or `required` also applies to mail that is waiting."""
        topic = save_topic(self.tenant, checked_key(key), validated(TopicFields, request.data))
        return Response(TopicSerializer(topic).data)

    @extend_schema(summary="Delete a topic", responses={200: RemovedTopicSerializer, 400: None})
    def delete(self, request: Request, key: str) -> Response:
        """People's choices about it are kept, and apply again to a topic with the same key."""
        delete_topic(self.tenant, checked_key(key))
        return Response({"key": key, "deleted": True})
