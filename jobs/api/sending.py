from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.api.serializers import Receipts, ReceiptShape, show_receipt
from jobs.channels import CHANNELS, Caller
from jobs.idempotency import Receipt, Replay, RequestKey, refuse_replay
from jobs.intake import JobRequest, enqueue, validate, validate_batch
from notifykit.core.api.fields import Fields, Schema
from notifykit.core.api.openapi.calls import Variants, documented
from notifykit.core.api.parsing import MAX_BATCH
from tenants.api import SendingAPIView


class BatchRequest(Schema):
    notifications = serializers.ListField(
        child=Variants("Notification", lambda: {name: channel.schema for name, channel in CHANNELS.items()}),
        min_length=1,
        max_length=MAX_BATCH,
    )


class IntakeView(SendingAPIView):
    """A call that makes jobs, and takes an `Idempotency-Key`."""

    refuse_repeats = False

    def notifications(self, sender: Caller, data: object) -> list[JobRequest]:
        raise NotImplementedError

    def show(self, receipts: list[Receipt]) -> Fields:
        return {"jobs": [show_receipt(receipt) for receipt in receipts]}

    def accept(self, request: Request) -> Response:
        sender, header = Caller(self.tenant, self.key.test), request.META.get("HTTP_IDEMPOTENCY_KEY")
        request_key = RequestKey.of(header, request.path, request.data) if header else None
        try:
            if request_key:
                refuse_replay(sender, request_key)  # Before validation: what was valid then need not be valid now.
            notifications = self.notifications(sender, request.data)
            receipts = enqueue(sender, notifications, request_key=request_key, refuse_repeats=self.refuse_repeats)
        except Replay as replay:
            return Response(self.show(replay.receipts), status=202, headers={"Idempotent-Replayed": "true"})
        return Response(self.show(receipts), status=202)


class SendView(IntakeView):
    channel = ""
    refuse_repeats = True

    @documented(
        "Send one {view.channel}",
        takes=lambda view: CHANNELS[view.channel].schema,
        gives=ReceiptShape,
        status=202,
        idempotent=True,
    )
    def post(self, request: Request) -> Response:
        """A repeated `idempotencyKey` gets 409, with the first `jobId`."""
        return self.accept(request)

    def notifications(self, sender: Caller, data: object) -> list[JobRequest]:
        return [validate(sender, self.channel, data)]

    def show(self, receipts: list[Receipt]) -> Fields:
        return show_receipt(receipts[0])


class BatchView(IntakeView):
    @documented("Send a batch", takes=BatchRequest, gives=Receipts, status=202, idempotent=True)
    def post(self, request: Request) -> Response:
        """All are stored or none. An error names the index of each bad item."""
        return self.accept(request)

    def notifications(self, sender: Caller, data: object) -> list[JobRequest]:
        return validate_batch(sender, data)
