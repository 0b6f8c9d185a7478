import re
from datetime import datetime
from functools import cached_property

import email_validator

from providers.mailboxes import Mailbox
from tenants.models import Tenant

# Not the end of a longer name, though it may follow an escape such as \n or %20.
START = r"(?:(?<![\w.+-])|(?<=\\[nrt])|(?<=\\u00[0-9a-f]{2})|(?<=%[0-9a-f]{2}))"
END = r"(?![a-z0-9]|\.[a-z0-9])"


class Person:
    """Whom a tenant is erasing. `key` is the address as a `Mailbox.key`."""

    def __init__(self, tenant: Tenant, mailbox: Mailbox, asked_at: datetime) -> None:
        self.tenant, self.key = tenant, mailbox.key
        self.asked_at = asked_at
        self.local_part = self.key.rpartition("@")[0]

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        checked = email_validator.validate_email(self.key, check_deliverability=False)
        local = re.escape(self.local_part).replace(r"\+", r"(?:\+|%2b)")
        domains = "|".join(map(re.escape, {checked.domain, checked.ascii_domain}))
        return re.compile(rf"{START}{local}(?:@|%40|\\u0040)(?:{domains}){END}", re.IGNORECASE)

    def is_in(self, text: str | bytes) -> bool:
        text = text.decode(errors="replace") if isinstance(text, bytes) else text
        return self.local_part.partition("+")[0] in text.lower() and self.pattern.search(text) is not None

    def is_in_key(self, key: str) -> bool:
        """A key may put a label before the address, as in "welcome-ada@example.com"."""
        return any(self.pattern.match(key[label.end() :]) for label in re.finditer(r"^|[\W_]", key))

    def removed_from(self, text: str) -> str:
        return self.pattern.sub("[erased]", text)
