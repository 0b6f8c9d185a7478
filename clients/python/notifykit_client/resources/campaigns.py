from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Required, TypedDict, Unpack

from notifykit_client.resources.base import Resource
from notifykit_client.resources.operations import Operation, start
from notifykit_client.wire import form_of, load, segment


@dataclass(frozen=True)
class Campaign:
    name: str
    counts: dict[str, int]
    created_at: datetime
    outcomes: dict[str, int]


@dataclass(frozen=True)
class RowNote:
    row: int
    message: str
    subscriber: str | None = None


@dataclass(frozen=True)
class RowPreview:
    row: int
    to: str
    subject: str
    html: str
    text: str


@dataclass(frozen=True)
class Uploaded:
    valid: int
    invalid: int
    repeated: int
    already_mailed: int
    suppressed: int
    queued: int
    errors: list[RowNote]
    skipped: list[RowNote]
    preview: RowPreview | None
    unreceived: int
    no_address: int = 0
    remaining: int | None = None
    operation: str | None = None


class SendOptions(TypedDict, total=False):
    template: Required[str]
    topic: str | None
    locale: str | None
    from_: str | None
    reply_to: str | None
    provider: str | None
    fallback: str | None
    send_at: datetime | None
    metadata: dict[str, str] | None
    skip_invalid: bool
    resend: bool
    dry_run: bool


class UploadOptions(SendOptions, total=False):
    encoding: str | None
    email_column: str | None


class Campaigns(Resource):
    def list(self) -> Iterator[Campaign]:
        return self._each(Campaign, "campaigns")

    def get(self, name: str) -> Campaign:
        return load(Campaign, self._call("GET", f"campaigns/{segment(name)}"))

    def cancel(self, name: str) -> int:
        """Cancel the campaign's pending jobs, and return their number."""
        return int(self._call("POST", f"campaigns/{segment(name)}/cancel")["count"])

    def start_cancel(self, name: str) -> Operation:
        return start(self._transport, f"campaigns/{segment(name)}/cancel")

    def upload(self, name: str, content: bytes, **options: Unpack[UploadOptions]) -> Uploaded:
        """Mail a template to each row of a CSV or .xlsx file. Calling it again mails no address twice."""
        body, content_type = form_of(content, options)
        reply = self._transport.call("POST", f"campaigns/{segment(name)}/recipients", body, content_type=content_type)
        return load(Uploaded, reply.data)

    def start_upload(self, name: str, content: bytes, **options: Unpack[UploadOptions]) -> Operation:
        return start(self._transport, f"campaigns/{segment(name)}/recipients", *form_of(content, options))

    def send_to_list(self, name: str, list_key: str, **options: Unpack[SendOptions]) -> Uploaded:
        """Mail a template to each member of a list. Calling it again mails no address twice.

        For a long list it returns early, and `remaining` members are not yet counted. `start_send_to_list` counts all.
        """
        body, content_type = form_of(None, {"list": list_key, **options})
        reply = self._transport.call("POST", f"campaigns/{segment(name)}/recipients", body, content_type=content_type)
        return load(Uploaded, reply.data)

    def start_send_to_list(self, name: str, list_key: str, **options: Unpack[SendOptions]) -> Operation:
        form = form_of(None, {"list": list_key, **options})
        return start(self._transport, f"campaigns/{segment(name)}/recipients", *form)
