"""The SDK keeps its key in a global, which threads would share, so no call goes through it."""

import mimetypes
import re
from collections.abc import Mapping
from json import JSONDecodeError
from pathlib import PurePosixPath
from urllib.parse import quote
from uuid import UUID

from rest_framework.exceptions import ValidationError

from emails.message import Attachment, Email
from jobs.outcomes import Accepted, AccountFault, AttemptResult, Outcome, Rejected, SenderFault, TryLater, Unknown
from notifykit.core.api.fields import Fields, Schema, storable
from notifykit.core.net.http import retry_after
from providers.base import (
    BAD_KEY,
    SENDER_REFUSED,
    STILL_SENDING,
    Abilities,
    DnsRecord,
    ProviderEvent,
    ProviderUnreachable,
    RemoteDomain,
    SendIds,
)
from providers.credentials import Key, check_change, mask
from providers.events.parsing import (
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
from providers.http import (
    INVALID_EMAIL,
    JOB_ID,
    Answer,
    Service,
    bearer,
    by_status,
    list_at,
    number_in,
    out_of_quota,
    post,
    rate_limited,
    text_at,
    value_at,
)

RESEND = Service("Resend", "RESEND_URL", bearer, lambda data: text_at(data, "message"))


BAD_EMAIL = {
    "validation_error",
    "invalid_attachment",
    "invalid_from_address",
    "missing_required_field",
    "missing_required_parameter",
    "invalid_parameter",
}
OWN_RULES = re.compile(r"\btags?\b|testing email|non-ascii")


def send(credentials: Fields, email: Email, ids: SendIds) -> AttemptResult:
    headers = {"Idempotency-Key": str(ids.send)}
    return post(RESEND, credentials, "/emails", to_payload(email, ids.job), outcome_of, headers)[0]


def to_payload(email: Email, job_id: UUID) -> Fields:
    """The same on every try, or the idempotency key would be refused."""
    payload = {
        "from": str(email.sender),
        "to": [*map(str, email.to)],
        "cc": [*map(str, email.cc)],
        "bcc": [*map(str, email.bcc)],
        "reply_to": [*map(str, email.reply_to)],
        "subject": email.subject,
        "text": email.plain_text(),
        "html": email.html,
        "headers": dict(email.headers),
        "attachments": [*map(attachment, email.attachments)],
        "tags": [{"name": JOB_ID, "value": str(job_id)}],
    }
    return {name: value for name, value in payload.items() if value}


def attachment(file: Attachment) -> Fields:
    """Resend accepts, then loses, an email with a file whose extension is at odds with its type."""
    filename, content_type = file.filename, file.content_type
    media_type, suffix = content_type.partition(";")[0].strip().lower(), PurePosixPath(filename).suffix.lower()
    if mimetypes.types_map.get(suffix, media_type) != media_type:
        content_type = mimetypes.types_map[suffix]
    elif not suffix and media_type != "application/octet-stream":
        filename += mimetypes.guess_extension(media_type) or ""
    inline = {"content_id": file.content_id} if file.content_id else {}
    return {"content": file.content, "filename": filename, "content_type": content_type, **inline}


def outcome_of(answer: Answer) -> Outcome:
    message = answer.message.lower()
    match answer.status, answer.text("name"):
        case _ if answer.ok and answer.text("id"):
            return Accepted(storable(answer.text("id"), 200))
        case 400, _ if "api key" in message:
            return AccountFault(BAD_KEY, answer.reason)
        case 400 | 422, name if name in BAD_EMAIL and not OWN_RULES.search(message):
            return Rejected(INVALID_EMAIL, answer.reason)
        case 403, "validation_error" if "domain" in message or "testing emails" in message:
            return SenderFault(SENDER_REFUSED, answer.reason)
        case 409, "concurrent_idempotent_requests" | "invalid_idempotent_request":
            return Unknown(STILL_SENDING, answer.reason)
        case 409, "resource_locked":
            return TryLater("unavailable", answer.reason)
        case 409, _:
            return Unknown("provider_error", answer.reason)
        case 429, "daily_quota_exceeded" | "monthly_quota_exceeded":
            return out_of_quota(answer)
        case 429, _:
            return rate_limited(answer, retry_after(answer.reply) or number_in(answer, "ratelimit-reset"))
        case _:
            return by_status(answer)


MAX_PAGES = 50
# A verified domain is "temporary_failure" while Resend looks again for a record that it missed. It still sends.
CAN_SEND = {"verified", "temporary_failure"}
RECORD_STATES = {"verified": True, "failed": False}


@RESEND.reading()
def find_domain(credentials: Fields, name: str) -> RemoteDomain | None:
    after = ""
    for _ in range(MAX_PAGES):
        page = RESEND.ask(credentials, "GET", f"/domains?limit=100{after}").expect()
        for domain in page["data"]:
            if domain["name"].lower() == name:
                return fetch(credentials, domain["id"])
        if not page.get("has_more"):
            return None
        after = f"&after={quote(page['data'][-1]['id'])}"
    raise ProviderUnreachable("Resend's list of domains did not end")


@RESEND.reading()
def create_domain(credentials: Fields, name: str) -> RemoteDomain:
    return remote(RESEND.ask(credentials, "POST", "/domains", {"name": name}).expect())


@RESEND.reading()
def verify_domain(credentials: Fields, name: str, remote_id: str) -> RemoteDomain | None:
    # Resend checks in the background and shows "pending" meanwhile, so first read what its last check found.
    domain = fetch(credentials, remote_id)
    if domain is None or domain.verified:
        return domain
    RESEND.ask(credentials, "POST", f"{path_of(remote_id)}/verify").expect()
    return fetch(credentials, remote_id)


def delete_domain(credentials: Fields, remote_id: str) -> None:
    answer = RESEND.ask(credentials, "DELETE", path_of(remote_id))
    if answer.text("name") != "not_found":
        answer.expect()


def path_of(remote_id: str) -> str:
    return f"/domains/{quote(remote_id, safe='')}"


def fetch(credentials: Fields, remote_id: str) -> RemoteDomain | None:
    answer = RESEND.ask(credentials, "GET", path_of(remote_id))
    return None if answer.status == 404 and answer.message else remote(answer.expect())


def remote(domain: Fields) -> RemoteDomain:
    records = [
        DnsRecord(
            record["type"].upper(),
            full_name(record["name"].lower(), domain["name"].lower()),
            record["value"].strip('"'),
            record.get("priority"),
            RECORD_STATES.get(record.get("status")),
        )
        for record in domain["records"]
    ]
    # A domain is "partially" verified when it can send but not receive, or the other way round.
    sending = {record.get("status") for record in domain["records"] if record.get("record") in ("DKIM", "SPF")}
    partly = domain["status"].startswith("partially") and bool(sending) and sending <= CAN_SEND
    verified = domain["status"] in CAN_SEND or partly
    return RemoteDomain(str(domain["id"]), verified, records)


def full_name(name: str, domain: str) -> str:
    """Names are relative to the zone: for mail.shop.example, `send.mail` is send.mail.shop.example."""
    if name in ("", "@", domain):
        return domain
    if name.endswith(f".{domain}"):
        return name
    labels = domain.split(".")
    for shared in range(len(labels) - 2, 0, -1):
        if name.endswith("." + ".".join(labels[:shared])):
            return ".".join([name, *labels[shared:]])
    return f"{name}.{domain}"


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


SIGNING_SECRET = re.compile(r"whsec_([A-Za-z0-9+/]{4}){4,}([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?")


class ResendFields(Schema):
    apiKey = Key()
    eventSecret = Key(required=False, help_text="The webhook's signing secret.")

    def validate_eventSecret(self, secret: str) -> str:
        if not SIGNING_SECRET.fullmatch(secret):
            raise ValidationError("must be the whole signing secret of Resend's webhook, which starts with whsec_")
        return secret


class Resend:
    schema = ResendFields
    idempotent = True
    has_envelope = False
    mask = staticmethod(mask)
    check_change = staticmethod(check_change)
    send = staticmethod(send)
    find_domain = staticmethod(find_domain)
    create_domain = staticmethod(create_domain)
    verify_domain = staticmethod(verify_domain)
    delete_domain = staticmethod(delete_domain)
    register_events = staticmethod(register_events)
    is_genuine = staticmethod(is_genuine)
    parse_events = staticmethod(parse_events)

    @RESEND.reading()
    def check(self, credentials: Fields) -> Abilities:
        answer = RESEND.ask(credentials, "GET", "/domains?limit=1")
        if (answer.status, answer.text("name")) == (401, "restricted_api_key"):
            return Abilities()  # A good key that may only send.
        full_access = isinstance(answer.expect()["data"], list)
        return Abilities(manages_domains=full_access, registers_events=full_access)

    def new_event_secret(self) -> None:
        """Resend chooses it."""
