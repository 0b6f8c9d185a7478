import time
from collections.abc import Mapping
from typing import Any

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePublicKey

from notifykit.core.fields import Fields
from providers.adapters import ProviderEvent
from providers.hosted.events import (
    COMPLAINT,
    FAILED,
    HARD_BOUNCE,
    NOT_SENT,
    UNSUBSCRIBE,
    Meaning,
    dropped,
    events_for,
    header,
    parse,
)
from providers.hosted.service import MISSHAPEN, text_at, value_at
from providers.sendgrid.service import SENDGRID

SETTINGS = "/v3/user/webhooks/event/settings"
WANTED = "processed delivered deferred bounce dropped spam_report unsubscribe group_unsubscribe open click"
MAX_AGE_SECONDS = 25 * 3600  # SendGrid retries for a day, perhaps with the first signature.
MEANINGS = {
    "processed": Meaning("accepted"),
    "delivered": Meaning("delivered"),
    "deferred": Meaning("deferred"),
    "spamreport": COMPLAINT,
    "unsubscribe": UNSUBSCRIBE,
    "group_unsubscribe": UNSUBSCRIBE,
    "open": Meaning("opened"),
    "click": Meaning("clicked"),
}
DROPS = {
    "bounced address": "hard_bounce",
    "invalid": "hard_bounce",
    "spam reporting address": "complaint",
    "unsubscribed address": "unsubscribe",
}


@SENDGRID.reading()
def register_events(credentials: Fields, url: str) -> str:
    wanted = {"url": url, "enabled": True, **dict.fromkeys(WANTED.split(), True)}
    present = SENDGRID.ask(credentials, "GET", f"{SETTINGS}/all").expect()["webhooks"]
    if ours := next((webhook for webhook in present if webhook["url"] == url), None):
        SENDGRID.ask(credentials, "PATCH", f"{SETTINGS}/{ours['id']}", wanted).expect()
    else:
        ours = SENDGRID.ask(credentials, "POST", SETTINGS, wanted).expect()
    if not ours.get("public_key"):
        ours = SENDGRID.ask(credentials, "PATCH", f"{SETTINGS}/signed/{ours['id']}", {"enabled": True}).expect()
    verifier(ours["public_key"])
    return str(ours["public_key"])


def verifier(public_key: str) -> Any:
    """Raises `ValueError` for anything but an elliptic-curve public key."""
    from sendgrid.helpers.eventwebhook import EventWebhook  # Slow to import, and most processes never need it.

    try:
        webhook = EventWebhook(public_key)
    except UnsupportedAlgorithm:
        raise ValueError("Unknown kind of key") from None
    if not isinstance(webhook.public_key, EllipticCurvePublicKey):
        raise ValueError("Not an elliptic-curve key")
    return webhook


def is_genuine(secret: str, headers: Mapping[str, str], body: bytes) -> bool:
    signature = header(headers, "x-twilio-email-event-webhook-signature")
    timestamp = header(headers, "x-twilio-email-event-webhook-timestamp")
    try:
        fresh = abs(time.time() - int(timestamp)) <= MAX_AGE_SECONDS
        return fresh and bool(verifier(secret).verify_signature(body.decode(), signature, timestamp))
    except MISSHAPEN:
        return False


def parse_events(headers: Mapping[str, str], body: bytes) -> list[ProviderEvent]:
    return [
        event
        for item in parse(body, list)
        for event in events_for(
            meaning_of(item),
            text_at(item, "email"),
            key=text_at(item, "sg_event_id"),
            at=value_at(item, "timestamp"),
            metadata=item,
            message_id=text_at(item, "sg_message_id").partition(".")[0],
            detail=text_at(item, "reason") or text_at(item, "response"),
        )
    ]


def meaning_of(item: object) -> Meaning | None:
    match text_at(item, "event"):
        case "bounce":
            return HARD_BOUNCE if text_at(item, "type").lower() == "bounce" else FAILED
        case "dropped":
            suppress = DROPS.get(text_at(item, "reason").lower())
            return dropped(suppress) if suppress else NOT_SENT
        case name:
            return MEANINGS.get(name)
