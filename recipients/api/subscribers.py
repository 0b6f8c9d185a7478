"""The API's calls on subscribers and their preferences."""

from collections.abc import Sequence
from typing import Any

from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.api.serializers import JobSummarySerializer, show_jobs
from notifykit.core.api.fields import AwareDateTimeField, BatchField, OptionalText, Schema, SingleLineField, validated
from notifykit.core.api.pagination import CursorQuery, PageQuery, Span, found_page, serialized_page
from notifykit.core.api.parsing import BatchItem, RawJson
from notifykit.core.errors import MAX_PROBLEMS, Invalid, Problem, Refusal
from operations.api import ASYNC_HEADERS, ASYNC_RESPONSE, respond
from recipients.api.suppressions import ErasedSerializer
from recipients.keys import SubscriberIdField
from recipients.models import PreferenceChange, Subscriber
from recipients.preferences.choices import Source, changes_of
from recipients.preferences.fields import PreferenceFields, PreferencesSerializer, merge_preferences, preferences_of
from recipients.subscribers.erasing import SUBSCRIBER_ERASURE, subscriber_erasure_run
from recipients.subscribers.fields import MASK, IdentifiedSubscriberFields, SubscriberFields
from recipients.subscribers.messages import count_jobs_to, newest_jobs_to
from recipients.subscribers.saving import Change, change_subscriber, save_subscribers
from recipients.subscribers.search import count_matches, find_subscriber, newest_subscribers, search_subscribers
from tenants.api import TenantAPIView


class IdFields(Schema):
    id = SubscriberIdField()


class SubscriberQuery(CursorQuery):
    q = SingleLineField(
        max_length=320, default="", allow_blank=True, help_text="Part of an id, a name, an address or a phone number."
    )


class SubscriberBatchFields(Schema):
    subscribers = BatchField(
        {"": IdentifiedSubscriberFields},
        allow_empty=False,
        error_messages={"empty": "must not be empty", "not_a_list": "must be a list"},
    )


class SubscriberBatch(Schema):
    """How the API reference shows a batch, whose items are read one at a time."""

    subscribers = serializers.ListField(child=IdentifiedSubscriberFields(), min_length=1, max_length=1000)

    example = {"subscribers": [IdentifiedSubscriberFields.example]}


@extend_schema_field(OpenApiTypes.OBJECT)
class StoredData(serializers.Field):  # type: ignore[type-arg]
    def to_representation(self, value: str) -> RawJson:
        return RawJson(value or "{}")


class SubscriberSerializer(serializers.Serializer[Any]):
    id = serializers.CharField(source="external_id")
    email = OptionalText()
    phone = OptionalText()
    name = OptionalText()
    locale = OptionalText()
    timeZone = OptionalText(source="time_zone")
    chatUrl = serializers.SerializerMethodField(help_text=f"`{MASK}` if they have one.")
    createdAt = AwareDateTimeField(source="created_at")
    updatedAt = AwareDateTimeField(source="updated_at")

    def get_fields(self) -> dict[str, Any]:
        return {**super().get_fields(), "data": StoredData()}

    def get_chatUrl(self, subscriber: Subscriber) -> str | None:
        return MASK if subscriber.sealed_chat_url else None


class SavedSubscribersSerializer(serializers.Serializer[Any]):
    created = serializers.IntegerField()
    updated = serializers.IntegerField(help_text="Those who were there already, changed or not.")


class ErasedSubscriberSerializer(ErasedSerializer):
    id = serializers.CharField(help_text="An operation's result, which is stored, leaves it out.")
    deleted = serializers.BooleanField()


class PreferenceChangeSerializer(serializers.Serializer[Any]):
    kind = serializers.ChoiceField(PreferenceChange.Kind.values)
    channel = OptionalText()
    topic = OptionalText()
    value = serializers.CharField(
        help_text="`on`, `off` or `default`. For quiet hours, `off` or `22:00-07:00`. For a keyword, `STOP` or `START`."
    )
    createdAt = AwareDateTimeField(source="created_at")

    def get_fields(self) -> dict[str, Any]:
        return {**super().get_fields(), "source": serializers.ChoiceField(Source.values)}


def checked_id(text: str) -> str:
    return str(validated(IdFields, {"id": text})["id"])


def serialized(subscribers: Sequence[Subscriber]) -> Any:
    return SubscriberSerializer(subscribers, many=True).data


def changes_in(items: Sequence[Any]) -> list[Change]:
    """Return a change for every item of a batch, or raise a refusal that lists the bad ones."""
    changes: list[Change] = []
    problems: list[Problem] = []
    for index, item in enumerate(items):
        try:
            fields = validated(IdentifiedSubscriberFields, item.read() if isinstance(item, BatchItem) else item)
            changes.append(Change(fields.pop("id"), fields))
        except Refusal as refusal:
            is_placed = str(refusal).startswith("subscribers.")  # The parser names the item itself.
            problems += [each if is_placed else each.under(f"subscribers.{index}") for each in refusal.problems]
            if len(problems) > MAX_PROBLEMS:
                break
    if problems:
        raise Invalid.of(problems)
    return changes


class SubscribersView(TenantAPIView):
    @extend_schema(summary="List subscribers", parameters=[SubscriberQuery], responses=SubscriberSerializer(many=True))
    def get(self, request: Request) -> Response:
        """Lists the newest first."""
        query = validated(SubscriberQuery, request.query_params)
        matches, span = search_subscribers(self.tenant, query["q"]), Span.of(query)
        found = newest_subscribers(matches, span)
        return found_page(found, query, serialized, lambda: count_matches(matches, span, found))


class SubscriberBatchView(TenantAPIView):
    serializer_class = SubscriberBatchFields

    @extend_schema(summary="Save subscribers", request=SubscriberBatch, responses=SavedSubscribersSerializer)
    def post(self, request: Request) -> Response:
        """Makes those who are missing, and merges into the rest as `PATCH` does: all or none."""
        saved = save_subscribers(self.tenant, changes_in(validated(SubscriberBatchFields, request.data)["subscribers"]))
        created = sum(each.created for each in saved)
        return Response({"created": created, "updated": len(saved) - created})


class SubscriberView(TenantAPIView):
    serializer_class = SubscriberFields

    @extend_schema(summary="Get a subscriber", responses={200: SubscriberSerializer, 400: None})
    def get(self, request: Request, subscriber_id: str) -> Response:
        return Response(SubscriberSerializer(find_subscriber(self.tenant, checked_id(subscriber_id))).data)

    @extend_schema(summary="Save a subscriber", responses=SubscriberSerializer)
    def put(self, request: Request, subscriber_id: str) -> Response:
        """Creates or replaces the subscriber. Their preferences and lists stay."""
        change = Change(checked_id(subscriber_id), validated(SubscriberFields, request.data), replace=True)
        return Response(SubscriberSerializer(save_subscribers(self.tenant, [change])[0].subscriber).data)

    @extend_schema(summary="Change a subscriber", responses=SubscriberSerializer)
    def patch(self, request: Request, subscriber_id: str) -> Response:
        """Changes the fields that it is given. `null` clears one, and `data` is merged in the same way."""
        change = Change(checked_id(subscriber_id), validated(SubscriberFields, request.data))
        return Response(SubscriberSerializer(change_subscriber(self.tenant, change)).data)

    @extend_schema(
        summary="Erase a subscriber",
        parameters=ASYNC_HEADERS,
        responses={200: ErasedSubscriberSerializer, 202: ASYNC_RESPONSE, 400: None},
    )
    def delete(self, request: Request, subscriber_id: str) -> Response:
        """Cancels their waiting mail, and erases them, their jobs, and each address that no other subscriber has."""
        subscriber = find_subscriber(self.tenant, checked_id(subscriber_id))
        response = respond(request, SUBSCRIBER_ERASURE, subscriber_erasure_run(subscriber))
        if response.status_code == 200:
            response.data = {"id": subscriber.external_id, **response.data}
        return response


class PreferencesView(TenantAPIView):
    @extend_schema(summary="Get preferences", responses={200: PreferencesSerializer, 400: None})
    def get(self, request: Request, subscriber_id: str) -> Response:
        return Response(preferences_of(find_subscriber(self.tenant, checked_id(subscriber_id))))

    @extend_schema(summary="Change preferences", request=PreferenceFields, responses=PreferencesSerializer)
    def patch(self, request: Request, subscriber_id: str) -> Response:
        """What is left out stays, and `null` forgets a choice. Only `true` lifts an unsubscribe of their address."""
        subscriber = find_subscriber(self.tenant, checked_id(subscriber_id))
        merge_preferences(subscriber, request.data, Source.API)
        return Response(preferences_of(subscriber))


class PreferenceChangesView(TenantAPIView):
    @extend_schema(
        summary="List preference changes", parameters=[PageQuery], responses=PreferenceChangeSerializer(many=True)
    )
    def get(self, request: Request, subscriber_id: str) -> Response:
        """Lists each change with its time and source, newest first."""
        changes = changes_of(find_subscriber(self.tenant, checked_id(subscriber_id)))
        return serialized_page(changes, validated(PageQuery, request.query_params), PreferenceChangeSerializer)


class SubscriberJobsView(TenantAPIView):
    @extend_schema(
        summary="List a subscriber's jobs", parameters=[CursorQuery], responses=JobSummarySerializer(many=True)
    )
    def get(self, request: Request, subscriber_id: str) -> Response:
        """Lists the live jobs sent to their id, or straight to an address that they have now. The newest are first."""
        subscriber = find_subscriber(self.tenant, checked_id(subscriber_id))
        query = validated(CursorQuery, request.query_params)
        found = newest_jobs_to(subscriber, Span.of(query))
        return found_page(found, query, show_jobs, lambda: count_jobs_to(subscriber))
