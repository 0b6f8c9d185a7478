"""The API's call that mails a template to the rows of a spreadsheet."""

from drf_spectacular.utils import OpenApiResponse, PolymorphicProxySerializer, extend_schema
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from campaigns.reading import UploadFields
from campaigns.serializers import UploadReportSerializer
from campaigns.uploads import DRY_RUN, UPLOAD
from notifykit.core.api.fields import validated
from notifykit.core.errors import Invalid
from operations.api import ASYNC_HEADERS, ASYNC_RESPONSE, OperationSerializer, respond
from operations.kinds import Run
from recipients.api.suppressions import SHEET_PROPERTIES
from recipients.suppressions.files import read_upload
from tenants.api import SendingAPIView
from tenants.models import ApiKey

FORM = {
    "type": "object",
    "required": ["file", "template"],
    "properties": {
        "file": {"type": "string", "format": "binary", "description": "CSV or .xlsx, with a column of addresses."},
        **SHEET_PROPERTIES,
        **{name: {"type": "string"} for name in ("template", "from", "replyTo", "provider", "fallback")},
        "sendAt": {"type": "string", "format": "date-time"},
        "metadata": {"type": "string", "description": "A JSON object: the `metadata` of each of its jobs."},
        "skipInvalid": {"type": "boolean", "description": "Send the good rows even if some are bad."},
        "resend": {"type": "boolean", "description": "Also mail those whose earlier email cannot have arrived."},
        "dryRun": {"type": "boolean", "description": "Only report what would be sent."},
    },
    "examples": [{"file": "email,name\nkim@example.com,Kim\n", "template": "sale"}],
}
RESPONSES = {
    200: OpenApiResponse(UploadReportSerializer, "A dry run. Nothing is stored."),
    202: OpenApiResponse(
        PolymorphicProxySerializer("UploadResult", [UploadReportSerializer, OperationSerializer], None),
        f"Stored, to be sent. {ASYNC_RESPONSE.description}",
    ),
}


class RecipientsView(SendingAPIView):
    scope = ApiKey.Scope.FULL
    parser_classes = (MultiPartParser,)

    @extend_schema(
        summary="Upload recipients",
        parameters=ASYNC_HEADERS,
        request={"multipart/form-data": FORM},
        responses=RESPONSES,
    )
    def post(self, request: Request, name: str) -> Response:
        """Mails a template to each row of a CSV or .xlsx file, all or none. A campaign mails each address once."""
        if not request.content_type.lower().startswith("multipart/") or len(request.FILES.getlist("file")) != 1:
            raise Invalid("must be one CSV or .xlsx file, uploaded as multipart/form-data", field="file")
        given = request.query_params.copy()  # A `dryRun` in the URL must not be overlooked.
        for field in request.data.keys() - {"file"}:
            given[field] = request.data[field]
        given["campaign"] = name
        fields = validated(UploadFields, given)
        filled = {field: value for field, value in given.items() if value}
        run = Run(self.tenant, filled, read_upload(request.FILES["file"].read))
        if fields["dryRun"]:
            return respond(request, DRY_RUN, run, subject=fields["campaign"])
        return respond(request, UPLOAD, run, subject=fields["campaign"], status=202)
