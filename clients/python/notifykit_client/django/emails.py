"""Converts Django's messages to NotifyKit's."""

import mimetypes
from collections.abc import Iterable
from dataclasses import replace
from email.header import decode_header, make_header
from email.message import Message
from email.utils import collapse_rfc2231_value, getaddresses, parseaddr, quote
from typing import Any

from django.core.mail import EmailMessage

from notifykit_client.messages import Attachment, Email

# Django's own defaults, which no provider accepts. The tenant's default sender takes their place.
PLACEHOLDER_SENDERS = {"webmaster@localhost", "root@localhost"}
TRANSLATED_HEADERS = {"from", "to", "cc", "bcc", "reply-to", "date", "message-id", "mime-version", "return-path"}


def emails_for(message: EmailMessage) -> list[Email]:
    """Return a message's emails: usually one, but one for each recipient if all are hidden, since each needs a `to`."""
    headers = {name.lower(): str(value) for name, value in message.extra_headers.items()}
    to, hidden_to = split_shown(addresses(message.to), headers.get("to"))
    cc, hidden_cc = split_shown(addresses(message.cc), headers.get("cc"))
    bcc = addresses(message.bcc) + hidden_to + hidden_cc
    sender = address(headers.get("from", message.from_email))
    reply_to = getaddresses([headers["reply-to"]]) if "reply-to" in headers else message.reply_to
    email = Email(
        from_=None if sender in PLACEHOLDER_SENDERS else sender,
        to=to or cc,
        cc=cc if to else [],
        bcc=bcc,
        reply_to=addresses(reply_to),
        return_path=return_path_of(message, sender, headers),
        message_id=headers["message-id"] if "@" in headers.get("message-id", "") else None,
        subject=str(message.subject or "").strip() or "(no subject)",
        headers={
            name: str(value) for name, value in message.extra_headers.items() if name.lower() not in TRANSLATED_HEADERS
        },
        **content_of(message),
    )
    email = replace(email, **getattr(message, "notifykit", {}))
    if email.subscriber is not None:
        if len(to) > 1:
            raise ValueError("A message for a subscriber takes one address in to, which their own replaces")
        return [replace(email, to=None, cc=email.cc or cc)]
    if email.to:
        return [email]
    key = email.idempotency_key
    by_mailbox = {mailbox_of(recipient): recipient for recipient in bcc}
    return [
        replace(email, to=[recipient], bcc=[], idempotency_key=key and f"{key}:{mailbox}")
        for mailbox, recipient in by_mailbox.items()
    ]


def return_path_of(message: EmailMessage, sender: str, headers: dict[str, str]) -> str | None:
    """Return the bounce address. In Django that is `from_email`, when a From header shows another."""
    given = address(headers.get("return-path", message.from_email))
    is_own = mailbox_of(given) not in (mailbox_of(sender), "", *PLACEHOLDER_SENDERS)
    return given if is_own else None


def content_of(message: EmailMessage) -> dict[str, Any]:
    versions = [(message.body, f"text/{message.content_subtype}"), *getattr(message, "alternatives", ())]
    bodies: dict[str, str] = {}
    files = [to_attachment(file) for file in message.attachments]
    for content, media_type in versions:
        text = content.decode() if isinstance(content, bytes) else str(content or "")
        if not text.strip():
            continue
        if part := {"text/plain": "text", "text/html": "html"}.get(media_type.partition(";")[0].strip().lower()):
            bodies[part] = text
        else:
            files.append(to_attachment((None, text, media_type)))  # Such as a calendar invitation.
    return {**(bodies or {"html": "<p></p>"}), "attachments": files}  # NotifyKit needs a body, and Django does not.


def split_shown(recipients: list[str], header: str | None) -> tuple[list[str], list[str]]:
    """Split recipients into shown and hidden. A To or Cc header hides those whom it leaves out."""
    if header is None:
        return recipients, []
    named = {mailbox.lower() for _, mailbox in getaddresses([header])}
    shown = [recipient for recipient in recipients if mailbox_of(recipient) in named]
    return shown, [recipient for recipient in recipients if mailbox_of(recipient) not in named]


def mailbox_of(text: str) -> str:
    return text.rpartition("<")[2].rstrip("> ").lower()


def addresses(values: Iterable[object]) -> list[str]:
    return [address(value) for value in values if value]


def address(value: object) -> str:
    """Return an address as text, decoding a name that `formataddr` encoded, which NotifyKit would show as it is."""
    if not isinstance(value, tuple) and "=?" not in str(value):
        return str(value).strip()
    name, mailbox = value if isinstance(value, tuple) else parseaddr(str(value))
    return f'"{quote(str(make_header(decode_header(str(name)))))}" <{mailbox}>' if name else str(mailbox)


def to_attachment(file: Any) -> Attachment:
    """Convert a MIME part, or Django's (filename, content, media type)."""
    if isinstance(file, Message):
        return from_part(file)
    filename, content, media_type = file
    if isinstance(content, EmailMessage):
        content = content.message()
    if isinstance(content, Message):
        content = content.as_bytes()
    if not isinstance(content, bytes | bytearray | memoryview):
        content = str(content).encode()
        if media_type and media_type.startswith("text/") and "charset=" not in media_type.lower():
            media_type += "; charset=utf-8"
    return Attachment(str(filename or default_filename(media_type or "")), bytes(content), media_type)


def from_part(part: Message) -> Attachment:
    media_type = part.get_content_type()
    content: Any
    if media_type == "message/rfc822" and part.is_multipart():
        content = list(part.walk())[1].as_bytes()
    elif part.is_multipart():
        content, media_type = part.as_bytes(), "message/rfc822"
    else:
        content = part.get_payload(decode=True) or b""
    for name in ("charset", "method"):
        if value := part.get_param(name):
            media_type += f"; {name}={collapse_rfc2231_value(value)}"
    content_id = str(part.get("Content-ID", "")).strip("<> ") or None
    return Attachment(part.get_filename() or default_filename(media_type), content, media_type, content_id)


def default_filename(media_type: str) -> str:
    return "attachment" + (mimetypes.guess_extension(media_type.partition(";")[0]) or "")
