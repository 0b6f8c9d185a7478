"""Intake's work for an email that uses a template or is marketing mail."""

from dataclasses import replace

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from jobs.channels import Sender
from notifykit.core.budget import Budget
from notifykit.core.errors import Forbidden, Invalid
from notifykit.core.fields import Fields
from notifykit.core.ids import new_id
from providers import drafts
from providers.drafts import Completer, Version, variables_as_text
from providers.emails import Draft, Email, Marketing
from providers.suppressions.hashes import ensure_hash_key

UNSUBSCRIBE_HEADERS = ("list-unsubscribe", "list-unsubscribe-post")


class Drafter:
    """Serves one request, all of which gets the same version of a template."""

    def __init__(self, sender: Sender, budget: Budget) -> None:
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
            self.named[name] = drafts.library.current(self.tenant, name)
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
