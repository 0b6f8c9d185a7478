"""The SDK's `Mail` builder is not used: it parses addresses again, and makes an object of every value."""

import time
from uuid import UUID

from jobs.outcomes import Accepted, Outcome, Rejected, Report, SenderFault
from notifykit.core.fields import Fields, storable
from notifykit.core.http import retry_after
from providers.adapters import SENDER_REFUSED, SendIds
from providers.emails import Attachment, Email
from providers.hosted.sending import INVALID_EMAIL, JOB_ID, by_status, number_in, out_of_quota, post, rate_limited
from providers.hosted.service import Answer, list_at, text_at
from providers.mailboxes import Mailbox
from providers.sendgrid.service import SENDGRID

# Fields with rules that only SendGrid has, such as no empty file and no ";" in a file's name.
OWN_RULES = ("asm", "template_id", "ip_pool_name", "custom_args", "attachments", "headers")


def send(credentials: Fields, email: Email, ids: SendIds) -> Report:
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
