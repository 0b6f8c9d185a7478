"""The API's call that mails a template to the rows of a spreadsheet, or the members of a list."""

from collections.abc import Iterable, Mapping

from drf_spectacular.utils import OpenApiResponse, PolymorphicProxySerializer, extend_schema
from rest_framework.parsers import BaseParser, FormParser, MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from campaigns.reading import UploadFields
from campaigns.serializers import UploadReportSerializer
from campaigns.uploads import DRY_RUN, UPLOAD, is_long, start_long_dry_run, start_long_upload
from notifykit.core.api.envelope import AlwaysJson
from notifykit.core.api.fields import Fields, validated
from notifykit.core.api.large_requests import body_size
from notifykit.core.api.parsing import JsonParser
from notifykit.core.errors import Invalid
from operations.api import ASYNC_HEADERS, ASYNC_RESPONSE, OperationSerializer, prefers_async, respond, url_of
from operations.kinds import Run
from recipients.api.suppressions import SHEET_PROPERTIES
from recipients.suppressions.files import read_upload
from tenants.api import SendingAPIView
from tenants.bodies import DEFAULT_LIMIT
from tenants.models import ApiKey

NO_RECIPIENTS = "must be one CSV or .xlsx file, uploaded as multipart/form-data, unless list is given"
METADATA = {
    "type": "object",
    "additionalProperties": {"type": ["string", "null"]},
    "description": "The `metadata` of each of its jobs.",
}
PROPERTIES: dict[str, Fields] = {
    "list": {"type": "string", "description": "The key of a list, in place of a file."},
    **{name: {"type": "string"} for name in ("template", "from", "replyTo", "provider", "fallback")},
    "topic": {"type": "string", "description": "The key of a topic. Those who have turned it off are skipped."},
    "locale": {"type": "string", "description": "For those who have no language of their own."},
    "sendAt": {"type": "string", "format": "date-time"},
    "metadata": METADATA,
    "skipInvalid": {"type": "boolean", "description": "Send the good rows even if some are bad."},
    "resend": {"type": "boolean", "description": "Also mail those whose earlier email cannot have arrived."},
    "dryRun": {"type": "boolean", "description": "Only report what would be sent."},
}
FORM = {
    "type": "object",
    "required": ["template"],
    "properties": {
        "file": {"type": "string", "format": "binary", "description": "CSV or .xlsx, with a column of addresses."},
        **SHEET_PROPERTIES,
        **PROPERTIES,
        "metadata": {"anyOf": [{"type": "string"}, METADATA], "description": f"{METADATA['description']} As JSON."},
    },
    "examples": [{"file": "email,name\nkim@example.com,Kim\n", "template": "sale"}],
}
JSON = {
    "type": "object",
    "required": ["list", "template"],
    "properties": {
        name: field if name in ("list", "template") else {**field, "type": [field["type"], "null"]}
        for name, field in PROPERTIES.items()
    },
    "examples": [{"list": "customers", "template": "sale"}],
}
RESPONSES = {
    200: OpenApiResponse(UploadReportSerializer, "A dry run. Nothing is stored."),
    202: OpenApiResponse(
        PolymorphicProxySerializer("UploadResult", [UploadReportSerializer, OperationSerializer], None),
        f"Stored, to be sent. {ASYNC_RESPONSE.description}",
    ),
}


class ByContentType(AlwaysJson):
    def select_parser(self, request: Request, parsers: Iterable[BaseParser]) -> BaseParser:
        for parser in parsers:
            if request.content_type.lower().startswith(parser.media_type):
                return parser
        raise Invalid(NO_RECIPIENTS, field="file")


class RecipientsView(SendingAPIView):
    scope = ApiKey.Scope.FULL
    parser_classes = (MultiPartParser, FormParser, JsonParser)
    content_negotiation_class = ByContentType

    @extend_schema(
        summary="Upload recipients",
        parameters=ASYNC_HEADERS,
        request={"multipart/form-data": FORM, "application/json": JSON},
        responses=RESPONSES,
    )
    def post(self, request: Request, name: str) -> Response:
        """Mails a template to each row of a CSV or .xlsx file, or each member of a list, once for each address."""
        given = {**fields_in(request), "campaign": name}
        files = request.FILES.getlist("file")
        if "list" in given and files:
            raise Invalid("is in place of a file, so give only one of them", field="list")
        if "list" not in given and len(files) != 1:
            raise Invalid(NO_RECIPIENTS, field="file")
        fields = validated(UploadFields, given)
        run = Run(self.tenant, given, read_upload(files[0].read) if files else b"")
        campaign, status = fields["campaign"], 200 if fields["dryRun"] else 202
        if prefers_async(request) or not is_long(run):
            return respond(request, DRY_RUN if fields["dryRun"] else UPLOAD, run, subject=campaign, status=status)
        report, operation = (start_long_dry_run if fields["dryRun"] else start_long_upload)(run, campaign)
        url = url_of(request, operation)
        return Response({**report, "operation": url}, status=status, headers={"Location": url})


def fields_in(request: Request) -> Fields:
    """Return the filled fields of the query and the body, without the file. A `dryRun` in the URL counts too."""
    if not request.content_type.lower().startswith("multipart/") and body_size(request) > DEFAULT_LIMIT:
        raise Invalid(NO_RECIPIENTS, field="file")
    if not isinstance(request.data, Mapping):
        raise Invalid("Expected a JSON object")
    given = request.query_params.dict() | {name: request.data[name] for name in request.data if name != "file"}
    return {name: value for name, value in given.items() if value not in ("", None)}
