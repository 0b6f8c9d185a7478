"""What reaches a device: an FCM token or a browser's subscription. Both are secrets, so its address is a digest."""

import hashlib
import json
import re
import time
from base64 import b64decode, urlsafe_b64encode
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from cryptography.hazmat.primitives.asymmetric import ec
from rest_framework.exceptions import ValidationError

from notifykit.core.api.fields import Fields, Schema, SingleLineField, StrictIntegerField
from notifykit.core.errors import Invalid
from notifykit.core.net.guard import BadUrl, Blocked, Origin, check_literal, parse_url

FCM, WEBPUSH = "FCM", "WEBPUSH"  # The types of device, and of the providers that reach them.
MAX_LENGTH = 4096
ADDRESS = re.compile(r"dev_[0-9a-f]{24}")
TOKEN = re.compile(r"[A-Za-z0-9_:.=+-]+")
# Real tokens and endpoints have such a run, and no host with its port does.
OPAQUE_RUN = re.compile(r"[A-Za-z0-9_:%-]{70}")
POINT_BYTES = 65
AUTH_BYTES = 16


@dataclass(frozen=True, repr=False)
class Target:
    """A `token`, or else a subscription's `endpoint` and its keys in base64url."""

    token: str = ""
    endpoint: str = ""
    p256dh: str = ""
    auth: str = ""

    @property
    def type(self) -> str:
        return FCM if self.token else WEBPUSH

    @property
    def address(self) -> str:
        return address_of(self.token or self.endpoint)

    @cached_property
    def origin(self) -> Origin:
        return parse_url(self.endpoint).origin

    @property
    def service(self) -> str:
        """The origin of a subscription's push service. A token has none."""
        return str(self.origin) if self.endpoint else ""

    def to_text(self) -> str:
        return json.dumps([self.token, self.endpoint, self.p256dh, self.auth])

    @classmethod
    def from_text(cls, text: str | bytes) -> Self:
        return cls(*json.loads(text))


def address_of(secret: str) -> str:
    return f"dev_{hashlib.sha256(secret.encode()).hexdigest()[:24]}"


def normalize_address(text: str) -> str:
    """Return the address of a token or an endpoint, or an address as it is. Raise `ValueError` for other text."""
    text = text.strip()
    if ADDRESS.fullmatch(text):
        return text
    if len(text) > MAX_LENGTH or not (TOKEN.fullmatch(text) or "://" in text):
        raise ValueError("must be a device's id, an FCM token or a subscription's endpoint")
    return address_of(text if TOKEN.fullmatch(text) else parse_url(text).url)


def looks_like_a_device(text: str) -> bool:
    """Return whether text that could be anything, such as a search, is meant as a device."""
    return bool(ADDRESS.fullmatch(text.strip()) or OPAQUE_RUN.search(text[:MAX_LENGTH]))


def to_base64(value: bytes) -> str:
    return urlsafe_b64encode(value).decode().rstrip("=")


def from_base64(text: str) -> bytes:
    """Decode either alphabet, with or without padding. Raise `ValueError` for other text."""
    bare = text.rstrip("=")
    return b64decode(bare + "=" * (-len(bare) % 4), altchars=b"-_", validate=True)


class TokenField(SingleLineField):
    def __init__(self) -> None:
        super().__init__(max_length=MAX_LENGTH, required=False, help_text="An FCM registration token.")

    def to_internal_value(self, data: object) -> str:
        token = super().to_internal_value(data)
        if ADDRESS.fullmatch(token):
            raise ValidationError("is a device's id; give its token")
        if not TOKEN.fullmatch(token):
            raise ValidationError("must be an FCM registration token alone. Give a browser's as subscription")
        return token


class Base64Field(SingleLineField):
    """A key of `size` bytes."""

    def __init__(self, size: int, **options: Any) -> None:
        super().__init__(**options)
        self.size = size

    def to_internal_value(self, data: object) -> str:
        try:
            value = from_base64(super().to_internal_value(data))
        except ValueError:
            value = b""
        if len(value) != self.size:
            raise ValidationError(f"must be {self.size} bytes in base64url")
        return to_base64(value)


class SubscriptionKeys(Schema):
    p256dh = Base64Field(POINT_BYTES)
    auth = Base64Field(AUTH_BYTES)

    def validate_p256dh(self, key: str) -> str:
        try:
            ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), from_base64(key))
        except ValueError:
            raise ValidationError("is not a P-256 public key") from None
        return key


class Subscription(Schema):
    """What a browser's `PushSubscription.toJSON()` returns."""

    endpoint = SingleLineField(max_length=MAX_LENGTH)
    expirationTime = StrictIntegerField(min_value=0, required=False, help_text="In milliseconds since 1970.")
    keys = SubscriptionKeys()

    def validate_endpoint(self, endpoint: str) -> str:
        try:
            parsed = parse_url(endpoint)
        except BadUrl as error:
            raise ValidationError(str(error)) from None
        if parsed.login:
            raise ValidationError("must not have a user name or a password")
        return parsed.url


class TargetFields(Schema):
    token = TokenField()
    subscription = Subscription(required=False)


def target_in(fields: Fields) -> Target:
    if "token" in fields:
        return Target(token=fields["token"])
    return Target(endpoint=fields["subscription"]["endpoint"], **fields["subscription"]["keys"])


def reachable_target_in(fields: Fields) -> Target:
    """Return the target of valid `TargetFields`. Raise `Invalid` if it is certain that nothing can be sent to it."""
    target = target_in(fields)
    if target.endpoint:
        try:
            check_literal(target.origin.host, plain=target.origin.plain)
        except Blocked as error:
            raise Invalid(str(error), field="subscription.endpoint", code="blocked_address") from None
        if 0 < fields["subscription"].get("expirationTime", 0) < time.time() * 1000:
            raise Invalid("has passed, so the browser must subscribe again", field="subscription.expirationTime")
    return target
