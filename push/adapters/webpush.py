"""Web Push (RFC 8030), with its encryption (RFC 8291) and VAPID (RFC 8292). A provider is only a key pair."""

import re
import threading
import time
from dataclasses import replace
from functools import partial

from cachetools import TTLCache, cached
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from rest_framework.exceptions import ValidationError

from jobs.calls import call_url
from jobs.outcomes import (
    RATE_LIMITED,
    Accepted,
    AttemptResult,
    Declined,
    Failure,
    Outage,
    Outcome,
    Rejected,
    Scope,
    Throttled,
    TryLater,
    Unknown,
)
from notifykit.core.api.fields import Fields, Schema, SingleLineField
from notifykit.core.net import http
from notifykit.core.net.guard import BadUrl, parse_url
from providers.base import MASK, Abilities, Adapter, SecretField, SendIds
from push.message import CHANNEL, DEAD, WRONG_KEY, Push
from push.targets import POINT_BYTES, WEBPUSH, Base64Field, Target, from_base64, to_base64

KEY_BYTES = 32
TOKEN_SECONDS = 12 * 3600  # Half of what is allowed, for clocks that differ.
MAILBOX = re.compile(r"(?:mailto:)?([^\s@<>:]+@([^\s@<>]+))", re.IGNORECASE)
OPAQUE_WORD = re.compile(r"[\w%:=-]{32,}")


class WebPushCredentials(Schema):
    subject = SingleLineField(
        max_length=300,
        label="Contact",
        help_text="Where push services can reach you: an email address or an https URL.",
        style={"placeholder": "mailto:ops@shop.example"},
    )
    privateKey = SecretField(
        required=False, label="Private key", help_text="Only if browsers have already subscribed with a key of yours."
    )
    publicKey = Base64Field(
        POINT_BYTES, required=False, label="Public key", help_text="Browsers subscribe with it. We fill it in."
    )

    def validate_subject(self, subject: str) -> str:
        if mailbox := MAILBOX.fullmatch(subject):
            subject, host = f"mailto:{mailbox[1]}", mailbox[2].lower()
        else:
            try:
                host = parse_url(subject).origin.host if subject.startswith("https://") else ""
            except BadUrl:
                host = ""
        if not host:
            raise ValidationError("must be an email address or an https URL")
        if "." not in host or host.endswith((".localhost", ".invalid")):
            raise ValidationError("must be at a real domain, because Apple's push service refuses any other")
        return subject

    def validate(self, attrs: Fields) -> Fields:
        """Complete the key pair. A change has the stored one merged in, so it takes both halves to replace it."""
        if "privateKey" in attrs:
            try:
                key = private_key_from(attrs["privateKey"])
            except ValueError:
                raise ValidationError({"privateKey": f"must be a P-256 key's {KEY_BYTES} bytes in base64url"}) from None
        elif "publicKey" in attrs:
            raise ValidationError({"privateKey": "is required with publicKey. Leave out both, and we make a pair"})
        else:
            key = ec.generate_private_key(ec.SECP256R1())
        public = to_base64(key.public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint))
        if attrs.get("publicKey", public) != public:
            advice = "To replace the pair, which ends every subscription, give both keys"
            raise ValidationError({"publicKey": f"does not belong to privateKey. {advice}"})
        private = to_base64(key.private_numbers().private_value.to_bytes(KEY_BYTES))
        return attrs | {"privateKey": private, "publicKey": public}


class WebPush(Adapter[Push]):
    channel = CHANNEL
    type = WEBPUSH
    label = "Web Push"
    summary = "Push to browsers. It needs no account, only a key pair, which we make for you."
    schema = WebPushCredentials
    has_envelope = True

    def check(self, credentials: Fields) -> Abilities:
        return Abilities()  # There is nobody to ask until a browser subscribes.

    def send(self, credentials: Fields, push: Push, ids: SendIds) -> AttemptResult:
        target = push.target
        audience = f"{target.origin.scheme}://{target.origin.host_header}"
        token = vapid_token(credentials["privateKey"], credentials["subject"], audience)
        headers = push.web_headers() | {
            "Authorization": f"vapid t={token}, k={credentials['publicKey']}",
            "Content-Encoding": "aes128gcm",
            "Content-Type": "application/octet-stream",
        }
        body = encrypt(push.for_browser(ids.job), target, ec.generate_private_key(ec.SECP256R1()))
        judge = partial(outcome_of, target.origin.host_header)
        call = call_url("POST", target.endpoint, headers=headers, body=body, judge=judge)
        call = replace(call, excerpt=OPAQUE_WORD.sub(MASK, call.excerpt))  # It may repeat our token.
        return AttemptResult(call.outcome, (call,))


def private_key_from(text: str) -> ec.EllipticCurvePrivateKey:
    if len(value := from_base64(text)) != KEY_BYTES:
        raise ValueError("The key has the wrong length")
    return ec.derive_private_key(int.from_bytes(value), ec.SECP256R1())


@cached(TTLCache(maxsize=10_000, ttl=TOKEN_SECONDS / 2), lock=threading.Lock())
def vapid_token(private_key: str, subject: str, audience: str) -> str:
    import jwt  # Late, so that an installation with no Web Push does not pay for it.

    claims = {"aud": audience, "sub": subject, "exp": int(time.time()) + TOKEN_SECONDS}
    return jwt.encode(claims, private_key_from(private_key), "ES256")


def encrypt(content: bytes, target: Target, key: ec.EllipticCurvePrivateKey, salt: bytes | None = None) -> bytes:
    """Return a request's body. `key` must serve only this once. The salt is random, unless it is given."""
    import http_ece  # Late, as above.

    receiver = {"dh": from_base64(target.p256dh), "auth_secret": from_base64(target.auth)}
    return bytes(http_ece.encrypt(content, salt=salt, private_key=key, version="aes128gcm", **receiver))


def outcome_of(host: str, reply: http.Reply, secrets: list[str]) -> Outcome:
    """Return what a push service's reply means. It speaks for one endpoint, until several say the same."""
    reason, after = f"{host} answered {reply.status}", http.retry_after(reply)
    failure: Failure
    match reply.status:
        case status if status < 300:
            return Accepted()
        case status if status < 400:
            failure = Rejected("redirected", f"{reason}, and redirects are not followed")
        case 404 | 410:
            failure = Rejected(DEAD, f"{reason}: the subscription has ended")
        case 401 | 403:
            failure = Declined(WRONG_KEY, f"{reason}: the browser may have subscribed with another publicKey")
        case 406 | 429:  # Microsoft's service throttles with 406.
            failure = Throttled(RATE_LIMITED, reason, after)
        case 408 | 409 | 425:
            failure = TryLater("unavailable", reason)
        case status if status < 500:
            failure = Rejected("message_refused", reason)
        case 502 | 503:
            failure = Outage("unavailable", reason, after, saw_message=not after, maybe_sent=reply.status == 502)
        case 504:
            failure = Unknown("provider_error", reason)
        case _:
            failure = TryLater("provider_error", reason, maybe_sent=True)
    return replace(failure, scope=Scope.PATH_OR_MORE)
