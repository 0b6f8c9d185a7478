import re
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote
from uuid import UUID

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePublicKey
from rest_framework.exceptions import ValidationError

from emails.message import Attachment, Email, Mailbox
from jobs.outcomes import Accepted, AttemptResult, Outcome, Rejected, SenderFault
from notifykit.core.api.fields import Fields, Schema, TextField, storable
from notifykit.core.net.http import retry_after
from providers.base import (
    SENDER_REFUSED,
    Abilities,
    CredentialsRefused,
    DnsRecord,
    ProviderEvent,
    RemoteDomain,
    SendIds,
)
from providers.credentials import Key, check_change, mask
from providers.events.parsing import (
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
from providers.http import (
    INVALID_EMAIL,
    JOB_ID,
    MISSHAPEN,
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


def explain(data: object) -> str:
    return " ".join(filter(None, (text_at(error, "message") for error in list_at(data, "errors"))))


SENDGRID = Service("SendGrid", "SENDGRID_URL", bearer, explain)


# The SDK's `Mail` builder is not used: it parses addresses again, and makes an object of every value.

# Fields with rules that only SendGrid has, such as no empty file and no ";" in a file's name.
OWN_RULES = ("asm", "template_id", "ip_pool_name", "custom_args", "attachments", "headers")


def send(credentials: Fields, email: Email, ids: SendIds) -> AttemptResult:
    return post(SENDGRID, credentials, "/v3/mail/send", to_payload(email, ids.job), outcome_of)[0]


def to_payload(email: Email, job_id: UUID) -> Fields:
    recipients = {"to": email.to, "cc": email.cc, "bcc": email.bcc}
    bodies = [("text/plain", email.plain_text()), ("text/html", email.html)]
    payload = {
        "from": person(email.sender),
        "personalizations": [{name: [*map(person, people)] for name, people in recipients.items() if people}],
        "reply_to_list": [*map(person, email.reply_to)],
        "subject": email.subject,
        "content": [{"type": kind, "value": value} for kind, value in bodies if value],
        "headers": dict(email.headers),
        "attachments": [*map(attachment, email.attachments)],
        "custom_args": {JOB_ID: str(job_id)},
    }
    return {name: value for name, value in payload.items() if value}


def person(mailbox: Mailbox) -> Fields:
    return {"email": mailbox.address, "name": mailbox.name} if mailbox.name else {"email": mailbox.address}


def attachment(file: Attachment) -> Fields:
    shown = {"disposition": "inline", "content_id": file.content_id} if file.content_id else {}
    media_type = file.content_type.partition(";")[0].strip()  # SendGrid refuses parameters.
    return {"content": file.content, "filename": file.filename, "type": media_type, **shown}


def outcome_of(answer: Answer) -> Outcome:
    message = answer.message.lower()
    match answer.status:
        case 202:
            return Accepted(storable(answer.reply.headers.get("x-message-id", ""), 200))
        case 400 if message and not breaks_own_rule(answer):
            return Rejected(INVALID_EMAIL, answer.reason)
        case 401 | 403 if "credits exceeded" in message:
            return out_of_quota(answer)
        case 403 if "sender identity" in message:
            return SenderFault(SENDER_REFUSED, answer.reason)
        case 429 if reset := number_in(answer, "x-ratelimit-reset"):
            return rate_limited(answer, retry_after(answer.reply) or reset - time.time())
        case _:
            return by_status(answer)


def breaks_own_rule(answer: Answer) -> bool:
    return all(text_at(error, "field").startswith(OWN_RULES) for error in list_at(answer.data, "errors"))


DOMAINS = "/v3/whitelabel/domains"


@SENDGRID.reading()
def find_domain(credentials: Fields, name: str) -> RemoteDomain | None:
    listed = SENDGRID.ask(credentials, "GET", f"{DOMAINS}?limit=200&domain={quote(name)}").expect()
    # An account can hold one name several times.
    matches = [remote(domain) for domain in listed[:] if domain["domain"].lower() == name]
    return max(matches, key=lambda domain: domain.verified, default=None)


@SENDGRID.reading()
def create_domain(credentials: Fields, name: str) -> RemoteDomain:
    return remote(SENDGRID.ask(credentials, "POST", DOMAINS, {"domain": name, "automatic_security": True}).expect())


@SENDGRID.reading()
def verify_domain(credentials: Fields, name: str, remote_id: str) -> RemoteDomain | None:
    path = f"{DOMAINS}/{quote(remote_id, safe='')}"
    validation = SENDGRID.ask(credentials, "POST", f"{path}/validate")
    if validation.status == 404 and validation.message:
        return None
    if validation.status != 500:  # Which is how a failed DNS look-up can be answered.
        validation.expect()
    return remote(SENDGRID.ask(credentials, "GET", path).expect())


def delete_domain(credentials: Fields, remote_id: str) -> None:
    answer = SENDGRID.ask(credentials, "DELETE", f"{DOMAINS}/{quote(remote_id, safe='')}")
    if not (answer.status == 404 and answer.message):
        answer.expect()


def remote(domain: Fields) -> RemoteDomain:
    records = [
        DnsRecord(record["type"].upper(), record["host"].lower(), record["data"].strip(), verified=record.get("valid"))
        for record in domain["dns"].values()
    ]
    return RemoteDomain(str(domain["id"]), domain["valid"] is True, records)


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


DOMAIN_SCOPES = {"whitelabel.read", "whitelabel.create", "whitelabel.update"}
EVENT_SCOPES = {"user.webhooks.event.settings.read", "user.webhooks.event.settings.update"}


class SendGridFields(Schema):
    apiKey = Key()
    eventSecret = TextField(max_length=1000, required=False, help_text="The signed event webhook's verification key.")

    def validate_eventSecret(self, given: str) -> str:
        public_key = re.sub(r"-----(BEGIN|END) PUBLIC KEY-----|\s", "", given)
        try:
            verifier(public_key)
        except ValueError:
            raise ValidationError("must be the verification key of SendGrid's signed event webhook") from None
        return public_key


class SendGrid:
    schema = SendGridFields
    idempotent = False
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

    @SENDGRID.reading()
    def check(self, credentials: Fields) -> Abilities:
        answer = SENDGRID.ask(credentials, "GET", "/v3/scopes")
        if answer.status == 403 and answer.message:
            return Abilities()  # SendGrid knows the key, but will not say what it may do.
        scopes = set(answer.expect()["scopes"])
        if "mail.send" not in scopes:
            raise CredentialsRefused("SendGrid knows this key, but it lacks the Mail Send permission")
        return Abilities(manages_domains=scopes >= DOMAIN_SCOPES, registers_events=scopes >= EVENT_SCOPES)

    def new_event_secret(self) -> None:
        """SendGrid chooses it."""
