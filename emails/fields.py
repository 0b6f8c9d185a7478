"""The fields of an email that need more checks than plain text."""

import binascii
import mimetypes
import re
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers
from rest_framework.exceptions import ValidationError
from rest_framework.fields import empty

from emails.message import Attachment, parse_mailbox
from notifykit.core.api.fields import BoundedListField, Fields, Schema, SingleLineField, TextField

MAX_RECIPIENTS = 50
MAX_ATTACHMENTS = 100
MAX_HEADERS = 50
MAX_HEADER_WORD = 900  # With the header's name, it fits the 998 characters of an SMTP line.

HEADER_NAME = re.compile(r"[!-9;-~]{1,76}")
OWN_HEADERS = re.compile(
    r"from|sender|to|cc|bcc|reply-to|subject|date|message-id|mime-version|return-path|received|dkim-signature"
    r"|content-(type|transfer-encoding|disposition|id|length)|resent-.*|x-sg-e?id",
    re.IGNORECASE,
)
FIELDS_BY_HEADER = {"message-id": "messageId", "return-path": "returnPath"}
ASCII_HEADERS = re.compile(r"list-(?!id).*|references|in-reply-to", re.IGNORECASE)  # Nobody decodes URLs and ids.
WORD = r"[A-Za-z0-9!#$&^_.+-]+"
CONTENT_TYPE = re.compile(rf'{WORD}/{WORD}( *; *{WORD}=({WORD}|"[ !#-\[\]-~]*"))*')
PLAIN_BASE64 = re.compile(r"[A-Za-z0-9+/]*+((?<=[AQgw])==|(?<=[AEIMQUYcgkosw048])=)?")  # As an encoder writes it.
CONTENT_ID = re.compile(r"[!-;=?-~]+")
MESSAGE_ID = re.compile(r"[!-;=?A-~]+@[!-;=?A-~]+")

MAILBOX = {"type": "string", "minLength": 1, "description": "`ada@example.com` or `Ada <ada@example.com>`."}

mimetypes.init()


@extend_schema_field(MAILBOX)
class MailboxField(SingleLineField):
    def to_internal_value(self, data: object) -> Any:
        text = super().to_internal_value(data)
        try:
            return parse_mailbox(text)
        except ValueError as error:
            raise ValidationError(str(error)) from None


class AddressField(MailboxField):
    """An address for an envelope, which has no place for a name."""

    def to_internal_value(self, data: object) -> Any:
        return super().to_internal_value(data).address


class MessageIdField(SingleLineField):
    def to_internal_value(self, data: object) -> str:
        inside = super().to_internal_value(data).removeprefix("<").removesuffix(">")
        if not MESSAGE_ID.fullmatch(inside):
            raise ValidationError("must be ASCII with one @ and no blank, such as <order-17@shop.example>")
        return f"<{inside}>"


class Mailboxes(BoundedListField):
    """One address, or a list of them."""

    default_error_messages = {"not_a_list": "must be an address or a list of addresses"}

    def __init__(self, **options: Any) -> None:
        super().__init__(MailboxField(), max_length=MAX_RECIPIENTS, **options)
        several = {"type": "array", "items": MAILBOX, "minItems": int(not self.allow_empty), "maxItems": MAX_RECIPIENTS}
        extend_schema_field({"oneOf": [MAILBOX, several]})(self)  # type: ignore[type-var]

    def run_validation(self, data: Any = empty) -> Any:
        if not isinstance(data, str):
            return super().run_validation(data)
        if self.allow_empty and not data.strip():
            return []
        return self.child.run_validation(data)


@extend_schema_field(
    {"type": "object", "additionalProperties": {"type": ["string", "null"]}, "maxProperties": MAX_HEADERS}
)
class Headers(serializers.DictField):
    child = SingleLineField(max_length=8000)

    def to_internal_value(self, data: object) -> Any:
        if not isinstance(data, Mapping) or len(data) > MAX_HEADERS:
            raise ValidationError(f"must be an object of at most {MAX_HEADERS} names and values")
        for name in data:
            if not HEADER_NAME.fullmatch(name):
                raise ValidationError(
                    f"{name[:80]!a} is not a header name: 1 to 76 ASCII characters, no blank or colon"
                )
            if OWN_HEADERS.fullmatch(name):
                advice = f". Use {FIELDS_BY_HEADER[name.lower()]}" if name.lower() in FIELDS_BY_HEADER else ""
                raise ValidationError({name: f"is written by NotifyKit, and cannot be set as a header{advice}"})
        if len({name.lower() for name in data}) < len(data):
            raise ValidationError("must not give a header twice")
        headers = super().to_internal_value({name: value for name, value in data.items() if value is not None})
        for name, value in headers.items():
            if not value.isascii() and ASCII_HEADERS.fullmatch(name):
                raise ValidationError({name: "must be ASCII"})
            if value.isascii() and max(map(len, re.findall(r"\s*\S+", value))) > MAX_HEADER_WORD:
                raise ValidationError({name: f"must have a blank at least every {MAX_HEADER_WORD} characters"})
        return tuple(headers.items())


@extend_schema_field({"type": "string", "contentEncoding": "base64"})
class Base64Text(TextField):
    pass


class AttachmentFields(Schema):
    filename = SingleLineField()
    content = Base64Text(allow_blank=True, help_text="Base64.")
    contentType = SingleLineField(max_length=200, required=False)
    contentId = SingleLineField(
        max_length=200, required=False, help_text="Shows the file inline, where the HTML has `cid:` and this."
    )

    def validate_filename(self, filename: str) -> str:
        if len(filename.encode()) > 255:
            raise ValidationError("must be at most 255 bytes in UTF-8")
        return filename

    def validate_content(self, content: str) -> str:
        if len(content) % 4 == 0 and PLAIN_BASE64.fullmatch(content):
            return content  # The usual case needs no copy.
        try:
            decoded = binascii.a2b_base64(content.encode().translate(None, b" \t\r\n"), strict_mode=True)
        except binascii.Error:
            raise ValidationError("must be standard base64, with its padding and no data: prefix") from None
        return binascii.b2a_base64(decoded, newline=False).decode()

    def validate_contentType(self, content_type: str) -> str:
        if not CONTENT_TYPE.fullmatch(content_type):
            raise ValidationError("must be a media type, such as application/pdf")
        return content_type

    def validate_contentId(self, content_id: str) -> str:
        content_id = content_id.removeprefix("cid:").removeprefix("<").removesuffix(">")
        if not CONTENT_ID.fullmatch(content_id):
            raise ValidationError("must be ASCII without blanks, such as logo")
        return content_id

    def validate(self, attrs: Fields) -> Any:
        guessed = mimetypes.types_map.get(PurePosixPath(attrs["filename"]).suffix.lower(), "application/octet-stream")
        return Attachment(
            attrs["filename"], attrs["content"], attrs.get("contentType", guessed), attrs.get("contentId", "")
        )
