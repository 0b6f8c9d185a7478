"""An email as 7-bit MIME.

This uses the `email` package's older classes. The newer ones parse each header that they are given, and so would
decode a subject that merely looks encoded.
"""

import binascii
import re
from collections.abc import Iterator, Sequence
from email.header import Header
from email.message import Message
from email.policy import compat32
from email.utils import formatdate
from uuid import UUID

from emails.fields import MAX_HEADER_WORD
from emails.message import Attachment, Email, Mailbox

POLICY = compat32.clone(linesep="\r\n", max_line_length=0, mangle_from_=False)
WORD = re.compile(r"\s*\S+")
LINE = 998


def message_id(email: Email, job_id: UUID) -> str:
    return f"<{job_id}@{email.sender.domain}>"


def to_mime(email: Email, job_id: UUID) -> bytes:
    head = "".join(f"{name}: {value}\r\n" for name, value in headers_of(email, job_id) if value)
    return head.encode("ascii") + content_of(email).as_bytes(policy=POLICY).removesuffix(b"\r\n") + b"\r\n"


def headers_of(email: Email, job_id: UUID) -> Iterator[tuple[str, str]]:
    yield "Date", formatdate(usegmt=True).replace("GMT", "+0000")
    yield "Message-ID", message_id(email, job_id)
    for name, mailboxes in (("From", [email.sender]), ("To", email.to), ("Cc", email.cc), ("Reply-To", email.reply_to)):
        yield name, ",\r\n ".join(map(written, mailboxes))
    for name, value in (("Subject", email.subject), *email.headers):
        yield name, folded(name, value) if is_plain(value) else encoded(value, name)
    yield "MIME-Version", "1.0"


def is_plain(text: str) -> bool:
    """Return whether a reader would see the text as it is, without our encoding it."""
    looks_encoded = "?=" in text.partition("=?")[2]
    return text.isascii() and not looks_encoded and all(len(word) <= MAX_HEADER_WORD for word in WORD.findall(text))


def encoded(text: str, name: str) -> str:
    return Header(text, "utf-8", header_name=name).encode(linesep="\r\n", maxlinelen=76)


def folded(name: str, text: str) -> str:
    """Break only a line that SMTP could not carry."""
    lines, room = [""], LINE - len(f"{name}: ")
    for word in WORD.findall(text):
        if len(lines[-1]) + len(word) > room:
            lines.append("")
        lines[-1] += word
    return "\r\n".join(lines)


def written(mailbox: Mailbox) -> str:
    if is_plain(mailbox.name):
        return str(mailbox)
    # Some readers put a blank between the encoded words of a name, so it is split only where a line is too short.
    return f"{Header(mailbox.name, 'utf-8').encode(linesep=POLICY.linesep, maxlinelen=700)} <{mailbox.address}>"


def content_of(email: Email) -> Message:
    inline = [file for file in email.attachments if file.content_id and email.html]
    attached = [file for file in email.attachments if not (file.content_id and email.html)]
    versions = [text_part("plain", email.plain_text())]
    if email.html:
        versions.append(multipart("related", [text_part("html", email.html), *map(file_part, inline)]))
    return multipart("mixed", [multipart("alternative", versions), *map(file_part, attached)])


def multipart(kind: str, parts: Sequence[Message]) -> Message:
    if len(parts) == 1:
        return parts[0]
    whole = Message()
    root = '; type="text/html"' if kind == "related" else ""
    # Neither base64 nor quoted-printable can hold "=_", so this boundary cannot be in the content.
    whole["Content-Type"] = f'multipart/{kind}; boundary="=_notifykit_{kind}"{root}'
    for part in parts:
        whole.attach(part)
    return whole


def text_part(subtype: str, text: str) -> Message:
    part = Message()
    part["Content-Type"] = f"text/{subtype}; charset=utf-8"
    part["Content-Transfer-Encoding"] = "quoted-printable"
    part.set_payload(binascii.b2a_qp(text.replace("\r\n", "\n").replace("\r", "\n").encode()).decode())
    return part


def file_part(file: Attachment) -> Message:
    part = Message()
    # MIME forbids base64 for these types, and only base64 keeps every byte.
    composite = file.content_type.lower().startswith(("multipart/", "message/"))
    part["Content-Type"] = "application/octet-stream" if composite else file.content_type
    part["Content-Transfer-Encoding"] = "base64"
    filename = file.filename if is_plain(file.filename) else ("utf-8", "", file.filename)
    part.add_header("Content-Disposition", "inline" if file.content_id else "attachment", filename=filename)
    if file.content_id:
        part["Content-ID"] = f"<{file.content_id}>"
    part.set_payload("\n".join(file.content[at : at + 76] for at in range(0, len(file.content), 76)))
    return part
