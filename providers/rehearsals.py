"""What a test key's email meets. A few recipients stand for trouble, and all others get it."""

from jobs.outcomes import Accepted, Call, Event, Outcome, Rejected, Report, TryLater
from providers.emails import Email

DOMAIN = "notifykit.test"
EVENTS = {
    f"bounce@{DOMAIN}": [("bounced", "550 5.1.1 No such mailbox")],
    f"soft-bounce@{DOMAIN}": [("deferred", "452 4.2.2 Mailbox full"), ("failed", "452 4.2.2 Mailbox full")],
    f"complaint@{DOMAIN}": [("delivered", ""), ("complained", "")],
    f"open@{DOMAIN}": [("delivered", ""), ("opened", ""), ("clicked", "")],
}


def rehearse(email: Email, *, tried_before: bool) -> Report:
    recipients = {one.key: untagged(one.key) for one in email.envelope}
    outcome = outcome_for(set(recipients.values()), tried_before=tried_before)
    events = [
        Event(kind, recipient, key=f"{kind}/{recipient}", detail=detail)
        for recipient, role in recipients.items()
        for kind, detail in EVENTS.get(role, [("delivered", "")])
        if isinstance(outcome, Accepted)
    ]
    return Report(outcome, (Call(outcome),), tuple(events))


def untagged(address: str) -> str:
    local, _, domain = address.rpartition("@")
    return f"{local.partition('+')[0]}@{domain}"


def outcome_for(roles: set[str], *, tried_before: bool) -> Outcome:
    if f"fail@{DOMAIN}" in roles:
        return Rejected("message_refused", "A rehearsal of a provider that refuses the message")
    if f"outage@{DOMAIN}" in roles or (f"retry@{DOMAIN}" in roles and not tried_before):
        return TryLater("unavailable", "A rehearsal of a provider that is down")
    return Accepted()
