"""The API's calls that send one message or a batch."""

from drf_spectacular.utils import OpenApiParameter, PolymorphicProxySerializer, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.api.serializers import ReceiptSerializer, ReceiptsSerializer, show_receipt
from jobs.channels import CHANNELS, Caller
from jobs.idempotency import Receipt, Replay, RequestKey, refuse_replay
from jobs.intake import JobRequest, enqueue, validate, validate_batch
from notifykit.core.api.fields import BatchField, Fields, Schema
from notifykit.core.api.openapi import schemas_by_type
from notifykit.core.api.parsing import MAX_BATCH
from tenants.api import SendingAPIView

IDEMPOTENCY_KEY = OpenApiParameter(
    "Idempotency-Key",
    {"type": "string", "maxLength": 255},
    "header",
    description="Makes it safe to repeat: for 14 days, the same request gets the first reply, and another gets 409.",
)
REPLAYED = OpenApiParameter(
    "Idempotent-Replayed",
    location="header",
    description="Present when this is the reply to an earlier request with the same `Idempotency-Key`.",
    enum=["true"],
    response=[202],
)
SCHEMAS = {name: channel.schema for name, channel in CHANNELS.items()}


def request_key_of(request: Request) -> RequestKey | None:
    header = request.META.get("HTTP_IDEMPOTENCY_KEY")
    return RequestKey.of(header, request.path, request.data) if header else None


class BatchRequest(Schema):
    """Describes a batch to the parser and in the API reference. `validate_batch` checks it."""

    notifications = BatchField(
        SCHEMAS,
        child=PolymorphicProxySerializer("Notification", schemas_by_type("Notification", SCHEMAS), "type"),
        min_length=1,
        max_length=MAX_BATCH,
    )

    example = {"notifications": [{"type": name, **each.example} for name, each in SCHEMAS.items() if each.example]}


@extend_schema(tags=["Sending"], parameters=[IDEMPOTENCY_KEY, REPLAYED])
class IntakeView(SendingAPIView):
    """A call that creates jobs, and takes an `Idempotency-Key`."""

    refuse_repeats = False

    def job_requests(self, caller: Caller, data: object) -> list[JobRequest]:
        raise NotImplementedError

    def show(self, receipts: list[Receipt]) -> Fields:
        return {"jobs": [show_receipt(receipt) for receipt in receipts]}

    def accept(self, request: Request) -> Response:
        caller = Caller(self.tenant, self.key.test, self.key.id)
        request_key = request_key_of(request)
        try:
            if request_key:
                refuse_replay(caller, request_key)  # Before validation: what was valid then need not be valid now.
            job_requests = self.job_requests(caller, request.data)
            receipts = enqueue(caller, job_requests, request_key=request_key, refuse_repeats=self.refuse_repeats)
        except Replay as replay:
            return Response(self.show(replay.receipts), status=202, headers={"Idempotent-Replayed": "true"})
        return Response(self.show(receipts), status=202)


class SendView(IntakeView):
    channel = ""
    refuse_repeats = True

    @extend_schema(responses={202: ReceiptSerializer})
    def post(self, request: Request) -> Response:
        """A repeated `idempotencyKey` returns 409, with the first `jobId`."""
        return self.accept(request)

    def job_requests(self, caller: Caller, data: object) -> list[JobRequest]:
        return [validate(caller, self.channel, data)]

    def show(self, receipts: list[Receipt]) -> Fields:
        return show_receipt(receipts[0])


class BatchView(IntakeView):
    serializer_class = BatchRequest

    @extend_schema(summary="Send a batch", responses={202: ReceiptsSerializer})
    def post(self, request: Request) -> Response:
        """Stores all of the notifications, or none. An error names the index of each bad item."""
        return self.accept(request)

    def job_requests(self, caller: Caller, data: object) -> list[JobRequest]:
        return validate_batch(caller, data)


def send_view(name: str) -> type[SendView]:
    """Return the view that sends one message on a channel."""

    @extend_schema(summary=f"Send one {name}")
    class ChannelSendView(SendView):
        channel = name
        serializer_class = SCHEMAS[name]

    return ChannelSendView
