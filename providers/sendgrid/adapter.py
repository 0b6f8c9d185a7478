import re

from rest_framework.exceptions import ValidationError

from notifykit.core.fields import Fields, Schema, Text
from providers.adapters import Abilities, CredentialsRefused
from providers.hosted.credentials import Key, check_change, mask
from providers.sendgrid import domains, events, sending
from providers.sendgrid.service import SENDGRID

DOMAIN_SCOPES = {"whitelabel.read", "whitelabel.create", "whitelabel.update"}
EVENT_SCOPES = {"user.webhooks.event.settings.read", "user.webhooks.event.settings.update"}


class SendGridFields(Schema):
    apiKey = Key()
    eventSecret = Text(max_length=1000, required=False, help_text="The signed event webhook's verification key.")

    def validate_eventSecret(self, given: str) -> str:
        public_key = re.sub(r"-----(BEGIN|END) PUBLIC KEY-----|\s", "", given)
        try:
            events.verifier(public_key)
        except ValueError:
            raise ValidationError("must be the verification key of SendGrid's signed event webhook") from None
        return public_key


class SendGrid:
    schema = SendGridFields
    idempotent = False
    has_envelope = False
    mask = staticmethod(mask)
    check_change = staticmethod(check_change)
    send = staticmethod(sending.send)
    find_domain = staticmethod(domains.find_domain)
    create_domain = staticmethod(domains.create_domain)
    verify_domain = staticmethod(domains.verify_domain)
    delete_domain = staticmethod(domains.delete_domain)
    register_events = staticmethod(events.register_events)
    is_genuine = staticmethod(events.is_genuine)
    parse_events = staticmethod(events.parse_events)

    @SENDGRID.reading()
    def check(self, credentials: Fields) -> Abilities:
        answer = SENDGRID.ask(credentials, "GET", "/v3/scopes")
        if answer.status == 403 and answer.message:
            return Abilities()  # SendGrid knows the key, but will not say what it may do.
        scopes = set(answer.expect()["scopes"])
        if "mail.send" not in scopes:
            raise CredentialsRefused("SendGrid knows this key, but it lacks the Mail Send permission")
        return Abilities(manages_domains=scopes >= DOMAIN_SCOPES, registers_events=scopes >= EVENT_SCOPES)

    def new_event_secret(self) -> None:
        """SendGrid chooses it."""
