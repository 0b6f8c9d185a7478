"""From a sending request to a message for the engine."""

import re
from functools import cached_property
from typing import Any

from rest_framework.exceptions import ValidationError

from content.fields import MAX_SUBJECT, TemplateName, Variables
from emails.domains.routing import EmailRoutes
from emails.fields import (
    MAX_ATTACHMENTS,
    MAX_HEADER_WORD,
    MAX_RECIPIENTS,
    AddressField,
    AttachmentFields,
    Headers,
    Mailboxes,
    MailboxField,
    MessageIdField,
)
from emails.message import CHANNEL, Email, Mailbox, parse_mailbox
from emails.platform import missing_for_platform_mail
from emails.rendering import Drafter
from emails.senders import usual_sender
from jobs.channels import Caller, Message
from notifykit.core.api.fields import BoundedListField, Fields, SingleLineField, TextField
from notifykit.core.budget import Budget
from notifykit.core.errors import Forbidden, Invalid
from notifykit.core.locales import LocaleField
from providers.base import SENDER_REFUSED
from providers.routing import ProviderOptions
from recipients.audience import Audience, AudienceFields, audience_of, check_one_address, no_address
from recipients.models import Subscriber
from tenants.lifecycle import PLATFORM_ID
from tenants.models import Tenant

TEST_SENDER = Mailbox("", "noreply@notifykit.example")
# They name another sender, or they tell a provider what to do, which can be to send copies to anyone.
NOT_THROUGH_THE_PLATFORM = re.compile(r"sender|resent-.*|x-smtpapi|x-msys-api|x-(mailgun|mc|pm|ses)-.*", re.IGNORECASE)
NO_MARKETING_PROVIDER = "is turned off at every provider. Turn it on with PATCH /api/v1/providers/:name"
SMALLER_BATCHES = (
    "Send at most {fitting:,} of these emails in a batch, or make the template smaller or its loops shorter"
)


class EmailFields(ProviderOptions, AudienceFields):
    to = Mailboxes(allow_empty=False, required=False, help_text="Required, unless `subscriber` is given.")
    cc = Mailboxes(required=False)
    bcc = Mailboxes(required=False)
    replyTo = Mailboxes(required=False)
    subject = SingleLineField(max_length=MAX_SUBJECT, required=False, help_text="Required, unless `template` is given.")
    body = TextField(required=False, allow_blank=True, trim_whitespace=False, help_text="The HTML part.")
    html = TextField(required=False, allow_blank=True, trim_whitespace=False, help_text="Another name for `body`.")
    text = TextField(required=False, allow_blank=True, trim_whitespace=False)
    template = TemplateName(required=False, help_text="A stored template, in place of the subject and the bodies.")
    variables = Variables(required=False, help_text="An object of the template's variables.")
    locale = LocaleField(
        required=False,
        help_text="The reader's, such as `de-CH`. It falls back to `de`, then to the template's own parts.",
    )
    returnPath = AddressField(required=False, help_text="Where bounces go, if the provider lets a sender choose.")
    messageId = MessageIdField(
        max_length=MAX_HEADER_WORD, required=False, help_text="Your own Message-ID, if the provider keeps one."
    )
    headers = Headers(required=False)
    attachments = BoundedListField(AttachmentFields(), max_length=MAX_ATTACHMENTS, required=False)

    example = {
        "from": "Shop <orders@shop.example>",
        "to": "ada@example.com",
        "subject": "Your order has shipped",
        "html": "<p>It arrives on Friday.</p>",
    }

    def get_fields(self) -> dict[str, Any]:
        return {**super().get_fields(), "from": MailboxField(required=False)}

    def validate(self, attrs: Fields) -> Fields:
        check_one_address(attrs, "to")
        if "template" in attrs:
            if given := [part for part in ("subject", "body", "html", "text") if attrs.get(part)]:
                raise ValidationError(dict.fromkeys(given, "comes from the template, so leave it out"))
            return super().validate(attrs)
        if given := [name for name in ("variables", "locale") if name in attrs]:
            raise ValidationError(dict.fromkeys(given, "needs template too"))
        if "subject" not in attrs:
            raise ValidationError({"subject": "is required"})
        if attrs.get("body") and attrs.get("html") and attrs["body"] != attrs["html"]:
            raise ValidationError({"html": "is another name for body; give only one of them"})
        if not any(attrs.get(part, "").strip() for part in ("body", "html", "text")):
            raise ValidationError({"body": "is required, unless html or text is given"})
        return super().validate(attrs)


class Intake:
    """Makes the messages of one request, and looks up the tenant's set-up at most once for them."""

    def __init__(self, caller: Caller, budget: Budget | None = None) -> None:
        self.caller, self.tenant = caller, caller.tenant
        self.shared = not self.tenant.limits.own_providers
        self.routes = EmailRoutes(self.tenant.id, CHANNEL)
        self.budget = budget or Budget(item="email", field="template", advice=SMALLER_BATCHES)
        self.drafter = Drafter(caller, self.budget)
        self.audience = Audience(self.tenant)

    def message(self, fields: Fields) -> Message:
        if "template" in fields:
            self.budget.check()  # Before any other work on this email.
        if subscriber := self.audience.subscriber(fields):
            fields = {"locale": subscriber.locale, **fields, "to": mailbox_of(subscriber), "subscriber": subscriber}
        email, size = self.drafter.drafted(self.email_for(fields), fields)
        return email.for_job(size)

    def email_for(self, fields: Fields) -> Email:
        """Return the email without its template. In `fields`, `subscriber` is a `Subscriber`."""
        pinned = self.routes.choose(self.caller, fields, shared=self.shared)
        topic = self.audience.topic(fields)
        seen: set[str] = set()
        email = Email(
            sender=self.sender_for(fields, pinned),
            to=without_repeats(fields["to"], seen),
            cc=without_repeats(fields.get("cc", []), seen),
            bcc=without_repeats(fields.get("bcc", []), seen),
            reply_to=without_repeats(fields.get("replyTo", []), set()),
            subject=fields.get("subject", ""),
            html=fields.get("body") or fields.get("html", ""),
            text=fields.get("text", ""),
            headers=tuple((name, value) for name, value in fields.get("headers", ()) if self.allows_header(name)),
            attachments=tuple(fields.get("attachments", ())),
            return_path=self.allowed_return_path(fields.get("returnPath", "")),
            message_id=fields.get("messageId", ""),
            pinned=pinned,
            shared=self.shared,
            as_strings=tuple(name for name in ("to", "cc", "bcc", "replyTo") if isinstance(fields.get(name), Mailbox)),
            **audience_of(fields, topic, fields.get("subscriber")),
        )
        if len(seen) > MAX_RECIPIENTS:
            raise Invalid(f"an email takes at most {MAX_RECIPIENTS} recipients, with cc and bcc", field="to")
        if email.marketing or (topic and not topic.required):
            email = self.drafter.with_link(email)
        return email

    def sender_for(self, fields: Fields, pinned: tuple[str, ...]) -> Mailbox:
        if self.caller.test:
            return fields.get("from") or self.usual_sender or TEST_SENDER
        if self.shared:
            return self.platform_sender(fields.get("from"))
        sender = fields.get("from") or self.usual_sender
        if sender is None:
            message = "is required until you verify a domain, or set a sender with PUT /api/v1/sender"
            raise Invalid(message, field="from")
        sender = self.without_em(sender)
        if self.routes.only_captures(self.tenant):
            return sender
        if not (providers := self.routes.allowed(pinned, marketing=fields.get("marketing", False))):
            raise Invalid(NO_MARKETING_PROVIDER, field="marketing", code="no_provider")
        if not any(self.routes.admits(provider, sender.domain) for provider in providers):
            where = " or ".join(provider.name for provider in providers)
            raise Forbidden(
                f"{sender.domain} is not verified at {where}. Publish its records, then verify it with "
                f"POST /api/v1/domains/{sender.domain}/verify",
                field="from",
                code=SENDER_REFUSED,
            )
        return sender

    def allowed_return_path(self, address: str) -> str:
        """Drop a return path on the platform's providers, which would send bounces to anyone whom a tenant names."""
        return "" if self.shared else address

    def allows_header(self, name: str) -> bool:
        return not (self.shared and NOT_THROUGH_THE_PLATFORM.fullmatch(name))

    def platform_sender(self, given: Mailbox | None) -> Mailbox:
        if self.usual_sender is None or not self.platform_is_ready:
            raise Forbidden(
                f"On the {self.tenant.plan} plan, email goes through the platform's providers, and the operator has "
                "not set them up. Use a test key, or move to a plan that sends through its own providers.",
                code="no_provider",
            )
        if given and (given.key != self.usual_sender.key or given.name not in ("", self.usual_sender.name)):
            message = f"is always {self.usual_sender} on the {self.tenant.plan} plan. Leave it out, and use replyTo"
            raise Forbidden(message, field="from", code="not_in_plan")
        return self.usual_sender

    def without_em(self, sender: Mailbox) -> Mailbox:
        """Drop the `em.` before a usable domain, which clients of the Node.js NotifyKit send from."""
        parent = sender.domain.removeprefix("em.")
        if parent != sender.domain and parent in self.domains and sender.domain not in self.domains:
            return sender._replace(address=sender.address.removesuffix(sender.domain) + parent)
        return sender

    @cached_property
    def domains(self) -> set[str]:
        return set(self.tenant.domains.filter(usable=True).values_list("name", flat=True))

    @cached_property
    def usual_sender(self) -> Mailbox | None:
        return usual_sender(Tenant(id=PLATFORM_ID) if self.shared else self.tenant)

    @cached_property
    def platform_is_ready(self) -> bool:
        return missing_for_platform_mail() is None


def mailbox_of(subscriber: Subscriber) -> Mailbox:
    if not subscriber.email:
        raise no_address("email address")
    return parse_mailbox(subscriber.email)._replace(name=subscriber.name)


def without_repeats(given: Mailbox | list[Mailbox], seen: set[str]) -> tuple[Mailbox, ...]:
    """Return the mailboxes that are not in `seen`, and add them to it."""
    fresh = []
    for mailbox in [given] if isinstance(given, Mailbox) else given:
        if mailbox.key not in seen:
            seen.add(mailbox.key)
            fresh.append(mailbox)
    return tuple(fresh)
