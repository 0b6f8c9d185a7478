import re
from dataclasses import replace
from uuid import UUID, uuid5

from jobs.outcomes import (
    Accepted,
    AccountFault,
    Declined,
    Event,
    Outcome,
    RecipientOutcome,
    RecipientStatus,
    Rejected,
    Report,
    SenderFault,
)
from notifykit.core.fields import Fields, storable
from providers.adapters import BAD_KEY, POLICY_REFUSED, SENDER_REFUSED, SendIds
from providers.emails import Attachment, Email
from providers.hosted.sending import INVALID_EMAIL, JOB_ID, by_status, out_of_quota, post, provider_error, unavailable
from providers.hosted.service import Answer, text_at, value_at
from providers.postmark.service import BROADCAST, SERVER, errors_in

ALL_INACTIVE = "recipient_refused"
OWN_RULES = re.compile(r"\b(limit|exceed|maximum|too (many|long|large)|metadata|attachment|header)", re.IGNORECASE)
QUOTED = re.compile(r"'[^']*@[^']*'")


def send(credentials: Fields, email: Email, ids: SendIds) -> Report:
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
