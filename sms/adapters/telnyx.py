"""Telnyx's Messaging API, version 2."""

import re
from base64 import b64decode
from datetime import UTC, datetime, timedelta
from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from django.utils import timezone
from rest_framework.exceptions import ValidationError

from jobs.outcomes import Accepted, AttemptResult, Declined, Outcome
from notifykit.core.api.fields import Fields, Schema, SingleLineField, storable
from notifykit.core.ids import parse_id
from notifykit.core.net import http
from providers.base import SENDER_REFUSED, Abilities, KeyField, ProviderUnreachable
from providers.events import base as events
from providers.events.base import Keyword, Meaning, Post, ProviderEvent, Token, parse_json, parse_time
from providers.http import Response, list_at, text_at, value_at
from recipients.subscribers.phones import phone_in
from sms.adapters.base import Cause, SmsAdapter
from sms.message import SenderField, Sms, is_name
from sms.segments import size_of

MAX_SEGMENTS = 10
TOLERANCE = timedelta(minutes=5)
PUBLIC_KEY = re.compile(r"[A-Za-z0-9+/]{43}=")
NO_PROFILE = Declined(SENDER_REFUSED, "To send from a name through Telnyx, set messagingProfileId on the provider")

CAUSES = {
    "40300": Cause.STOP,
    **dict.fromkeys(("40310", "40001", "40012"), Cause.NUMBER),
    **dict.fromkeys(("40302", "40316"), Cause.MESSAGE),
    "40309": Cause.COUNTRY,
    **dict.fromkeys(("40305", "40010"), Cause.SENDER),
    "40333": Cause.SPENT,
    "40318": Cause.BUSY,
}
MEANINGS = {"sent": events.ACCEPTED, "delivery_unconfirmed": events.ACCEPTED, "delivered": events.DELIVERED}


class TelnyxFields(Schema):
    apiKey = KeyField(label="API key", help_text="In the Telnyx portal, open API Keys and create one.")
    eventSecret = KeyField(
        label="Public key", help_text="The Telnyx portal shows it beside your API keys.", required=False
    )

    example = {"apiKey": "KEY_your_key", "from": "+12025550123"}

    def get_fields(self) -> dict[str, Any]:
        return super().get_fields() | {
            "from": SenderField(label="From", help_text="Your Telnyx number, short code or name."),
            "messagingProfileId": SingleLineField(
                label="Messaging profile ID", required=False, help_text="Needed only to send from a name."
            ),
        }

    def validate(self, attrs: Fields) -> Fields:
        if is_name(attrs["from"]) and "messagingProfileId" not in attrs:
            raise ValidationError({"messagingProfileId": "is required to send from a name"})
        return attrs

    def validate_messagingProfileId(self, text: str) -> str:
        if not (profile_id := parse_id(text)):
            raise ValidationError("must be the ID of a messaging profile, which is a UUID")
        return str(profile_id)

    def validate_eventSecret(self, key: str) -> str:
        if not PUBLIC_KEY.fullmatch(key):
            raise ValidationError("must be your Telnyx account's public key: 44 characters of base64")
        return key


class Telnyx(SmsAdapter):
    type = "TELNYX"
    label = "Telnyx"
    summary = f"Takes messages of up to {MAX_SEGMENTS} segments."
    schema = TelnyxFields
    url = "https://api.telnyx.com"
    causes = CAUSES
    event_noun = "public key"
    event_advice = "Set eventSecret to your Telnyx account's public key."
    event_summary = "Each message asks for its status, if this installation has a public HTTPS address."
    event_template = "sms/telnyx_events.html"

    def check(self, credentials: Fields) -> Abilities:
        if not isinstance(value_at(self.fetch(credentials, "GET", "/v2/balance"), "data"), dict):
            raise ProviderUnreachable("Telnyx gave a reply that its API does not describe")
        return Abilities()

    def length_problem(self, text: str) -> str:
        segments, encoding = size_of(text)
        if segments <= MAX_SEGMENTS:
            return ""
        return f"Telnyx takes at most {MAX_SEGMENTS} segments, and in {encoding} this has {segments}"

    def post_sms(self, credentials: Fields, sms: Sms, callback_url: str) -> AttemptResult:
        payload = {"to": sms.to, "from": sms.sender or credentials["from"], "text": sms.text}
        if is_name(payload["from"]):  # A number has a profile of its own, which may be another.
            if not (profile_id := credentials.get("messagingProfileId")):
                return AttemptResult(NO_PROFILE)
            payload["messaging_profile_id"] = profile_id
        callback = {"webhook_url": callback_url} if callback_url else {}
        return self.post_message(credentials, sms, "/v2/messages", payload | callback)

    def error_code(self, response: Response) -> str:
        return text_at(first_in(response.data, "errors"), "code")

    def error_message(self, reply: http.Reply, data: object) -> str:
        return explained(first_in(data, "errors"))

    def outcome_of(self, response: Response) -> Outcome:
        if response.ok and (message_id := text_at(response.data, "data", "id")):
            return Accepted(storable(message_id, 200))
        return super().outcome_of(response)

    def is_genuine(self, credentials: Fields, post: Post) -> bool:
        timestamp = post.header("telnyx-timestamp")
        if not re.fullmatch(r"[0-9]{1,11}", timestamp) or abs(timezone.now() - signed_at(post)) > TOLERANCE:
            return False
        key = Ed25519PublicKey.from_public_bytes(b64decode(credentials["eventSecret"]))
        try:
            key.verify(signature_of(post), f"{timestamp}|".encode() + post.body)
        except (InvalidSignature, ValueError):
            return False
        return True

    def token_in(self, post: Post) -> Token:
        # The signature does not cover the URL, which names the tenant and the job.
        return Token(signature_of(post).hex(), f"{post.url}?{post.query}", signed_at(post) + TOLERANCE)

    def parse_events(self, post: Post) -> list[ProviderEvent]:
        data = value_at(parse_json(post.body, dict), "data")
        if text_at(data, "event_type") not in ("message.sent", "message.finalized"):
            return []
        message = value_at(data, "payload")
        to, error = first_in(message, "to"), first_in(message, "errors")
        status, detail = text_at(to, "status"), ""
        meaning: Meaning | None = MEANINGS.get(status)
        if status in ("sending_failed", "delivery_failed"):
            meaning = self.failure_meaning(text_at(error, "code"), left_provider=status == "delivery_failed")
            detail = explained(error) or f"Telnyx reports it as {status}"
        number, message_id, at = text_at(to, "phone_number"), text_at(message, "id"), value_at(data, "occurred_at")
        return self.status_events(post, meaning, number, message_id=message_id, at=at, detail=detail)

    def keywords_in(self, credentials: Fields, post: Post) -> list[Keyword]:
        data = value_at(parse_json(post.body, dict), "data")
        message = value_at(data, "payload")
        message_id, number = text_at(message, "id"), phone_in(text_at(message, "from", "phone_number"))
        stops = self.is_stop(text_at(message, "text"), text_at(message, "autoresponse_type"))
        if text_at(data, "event_type") != "message.received" or stops is None or not (number and message_id):
            return []
        sent_at = parse_time(value_at(message, "received_at") or value_at(data, "occurred_at"))
        return [Keyword(number, stops, f"{self.type}/{message_id}", sent_at)]


def first_in(data: object, name: str) -> object:
    return next(iter(list_at(data, name)), None)


def explained(error: object) -> str:
    message, code = text_at(error, "detail") or text_at(error, "title"), text_at(error, "code")
    return f"{message} (error {code})" if message and code else message


def signed_at(post: Post) -> datetime:
    return datetime.fromtimestamp(int(post.header("telnyx-timestamp")), UTC)


def signature_of(post: Post) -> bytes:
    return b64decode(post.header("telnyx-signature-ed25519"), validate=True)
