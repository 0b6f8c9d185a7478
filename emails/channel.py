from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from emails.intake import EmailFields, Intake
from emails.message import Email, Mailbox
from emails.rendering import Completer, whole_email
from emails.skipping import without_suppressed
from jobs.channels import Caller, Delivery, Message
from jobs.outcomes import (
    Accepted,
    AttemptResult,
    Call,
    Event,
    Outcome,
    RecipientOutcome,
    RecipientStatus,
    Rejected,
    SenderFault,
    TryLater,
)
from notifykit.core.api.fields import Fields
from notifykit.core.api.parsing import RawJson
from providers.base import SENDER_REFUSED
from providers.failover import Parcel, send_through
from providers.health import healthy_first, update_health
from providers.models import Provider
from providers.routing import Routes, destination_named
from recipients.models import Suppression
from recipients.suppressions.lists import suppress_reported, suppressed_among
from tenants.lifecycle import PLATFORM_ID
from tenants.models import Tenant

# What a test key's email meets. A few recipients stand for trouble, and all others get it.

DOMAIN = "notifykit.test"
EVENTS = {
    f"bounce@{DOMAIN}": [("bounced", "550 5.1.1 No such mailbox")],
    f"soft-bounce@{DOMAIN}": [("deferred", "452 4.2.2 Mailbox full"), ("failed", "452 4.2.2 Mailbox full")],
    f"complaint@{DOMAIN}": [("delivered", ""), ("complained", "")],
    f"open@{DOMAIN}": [("delivered", ""), ("opened", ""), ("clicked", "")],
}


def simulate(email: Email, *, tried_before: bool) -> AttemptResult:
    recipients = {one.key: untagged(one.key) for one in email.envelope}
    outcome = outcome_for(set(recipients.values()), tried_before=tried_before)
    events = [
        Event(kind, recipient, key=f"{kind}/{recipient}", detail=detail)
        for recipient, role in recipients.items()
        for kind, detail in EVENTS.get(role, [("delivered", "")])
        if isinstance(outcome, Accepted)
    ]
    return AttemptResult(outcome, (Call(outcome),), tuple(events))


def untagged(address: str) -> str:
    local, _, domain = address.rpartition("@")
    return f"{local.partition('+')[0]}@{domain}"


def outcome_for(roles: set[str], *, tried_before: bool) -> Outcome:
    if f"fail@{DOMAIN}" in roles:
        return Rejected("message_refused", "A rehearsal of a provider that refuses the message")
    if f"outage@{DOMAIN}" in roles or (f"retry@{DOMAIN}" in roles and not tried_before):
        return TryLater("unavailable", "A rehearsal of a provider that is down")
    return Accepted()


MAX_HTML_SHOWN_AS_TEXT = 200_000  # Reading a job must stay quick. Sending makes a text part at any size.


class EmailChannel:
    name = "email"
    schema = EmailFields

    def validator(self, sender: Caller) -> Callable[[Fields], Message]:
        return Intake(sender).message

    def prepare(self, tenant: Tenant, deliveries: Sequence[Delivery]) -> list[Parcel]:
        emails = [Email.from_bytes(delivery.body) for delivery in deliveries]
        reasons = suppressed_among(tenant.id, {one.key for email in emails for one in email.recipients})
        own, platform, completer = Routes(tenant.id), Routes(PLATFORM_ID), Completer(emails, sending=True)
        return [
            parcel_for(delivery, email, platform if email.shared else own, reasons, completer)
            for delivery, email in zip(deliveries, emails, strict=True)
        ]

    def send(self, parcel: Parcel) -> AttemptResult:
        return unless_suppressed(parcel, send_through)

    def simulate(self, parcel: Parcel) -> AttemptResult:
        return unless_suppressed(
            parcel, lambda parcel: simulate(parcel.email, tried_before=parcel.delivery.tried_before)
        )

    def record(self, tenant: Tenant, sent: Sequence[tuple[Parcel, AttemptResult]]) -> None:
        calls: dict[Provider, list[tuple[Call, str]]] = defaultdict(list)
        for parcel, report in sent:
            domain = parcel.email.sender.domain
            for provider in parcel.providers:
                calls[provider] += [(call, domain) for call in report.calls if call.provider == provider.type]
            for provider in parcel.unverified:
                refusal = SenderFault(SENDER_REFUSED, f"{domain} is not verified there, so failover cannot use it")
                calls[provider] += [] if domain in provider.problems else [(Call(refusal), domain)]
        for provider in sorted(calls, key=lambda provider: provider.id):
            if calls[provider]:
                update_health(provider, calls[provider])
        bounces = [
            (parcel.delivery.job_id, event.recipient, Suppression.Reason.HARD_BOUNCE)
            for parcel, report in sent
            for event in report.events
            if event.type == "bounced"
        ]
        if bounces:
            suppress_reported(tenant.id, bounces)

    def describe(self, body: bytes, private: bytes) -> Fields:
        email = whole_email(body)
        provider, fallback, *_ = (*email.pinned, None, None)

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
            "provider": provider,
            "fallback": fallback,
            "template": email.draft and email.draft.template,
            "variables": email.draft and RawJson(email.draft.variables),
            "marketing": email.marketing is not None,
        }

    def destination_named(self, text: str) -> str | None:
        return destination_named(text)


def parcel_for(
    delivery: Delivery, email: Email, routes: Routes, reasons: Mapping[str, str], completer: Completer
) -> Parcel:
    email, skipped = without_suppressed(replace(email, only_to=delivery.owed), reasons)
    if delivery.test or not email.envelope:
        return Parcel(delivery, email, skipped, completer.complete)
    allowed, domain = routes.for_email(email.pinned, marketing=bool(email.marketing)), email.sender.domain
    usable = [provider for provider in allowed if routes.takes(provider, domain)]
    unusable = {provider: routes.awaited(provider, domain) for provider in allowed if provider not in usable}
    return Parcel(
        delivery,
        email,
        skipped,
        completer.complete,
        providers=healthy_first(usable),
        unverified=[provider for provider, wait in unusable.items() if wait is None],
        waits=[wait for wait in unusable.values() if wait],
        restricted=len(usable) < len(routes.named(email.pinned)),
    )


def unless_suppressed(parcel: Parcel, send: Callable[[Parcel], AttemptResult]) -> AttemptResult:
    if parcel.email.envelope:
        report = send(replace(parcel, email=parcel.complete(parcel.email)))
    elif parcel.skipped:
        report = AttemptResult(Rejected("suppressed", "Every recipient is on the suppression list"))
    else:
        report = AttemptResult(Rejected("recipient_refused", "No recipient is left who has not refused it"))
    events = tuple(Event("failed", key, f"suppressed/{key}", why) for key, why in parcel.skipped.items())
    suppressed = tuple(RecipientOutcome(key, RecipientStatus.SUPPRESSED, why) for key, why in parcel.skipped.items())
    return replace(report, events=events + report.events, recipients=suppressed + report.recipients)
