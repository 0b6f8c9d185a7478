from collections.abc import Iterable, Sequence
from typing import Any

from django.http import StreamingHttpResponse
from rest_framework import serializers
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from emails.fields import MailboxField
from notifykit.core.api.fields import AwareDateTimeField, KeywordField, Schema, SingleLineField, validated
from notifykit.core.api.openapi.calls import Media, Page, documented
from notifykit.core.api.pagination import PageQuery, page_of
from notifykit.core.errors import Invalid
from operations.api import OperationShape, respond
from recipients.erasure import ERASURE, erasure_run
from recipients.models import Suppression
from recipients.suppressions.files import export_suppressions, import_suppressions, read_upload
from recipients.suppressions.lists import Reason, add_suppression, find_suppressions, remove_suppression
from tenants.api import TenantAPIView

CSV = {"type": "string", "examples": ["email,reason\nkim@example.com,unsubscribe\n"]}
FORM = {"type": "object", "properties": {"file": {"type": "string", "format": "binary"}}, "required": ["file"]}
UPLOAD = Media({"text/csv": CSV, "multipart/form-data": FORM})


class SuppressionQuery(PageQuery):
    q = SingleLineField(max_length=320, default="", allow_blank=True, help_text="An address, or any part of one.")
    reason = KeywordField(Reason.values, default="")


class AddressFields(Schema):
    email = MailboxField()


class SuppressionFields(AddressFields):
    reason = KeywordField(Reason.values, default=Reason.MANUAL)


class ImportFields(Schema):
    reason = KeywordField(Reason.values, default="", help_text="For the rows that do not show their own.")


class SuppressionSerializer(serializers.Serializer[Any]):
    email = serializers.CharField(source="address", allow_null=True, help_text="Null once it is erased.")
    reason = serializers.CharField()
    createdAt = AwareDateTimeField(source="created_at")


class RemovedSuppressionSerializer(serializers.Serializer[Any]):
    email = serializers.CharField()
    deleted = serializers.BooleanField()


class ImportedSerializer(serializers.Serializer[Any]):
    added = serializers.IntegerField()
    alreadyListed = serializers.IntegerField(source="already_listed")


class SuppressionsView(TenantAPIView):
    @documented("List suppressions", query=SuppressionQuery, gives=Page(SuppressionSerializer))
    def get(self, request: Request) -> Response:
        def show(suppressions: Sequence[Suppression]) -> Any:
            return SuppressionSerializer(suppressions, many=True).data

        query = validated(SuppressionQuery, request.query_params)
        return Response(page_of(find_suppressions(self.tenant, search=query["q"], reason=query["reason"]), query, show))

    @documented("Suppress an address", takes=SuppressionFields, gives=SuppressionSerializer, status=201)
    def post(self, request: Request) -> Response:
        fields = validated(SuppressionFields, request.data)
        suppression = add_suppression(self.tenant, fields["email"], fields["reason"])
        return Response(SuppressionSerializer(suppression).data, status=201)


class SuppressionView(TenantAPIView):
    @documented("Remove a suppression", gives=RemovedSuppressionSerializer, errors=[400])
    def delete(self, request: Request, email: str) -> Response:
        mailbox = validated(AddressFields, {"email": email})["email"]
        remove_suppression(self.tenant, mailbox)
        return Response(RemovedSuppressionSerializer({"email": mailbox.key, "deleted": True}).data)


class ImportView(TenantAPIView):
    parser_classes = (MultiPartParser,)

    @documented("Import suppressions", takes=UPLOAD, query=ImportFields, gives=ImportedSerializer)
    def post(self, request: Request) -> Response:
        """Takes a CSV file, as the body or as the form's `file`."""
        given = request.query_params.copy()
        if request.content_type.lower().startswith("multipart/"):
            if len(files := request.FILES.getlist("file")) != 1:
                raise Invalid("must be one uploaded CSV file", field="file")
            given.update(request.POST)
            content = read_upload(files[0].read)
        else:
            content = read_upload(request.read)
        imported = import_suppressions(self.tenant, content, validated(ImportFields, given)["reason"])
        return Response(ImportedSerializer(imported).data)


class ExportView(TenantAPIView):
    @documented("Export suppressions", gives=Media({"text/csv": CSV}))
    def get(self, request: Request) -> StreamingHttpResponse:
        return download_of(export_suppressions(self.tenant) if request.method == "GET" else ())


def download_of(pieces: Iterable[str]) -> StreamingHttpResponse:
    headers = {"Content-Disposition": 'attachment; filename="suppressions.csv"'}
    return StreamingHttpResponse(pieces, content_type="text/csv; charset=utf-8", headers=headers)


class ErasedSerializer(serializers.Serializer[Any]):
    jobs = serializers.IntegerField(help_text="The jobs that were to the address, or mentioned it.")
    cancelled = serializers.IntegerField(help_text="Those that were waiting, and to nobody else.")
    keptForOthers = serializers.IntegerField(
        help_text="Those that others still wait for. Their content is erased when they end."
    )


class ErasuresView(TenantAPIView):
    @documented("Erase a person", takes=AddressFields, gives=ErasedSerializer, if_async=OperationShape)
    def post(self, request: Request) -> Response:
        """Cancels the address's waiting mail, and erases it from jobs, logs, events and the inbox."""
        return respond(request, ERASURE, erasure_run(self.tenant, validated(AddressFields, request.data)["email"]))
