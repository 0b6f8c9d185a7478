"""From a member of a list to an email."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple
from uuid import UUID

from campaigns.rows import BadRow, GoodRow, UploadSummary, blank_email
from content.models import Template
from content.rendering import variables_of
from content.subscribers import SUBSCRIBER, data_of, fields_of
from content.values import Dialect
from emails.intake import Intake, mailbox_of
from emails.message import Email
from emails.rendering import Drafter
from jobs.channels import Caller
from notifykit.core.api.fields import Fields
from notifykit.core.api.parsing import MAX_RAW_BYTES, RawJson
from notifykit.core.budget import Budget
from notifykit.core.errors import Invalid, TooLarge
from notifykit.core.spreadsheets.headers import normalize_heading
from operations.kinds import Steps
from recipients.models import Subscriber
from recipients.subscribers.data import write_data
from tenants.models import Tenant

SMALLER_TEMPLATE = "Make the template smaller or its loops shorter"

heading_of = lru_cache(maxsize=2000)(normalize_heading)


class Member(NamedTuple):
    """A member who has been read. They have a `row` if they have an address and fit the template."""

    number: int
    subscriber: Subscriber | None  # None once they are erased.
    row: GoodRow | None = None
    problem: str = ""


def encode_blank(tenant: Tenant, fields: Fields) -> str:
    """Return a list's blank email as JSON to keep, so that a change to its sender cannot stop the list half way."""
    return blank_email(Intake(Caller(tenant)), fields).to_bytes().decode()


class MemberReader:
    """A variable takes the member's field with its name, or else that member of their `data`, as it takes a column."""

    def __init__(self, template: Template, blank: str, locale: str, now: datetime) -> None:
        self.template, self.blank, self.locale = template, Email.from_bytes(blank.encode()), locale
        self.budget = Budget(item="member", field="template", advice=SMALLER_TEMPLATE)
        self.drafter = Drafter(Caller(template.tenant), self.budget)
        self.drafter.templates[template.name] = template  # It may no longer be the current one.
        self.drafter.dialect, self.drafter.now = Dialect.CELLS, now.replace(microsecond=0)
        self.names = sorted(variables_of(template, only_email=True) - {SUBSCRIBER})

    def read_batch(self, first: int, ids: Sequence[UUID], *, within_budget: bool = False) -> Steps[list[Member]]:
        """Read the members as they are now. With `within_budget`, raise if rendering them takes too much work."""
        subscribers, members = Subscriber.objects.in_bulk(ids), []
        for number, subscriber_id in enumerate(ids, first):
            if not within_budget:
                self.budget.spent = 0
            self.budget.check()
            members.append(self.read(number, subscribers.get(subscriber_id)))
            yield
        return members

    def read(self, number: int, subscriber: Subscriber | None) -> Member:
        if subscriber is None or not subscriber.email:
            return Member(number, subscriber)
        to = mailbox_of(subscriber)
        email = replace(self.blank, to=(to,), subscriber=subscriber.external_id, subscriber_id=str(subscriber.id))
        fields = {"template": self.template.name, "subscriber": subscriber, "locale": subscriber.locale or self.locale}
        try:
            email, size = self.drafter.drafted(email, fields | self.variables_for(subscriber))
        except (BadRow, Invalid, TooLarge) as error:
            return Member(number, subscriber, problem=f"{to.address} {explained(error)}")
        return Member(number, subscriber, GoodRow(number, to, email.to_bytes(), size, subscriber=subscriber))

    def variables_for(self, subscriber: Subscriber) -> Fields:
        """Return the member's `variables`, and as `typed` the names of those that are not a spreadsheet's cells."""
        own = {heading_of(name): value for name, value in fields_of(subscriber).items() if value}
        data = data_of(subscriber) if self.names else {}
        by_heading: dict[str, list[str]] = {}
        for key in data:
            by_heading.setdefault(heading_of(key), []).append(key)
        if "language" not in by_heading and subscriber.locale:
            own["language"] = subscriber.locale
        written, typed, size = [], [], 0
        for name in self.names:
            heading = heading_of(name)
            keys = [name] if name in data else by_heading.get(heading, [])
            if heading in own:
                value, is_cell = own[heading], False
            elif len(keys) > 1:
                raise BadRow(f"has more than one member of data named like {name}: {', '.join(keys)[:200]}")
            elif keys:
                value, is_cell = data[keys[0]], keys[0] in subscriber.cell_names
            else:
                continue
            written.append(f"{write_data(name)}:{write_data(value)}")
            if not is_cell:
                typed.append(name)
            if (size := size + len(written[-1])) > MAX_RAW_BYTES:  # Each spelling of a name makes a copy.
                raise BadRow(f"gives the template more than {MAX_RAW_BYTES // 2**10} KB of variables")
        return {"variables": RawJson(f"{{{','.join(written)}}}"), "typed": typed}


def explained(error: BadRow | Invalid | TooLarge) -> str:
    if isinstance(error, BadRow):
        return str(error)
    if error.code == "missing_variable":
        return f"has no {error.problems[0].field.removeprefix('variables.')}, and the template needs it"
    return f"does not fit: {error}"


def good_rows(members: Sequence[Member], summary: UploadSummary) -> list[GoodRow]:
    """Return the members' rows, and count in the summary those who have none."""
    for number, subscriber, row, problem in members:
        if subscriber is None:
            summary.leave_out(number, None, "suppressed", "has been erased")
        elif problem:
            summary.refuse(number, problem, subscriber)
        elif row is None:
            summary.leave_out(number, subscriber, "no_address", "has no email address")
    return [member.row for member in members if member.row]
