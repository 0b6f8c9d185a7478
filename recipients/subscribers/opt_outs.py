"""Reads a person's "no" from a row: our own export's `opt_outs`, and other services' status columns."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from notifykit.core.spreadsheets.headers import normalize_heading
from notifykit.core.spreadsheets.sheets import Sheet
from recipients.channel import personal_channels
from recipients.keys import KEY
from recipients.models import DEFAULT_CHANNEL
from recipients.preferences.choices import Kind, Switch
from recipients.suppressions.files import REASONS
from recipients.suppressions.lists import Reason

# They never agreed. That stops marketing to the subscriber, but it is no entry on the suppression list.
NO_CONSENT = "no_consent"
STATUSES: dict[str, str] = {
    **{word: reason for word, reason in REASONS.items() if reason != Reason.MANUAL},
    **dict.fromkeys(("unsub", "optout", "optedout", "donotemail", "donotcontact", "suppressed"), Reason.UNSUBSCRIBE),
    **dict.fromkeys(("abgemeldet", "désabonné", "désinscrit", "dadodebaja", "descadastrado"), Reason.UNSUBSCRIBE),
    **dict.fromkeys(("cleaned", "hardbounced"), Reason.HARD_BOUNCE),
    **dict.fromkeys(("spam", "junk"), Reason.COMPLAINT),
    **dict.fromkeys(("nonsubscribed", "notsubscribed", "neversubscribed", "transactional", "unconfirmed"), NO_CONSENT),
    "nonmarketingcontact": NO_CONSENT,
}
# A plain `Status` column may be about an order or an account, so these count only in a column about mail.
MAIL_STATUSES = STATUSES | dict.fromkeys(("pending", "cancelled", "canceled", "archived", "inactive"), NO_CONSENT)
UNSUBSCRIBES = {word: meaning for word, meaning in STATUSES.items() if meaning == Reason.UNSUBSCRIBE}
FALSE = frozenset({"false", "no", "n", "0", "off", "f", "nein", "non", "falsch", "faux", "falso"})
EMPTY = frozenset({"", "null", "none", "na"})

STATUS = re.compile(r"(status|state|consent|subscription|permission)$")
PLAIN_STATUS = re.compile(r"(member|subscriber|subscription|contact|list)?(status|state)")
ABOUT_MAIL = re.compile(r"mail|marketing|newsletter|consent|sms")
SAYS_NO = re.compile(r"unsub|opt(ed)?out|donot(e?mail|contact)|(black|block)listed")
SAYS_YES = re.compile(
    r"(subscribed|opt(ed)?in|consent|newsletter)$|^(email|sms)?marketing(emails?)?$"
    r"|^(accept|allow|receive|want)s?(.*marketing(emails?)?|emails?|sms)$"
)
LINK = re.compile(r"(url|link|token)$")
CLEANED = ("cleantime", "cleanedat")  # Mailchimp's file of bounced addresses has no status.


class OptOuts(NamedTuple):
    """What to turn off for a subscriber, and why to suppress their address."""

    switches: frozenset[Switch]
    reasons: frozenset[str]


class StatusColumn(NamedTuple):
    """`meanings` has what each normalized cell means, and `otherwise` what any other means."""

    column: str
    channel: str
    meanings: Mapping[str, str]
    otherwise: str = ""


def status_columns(sheet: Sheet, columns: Iterable[str]) -> list[StatusColumn]:
    found = []
    for column in columns:
        heading = column.partition(":")[0]
        channel = "sms" if "sms" in heading else DEFAULT_CHANNEL
        if heading in CLEANED:
            found.append(StatusColumn(column, channel, dict.fromkeys(EMPTY, ""), Reason.HARD_BOUNCE))
        elif SAYS_NO.search(heading) and not LINK.search(heading):
            harmless = dict.fromkeys((*FALSE, *EMPTY, "subscribed", "active"), "")
            found.append(StatusColumn(column, channel, harmless, Reason.UNSUBSCRIBE))
        elif SAYS_YES.search(heading):
            found.append(StatusColumn(column, channel, MAIL_STATUSES | dict.fromkeys(FALSE, NO_CONSENT)))
        elif STATUS.search(heading) and not ABOUT_MAIL.search(heading) and not PLAIN_STATUS.fullmatch(heading):
            found.append(StatusColumn(column, channel, UNSUBSCRIBES))  # A `Payment status` can be "bounced" too.
        elif STATUS.search(heading):
            words = {normalize_heading(row.cells[column]) for row in sheet.sample}
            is_about_mail = ABOUT_MAIL.search(heading) or words & {"subscribed", *STATUSES}
            found.append(StatusColumn(column, channel, MAIL_STATUSES if is_about_mail else STATUSES))
    return found


def opt_outs_in(cells: Mapping[str, str], columns: Iterable[StatusColumn], listed: str) -> OptOuts:
    """Return a row's opt-outs. `listed` is its `opt_outs` cell. Raises `ValueError` if that cannot be read."""
    switches, reasons = set(map(read_switch, listed.split())), set()
    for column, channel, meanings, otherwise in columns:
        meaning = meanings.get(normalize_heading(cells[column]), otherwise)
        if meaning and meaning != NO_CONSENT and channel == DEFAULT_CHANNEL:
            reasons.add(meaning)
        if meaning and meaning != Reason.HARD_BOUNCE:
            switches.add(Switch(Kind.MARKETING, channel))
    return OptOuts(frozenset(switches), frozenset(reasons))


def write_switches(switches: Iterable[Switch]) -> str:
    return " ".join(sorted(switch.key.rstrip("/") for switch in switches))


def read_switch(text: str) -> Switch:
    match text.split("/"):
        case [Kind.CHANNEL | Kind.MARKETING as kind, channel] if channel in personal_channels():
            return Switch(kind, channel)
        case [Kind.TOPIC, channel, topic] if channel in personal_channels() and KEY.fullmatch(topic):
            return Switch(Kind.TOPIC, channel, topic)
    raise ValueError("opt_outs must be words such as marketing/email, channel/sms or topic/email/news")
