from collections.abc import Collection, Mapping
from dataclasses import replace

from emails.message import Email, Mailbox
from recipients.models import Suppression


def without_suppressed(email: Email, reasons: Mapping[str, str]) -> tuple[Email, dict[str, str]]:
    """Return the email as it may be sent, perhaps to nobody, and why each recipient of this send is left out."""
    suppressed = {
        one.key
        for one in email.recipients
        if one.key in reasons and (email.marketing or reasons[one.key] != Suppression.Reason.UNSUBSCRIBE)
    }
    if not suppressed:
        return email, {}
    wanted = [one.key for one in email.envelope]
    allowed = replace(without_recipients(email, suppressed), only_to=frozenset(wanted) - suppressed)
    return allowed, {key: f"Suppressed: {reasons[key]}" for key in wanted if key in suppressed}


def without_recipients(email: Email, skipped: Collection[str]) -> Email:
    def allowed(mailboxes: tuple[Mailbox, ...]) -> tuple[Mailbox, ...]:
        return tuple(one for one in mailboxes if one.key not in skipped)

    to, cc, bcc = allowed(email.to), allowed(email.cc), allowed(email.bcc)
    # Providers insist on a `to`. Blind copies must not learn of each other, so several are addressed to the sender.
    if not to and cc:
        to, cc = cc, ()
    elif not to and len(bcc) == 1:
        to, bcc = bcc, ()
    elif not to and bcc:
        to, bcc = (email.sender,), tuple(one for one in bcc if one.key != email.sender.key)
    return replace(email, to=to, cc=cc, bcc=bcc)
