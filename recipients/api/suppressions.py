"""The API's calls on suppressions, and on erasing a person."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from django.db.models import Q
from django.http import HttpRequest, QueryDict, StreamingHttpResponse
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.exceptions import ValidationError
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.channels import CHANNELS
from notifykit.core.api.fields import (
    AwareDateTimeField,
    Fields,
    KeywordField,
    OptionalText,
    Schema,
    SingleLineField,
    validated,
)
from notifykit.core.api.pagination import PageQuery, found_page
from notifykit.core.errors import Invalid
from notifykit.core.spreadsheets.sheets import SheetFields
from operations.api import ASYNC_HEADERS, ASYNC_RESPONSE, respond
from recipients.channel import personal_channels
from recipients.keys import KeyField
from recipients.models import DEFAULT_CHANNEL, Suppression
from recipients.preferences.choices import Source
from recipients.subscribers.erasing import ERASURE, erasure_run
from recipients.suppressions.files import FILE_REASONS, export_suppressions, import_suppressions, read_upload
from recipients.suppressions.lists import Reason, add_suppression, entries_for, find_suppressions, remove_suppression
from tenants.api import TenantAPIView
from tenants.models import Tenant

CSV = {"type": "string", "examples": ["email,reason\nkim@example.com,unsubscribe\n"]}
BINARY = {"type": "string", "format": "binary"}
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
SHEET_PROPERTIES = {
    name: {"type": "string", "description": field.help_text} for name, field in SheetFields().fields.items()
}
FORM = {"type": "object", "properties": {"file": BINARY, **SHEET_PROPERTIES}, "required": ["file"]}
UPLOAD = {"text/csv": CSV, XLSX: BINARY, "multipart/form-data": FORM}
ADDRESS = OpenApiParameter("address", {"type": "string", "examples": ["ada@example.com"]}, "path")
EPOCH, MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
CURSOR = re.compile(r"(-?[0-9]{1,18})_([0-9]{1,18})")


class ChannelFields(Schema):
    channel = KeywordField(list(CHANNELS), default=DEFAULT_CHANNEL)


class SuppressionQuery(PageQuery, ChannelFields):
    address = SingleLineField(max_length=2048, required=False, help_text="One whole address.")
    q = SingleLineField(max_length=320, default="", allow_blank=True, help_text="An address, or any part of one.")
    reason = KeywordField(Reason.values, required=False)
    cursor = SingleLineField(max_length=50, required=False, help_text="The `nextCursor` of the page before.")


def cursor_of(entry: Suppression) -> str:
    """Return an entry's position in the list. Its id alone would not do, because an import can bring older times."""
    return f"{(entry.created_at - EPOCH) // MICROSECOND}_{entry.pk}"


def older_than(cursor: str) -> Q:
    """Return the condition for the entries that follow a cursor, even if its own entry has been removed."""
    if found := CURSOR.fullmatch(cursor):
        with suppress(OverflowError):
            created_at = EPOCH + int(found[1]) * MICROSECOND
            return Q(created_at__lt=created_at) | Q(created_at=created_at, id__lt=int(found[2]))
    raise Invalid("must be the nextCursor of an earlier page", field="cursor")


class AddressFields(ChannelFields):
    address = SingleLineField(required=False, help_text="Required, unless `email` is given.")
    email = SingleLineField(required=False, help_text="Another name for `address`, on the email channel.")

    example = {"email": "ada@example.com"}

    def validate(self, attrs: Fields) -> Fields:
        field = "email" if attrs["channel"] == DEFAULT_CHANNEL and "address" not in attrs else "address"
        if field == "address" and "email" in attrs:
            raise ValidationError({"email": "is another name for address, on the email channel; give only address"})
        if field not in attrs:
            raise ValidationError({field: "is required"})
        try:
            address = CHANNELS[attrs["channel"]].normalize_address(attrs.pop(field))
        except ValueError as error:
            raise ValidationError({field: str(error)}) from None
        return {**attrs, "address": address}


class SuppressionFields(AddressFields):
    reason = KeywordField(
        Reason.values, required=False, help_text="By default `manual`, or with a topic `unsubscribe`."
    )
    topic = KeyField(required=False, help_text="Unsubscribes the address from this topic, not from all marketing.")

    example = {"email": "kim@example.com", "reason": "unsubscribe"}

    def validate(self, attrs: Fields) -> Fields:
        check_topic_and_reason(attrs)
        channel = personal_channels().get(attrs["channel"])
        if attrs.get("reason") == Reason.REPLIED_STOP and not (channel and channel.has_keywords):
            raise ValidationError({"reason": f"cannot be replied_stop on the {attrs['channel']} channel"})
        return {"reason": Reason.UNSUBSCRIBE if "topic" in attrs else Reason.MANUAL, **super().validate(attrs)}


class RemovalQuery(ChannelFields):
    reason = KeywordField(Reason.values, required=False, help_text="Removes only the entry that has this reason.")
    topic = KeyField(required=False, help_text="Removes only the unsubscribe from this topic.")

    def validate(self, attrs: Fields) -> Fields:
        check_topic_and_reason(attrs)
        return attrs


def check_topic_and_reason(attrs: Fields) -> None:
    if "topic" in attrs and attrs.get("reason", Reason.UNSUBSCRIBE) != Reason.UNSUBSCRIBE:
        raise ValidationError({"topic": "goes only with the reason unsubscribe, because a block stops every message"})


class ImportFields(SheetFields):
    reason = KeywordField(FILE_REASONS, required=False, help_text="For the rows that have no reason of their own.")


class SuppressionSerializer(serializers.Serializer[Any]):
    channel = serializers.ChoiceField(list(CHANNELS))
    address = serializers.CharField(source="readable_address", allow_null=True, help_text="Null once it is erased.")
    email = serializers.CharField(source="readable_address", allow_null=True, help_text="The same as `address`.")
    reason = serializers.ChoiceField(Reason.values)
    topic = OptionalText(help_text="Of an unsubscribe. Null means all marketing.")
    createdAt = AwareDateTimeField(source="created_at")

    example = {
        "channel": "email",
        "address": "kim@example.com",
        "email": "kim@example.com",
        "reason": "unsubscribe",
        "topic": None,
        "createdAt": "2027-01-05T10:00:00.000Z",
    }


class RemovedSuppressionSerializer(serializers.Serializer[Any]):
    address = serializers.CharField()
    email = serializers.CharField(source="address", help_text="The same as `address`.")
    deleted = serializers.BooleanField()
    remaining = serializers.ListField(
        child=serializers.CharField(), help_text="The reasons that it is still listed for."
    )


class ImportedSerializer(serializers.Serializer[Any]):
    added = serializers.IntegerField()
    alreadyListed = serializers.IntegerField(source="already_listed")


class ErasedSerializer(serializers.Serializer[Any]):
    jobs = serializers.IntegerField(help_text="The jobs that were to the address, or mentioned it.")
    cancelled = serializers.IntegerField(help_text="Those that were waiting, and to nobody else.")
    keptForOthers = serializers.IntegerField(
        help_text="Those that others still wait for. Their content is erased when they end."
    )


class SuppressionsView(TenantAPIView):
    @extend_schema(
        summary="List suppressions", parameters=[SuppressionQuery], responses=SuppressionSerializer(many=True)
    )
    def get(self, request: Request) -> Response:
        query = validated(SuppressionQuery, request.query_params)
        found = find_suppressions(self.tenant, query["channel"], search=query["q"], reason=query.get("reason", ""))
        if "address" in query:
            wanted = validated(AddressFields, {"channel": query["channel"], "address": query["address"]})
            found &= entries_for(self.tenant.id, **wanted)
        rest = found.filter(older_than(query["cursor"])) if "cursor" in query else found
        skip = 0 if "cursor" in query else (query["page"] - 1) * query["limit"]
        entries = list(rest[skip : skip + query["limit"] + 1])  # One more shows that there is another page.
        return found_page(
            entries, query, lambda page: SuppressionSerializer(page, many=True).data, found.count, cursor_of
        )

    @extend_schema(summary="Suppress an address", request=SuppressionFields, responses={201: SuppressionSerializer})
    def post(self, request: Request) -> Response:
        suppression = add_suppression(self.tenant, **validated(SuppressionFields, request.data), source=Source.API)
        return Response(SuppressionSerializer(suppression).data, status=201)


class SuppressionView(TenantAPIView):
    @extend_schema(
        summary="Remove a suppression",
        parameters=[ADDRESS, RemovalQuery],
        responses={200: RemovedSuppressionSerializer, 400: None},
    )
    def delete(self, request: Request, address: str) -> Response:
        """Removes the address's blocks. An unsubscribe goes only if there is no block, or if `reason` names it."""
        given = {name: request.query_params.get(name) or None for name in ("channel", "reason", "topic")}
        query = validated(RemovalQuery, given)
        channel = query["channel"]
        field = "email" if channel == DEFAULT_CHANNEL else "address"  # The field that an error names.
        fields = validated(AddressFields, {"channel": channel, field: address})
        reason, topic = query.get("reason", ""), query.get("topic", "")
        remaining = remove_suppression(self.tenant, **fields, reason=reason, topic=topic, source=Source.API)
        return Response(RemovedSuppressionSerializer({**fields, "deleted": True, "remaining": remaining}).data)


class ImportView(TenantAPIView):
    parser_classes = (MultiPartParser,)

    @extend_schema(
        summary="Import suppressions", parameters=[ImportFields], request=UPLOAD, responses=ImportedSerializer
    )
    def post(self, request: Request) -> Response:
        """Takes a CSV or .xlsx file, as the body or as the form's `file`."""
        content, given = uploaded_file(request)
        imported = import_suppressions(self.tenant, content, validated(ImportFields, given))
        return Response(ImportedSerializer(imported).data)


class ExportView(TenantAPIView):
    @extend_schema(summary="Export suppressions", responses={(200, "text/csv"): CSV})
    def get(self, request: Request) -> StreamingHttpResponse:
        return export_response(request, self.tenant)


@extend_schema(tags=["Account"])
class ErasuresView(TenantAPIView):
    @extend_schema(
        summary="Erase a person",
        parameters=ASYNC_HEADERS,
        request=AddressFields,
        responses={200: ErasedSerializer, 202: ASYNC_RESPONSE},
    )
    def post(self, request: Request) -> Response:
        """Cancels the address's waiting mail, and erases it from jobs, logs, events and the inbox.

        Every subscriber who has the address is erased too.
        """
        return respond(request, ERASURE, erasure_run(self.tenant, **validated(AddressFields, request.data)))


def uploaded_file(request: Request) -> tuple[bytes, QueryDict]:
    """Return the file, which is the body or the form's `file`, and the fields of the query and the form."""
    given = request.query_params.copy()
    if not request.content_type.lower().startswith("multipart/"):
        return read_upload(request.read), given
    if len(files := request.FILES.getlist("file")) != 1:
        raise Invalid("must be one uploaded CSV or .xlsx file", field="file")
    given.update(request.POST)
    return read_upload(files[0].read), given


def export_response(request: HttpRequest, tenant: Tenant) -> StreamingHttpResponse:
    return csv_response(request, export_suppressions(tenant), "suppressions")


def csv_response(request: HttpRequest, pieces: Iterator[str], name: str) -> StreamingHttpResponse:
    body = pieces if request.method == "GET" else ()  # A HEAD would read it all for nothing.
    headers = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    return StreamingHttpResponse(body, content_type="text/csv; charset=utf-8", headers=headers)
