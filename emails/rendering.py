"""A stored email lacks its template's bodies and its unsubscribe link. They are added, alike each time, on use."""

import json
import re
import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple, Protocol
from uuid import UUID
from weakref import WeakValueDictionary

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from emails.message import Draft, Email, Marketing
from emails.plaintext import text_of
from jobs.channels import Caller
from notifykit.core.api.fields import UNSTORABLE, Fields
from notifykit.core.api.parsing import STRING, RawJson
from notifykit.core.budget import Budget
from notifykit.core.errors import Forbidden, Invalid
from notifykit.core.ids import new_id
from recipients.suppressions.lists import ensure_hash_key
from recipients.unsubscribe import Link, link_key_of, make_token
from tenants.models import Tenant


class Rendered(NamedTuple):
    subject: str
    html: str
    text: str

    def plain_text(self) -> str:
        return self.text or text_of(self.html)


class Version(NamedTuple):
    """`render` takes the variables, the time and the unsubscribe link. It uses no database, and may raise `Invalid`."""

    id: str
    tenant_id: UUID
    render: Callable[[str, datetime, str], Rendered]


class Library(Protocol):
    """The app that keeps templates registers one."""

    def current(self, tenant: Tenant, name: str) -> Version | None: ...

    def versions(self, ids: Collection[str]) -> Sequence[Version]: ...


library: Library


def register_library(templates: Library) -> None:
    global library
    library = templates


rendering_locks: WeakValueDictionary[UUID, threading.Lock] = WeakValueDictionary()
rendering_locks_guard = threading.Lock()


def rendering_lock(tenant_id: UUID) -> threading.Lock:
    """Return the lock that lets a tenant render in one sending thread at a time.

    Python runs one thread at a time, so more would be no faster, and each would take a share from other tenants.
    """
    with rendering_locks_guard:
        return rendering_locks.setdefault(tenant_id, threading.Lock())


class Completer:
    """Reads from the database what these emails need, so that `complete` does not have to.

    A live email's unsubscribe link works only in the copy that is made for `sending`.
    """

    def __init__(self, emails: Sequence[Email] = (), *, sending: bool = False) -> None:
        self.sending = sending
        ids = {email.draft.version for email in emails if email.draft}
        self.versions = {version.id: version for version in library.versions(ids)} if ids else {}
        self.keys: dict[str, bytes] = {}
        for tenant_id in {email.marketing.tenant_id for email in emails if email.marketing}:
            self.load_key(tenant_id)

    def load_key(self, tenant_id: str) -> None:
        if key := link_key_of(UUID(tenant_id)):
            self.keys[tenant_id] = key

    def complete(self, email: Email) -> Email:
        url = self.link(email.marketing, email.recipients[0].key) if email.marketing else ""
        if url:
            one_click = ("List-Unsubscribe", f"<{url}>"), ("List-Unsubscribe-Post", "List-Unsubscribe=One-Click")
            email = replace(email, headers=email.headers + one_click)
        if draft := email.draft:
            version = self.versions[draft.version]
            with rendering_lock(version.tenant_id) if self.sending else nullcontext():
                mail = version.render(draft.variables, datetime.fromisoformat(draft.now), url)
            email = replace(email, subject=mail.subject, html=mail.html, text=mail.text)
        return email

    def link(self, marketing: Marketing, address: str) -> str:
        link = Link(UUID(marketing.tenant_id), UUID(marketing.job_id), marketing.test)
        token = make_token(self.keys[marketing.tenant_id], link, address)
        if not (self.sending or marketing.test):
            token = "x" * len(token)  # As long, so that what passes a limit at intake passes it when it is sent.
        return f"{marketing.site}/u/{token}"


def whole_email(body: bytes) -> Email:
    """For showing, not for sending."""
    email = Email.from_bytes(body)
    return Completer([email]).complete(email)


def variables_as_text(variables: object) -> str:
    """JSON with its numbers as written, and its strings in one spelling, in which an erasure can find an address."""

    def respelled(string: re.Match[str]) -> str:
        if found := UNSTORABLE.search(text := json.loads(string[0])):
            raise Invalid(f"must not contain the character U+{ord(found[0]):04X}", field="variables")
        return json.dumps(text, ensure_ascii=False)

    text = variables.text if isinstance(variables, RawJson) else json.dumps(variables or {}, ensure_ascii=False)
    return re.sub(STRING, respelled, text) if "\\u" in text or "\\/" in text else text


# Intake's work for an email that uses a template or is marketing mail.

UNSUBSCRIBE_HEADERS = ("list-unsubscribe", "list-unsubscribe-post")


class Drafter:
    """Serves one request, all of which gets the same version of a template."""

    def __init__(self, sender: Caller, budget: Budget) -> None:
        self.tenant, self.test = sender.tenant, sender.test
        self.budget = budget
        self.now = timezone.now().replace(microsecond=0)
        self.completer = Completer()
        self.named: dict[str, Version | None] = {}

    def drafted(self, email: Email, fields: Fields) -> tuple[Email, int]:
        """The email to store, and its size once it is whole."""
        if fields.get("marketing"):
            email = replace(email, marketing=self.marketing(email))
        if "template" not in fields:
            return email, email.size
        with self.budget.next_item():
            email = replace(email, draft=self.draft(fields))
            whole = self.completer.complete(email)
        return replace(email, subject=whole.subject), whole.size

    def draft(self, fields: Fields) -> Draft:
        if (name := fields["template"]) not in self.named:
            self.named[name] = library.current(self.tenant, name)
        if (version := self.named[name]) is None:
            raise Invalid(f"there is no template called {name}", field="template", code="no_template")
        self.completer.versions[version.id] = version
        now = max(self.now, fields.get("sendAt") or self.now)
        return Draft(name, version.id, variables_as_text(fields.get("variables")), now.isoformat())

    def marketing(self, email: Email) -> Marketing:
        if len(email.recipients) > 1:
            raise Invalid("marketing mail takes one recipient, whom its unsubscribe link is for", field="to")
        for name, _ in email.headers:
            if name.lower() in UNSUBSCRIBE_HEADERS:
                raise Invalid("is written by NotifyKit on marketing mail", field=f"headers.{name}")
        if not self.test and not settings.PUBLIC_URL.startswith("https://"):
            message = "needs an HTTPS unsubscribe link, so the operator must set NOTIFYKIT_URL to an https:// address"
            raise Forbidden(message, field="marketing", code="https_required")
        tenant_id = str(self.tenant.id)
        if not self.completer.keys:
            self.completer.load_key(tenant_id)
        if not self.completer.keys:
            with transaction.atomic():
                ensure_hash_key(self.tenant.id)
            self.completer.load_key(tenant_id)
        return Marketing(settings.PUBLIC_URL, tenant_id, str(new_id()), self.test)
