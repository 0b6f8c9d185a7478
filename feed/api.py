"""The API's calls on feeds: a subscriber's own under /me, and the tenant's list of anyone's."""

from collections.abc import Sequence
from functools import partial
from typing import Any
from uuid import UUID

from django.db.models import Subquery
from django.http import HttpResponse
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse, extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from feed import streams
from feed.items import items_of, mark, read_all, state_of
from feed.message import Content
from feed.models import Item
from notifykit.core.api.fields import AwareDateTimeField, Fields, RawJsonField, Schema, validated
from notifykit.core.api.openapi import EMPTY_BODY
from notifykit.core.api.pagination import CursorQuery, Span, found_page
from notifykit.core.server.streams import OpenResponse, Stream
from recipients.api.me import SubscriberAPIView
from recipients.api.subscribers import checked_id
from recipients.models import Subscriber
from recipients.subscribers.search import find_subscriber
from tenants.api import TenantAPIView
from tenants.limits import check_rate

# A stream reports at most one change a second, so ten tabs can each reload for every one, with room to spare.
REQUESTS_PER_MINUTE = 900
STREAM_HEADERS = {"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}  # nginx would hold events back.
TOKEN = OpenApiParameter("token", description="In place of the header, which `EventSource` cannot send.")
EVENT_FIELDS = {
    "event": {"type": "string", "const": "message"},
    "data": {"type": "string", "contentMediaType": "application/json", "examples": ['{"unread":2,"version":17}']},
}
EVENTS = OpenApiResponse(
    {"type": "object", "properties": EVENT_FIELDS, "required": ["data"]},
    "Unnamed events. The data of each has the absolute `unread`, and a `version` that rises with every change.",
)


class FeedQuery(CursorQuery):
    archived = serializers.BooleanField(default=False, help_text="List the archived items, in place of the others.")
    read = serializers.BooleanField(required=False, help_text="List only the read items, or only the unread.")


class ReadAllRequest(Schema):
    upTo = serializers.UUIDField(required=False, help_text="The newest item that they have seen. Later ones stay.")


class FeedItemSerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField(help_text="Also the id of the job that made it.")
    title = serializers.CharField(allow_null=True)
    body = serializers.CharField(allow_null=True)
    url = serializers.CharField(allow_null=True)
    data = RawJsonField(allow_null=True)  # type: ignore[assignment]
    read = serializers.BooleanField()
    createdAt = AwareDateTimeField(help_text="When it reached the feed.")


class FeedPaginationSerializer(serializers.Serializer[Any]):
    page = serializers.IntegerField(allow_null=True, help_text="Null when `cursor` is given, as are the totals.")
    limit = serializers.IntegerField()
    total = serializers.IntegerField(allow_null=True)
    totalPages = serializers.IntegerField(allow_null=True)
    nextCursor = serializers.UUIDField(allow_null=True, help_text="Null on the last page.")


class UnreadSerializer(serializers.Serializer[Any]):
    unread = serializers.IntegerField(help_text="How many items in the whole feed are neither read nor archived.")


class FeedPageSerializer(UnreadSerializer):
    data = FeedItemSerializer(many=True)  # type: ignore[assignment]
    pagination = FeedPaginationSerializer()


def show_items(items: Sequence[Item], *, for_tenant: bool) -> list[Fields]:
    def show(item: Item) -> Fields:
        content = Content() if for_tenant and item.sensitive else Content.from_json(item.content)
        return {"id": item.id, **content.describe(), "read": item.read, "createdAt": item.created_at}

    return list(map(show, items))


def feed_page(subscriber: Subscriber, request: Request, *, for_tenant: bool = False) -> Response:
    query = validated(FeedQuery, request.query_params)
    span = Span.of(query)
    items = items_of(subscriber).filter(**{name: query[name] for name in ("archived", "read") if name in query})
    rest = items.order_by("-number")
    if span.before:  # The oldest items go first, so if the cursor's has gone, none is left after it.
        rest = rest.filter(number__lt=Subquery(items_of(subscriber).filter(id=span.before).values("number")))
    found = list(rest[span.skip : span.skip + span.size])
    page = found_page(found, query, partial(show_items, for_tenant=for_tenant), items.count)
    page.data["unread"] = state_of(subscriber).unread
    return page


class SubscriberFeedView(TenantAPIView):
    @extend_schema(summary="List a subscriber's feed", parameters=[FeedQuery], responses=FeedPageSerializer)
    def get(self, request: Request, subscriber_id: str) -> Response:
        """The newest items are first. A sensitive one is listed without its content."""
        return feed_page(find_subscriber(self.tenant, checked_id(subscriber_id)), request, for_tenant=True)


class OwnFeedAPIView(SubscriberAPIView):
    """A call on the token's own feed. These have a limit of their own, so a busy feed never stops a person's "no"."""

    def check_throttles(self, request: Request) -> None:
        check_rate(f"feed:{self.subscriber.id}", REQUESTS_PER_MINUTE, what="feed requests by one subscriber")

    def unread(self) -> Response:
        return Response({"unread": state_of(self.subscriber).unread})


class OwnFeedView(OwnFeedAPIView):
    @extend_schema(summary="List my feed", parameters=[FeedQuery], responses=FeedPageSerializer)
    def get(self, request: Request) -> Response:
        """The newest items are first."""
        return feed_page(self.subscriber, request)


class ReadAllView(OwnFeedAPIView):
    @extend_schema(summary="Mark my feed as read", request=ReadAllRequest, responses={200: UnreadSerializer, 404: None})
    def post(self, request: Request) -> Response:
        """Archived items stay as they are."""
        read_all(self.subscriber, validated(ReadAllRequest, request.data).get("upTo"))
        return self.unread()


def marking_view(summary: str, **state: bool) -> type[OwnFeedAPIView]:
    """Return the view that puts one item in a state."""

    class MarkView(OwnFeedAPIView):
        @extend_schema(summary=summary, request=EMPTY_BODY, responses=UnreadSerializer)
        def post(self, request: Request, item_id: UUID) -> Response:
            """It is safe to repeat."""
            validated(Schema, request.data)
            mark(self.subscriber, item_id, **state)
            return self.unread()

    return MarkView


class StreamView(OwnFeedAPIView):
    def token_in(self, request: Request) -> str:
        return super().token_in(request) or request.query_params.get("token", "")

    @extend_schema(summary="Follow my feed", parameters=[TOKEN], responses={(200, "text/event-stream"): EVENTS})
    def get(self, request: Request) -> HttpResponse:
        """Server-sent events: one at once, and one after each change. The stream ends when the token does."""
        state = state_of(self.subscriber)
        events = partial(streams.events, self.subscriber.id, state, self.grant.expires_at)
        stream = Stream(events, self.tenant.id, self.subscriber.id)
        return OpenResponse(streams.opening(state), stream, headers=STREAM_HEADERS)
