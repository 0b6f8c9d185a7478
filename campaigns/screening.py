"""Decides which good rows or members get a campaign, and counts the rest with their reasons."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from uuid import UUID

from campaigns.mailed import UNRECEIVED, digests_of, fates_among
from campaigns.models import Fate
from campaigns.rows import GoodRow, UploadSummary
from emails.message import CHANNEL
from jobs.models import Campaign
from recipients.preferences.consent import Send, reasons_to_stop
from recipients.suppressions.lists import Reason

ALREADY_MAILED = {
    Fate.SENT: "is already in this campaign, and their email was sent",
    Fate.CAPTURED: "is already in this campaign, and their email went to the test inbox",
    Fate.WAITING: "is already in this campaign, and their email is waiting to be sent",
    Fate.CANCELLED: "is already in this campaign, but their email was cancelled",
    Fate.FAILED: "is already in this campaign, but their email failed",
    Fate.SUPPRESSED: "is already in this campaign, but was skipped while the address was suppressed",
    Fate.IN_DOUBT: "is already in this campaign. Their email failed or was cancelled, but may have arrived",
    Fate.UNKNOWN: "is already in this campaign",
}


@dataclass(frozen=True)
class Screen:
    """The rules of one upload. With `offering`, rows that could be sent again pass too, marked as `unreceived`."""

    tenant_id: UUID
    campaign: Campaign | None
    topic: str
    resend: bool
    offering: bool = False

    def mailable(self, rows: Sequence[GoodRow], summary: UploadSummary, taken: set[str]) -> Iterator[GoodRow]:
        """Count each row in the summary, and yield those that pass.

        `taken` holds the addresses that this upload already mails, and grows. Someone who has said no takes none, so
        another subscriber with their address still gets the email.
        """
        if not rows:
            return
        emails = {row.to.key for row in rows}
        fates = fates_among(self.campaign, digests_of(self.tenant_id, emails)) if self.campaign else {}
        sends = [Send(row.to.key, True, self.topic, row.subscriber.id if row.subscriber else None) for row in rows]
        stopped = reasons_to_stop(self.tenant_id, CHANNEL, sends)
        for row, send in zip(rows, sends, strict=True):
            fate = None if send.address in taken else fates.get(send.address)
            reason = in_words(stopped[send]) if send in stopped else ""
            can_resend = fate in UNRECEIVED and not reason
            summary.unreceived += can_resend
            if fate is not None and not (can_resend and self.resend):
                skip_mailed(row, fate, reason, summary)
                if can_resend and self.offering:
                    yield row._replace(unreceived=True)
            elif reason:
                summary.skip(row, "suppressed", f"is suppressed: {reason}")
            elif send.address in taken:
                summary.skip(row, "repeated", "is also the address of another member, who gets the email")
            else:
                summary.valid += 1
                taken.add(send.address)
                yield row


def in_words(reason: str) -> str:
    """Spell out a code such as `hard_bounce`. Any other reason is a sentence, which may hold a topic's key."""
    return reason.replace("_", " ") if reason in Reason.values else reason


def skip_mailed(row: GoodRow, fate: Fate, suppression: str, summary: UploadSummary) -> None:
    label, message = str(fate.label), ALREADY_MAILED[fate]
    if suppression and fate in UNRECEIVED:
        label = "Was not sent, and the address is suppressed"
        message = f"is already in this campaign, and is suppressed: {suppression}"
    summary.skip(row, "already_mailed", message)
    summary.fates[label] = summary.fates.get(label, 0) + 1
