"""Postmark signs nothing. Its events carry a Basic password that we choose."""

import hmac
import secrets
from base64 import b64decode
from collections.abc import Mapping

from notifykit.core.fields import Fields
from providers.adapters import ProviderEvent
from providers.hosted.events import (
    COMPLAINT,
    FAILED,
    HARD_BOUNCE,
    NOT_SENT,
    UNSUBSCRIBE,
    Meaning,
    events_for,
    header,
    parse,
)
from providers.hosted.service import text_at, value_at
from providers.postmark.service import BROADCAST, SERVER, TRANSACTIONAL

TRIGGERS = ("Delivery", "Bounce", "SpamComplaint", "SubscriptionChange", "Open", "Click")
TIMES = ("DeliveredAt", "BouncedAt", "ReceivedAt", "ChangedAt")
MEANINGS = {
    "Delivery": Meaning("delivered"),
    "SpamComplaint": COMPLAINT,
    "Open": Meaning("opened"),
    "Click": Meaning("clicked"),
}
BOUNCES = {
    "Transient": Meaning("deferred"),
    "DnsError": Meaning("deferred"),
    "HardBounce": HARD_BOUNCE,
    "BadEmailAddress": HARD_BOUNCE,
    "SoftBounce": FAILED,
    "SpamNotification": FAILED,
    "VirusNotification": FAILED,
    "Blocked": FAILED,
    "SMTPApiError": NOT_SENT,
    "DMARCPolicy": FAILED,
    "TemplateRenderingFailed": NOT_SENT,
    "SpamComplaint": COMPLAINT,
    "Unsubscribe": UNSUBSCRIBE,
    "ManuallyDeactivated": UNSUBSCRIBE,
}
SUPPRESSIONS = {"HardBounce": HARD_BOUNCE, "SpamComplaint": COMPLAINT, "ManualSuppression": UNSUBSCRIBE}


def new_event_secret() -> str:
    return secrets.token_urlsafe(32)


@SERVER.reading()
def register_events(credentials: Fields, url: str) -> str:
    secret: str = credentials["eventSecret"]
    wanted = {
        "Url": url,
        "HttpAuth": {"Username": "notifykit", "Password": secret},
        "Triggers": {trigger: {"Enabled": True} for trigger in TRIGGERS},
    }
    for stream in TRANSACTIONAL, BROADCAST:
        present = SERVER.ask(credentials, "GET", f"/webhooks?MessageStream={stream}")
        if stream == BROADCAST and present.status == 422:
            continue  # This server has no such stream, and so sends no marketing mail.
        if ours := next((webhook for webhook in present.expect()["Webhooks"] if webhook["Url"] == url), None):
            SERVER.ask(credentials, "PUT", f"/webhooks/{ours['ID']}", wanted).expect()
        else:
            SERVER.ask(credentials, "POST", "/webhooks", {**wanted, "MessageStream": stream}).expect()
    return secret


def is_genuine(secret: str, headers: Mapping[str, str], body: bytes) -> bool:
    scheme, _, login = header(headers, "authorization").partition(" ")
    try:
        password = b64decode(login, validate=True).partition(b":")[2]
    except ValueError:
        return False
    return bool(secret) and scheme.lower() == "basic" and hmac.compare_digest(password, secret.encode())


def parse_events(headers: Mapping[str, str], body: bytes) -> list[ProviderEvent]:
    item = parse(body, dict)
    meaning, message_id = meaning_of(item), text_at(item, "MessageID")
    at = next(filter(None, (text_at(item, name) for name in TIMES)), "")
    if meaning and meaning.suppress and message_id:
        key = f"{meaning.type}/{message_id}"  # Postmark tells of these twice: also as a change of subscription.
    else:
        key = f"{text_at(item, 'RecordType')}/{text_at(item, 'Type')}/{message_id}/{at}"
    return events_for(
        meaning,
        text_at(item, "Email") or text_at(item, "Recipient"),
        key=key,
        at=at,
        metadata=value_at(item, "Metadata"),
        message_id=message_id,
        detail=text_at(item, "Details") or text_at(item, "Description"),
    )


def meaning_of(item: Fields) -> Meaning | None:
    match text_at(item, "RecordType"):
        case "Bounce":
            meaning = BOUNCES.get(text_at(item, "Type"))
            blocked = item.get("Inactive") is True and not (meaning and meaning.suppress)
            return HARD_BOUNCE if blocked else meaning
        case "SubscriptionChange":
            return SUPPRESSIONS.get(text_at(item, "SuppressionReason")) if item.get("SuppressSending") is True else None
        case name:
            return MEANINGS.get(name)
