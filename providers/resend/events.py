from collections.abc import Mapping
from json import JSONDecodeError

from notifykit.core.fields import Fields
from providers.adapters import ProviderEvent
from providers.hosted.events import (
    COMPLAINT,
    FAILED,
    HARD_BOUNCE,
    NOT_SENT,
    Meaning,
    dropped,
    events_for,
    header,
    parse,
)
from providers.hosted.service import list_at, text_at, value_at
from providers.resend.service import RESEND

MEANINGS = {
    "email.sent": Meaning("accepted"),
    "email.delivered": Meaning("delivered"),
    "email.delivery_delayed": Meaning("deferred"),
    "email.bounced": FAILED,
    "email.suppressed": dropped(""),
    "email.failed": NOT_SENT,
    "email.complained": COMPLAINT,
    "email.opened": Meaning("opened"),
    "email.clicked": Meaning("clicked"),
}
DROPS = {"previous_bounce": "hard_bounce", "previous_complaint": "complaint"}
DETAILS = (("bounce", "message"), ("failed", "reason"), ("suppressed", "message"), ("suppressed", "reason"))
MAX_RECIPIENTS = 50


@RESEND.reading()
def register_events(credentials: Fields, url: str) -> str:
    wanted = {"endpoint": url, "events": list(MEANINGS)}
    present = RESEND.ask(credentials, "GET", "/webhooks?limit=100").expect()["data"]
    if ours := next((webhook for webhook in present if webhook["endpoint"] == url), None):
        RESEND.ask(credentials, "PATCH", f"/webhooks/{ours['id']}", {**wanted, "status": "enabled"}).expect()
        answer = RESEND.ask(credentials, "GET", f"/webhooks/{ours['id']}")
    else:
        answer = RESEND.ask(credentials, "POST", "/webhooks", wanted)
    secret: str = answer.expect()["signing_secret"].strip()
    return secret


def is_genuine(secret: str, headers: Mapping[str, str], body: bytes) -> bool:
    from resend import WebhookHeaders, Webhooks  # Slow to import, and most processes never need it.

    signed = WebhookHeaders(
        id=header(headers, "svix-id"),
        timestamp=header(headers, "svix-timestamp"),
        signature=header(headers, "svix-signature"),
    )
    # The SDK parses the body once the signature has matched. What is wrong with it then is for `parse_events` to say.
    try:
        Webhooks.verify({"payload": body.decode(), "headers": signed, "webhook_secret": secret})
    except RecursionError:
        return True
    except ValueError as error:
        return isinstance(error.__cause__, JSONDecodeError)
    return True


def parse_events(headers: Mapping[str, str], body: bytes) -> list[ProviderEvent]:
    item = parse(body, dict)
    data = value_at(item, "data")
    recipients = [to for to in list_at(data, "to") if isinstance(to, str)][:MAX_RECIPIENTS] or [text_at(data, "to")]
    meaning = meaning_of(text_at(item, "type"), data)
    if meaning and len(recipients) > 1:
        # It does not say which of them it is about, so none is suppressed. Only `email.failed` is about them all.
        meaning = meaning if meaning == NOT_SENT else Meaning(meaning.type)
    return [
        event
        for recipient in recipients
        for event in events_for(
            meaning,
            recipient,
            key=header(headers, "svix-id"),
            at=value_at(item, "created_at"),
            metadata=value_at(data, "tags"),
            message_id=text_at(data, "email_id"),
            detail=next(filter(None, (text_at(data, *path) for path in DETAILS)), ""),
        )
    ]


def meaning_of(name: str, data: object) -> Meaning | None:
    if name == "email.bounced" and text_at(data, "bounce", "type").lower() == "permanent":
        return HARD_BOUNCE
    if name == "email.suppressed":
        return dropped(DROPS.get(text_at(data, "suppressed", "reason"), ""))
    return MEANINGS.get(name)
