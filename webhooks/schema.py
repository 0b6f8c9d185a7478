"""The fields of a request to send a webhook."""

from base64 import b64encode
from typing import Any
from urllib.parse import unquote_to_bytes

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers
from rest_framework.exceptions import ValidationError

from jobs.options import Options
from notifykit.core.api.fields import Fields, KeywordField, RawJsonField, SingleLineField
from notifykit.core.net.guard import BadUrl, Blocked, Target, check_literal, parse_url
from notifykit.core.net.http import HEADER_NAME, HEADER_VALUE
from webhooks.signing import SIGNATURE_HEADERS

MAX_URL_LENGTH = 8000
MAX_HEADERS = 50
MAX_HEADER_BYTES = 16 * 1024
TRANSPORT_HEADERS = {
    "connection",
    "content-length",
    "expect",
    "host",
    "keep-alive",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
}


@extend_schema_field({"type": "string", "maxLength": MAX_URL_LENGTH, "description": "HTTPS, to a public address."})
class Url(serializers.Field):  # type: ignore[type-arg]
    text = SingleLineField(max_length=MAX_URL_LENGTH)

    def to_internal_value(self, data: Any) -> Target:
        try:
            target = parse_url(self.text.run_validation(data))
            check_literal(target.origin.host, plain=target.origin.plain)
        except (BadUrl, Blocked) as error:
            raise ValidationError(str(error)) from None
        return target


@extend_schema_field(
    {"type": "object", "additionalProperties": {"type": ["string", "null"]}, "maxProperties": MAX_HEADERS}
)
class Headers(serializers.Field):  # type: ignore[type-arg]
    def to_internal_value(self, data: Any) -> dict[str, str]:
        if not isinstance(data, dict):
            raise ValidationError("must be an object of names and values")
        if len(data) > MAX_HEADERS:
            raise ValidationError(f"must be at most {MAX_HEADERS}")
        given = {name: value for name, value in data.items() if value is not None}
        if sum(len(name) + len(str(value)) for name, value in given.items()) > MAX_HEADER_BYTES:
            raise ValidationError(f"must be at most {MAX_HEADER_BYTES // 1024} KB in all")
        names = [name.lower() for name in given]
        errors = {name[:100]: [error] for name in given if (error := header_error(name, given[name], names))}
        if errors:
            raise ValidationError(errors)
        return {name: value.strip() for name, value in given.items()}


def header_error(name: str, value: object, names: list[str]) -> str | None:
    if not HEADER_NAME.fullmatch(name):
        return "is not a valid header name"
    if name.lower() in SIGNATURE_HEADERS or name.lower() in TRANSPORT_HEADERS:
        return "is a signature or transport header, which only NotifyKit may set"
    if names.count(name.lower()) > 1:
        return "is given twice"
    if not isinstance(value, str):
        return "must be a string"
    if not HEADER_VALUE.fullmatch(value):
        return "must be ASCII text with no line break or control character"
    return None


class WebhookRequest(Options):
    url = Url()
    method = KeywordField(["POST", "PUT", "PATCH", "DELETE", "GET"], default="POST")
    headers = Headers(default=dict, help_text="Their values are kept as secrets.")
    payload = RawJsonField(required=False)

    example = {"url": "https://partner.example/hooks", "payload": {"event": "order.paid", "order": 1042}}

    def validate(self, attrs: Fields) -> Fields:
        if "payload" not in attrs and attrs["method"] not in ("GET", "DELETE"):
            raise ValidationError({"payload": "is required, except with GET and DELETE"})
        if login := attrs["url"].login:
            if "authorization" in map(str.lower, attrs["headers"]):
                raise ValidationError({"url": "must not hold a login when there is an Authorization header"})
            attrs["headers"]["Authorization"] = basic_authorization(login)
        return super().validate(attrs)


def basic_authorization(login: str) -> str:
    user, _, password = login.partition(":")
    return "Basic " + b64encode(unquote_to_bytes(f"{user}:{password}")).decode()
