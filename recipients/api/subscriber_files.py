"""The API's calls that import and export subscribers."""

from typing import Any

from django.http import HttpRequest, StreamingHttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from notifykit.core.api.fields import Schema, validated
from notifykit.core.errors import MAX_PROBLEMS
from operations.api import ASYNC_HEADERS, ASYNC_RESPONSE, respond
from recipients.api.suppressions import UPLOAD, csv_response, uploaded_file
from recipients.keys import KeyField
from recipients.lists import list_called, members_of
from recipients.subscribers.exporting import export_subscribers
from recipients.subscribers.importing import ImportSubscribersFields, import_run
from recipients.subscribers.search import subscribers_of
from tenants.api import TenantAPIView
from tenants.models import Tenant

CSV = {"type": "string", "examples": ["id,email,name\nuser-42,ada@example.com,Ada Lovelace\n"]}


class ExportQuery(Schema):
    list = KeyField(required=False, help_text="Only the members of this list.")


class ImportErrorSerializer(serializers.Serializer[Any]):
    row = serializers.IntegerField(help_text="As the spreadsheet numbers it.")
    message = serializers.CharField()


class ImportColumnSerializer(serializers.Serializer[Any]):
    heading = serializers.CharField()
    field = serializers.CharField(help_text="Such as `email` or `data.order_total`.")


class ImportReportSerializer(serializers.Serializer[Any]):
    created = serializers.IntegerField()
    updated = serializers.IntegerField(help_text="Those who were there already, changed or not.")
    repeated = serializers.IntegerField(help_text="Rows that were merged into an earlier one for the same person.")
    optedOut = serializers.IntegerField(help_text="Those whom the file marks as unsubscribed, bounced or the like.")
    invalid = serializers.IntegerField()
    list = serializers.CharField(allow_null=True)
    columns = ImportColumnSerializer(many=True, help_text="Where each column went.")

    def get_fields(self) -> dict[str, Any]:
        errors = ImportErrorSerializer(many=True, help_text=f"The first {MAX_PROBLEMS} bad rows.")
        return {**super().get_fields(), "errors": errors}


class SubscriberImportView(TenantAPIView):
    parser_classes = (MultiPartParser,)

    @extend_schema(
        summary="Import subscribers",
        parameters=[ImportSubscribersFields, *ASYNC_HEADERS],
        request=UPLOAD | {"text/csv": CSV},
        responses={200: ImportReportSerializer, 202: ASYNC_RESPONSE},
    )
    def post(self, request: Request) -> Response:
        """Takes a CSV or .xlsx file, as the body or as the form's `file`. The form can also hold the parameters."""
        content, given = uploaded_file(request)
        return respond(request, *import_run(self.tenant, content, validated(ImportSubscribersFields, given)))


class SubscriberExportView(TenantAPIView):
    @extend_schema(summary="Export subscribers", parameters=[ExportQuery], responses={(200, "text/csv"): CSV})
    def get(self, request: Request) -> StreamingHttpResponse:
        """Returns CSV that imports back to the same subscribers, with their opt-outs but without chat URLs."""
        key = validated(ExportQuery, request.query_params).get("list", "")
        return export_response(request, self.tenant, key, with_data=True)


def export_response(request: HttpRequest, tenant: Tenant, list_key: str, *, with_data: bool) -> StreamingHttpResponse:
    subscribers = members_of(list_called(tenant, list_key)) if list_key else subscribers_of(tenant)
    return csv_response(request, export_subscribers(subscribers, with_data=with_data), list_key or "subscribers")
