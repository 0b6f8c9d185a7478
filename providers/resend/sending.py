import mimetypes
import re
from pathlib import PurePosixPath
from uuid import UUID

from jobs.outcomes import Accepted, AccountFault, Outcome, Rejected, Report, SenderFault, TryLater, Unknown
from notifykit.core.fields import Fields, storable
from notifykit.core.http import retry_after
from providers.adapters import BAD_KEY, SENDER_REFUSED, STILL_SENDING, SendIds
from providers.emails import Attachment, Email
from providers.hosted.sending import INVALID_EMAIL, JOB_ID, by_status, number_in, out_of_quota, post, rate_limited
from providers.hosted.service import Answer
from providers.resend.service import RESEND

BAD_EMAIL = {
    "validation_error",
    "invalid_attachment",
    "invalid_from_address",
    "missing_required_field",
    "missing_required_parameter",
    "invalid_parameter",
}
OWN_RULES = re.compile(r"\btags?\b|testing email|non-ascii")


def send(credentials: Fields, email: Email, ids: SendIds) -> Report:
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
