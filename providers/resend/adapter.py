import re

from rest_framework.exceptions import ValidationError

from notifykit.core.fields import Fields, Schema
from providers.adapters import Abilities
from providers.hosted.credentials import Key, check_change, mask
from providers.resend import domains, events, sending
from providers.resend.service import RESEND

SIGNING_SECRET = re.compile(r"whsec_([A-Za-z0-9+/]{4}){4,}([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?")


class ResendFields(Schema):
    apiKey = Key()
    eventSecret = Key(required=False, help_text="The webhook's signing secret.")

    def validate_eventSecret(self, secret: str) -> str:
        if not SIGNING_SECRET.fullmatch(secret):
            raise ValidationError("must be the whole signing secret of Resend's webhook, which starts with whsec_")
        return secret


class Resend:
    schema = ResendFields
    idempotent = True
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

    @RESEND.reading()
    def check(self, credentials: Fields) -> Abilities:
        answer = RESEND.ask(credentials, "GET", "/domains?limit=1")
        if (answer.status, answer.text("name")) == (401, "restricted_api_key"):
            return Abilities()  # A good key that may only send.
        full_access = isinstance(answer.expect()["data"], list)
        return Abilities(manages_domains=full_access, registers_events=full_access)

    def new_event_secret(self) -> None:
        """Resend chooses it."""
