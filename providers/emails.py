"""An accepted email, and the bytes that a job keeps of it."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO
from typing import NamedTuple, Self
from uuid import UUID

from notifykit.core.envelope import string_pieces
from notifykit.core.parsing import PIECE_BYTES
from providers.mailboxes import Mailbox
from providers.plaintext import text_of

ENCODER = json.JSONEncoder(ensure_ascii=False)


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
    """What the bodies are rendered from. `variables` is JSON, and `now` is the time that the template sees."""

    template: str
    version: str
    variables: str
    now: str


class Marketing(NamedTuple):
    """What the unsubscribe link is made from. `site` is NOTIFYKIT_URL as it was when the email was accepted."""

    site: str
    tenant_id: str
    job_id: str
    test: bool


@dataclass(frozen=True)
class Email:
    """No address is repeated across `to`, `cc` and `bcc`. `as_strings` names the fields not given as lists.

    A `shared` one goes through the platform's providers, as its tenant's plan said when it was accepted. `only_to`
    is never stored: it narrows one send to the recipients who are still owed the email.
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
    pinned: tuple[str, ...] = ()
    shared: bool = False
    as_strings: tuple[str, ...] = ()
    draft: Draft | None = None
    marketing: Marketing | None = None
    only_to: frozenset[str] | None = None

    @property
    def recipients(self) -> tuple[Mailbox, ...]:
        return self.to + self.cc + self.bcc

    @property
    def envelope(self) -> tuple[Mailbox, ...]:
        """The recipients of this send."""
        return tuple(one for one in self.recipients if self.only_to is None or one.key in self.only_to)

    @property
    def path(self) -> str:
        """What decides which providers take it, so that mail which fewer of them take waits apart from the rest."""
        return f"{'marketing' if self.marketing else 'transactional'}/{self.sender.key}"

    @property
    def job_id(self) -> UUID | None:
        """The id that its job must have, for its unsubscribe link to find it."""
        return UUID(self.marketing.job_id) if self.marketing else None

    @property
    def size(self) -> int:
        return len(self.html.encode()) + len(self.text.encode()) + sum(file.size for file in self.attachments)

    def plain_text(self) -> str:
        """Made from the HTML only when it is wanted, which keeps that work out of intake."""
        return self.text or text_of(self.html)

    def to_bytes(self) -> bytes:
        """Write it in pieces, because one emoji would make the whole text take four bytes a character."""
        stored = BytesIO()
        for name, value in vars(self).items():
            if value:
                stored.write(f'{", " if stored.tell() else "{"}"{name}": '.encode())
                stored.writelines(piece.encode() for piece in json_pieces(value))
        stored.write(b"}")
        return stored.getvalue()

    @classmethod
    def from_bytes(cls, body: bytes) -> Self:
        stored = json.loads(body)
        return cls(
            sender=Mailbox(*stored["sender"]),
            subject=stored["subject"],
            html=stored.get("html", ""),
            text=stored.get("text", ""),
            headers=tuple((name, value) for name, value in stored.get("headers", ())),
            attachments=tuple(Attachment(*file) for file in stored.get("attachments", ())),
            pinned=tuple(stored.get("pinned", ())),
            shared=stored.get("shared", False),
            as_strings=tuple(stored.get("as_strings", ())),
            draft=Draft(*stored["draft"]) if "draft" in stored else None,
            marketing=Marketing(*stored["marketing"]) if "marketing" in stored else None,
            to=mailboxes(stored["to"]),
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
