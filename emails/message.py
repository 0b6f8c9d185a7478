"""An accepted email, and the bytes that a job keeps of it."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from email.utils import quote
from functools import lru_cache
from io import BytesIO
from typing import NamedTuple, Self
from uuid import UUID

import email_validator

from content.plaintext import text_of
from content.values import Dialect
from jobs.channels import Message
from notifykit.core.api.envelope import string_pieces
from notifykit.core.api.parsing import PIECE_BYTES
from notifykit.core.ids import new_id
from providers.base import OutgoingMessage
from providers.routing import for_engine

CHANNEL = "email"
MAX_ADDRESS = 700
MAX_NAME = 200

NAMED = re.compile(r"(.*)<([^<>]*)>")
QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"')
PLAIN_LOCAL = re.compile(r"[\w+-]+(\.[\w+-]+)*", re.ASCII)
SPECIAL = re.compile(r'[][\\()<>@,:;".]')
CID = re.compile(r"""\bcid:([^\s"'()<>]+)""", re.IGNORECASE)
SEVERAL = "must be one address; give several as a list, and put a name that has @, < or > in double quotes"
LARGE_FIELDS = ("html", "text", "attachments", "mime")
ENCODER = json.JSONEncoder(ensure_ascii=False)

# The library's way to allow .test, .local and the like, which staging and in-house mail servers use.
email_validator.SPECIAL_USE_DOMAIN_NAMES.clear()


class Mailbox(NamedTuple):
    """`address` is ASCII: an international domain is in punycode."""

    name: str
    address: str

    def __str__(self) -> str:
        if not self.name:
            return self.address
        name = f'"{quote(self.name)}"' if SPECIAL.search(self.name) else self.name
        return f"{name} <{self.address}>"

    @property
    def key(self) -> str:
        """The normalized address, which is the same for every spelling of it."""
        return self.address.lower()

    @property
    def domain(self) -> str:
        return self.address.rpartition("@")[2]


def parse_mailbox(text: str) -> Mailbox:
    """Read `a@b.example` or `Name <a@b.example>`, with or without quotes around the name.

    Raise a `ValueError` whose text completes a sentence that starts with the field's name.
    """
    if len(text) > MAX_ADDRESS:
        raise ValueError("is too long for an email address")
    named = NAMED.fullmatch(text)
    name, address = (named[1].strip(), named[2].strip()) if named else ("", text)
    if quoted := QUOTED.fullmatch(name):
        name = re.sub(r"\\(.)", r"\1", quoted[1]).strip()
    elif name != address and re.search("[<>@]", name):
        raise ValueError(SEVERAL)
    if address.count("@") > 1:
        raise ValueError(SEVERAL)
    if len(name) > MAX_NAME:
        raise ValueError(f"has a name longer than {MAX_NAME} characters")
    local, _, domain = address.rpartition("@")
    # Checking the domain is most of the work, and a batch has few. Of a plain local part, only the length matters.
    stand_in = f"{'a' * len(local)}@{domain}" if PLAIN_LOCAL.fullmatch(local) else address
    return Mailbox(name, f"{local}@{checked_domain_of(stand_in)}")


@lru_cache(maxsize=4096)
def checked_domain_of(address: str) -> str:
    try:
        return email_validator.validate_email(address, allow_smtputf8=False, check_deliverability=False).ascii_domain
    except email_validator.EmailNotValidError as error:
        raise ValueError(f"not an email address. {error}") from None


class Attachment(NamedTuple):
    """`content` is base64, without line breaks. One with a `content_id` is shown inline."""

    filename: str
    content: str
    content_type: str
    content_id: str

    @property
    def size(self) -> int:
        return len(self.content) // 4 * 3 - self.content[-2:].count("=")


class Draft(NamedTuple):
    """What the bodies are rendered from. `variables` is JSON, and `now` is the time that the template sees.

    `version` and `layout` are the ids of the versions that it was accepted with. The rest is as `render` takes it.
    """

    template: str
    version: str
    variables: str
    now: str
    layout: str = ""
    locale: str = ""
    dialect: str = Dialect.LEGACY
    typed: Sequence[str] = ()
    subscriber: str = ""
    time_zone: str = ""


class Unsubscribe(NamedTuple):
    """What the unsubscribe link is made from. `site` is NOTIFYKIT_URL as it was when the email was accepted.

    `in_bodies` says that the link is to be filled into the email's own HTML and text.
    """

    site: str
    tenant_id: str
    job_id: str
    test: bool
    in_bodies: bool = False


@dataclass(frozen=True)
class Email(OutgoingMessage):
    """No address is repeated across `to`, `cc` and `bcc`. `as_strings` names the fields not given as lists.

    One that was submitted by SMTP has its bytes in `mime`, as Latin-1. The other fields are then what was read from
    those, except that it stores no `attachments` and may have no `to`. `sign`, which is never stored, signs its MIME.
    """

    sender: Mailbox
    to: tuple[Mailbox, ...]
    subject: str
    html: str = ""
    text: str = ""
    cc: tuple[Mailbox, ...] = ()
    bcc: tuple[Mailbox, ...] = ()
    reply_to: tuple[Mailbox, ...] = ()
    headers: tuple[tuple[str, str], ...] = ()
    attachments: tuple[Attachment, ...] = ()
    as_strings: tuple[str, ...] = ()
    draft: Draft | None = None
    unsubscribe: Unsubscribe | None = None
    return_path: str = ""
    message_id: str = ""
    mime: str = ""
    sign: Callable[[bytes], bytes] | None = None

    @property
    def mime_bytes(self) -> bytes:
        return self.mime.encode("latin-1")

    @property
    def recipients(self) -> tuple[Mailbox, ...]:
        return self.to + self.cc + self.bcc

    @property
    def addresses(self) -> tuple[str, ...]:
        return tuple(mailbox.key for mailbox in self.recipients)

    @property
    def copies(self) -> tuple[str, ...]:
        return self.addresses[1:]

    @property
    def origin(self) -> str:
        return self.sender.domain

    @property
    def size(self) -> int:
        if self.mime:
            return len(self.mime)
        return len(self.html.encode()) + len(self.text.encode()) + sum(file.size for file in self.attachments)

    def plain_text(self) -> str:
        """Return the text part. It is made from the HTML only when it is wanted, to keep that work out of intake."""
        return self.text or text_of(self.html)

    def without(self, addresses: Collection[str]) -> Self:
        def allowed(mailboxes: tuple[Mailbox, ...]) -> tuple[Mailbox, ...]:
            return tuple(mailbox for mailbox in mailboxes if mailbox.key not in addresses)

        to, cc, bcc = allowed(self.to), allowed(self.cc), allowed(self.bcc)
        # Without the subscriber, a copy moves to the first place, and must not pass for them.
        email = replace(self, subscriber="", subscriber_id="") if self.subscriber_id and not to else self
        if self.mime:  # Its headers are already written, so these only say who gets it.
            return replace(email, to=to, cc=cc, bcc=bcc)
        # Providers insist on a `to`. Blind copies must not learn of each other, so several are addressed to the sender.
        if not to and cc:
            to, cc = cc, ()
        elif not to and len(bcc) == 1:
            to, bcc = bcc, ()
        elif not to and bcc:
            to, bcc = (self.sender,), tuple(mailbox for mailbox in bcc if mailbox.key != self.sender.key)
        return replace(email, to=to, cc=cc, bcc=bcc)

    def for_job(self, rendered_size: int) -> Message:
        return replace(
            for_engine(self),
            private=self.subject.encode(),  # So that a list can show it without reading the body.
            # What decides which providers take it, so that mail which fewer of them take waits apart from the rest.
            path=f"{'marketing' if self.marketing else 'transactional'}/{self.sender.key}",
            rendered_size=rendered_size,
            job_id=UUID(self.unsubscribe.job_id) if self.unsubscribe else None,  # Its link names its job.
        )

    def for_new_job(self, rendered_size: int, send_at: datetime | None = None) -> Message:
        """Return the message for a job that is made later than the email was, and so may be sent at another time."""
        draft = self.draft
        if draft and send_at and send_at > datetime.fromisoformat(draft.now):
            draft = draft._replace(now=send_at.astimezone(UTC).isoformat())
        # A job's id is the time of its making.
        unsubscribe = self.unsubscribe and self.unsubscribe._replace(job_id=str(new_id()))
        return replace(self, draft=draft, unsubscribe=unsubscribe).for_job(rendered_size)

    def to_bytes(self) -> bytes:
        stored = BytesIO()
        stored.writelines(self.stored_pieces())
        return stored.getvalue()

    def stored_pieces(self) -> Iterator[bytes]:
        """Yield its JSON in pieces, because one emoji would make the whole text take four bytes a character."""
        fields = {name: value for name, value in vars(self).items() if value}
        large = {name: fields.pop(name) for name in LARGE_FIELDS if name in fields}
        yield ENCODER.encode(fields).removesuffix("}").encode()
        for name, value in large.items():
            yield f', "{name}": '.encode()
            yield from (piece.encode() for piece in json_pieces(value))
        yield b"}"

    @classmethod
    def from_bytes(cls, body: bytes) -> Self:
        stored = json.loads(body)
        link = stored.get("unsubscribe") or stored.get("marketing")  # Earlier releases stored it under that name.
        return cls(
            sender=Mailbox(*stored["sender"]),
            subject=stored.get("subject", ""),
            html=stored.get("html", ""),
            text=stored.get("text", ""),
            headers=tuple((name, value) for name, value in stored.get("headers", ())),
            attachments=tuple(Attachment(*file) for file in stored.get("attachments", ())),
            pinned=tuple(stored.get("pinned", ())),
            shared=stored.get("shared", False),
            as_strings=tuple(stored.get("as_strings", ())),
            draft=Draft(*stored["draft"]) if "draft" in stored else None,
            marketing="marketing" in stored,
            topic=stored.get("topic", ""),
            subscriber=stored.get("subscriber", ""),
            subscriber_id=stored.get("subscriber_id", ""),
            unsubscribe=Unsubscribe(*link) if link else None,
            return_path=stored.get("return_path", ""),
            message_id=stored.get("message_id", ""),
            mime=stored.get("mime", ""),
            to=mailboxes(stored.get("to", [])),
            cc=mailboxes(stored.get("cc", [])),
            bcc=mailboxes(stored.get("bcc", [])),
            reply_to=mailboxes(stored.get("reply_to", [])),
        )


def json_pieces(value: object) -> Iterator[str]:
    match value:
        case str() if len(value) > PIECE_BYTES:
            yield from string_pieces(value, ENCODER)
        case Attachment() | [Attachment(), *_]:
            for index, inner in enumerate(value):
                yield ", " if index else "["
                yield from json_pieces(inner)
            yield "]"
        case _:
            yield ENCODER.encode(value)


def mailboxes(stored: list[list[str]]) -> tuple[Mailbox, ...]:
    return tuple(Mailbox(*mailbox) for mailbox in stored)
