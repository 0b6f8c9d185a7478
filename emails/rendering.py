"""A stored email lacks its template's bodies and its unsubscribe link. They are added, alike each time, on use."""

import re
import threading
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from html import escape
from urllib.parse import quote, unquote
from uuid import UUID
from weakref import WeakValueDictionary

from django.conf import settings
from django.utils import timezone

from content.library import template_called
from content.models import Layout, Template
from content.rendering import Rendered, reads, render, variables_as_text
from content.subscribers import SUBSCRIBER, encode_subscriber
from content.values import Dialect
from emails.message import CID, Draft, Email, Unsubscribe
from emails.mime.reading import with_attachments
from jobs.channels import Caller
from notifykit.core.api.fields import Fields
from notifykit.core.budget import Budget
from notifykit.core.errors import Forbidden, Invalid, TooLarge
from notifykit.core.ids import new_id
from recipients.suppressions.lists import ensure_hash_key
from recipients.unsubscribe import Link, link_key_of, make_token, token_length

UNSUBSCRIBE_HEADERS = ("list-unsubscribe", "list-unsubscribe-post")
LINK_PLACEHOLDER = re.compile(r"\{\{\s*+unsubscribe_url\s*+\}\}", re.ASCII)
MAX_EMAIL_BYTES = 10 * 2**20
MAX_INLINED = 20_000_000  # An email can name one large image thousands of times.
QUICK_HTML = 1000  # Making a text part of no more takes less time than waiting for a lock.

rendering_locks: WeakValueDictionary[UUID, threading.Lock] = WeakValueDictionary()
rendering_locks_guard = threading.Lock()


class Completer:
    """Reads from the database what these emails need, so that `complete` does not have to.

    A live email's unsubscribe link works only in the copy that is made for `sending`.
    """

    def __init__(self, emails: Sequence[Email] = (), *, sending: bool = False) -> None:
        self.sending = sending
        ids = {email.draft.version for email in emails if email.draft}
        # Even an empty query is slow for the ORM to build.
        self.versions = {str(version.id): version for version in Template.objects.filter(id__in=ids)} if ids else {}
        ids = {email.draft.layout for email in emails if email.draft and email.draft.layout}
        self.layouts = {str(layout.id): layout for layout in Layout.objects.filter(id__in=ids)} if ids else {}
        self.keys: dict[str, bytes] = {}
        for tenant_id in {email.unsubscribe.tenant_id for email in emails if email.unsubscribe}:
            self.load_key(tenant_id)

    def load_key(self, tenant_id: str) -> None:
        if key := link_key_of(UUID(tenant_id)):
            self.keys[tenant_id] = key

    def complete(self, email: Email) -> Email:
        url = self.link(email)
        if url:
            one_click = ("List-Unsubscribe", f"<{url}>"), ("List-Unsubscribe-Post", "List-Unsubscribe=One-Click")
            lines = "".join(f"{name}: {value}\r\n" for name, value in one_click)
            email = replace(email, headers=email.headers + one_click, mime=email.mime and lines + email.mime)
        # Mail with a required topic has no link, so there the placeholder is empty, as it is in a template.
        if (email.unsubscribe and email.unsubscribe.in_bodies) or (email.topic and not (url or email.mime)):
            html = LINK_PLACEHOLDER.sub(lambda _: escape(url), email.html)
            email = replace(email, html=html, text=LINK_PLACEHOLDER.sub(lambda _: url, email.text))
        if email.draft:
            mail = self.render(email.draft, url)
            email = replace(email, subject=mail.subject, html=mail.html, text=mail.text)
        return email

    def render(self, draft: Draft, link: str) -> Rendered:
        return render(
            self.versions[draft.version],
            draft.variables,
            datetime.fromisoformat(draft.now),
            link,
            self.layouts[draft.layout] if draft.layout else None,
            draft.locale,
            dialect=Dialect(draft.dialect),
            typed=draft.typed,
            subscriber=draft.subscriber,
            time_zone=draft.time_zone,
        )

    def link(self, email: Email) -> str:
        """Return an email's unsubscribe link, or an empty string if it has none."""
        if (stored := email.unsubscribe) is None:
            return ""
        address = email.recipients[0].key
        if self.sending or stored.test:
            link = Link(UUID(stored.tenant_id), UUID(stored.job_id), stored.test, email.topic)
            token = make_token(self.keys[stored.tenant_id], link, address)
        else:
            # As long as the real one, so that what passes a limit at intake passes it when it is sent.
            token = "x" * token_length(address, email.topic)
        return f"{stored.site}/u/{token}"


class Drafter:
    """Adds to the emails of one request what will complete them. All of them get the same templates and layouts."""

    def __init__(self, caller: Caller, budget: Budget) -> None:
        self.tenant, self.test = caller.tenant, caller.test
        self.budget = budget
        self.dialect = Dialect.JSON
        self.now = timezone.now().replace(microsecond=0)
        self.completer = Completer()
        self.templates: dict[str, Template] = {}
        self.layouts: dict[str, Layout | None] = {}

    def drafted(self, email: Email, fields: Fields) -> tuple[Email, int]:
        """Return the email to store, and its size once it is complete, or raise `TooLarge`.

        With a template, the email has no bodies of its own.
        """
        if "template" in fields:
            with self.budget.next_item():
                draft = self.draft(fields)
                mail = self.completer.render(draft, self.completer.link(email))
            size = email.size + len(mail.html.encode()) + len(mail.text.encode())
            email, source = replace(email, draft=draft, subject=mail.subject), "template"
        else:
            size, source = email.size + self.size_of_links(email), "body" if email.html else "text"
        if size > MAX_EMAIL_BYTES:
            field = "attachments" if email.attachments else source
            raise TooLarge(f"the email is larger than {MAX_EMAIL_BYTES // 2**20} MB", field=field)
        return email, size

    def size_of_links(self, email: Email) -> int:
        """Return the bytes that filling in the unsubscribe link adds. It is not done yet, as it could be huge."""
        if not (email.unsubscribe and email.unsubscribe.in_bodies):
            return 0
        length = len(self.completer.link(email))
        return sum(
            length - len(found[0]) for body in (email.html, email.text) for found in LINK_PLACEHOLDER.finditer(body)
        )

    def draft(self, fields: Fields) -> Draft:
        """Return the draft. In `fields`, `subscriber` is a `Subscriber`, and a campaign to a list may add `typed`."""
        name = fields["template"]
        if name not in self.templates:
            self.templates[name] = template_called(self.tenant, name)
        version = self.templates[name]
        self.completer.versions[str(version.id)] = version
        now = max(self.now, fields.get("sendAt") or self.now)
        variables, locale = variables_as_text(fields.get("variables")), fields.get("locale", "")
        draft = Draft(name, str(version.id), variables, now.isoformat(), self.layout_id(version), locale, self.dialect)
        if (subscriber := fields.get("subscriber")) is None:
            return draft
        is_read = reads(SUBSCRIBER, version, self.layouts[version.layout_name], locale)
        return draft._replace(
            typed=fields.get("typed", ()),
            subscriber=encode_subscriber(subscriber) if is_read else "",
            time_zone=subscriber.time_zone,
        )

    def layout_id(self, template: Template) -> str:
        if template.layout_name not in self.layouts:
            self.layouts[template.layout_name] = template.layout
        if (layout := self.layouts[template.layout_name]) is None:
            return ""
        self.completer.layouts[str(layout.id)] = layout
        return str(layout.id)

    def with_link(self, email: Email) -> Email:
        """Return the email with what its unsubscribe link will be made from."""
        kind = "marketing mail" if email.marketing else "mail with a topic"
        if len(email.recipients) > 1:
            raise Invalid(f"{kind} takes one recipient, whom its unsubscribe link is for", field="to")
        for name, _ in email.headers:
            if name.lower() in UNSUBSCRIBE_HEADERS:
                raise Invalid(f"is written by NotifyKit on {kind}", field=f"headers.{name}")
        if email.marketing and not self.test and not settings.PUBLIC_URL.startswith("https://"):
            message = "needs an HTTPS unsubscribe link, so the operator must set NOTIFYKIT_URL to an https:// address"
            raise Forbidden(message, field="marketing", code="https_required")
        tenant_id = str(self.tenant.id)
        if not self.completer.keys:
            self.completer.load_key(tenant_id)
        if not self.completer.keys:
            ensure_hash_key(self.tenant.id)
            self.completer.load_key(tenant_id)
        in_bodies = not email.mime and any(map(LINK_PLACEHOLDER.search, (email.html, email.text)))
        return replace(
            email, unsubscribe=Unsubscribe(settings.PUBLIC_URL, tenant_id, str(new_id()), self.test, in_bodies)
        )


def complete_for_sending(completer: Completer, tenant_id: UUID, email: Email) -> Email:
    """Return the email whole, with its text part. Whatever is slow in that is done under its tenant's lock."""
    if not email.draft and (email.text or email.mime or len(email.html) <= QUICK_HTML):
        return completer.complete(email)
    with rendering_lock(tenant_id):
        whole = completer.complete(email)
        return replace(whole, text=whole.plain_text())


def rendering_lock(tenant_id: UUID) -> threading.Lock:
    """Return the lock that lets a tenant render in one sending thread at a time.

    Python runs one thread at a time, so more would be no faster, and each would take a share from other tenants.
    """
    with rendering_locks_guard:
        return rendering_locks.setdefault(tenant_id, threading.Lock())


def whole_email(body: bytes) -> Email:
    """Return a stored email complete, for showing. It is not fit for sending."""
    email = Email.from_bytes(body)
    return with_attachments(Completer([email]).complete(email))


def with_inline_images(email: Email) -> str:
    """Return the HTML with its `cid:` images in data URLs."""
    images, room = {file.content_id: file for file in email.attachments}, MAX_INLINED

    def inline(reference: re.Match[str]) -> str:
        nonlocal room
        image = images.get(reference[1]) or images.get(unquote(reference[1]))
        if image is None or len(image.content) > room:
            return reference[0]
        url = f"data:{quote(image.content_type, safe='/+')};base64,{image.content}"
        room -= len(url)
        return url

    return CID.sub(inline, email.html)
