from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from campaigns.reading import UploadFields
from campaigns.rows import UploadReport
from campaigns.uploads import DRY_RUN, UPLOAD
from notifykit.core.api.fields import validated
from notifykit.core.api.openapi.calls import Media, documented
from notifykit.core.errors import Invalid
from operations.api import OperationShape, respond
from operations.kinds import Run
from recipients.suppressions.files import read_upload
from tenants.api import SendingAPIView
from tenants.models import ApiKey

FORM = {
    "type": "object",
    "required": ["file", "template"],
    "properties": {
        "file": {"type": "string", "format": "binary", "description": "CSV in UTF-8, with an email column."},
        **{name: {"type": "string"} for name in ("template", "from", "replyTo", "provider", "fallback")},
        "sendAt": {"type": "string", "format": "date-time"},
        "skipInvalid": {"type": "boolean", "description": "Send the good rows even if some are bad."},
        "dryRun": {"type": "boolean", "description": "Only report what would be sent."},
    },
    "examples": [{"file": "email,name\nkim@example.com,Kim\n", "template": "sale"}],
}


class RecipientsView(SendingAPIView):
    scope = ApiKey.Scope.FULL
    parser_classes = (MultiPartParser,)

    @documented(
        "Upload recipients",
        takes=Media({"multipart/form-data": FORM}),
        gives=UploadReport,
        status=202,
        errors=[409],
        dry_run=True,
        if_async=OperationShape,
    )
    def post(self, request: Request, name: str) -> Response:
        """Mails a template to each row of a CSV file, all or none. A campaign mails each address once."""
        if not request.content_type.lower().startswith("multipart/") or len(request.FILES.getlist("file")) != 1:
            raise Invalid("must be one CSV file, uploaded as multipart/form-data", field="file")
        given = request.query_params.copy()  # A `dryRun` in the URL must not be overlooked.
        for field in request.data.keys() - {"file"}:
            given[field] = request.data[field]
        given["campaign"] = name
        fields = validated(UploadFields, given)
        run = Run(
            self.tenant,
            {name: value for name, value in given.items() if value},
            read_upload(request.FILES["file"].read),
        )
        if fields["dryRun"]:
            return respond(request, DRY_RUN, run, subject=fields["campaign"])
        return respond(request, UPLOAD, run, subject=fields["campaign"], status=202)
