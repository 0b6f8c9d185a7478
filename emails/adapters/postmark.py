"""The server token sends and registers events. Domains need the account token."""

import hmac
import re
import secrets
from base64 import b64decode
from collections.abc import Mapping
from dataclasses import replace
from urllib.parse import quote
from uuid import UUID, uuid5

from rest_framework.exceptions import ValidationError

from emails.message import Attachment, Email
from jobs.outcomes import (
    Accepted,
    AccountFault,
    AttemptResult,
    Declined,
    Event,
    Outcome,
    RecipientOutcome,
    RecipientStatus,
    Rejected,
    SenderFault,
)
from notifykit.core.api.fields import Fields, Schema, storable
from providers.base import (
    BAD_KEY,
    POLICY_REFUSED,
    SENDER_REFUSED,
    Abilities,
    CredentialsRefused,
    DnsRecord,
    ProviderEvent,
    ProviderUnreachable,
    RemoteDomain,
    SendIds,
)
from providers.credentials import Key, check_change, mask, masked
from providers.events.parsing import (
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
from providers.http import (
    INVALID_EMAIL,
    JOB_ID,
    Answer,
    Service,
    by_status,
    out_of_quota,
    post,
    provider_error,
    text_at,
    unavailable,
    value_at,
)

TRANSACTIONAL, BROADCAST = "outbound", "broadcast"  # The streams that a new server comes with.


def errors_in(data: object) -> list[object]:
    """The items of a reply that lists several errors, by field or not."""
    errors = value_at(data, "Errors")
    groups = errors.values() if isinstance(errors, dict) else [errors]
    return [error for group in groups if isinstance(group, list) for error in group]


def explain(data: object) -> str:
    return " ".join(filter(None, (text_at(error, "Message") for error in [data, *errors_in(data)])))


def as_server(credentials: Fields) -> dict[str, str]:
    return {"X-Postmark-Server-Token": credentials["apiKey"]}


def as_account(credentials: Fields) -> dict[str, str]:
    if not credentials.get("accountToken"):
        raise CredentialsRefused("is needed to manage domains at Postmark", field="accountToken")
    return {"X-Postmark-Account-Token": credentials["accountToken"]}


SERVER = Service("Postmark", "POSTMARK_URL", as_server, explain)
ACCOUNT = Service("Postmark", "POSTMARK_URL", as_account, explain)


ALL_INACTIVE = "recipient_refused"
OWN_RULES = re.compile(r"\b(limit|exceed|maximum|too (many|long|large)|metadata|attachment|header)", re.IGNORECASE)
QUOTED = re.compile(r"'[^']*@[^']*'")


def send(credentials: Fields, email: Email, ids: SendIds) -> AttemptResult:
    report, answer = post(SERVER, credentials, "/email", to_payload(email, ids.job), outcome_of)
    detail = "Postmark has this address as inactive, after a bounce, a complaint or a manual suppression"
    dropped = inactive(email, report.outcome, answer) if answer else []
    events = (Event("failed", address, str(uuid5(ids.job, f"failed/{address}")), detail) for address in dropped)
    suppressed = (RecipientOutcome(address, RecipientStatus.SUPPRESSED, detail) for address in dropped)
    return replace(report, events=tuple(events), recipients=tuple(suppressed))


def to_payload(email: Email, job_id: UUID) -> Fields:
    from postmarker.models.emails import Email as Builder  # Most processes never need it.

    fields = {
        "From": str(email.sender),
        "To": [*map(str, email.to)],
        "Cc": [*map(str, email.cc)],
        "Bcc": [*map(str, email.bcc)],
        "ReplyTo": ", ".join(map(str, email.reply_to)),
        "Subject": email.subject,
        "TextBody": email.plain_text(),
        "HtmlBody": email.html,
        "Headers": dict(email.headers),
        "Attachments": [*map(attachment, email.attachments)],  # Dicts only: it would read a string as a local path.
        "Metadata": {JOB_ID: str(job_id)},
    }
    payload = {name: value for name, value in Builder(**fields).as_dict().items() if value}
    return payload | {"MessageStream": BROADCAST} if email.marketing else payload


def attachment(file: Attachment) -> Fields:
    inline = {"ContentID": f"cid:{file.content_id}"} if file.content_id else {}
    return {"Name": file.filename, "Content": file.content, "ContentType": file.content_type, **inline}


def outcome_of(answer: Answer) -> Outcome:
    code = value_at(answer.data, "ErrorCode")
    if answer.ok and not code and answer.text("MessageID"):
        return Accepted(storable(answer.text("MessageID"), 200))
    if not (code and (answer.ok or answer.status == 422)):
        return by_status(answer)
    outcomes = [by_code(error, answer) for error in errors_in(answer.data) or [answer.data]]
    return next((outcome for outcome in outcomes if isinstance(outcome, Rejected)), outcomes[0])


def by_code(error: object, answer: Answer) -> Outcome:
    message = text_at(error, "Message")
    match value_at(error, "ErrorCode"):
        case 100:
            return unavailable(answer)
        case 101:
            return provider_error(answer)
        case 300 if not OWN_RULES.search(QUOTED.sub("", message)):
            return Rejected(INVALID_EMAIL, answer.reason)
        case 400 | 401:
            return SenderFault(SENDER_REFUSED, answer.reason)
        case 405 if "credits" in message.lower():
            return out_of_quota(answer)
        case 406:
            return Rejected(ALL_INACTIVE, answer.reason)  # Failing over would dodge a suppression.
        case 10 | 405 | 413 | 422 | 1480:
            return AccountFault(BAD_KEY, answer.reason)
        case _:  # Such as 412, 1235 and 1236, which are about some recipients or one stream. Other mail still goes.
            return Declined(POLICY_REFUSED, answer.reason)


def inactive(email: Email, outcome: Outcome, answer: Answer) -> list[str]:
    if isinstance(outcome, Accepted):
        listed = answer.text("Message").lower().partition("inactive addresses:")[2]
        named = {word.rstrip(".") for word in listed.replace(",", " ").split()}
        return [recipient.key for recipient in email.recipients if recipient.key in named]
    return [recipient.key for recipient in email.recipients] if outcome.code == ALL_INACTIVE else []


PAGE = 500
MAX_PAGES = 50
NOT_FOUND = 510


@ACCOUNT.reading()
def find_domain(credentials: Fields, name: str) -> RemoteDomain | None:
    for offset in range(0, PAGE * MAX_PAGES, PAGE):
        page = ACCOUNT.ask(credentials, "GET", f"/domains?count={PAGE}&offset={offset}").expect()
        for domain in page["Domains"]:
            if domain["Name"].lower() == name:
                return remote(ACCOUNT.ask(credentials, "GET", path_of(str(domain["ID"]))).expect())
        if offset + PAGE >= page["TotalCount"]:
            return None
    raise ProviderUnreachable("Postmark's list of domains did not end")


@ACCOUNT.reading()
def create_domain(credentials: Fields, name: str) -> RemoteDomain:
    wanted = {"Name": name, "ReturnPathDomain": f"pm-bounces.{name}"}
    return remote(ACCOUNT.ask(credentials, "POST", "/domains", wanted).expect())


@ACCOUNT.reading()
def verify_domain(credentials: Fields, name: str, remote_id: str) -> RemoteDomain | None:
    answer = ACCOUNT.ask(credentials, "PUT", f"{path_of(remote_id)}/verifyDkim")
    if is_gone(answer):
        return None
    if answer.expect().get("ReturnPathDomain"):
        answer = ACCOUNT.ask(credentials, "PUT", f"{path_of(remote_id)}/verifyReturnPath")
    return remote(answer.expect())


def delete_domain(credentials: Fields, remote_id: str) -> None:
    answer = ACCOUNT.ask(credentials, "DELETE", path_of(remote_id))
    if not is_gone(answer):
        answer.expect()


def path_of(remote_id: str) -> str:
    return f"/domains/{quote(remote_id, safe='')}"


def is_gone(answer: Answer) -> bool:
    return value_at(answer.data, "ErrorCode") == NOT_FOUND


def remote(domain: Fields) -> RemoteDomain:
    """Postmark sends once DKIM is verified. The return path only helps with DMARC."""
    verified = domain["DKIMVerified"] is True
    if domain.get("DKIMPendingHost"):
        records = [DnsRecord("TXT", domain["DKIMPendingHost"], domain["DKIMPendingTextValue"], verified=False)]
    else:
        records = [DnsRecord("TXT", domain["DKIMHost"], domain["DKIMTextValue"], verified=verified)]
    if host := domain.get("ReturnPathDomain"):
        target = domain["ReturnPathDomainCNAMEValue"]
        records.append(DnsRecord("CNAME", host, target, verified=domain["ReturnPathDomainVerified"]))
    return RemoteDomain(str(domain["ID"]), verified, records)


# Postmark signs nothing. Its events carry a Basic password that we choose.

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


MIN_PASSWORD = 16


class PostmarkFields(Schema):
    apiKey = Key(help_text="The server token.")
    accountToken = Key(required=False, help_text="Needed only to manage domains.")
    eventSecret = Key(required=False, help_text="The webhook's Basic password.")

    def validate_apiKey(self, token: str) -> str:
        if token.upper() == "POSTMARK_API_TEST":
            raise ValidationError("is Postmark's test token, which reports success and delivers nothing")
        return token

    def validate_eventSecret(self, password: str) -> str:
        if len(password) < MIN_PASSWORD:
            raise ValidationError(f"must be at least {MIN_PASSWORD} characters")
        return password


class Postmark:
    schema = PostmarkFields
    idempotent = False
    has_envelope = False
    check_change = staticmethod(check_change)
    send = staticmethod(send)
    find_domain = staticmethod(find_domain)
    create_domain = staticmethod(create_domain)
    verify_domain = staticmethod(verify_domain)
    delete_domain = staticmethod(delete_domain)
    new_event_secret = staticmethod(new_event_secret)
    register_events = staticmethod(register_events)
    is_genuine = staticmethod(is_genuine)
    parse_events = staticmethod(parse_events)

    @SERVER.reading()
    def check(self, credentials: Fields) -> Abilities:
        if SERVER.ask(credentials, "GET", "/server").expect()["DeliveryType"] == "Sandbox":
            raise CredentialsRefused("This Postmark server is a sandbox, which reports success and delivers nothing")
        if not credentials.get("accountToken"):
            return Abilities(registers_events=True)
        answer = ACCOUNT.ask(credentials, "GET", "/domains?count=1&offset=0")
        if not answer.ok:
            raise answer.refusal(field="accountToken")
        return Abilities(manages_domains=isinstance(answer.data["Domains"], list), registers_events=True)

    def mask(self, credentials: Fields) -> Fields:
        return {**mask(credentials), "accountToken": masked(credentials.get("accountToken"))}
