"""The email channel, as the engine and the dashboard see it."""

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from uuid import UUID

from emails.allowlist import confined, is_listed
from emails.domains.checks import changing_domains, check_now
from emails.domains.routing import EmailRoutes
from emails.domains.signing import with_signing
from emails.intake import EmailFields, Intake
from emails.message import CHANNEL, Email, Mailbox, parse_mailbox
from emails.mime.writing import without_in_headers
from emails.rendering import Completer, complete_for_sending, whole_email, with_inline_images
from emails.spellings import in_unicode, spellings_of
from jobs.channels import Allowlist, Caller, Delivery, Message, Spellings, Summary
from jobs.outcomes import Accepted, AttemptResult, Event, Rejected, TryLater
from notifykit.core.api.fields import Fields
from notifykit.core.api.parsing import RawJson
from providers.channel import ProviderChannel
from providers.failover import Parcel
from providers.models import Provider
from tenants.models import Tenant

MAX_HTML_SHOWN_AS_TEXT = 200_000  # Reading a job must stay quick. Sending makes a text part at any size.

# With a test key, a few mailboxes at this domain stand for trouble. Every other address gets the email.
TEST_DOMAIN = "notifykit.test"
TEST_EVENTS = {
    "bounce": [("bounced", "550 5.1.1 No such mailbox")],
    "soft-bounce": [("deferred", "452 4.2.2 Mailbox full"), ("failed", "452 4.2.2 Mailbox full")],
    "complaint": [("delivered", ""), ("complained", "")],
    "open": [("delivered", ""), ("opened", ""), ("clicked", "")],
}


class EmailChannel(ProviderChannel[Email]):
    name = CHANNEL
    label = address_label = "Email"
    schema = EmailFields
    message_class = Email
    routes_class = EmailRoutes
    always_needs_worker = True
    event_types = ("delivered", "failed", "bounced", "complained", "opened", "clicked", "unsubscribed")
    detail_template = "emails/detail.html"
    provider_template = "emails/provider.html"
    subscriber_column = "email_key"

    def validator(self, caller: Caller) -> Callable[[Fields], Message]:
        return Intake(caller).message

    def prepare(self, tenant: Tenant, deliveries: Sequence[Delivery]) -> list[Parcel[Email]]:
        return with_signing(super().prepare(tenant, deliveries))

    def completer(self, tenant: Tenant, emails: Sequence[Email]) -> Callable[[Email], Email]:
        return partial(complete_for_sending, Completer(emails, sending=True), tenant.id)

    def listed_among(self, tenant_id: UUID, targets: Collection[str], allowlist: Allowlist) -> set[str]:
        return {address for address in targets if is_listed(address, allowlist)}

    def send(self, parcel: Parcel[Email]) -> AttemptResult:
        if parcel.delivery.allowlist is not None:
            parcel = replace(parcel, message=confined(parcel.message, parcel.delivery.allowlist))
        return super().send(parcel)

    def separate_copies(self, parcel: Parcel[Email]) -> list[frozenset[str]]:
        """Send blind copies one at a time, if one email could be addressed to a sender who must not get it.

        That is how a provider with no envelope gets an email that has only blind copies left: see `Email.without`.
        """
        email, allowlist = parcel.message, parcel.delivery.allowlist
        if not may_need_copies(email, allowlist) or all(provider.adapter.has_envelope for provider in parcel.providers):
            return []
        owed = frozenset(email.owed)
        blind = [mailbox.key for mailbox in email.bcc if mailbox.key in owed]
        named = owed.difference(blind)
        # With several providers, the first could settle those who are named, and pass on the rest.
        if named and (len(parcel.providers) == 1 or may_reach_sender(email, allowlist)):
            return []
        return [group for group in (named, *(frozenset([address]) for address in blind)) if group]

    def may_send_separate_copies(self, body: bytes, allowlist: Allowlist | None) -> bool:
        return may_need_copies(Email.from_bytes(body), allowlist)

    def simulate_delivery(self, parcel: Parcel[Email]) -> AttemptResult:
        roles = {address: role_of(address) for address in parcel.message.owed}
        if "fail" in roles.values():
            return AttemptResult(Rejected("message_refused", "A simulation of a provider that refuses the message"))
        if "outage" in roles.values() or ("retry" in roles.values() and not parcel.delivery.tried_before):
            return AttemptResult(TryLater("unavailable", "A simulation of a provider that is down"))
        events = [
            Event(kind, address, key=f"{kind}/{address}", detail=detail)
            for address, role in roles.items()
            for kind, detail in TEST_EVENTS.get(role, [("delivered", "")])
        ]
        return AttemptResult(Accepted(), events=tuple(events))

    def describe(self, body: bytes, private: bytes) -> Fields:
        email = whole_email(body)

        def as_given(field: str, mailboxes: Sequence[Mailbox]) -> str | list[str]:
            written = list(map(str, mailboxes))
            return written[0] if written and field in email.as_strings else written

        return {
            "from": str(email.sender),
            "to": as_given("to", email.to),
            "cc": as_given("cc", email.cc),
            "bcc": as_given("bcc", email.bcc),
            "replyTo": as_given("replyTo", email.reply_to),
            "subject": email.subject,
            "body": email.html or None,
            "text": email.plain_text() if len(email.html) <= MAX_HTML_SHOWN_AS_TEXT else email.text or None,
            "returnPath": email.return_path or None,
            "messageId": email.message_id or None,
            "headers": dict(email.headers),
            "attachments": [
                {
                    "filename": file.filename,
                    "contentType": file.content_type,
                    "contentId": file.content_id or None,
                    "size": file.size,
                }
                for file in email.attachments
            ],
            **email.pinning,
            "template": email.draft and email.draft.template,
            "variables": email.draft and RawJson(email.draft.variables),
            "locale": (email.draft and email.draft.locale) or None,
            **email.audience,
        }

    def summarize(self, body: bytes, private: bytes) -> Summary:
        email = Email.from_bytes(body)
        return Summary(email.subject, ", ".join(email.addresses))

    def remove_recipient(self, body: bytes, address: str) -> bytes:
        email = Email.from_bytes(body).without({address})
        return (without_in_headers(email, address) if email.mime else email).to_bytes()

    def preview(self, body: bytes) -> str:
        return with_inline_images(whole_email(body))

    def normalize_address(self, text: str) -> str:
        return parse_mailbox(text.strip()).key

    def bare_address(self, text: str) -> str:
        return in_unicode(parse_mailbox(text.strip()).address)

    def display_address(self, address: str) -> str:
        return in_unicode(address)

    def spellings(self, address: str) -> Spellings:
        return spellings_of(address)

    def trial_message(self, sender: str, to: str, text: str) -> Email:
        return Email(parse_mailbox(sender.strip()), (parse_mailbox(to.strip()),), "NotifyKit provider check", text=text)

    def changing_providers(self, tenant_id: UUID) -> AbstractContextManager[None]:
        return changing_domains(tenant_id)

    def provider_saved(self, provider: Provider) -> None:
        check_now(provider.registrations.all())


def may_need_copies(email: Email, allowlist: Allowlist | None) -> bool:
    # Those who already have it count too, so that the last copy keeps its idempotency key on a later try.
    return len(email.bcc) > 1 and (bool(email.mime) or not may_reach_sender(email, allowlist))


def may_reach_sender(email: Email, allowlist: Allowlist | None) -> bool:
    return allowlist is None or is_listed(email.sender.key, allowlist)


def role_of(address: str) -> str:
    """Return the name of the test mailbox that an address is, whatever its +tag, or an empty string."""
    local_part, _, domain = address.rpartition("@")
    return local_part.partition("+")[0] if domain == TEST_DOMAIN else ""
